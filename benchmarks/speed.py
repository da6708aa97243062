"""Time and peak memory of every feature, through Python and through the command.

    python benchmarks/speed.py    # everything: about half an hour
    python benchmarks/speed.py bounds --only grid taxi

- bounds: a default posterior and bound on each problem, in a warm process of its own. The baseline
  is what the paper's walk would need: 10,000 solves by SciPy value iteration to 1e-4.
- cores: the same on one thread and on two, for runs of over a second.
- features: every other function on a small and a larger problem.
- commands: whole processes, on the same two problems.
- peers: the scripts that set one feature beside its own peer or baseline.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from commands import LINES, process, write_inputs

HERE = Path(__file__).resolve().parent
SMALL_AND_LARGE = ["grid", "900-states"]
LONG_RUNS = [("grid", 20_000)] + [
    (name, 1000)
    for name in (
        "graph-1000",
        "corridor-1000",
        "900-states",
        "30-features",
        "144-features",
        "10000-states",
    )
]
PEERS = (
    "paper_speed.py",
    "entropy.py",
    "improvement.py program",
    "improvement.py speed",
    "assess_study.py speed",
    "reading.py",
)


def timed(work, *arguments, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **options)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def heading(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def apart(work, *arguments):
    """Run in a new process, so that the peak memory is this work's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def value_iteration(mdp, weights):
    from safelfd.planning.optimal import state_maxima

    rewards, values = mdp.features @ weights, 0 * mdp.start
    for _ in range(mdp.horizon or 10**6):
        before, values = (
            values,
            state_maxima(mdp, rewards + mdp.discount * (mdp.transitions @ values)),
        )
        if abs(values - before).max() < 1e-4:
            break


def certify(demos, seed, threads, draws=1000):
    import safelfd as sl

    with sl.threads(threads):
        posterior = sl.sample_rewards(demos.mdp, demos, effective_draws=draws, rng=seed)
        return sl.bound(posterior.policy, posterior)


def one_bound(name, seed, threads, seeds):
    import numpy as np
    from problems import build

    certify(build("1-demo", seed + 100)[0], seed, threads)
    runs = []
    for world in range(seed, seed + seeds):
        demos, weights = build(name, world)
        found, wall, cpu = timed(certify, demos, seed, threads)
        runs.append(
            (wall, cpu, found.effective_draws, 1e4 * timed(value_iteration, demos.mdp, weights)[1])
        )
        if wall > 3:
            break
    wall, cpu, size, baseline = np.mean(runs, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    row(name, len(runs), wall, cpu, f"{size:,.0f}", peak, f"{baseline / wall:,.0f}")


def bounds(options):
    names = options.only or apart(problem_names)
    heading(
        "Problem", "Worlds", "Seconds", "CPU s", "Tail effective draws", "MB", "Times the baseline"
    )
    for name in names:
        apart(one_bound, name, options.seed, options.threads, options.worlds)


def cores(options):
    heading("Problem", "Effective draws", "One thread, seconds", "Two", "Ratio")
    for name, draws in LONG_RUNS:
        if name in (options.only or [name]):
            apart(one_and_two, name, draws, options.seed)


def one_and_two(name, draws, seed):
    from problems import build

    for warm in ("grid-0.999", "30-features"):  # Between them they load every kernel.
        certify(build(warm, seed + 100)[0], seed, 2)
    one, two = (timed(certify, build(name, seed)[0], seed, n, draws)[1] for n in (1, 2))
    row(name, f"{draws:,}", one, two, one / two)


def problem_names():
    from problems import PROBLEMS

    return list(PROBLEMS)


def feature_times(name, seed, folder):
    from problems import build

    import safelfd as sl

    demos, weights = build(name, seed)
    mdp, files = demos.mdp, Path(folder)
    random = sl.Policy.uniform(mdp)
    mixed = demos + sl.simulate(sl.plan(mdp, -weights).policy, 5, 20, failed=True, rng=seed)
    posterior = sl.sample_rewards(mdp, demos, rng=seed)
    policy, certificate = posterior.policy, sl.certify(posterior.policy, posterior)
    work = {
        "plan": lambda: sl.plan(mdp, weights),
        "evaluate": lambda: sl.evaluate(random, weights),
        "simulate 1,000 episodes": lambda: sl.simulate(random, 1000, 100, rng=seed),
        "bound a further policy": lambda: sl.bound(random, posterior),
        "CVaR of it": lambda: sl.bound(random, posterior, sl.CVaR()),
        "sample_rewards with failures": lambda: sl.sample_rewards(mdp, mixed, rng=seed),
        "update_posterior": lambda: sl.update_posterior(posterior, demos[0], rng=seed),
        "max_entropy": lambda: sl.max_entropy(mdp, demos),
        "learn_from_failure": lambda: sl.learn_from_failure(mdp, mixed),
        "sufficiency": lambda: sl.sufficiency(policy, posterior, 100),
        "improve": lambda: sl.improve(policy, posterior),
        "next_query": lambda: sl.next_query(policy, posterior),
        "write and read a problem": lambda: sl.read_problem(sl.write_problem(mdp, files / name)),
        "write_posterior": lambda: sl.write_posterior(posterior, files / "saved.nc"),
        "read_posterior": lambda: sl.read_posterior(files / "saved.nc", mdp),
        "write_report": lambda: sl.write_report(certificate, files / "r.html", posterior, policy),
    }
    times = {}
    for title, job in work.items():
        first = timed(job)[1]
        times[title] = timed(job)[1] if first < 2 else first  # A first call may import a library.
    return times


def features(options):
    names = options.only or SMALL_AND_LARGE
    with tempfile.TemporaryDirectory() as folder:
        columns = [apart(feature_times, name, options.seed, folder) for name in names]
    heading("Feature", *(f"{name}, seconds" for name in names))
    for title in columns[0]:
        row(title, *(column[title] for column in columns))


def commands(options):
    names, columns = options.only or SMALL_AND_LARGE, []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            apart(write_inputs, name, options.seed, Path(folder))
            columns.append([process(line, folder) for line in LINES])
            columns[-1].append(process(LINES[1], folder, NUMBA_CACHE_DIR=folder))
    heading("Command", *(f"{name}, {unit}" for name in names for unit in ("seconds", "MB")))
    for line, *cells in zip([*LINES, "certify, compiling"], *columns, strict=True):
        row(line, *(figure for cell in cells for figure in cell))


def peers(options):
    for line in PEERS + (f"icu_sepsis.py {options.icu}",) * bool(options.icu):
        print(f"\n{line}", flush=True)
        subprocess.run([sys.executable, *line.split()], cwd=HERE, check=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bounds, cores, features, commands, peers)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--only", nargs="+", metavar="PROBLEM", help="see problems.py")
    parser.add_argument("--icu", type=os.path.abspath, metavar="ASSETS", help="see icu_sepsis.py")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--worlds", type=int, default=8, help="of each quick problem")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments)
