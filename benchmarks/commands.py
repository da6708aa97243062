"""Time and peak memory of every command as a whole process, on the files of a benchmark problem."""

import os
import subprocess
import sys
import time

GIVEN = "problem.toml demos.csv"
LINES = (
    "--help",
    f"certify {GIVEN}",
    f"certify {GIVEN} --report report.html --save saved.nc",
    "compare problem.toml saved.nc best.csv random.csv",
    f"learn {GIVEN} --out p.csv --method entropy",
    "learn problem.toml mixed.csv --out p.csv --method failure",
    f"improve {GIVEN} --out p.csv --policy random.csv",
    f"enough {GIVEN} --tolerance 100",
    "model log.csv --out modelled --overwrite --features f*",
    "assess runs.csv rollouts.csv",
    "calibrate problem.toml --demos 1 --demonstrators optimal --replicates 2 --workers 1",
)


def write_inputs(name, seed, folder):
    """Every file that `LINES` reads. The log and the runs have 50 steps for each state."""
    import numpy as np
    import polars as pl
    from problems import build

    import safelfd as sl

    demos, weights = build(name, seed)
    mdp = demos.mdp
    best, random = sl.plan(mdp, weights).policy, sl.Policy.uniform(mdp)
    failures = sl.simulate(sl.plan(mdp, -weights).policy, 5, 20, failed=True, rng=seed)
    sl.write_problem(mdp, folder)
    sl.write_demos(demos, folder / "demos.csv")
    sl.write_demos(demos + failures, folder / "mixed.csv")
    sl.write_policy(best, folder / "best.csv")
    sl.write_policy(random, folder / "random.csv")
    walks = sl.simulate(random, mdp.n_states, 50, rng=seed)
    features, names = mdp.features[walks.pair], [f"f{i}" for i in range(mdp.n_features)]
    steps = {"episode": walks.episode, "step": walks.step}
    table = pl.DataFrame(steps | dict(zip(names, features.T, strict=True)))
    table.with_columns(state=walks.state, action=walks.action).write_csv(folder / "log.csv")
    table.filter(pl.col("episode") < 20).write_csv(folder / "rollouts.csv")
    returns = np.bincount(walks.episode, features @ weights)
    outcome = np.where(returns > np.median(returns), "success", "failure")[walks.episode]
    table.with_columns(outcome=outcome).write_csv(folder / "runs.csv")


def process(line, folder, **settings):
    """The seconds and megabytes that one command takes."""
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [sys.executable, "-m", "safelfd", *line.split()]
    child = subprocess.Popen(
        command, cwd=folder, env=os.environ | settings, stdout=quiet, stderr=quiet
    )
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0, line
    return time.perf_counter() - began, usage.ru_maxrss // 1024
