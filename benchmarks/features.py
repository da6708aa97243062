"""The cases that `speed.py features` times.

Each writes its files in the current folder. It returns the work in Python, the same work as a
command line, the baseline, and perhaps what is typed to the command. Python starts from objects
in memory, except where reading is the work; a command always reads its files.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import polars as pl
from reading import write_logs
from robots.speed import write as write_motions
from route_choice import trips
from scipy import optimize
from speed import value_iteration

import safelfd as sl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import dataset_writers
import spoilt

GIVEN = "problem.toml demos.csv"
LOGGED = sl.LogColumns(features=["cost", "far"])
CONTROLLER = """
def build(gains):
    return lambda seen: [0.6 * gains[0] if seen[1] >= 0.01 * gains[1] else -0.6 * gains[0]]
"""


def shown(states, seed, episodes=9, world=0, folder="."):
    """Optimal episodes on a grid, which are also written, and the weights behind them."""
    mdp = sl.random_grid(round(states**0.5), discount=0.95, rng=seed + world)
    weights = np.random.default_rng(seed).laplace(size=mdp.n_features)
    weights /= np.abs(weights).sum()
    demos = sl.simulate(sl.plan(mdp, weights).policy, episodes, 50, rng=seed)
    return written(demos, folder), weights


def written(demos, folder="."):
    sl.write_problem(demos.mdp, folder)
    sl.write_demos(demos, f"{folder}/demos.csv")
    return demos


def sample(demos, **options):
    return sl.sample_rewards(demos.mdp, demos, rng=0, **options)


def judge(posterior):
    return sl.certify(posterior.policy, posterior)


def certify(states, seed):
    """Baseline: 100 solves by value iteration; the paper's walk needs 10,000."""
    demos, weights = shown(states, seed)
    return (
        lambda: judge(sample(demos)),
        f"certify {GIVEN}",
        lambda: [value_iteration(demos.mdp, weights) for _ in range(100)],
    )


def saved(states, seed):
    """Baseline: sampling again."""
    demos = shown(states, seed)[0]
    sl.write_posterior(sample(demos), "saved.nc")

    def work():
        posterior = sl.read_posterior("saved.nc", demos.mdp)
        sl.write_report(judge(posterior), "report.html", posterior, posterior.policy)

    return work, "certify problem.toml saved.nc --report report.html", lambda: sample(demos)


def maps(count, seed):
    """Baseline: a posterior for each map."""
    *sets, new = (shown(81, seed, 1, i, f"map{i}")[0] for i in range(count + 1))
    files = " --also ".join(f"map{i}/problem.toml map{i}/demos.csv" for i in range(count))
    return (
        lambda: judge(sl.sample_rewards([d.mdp for d in sets], sets, rng=0).on(new.mdp)),
        f"certify {files} --on map{count}/problem.toml",
        lambda: list(map(sample, sets)),
    )


def goals(count, seed):
    """Baseline: a fit for each goal."""
    demos = written(trips(12, count, seed))
    own = [demos[np.array(demos.task) == goal] for goal in demos.mdp.goals]
    return (
        lambda: sl.max_entropy(demos.mdp, demos).table(),
        f"learn {GIVEN} --method entropy",
        lambda: [sl.max_entropy(demos.mdp, each).table() for each in own],
    )


def goal_posterior(count, seed):
    """Baseline: a posterior for each goal."""
    demos = written(trips(3, count, seed))
    goal = next(iter(demos.mdp.goals))
    own = [demos[np.array(demos.task) == goal] for goal in demos.mdp.goals]
    return (
        lambda: judge(sample(demos).on(demos.mdp.goal(goal))),
        f"certify {GIVEN} --goal {goal}",
        lambda: list(map(sample, own)),
    )


def people(count, seed):
    """Baseline: one pooled demonstrator."""
    pooled, names = shown(81, seed, count)[0], [f"p{i}" for i in range(count)]
    demos = written(replace(pooled, demonstrator=tuple(names)))
    groups = {"day": names[::2], "night": names[1::2]}

    def work():
        posterior = sample(demos)
        return judge(posterior), sl.compare_groups(posterior, groups, posterior.policy)

    options = " ".join(f"--group {name}={','.join(who)}" for name, who in groups.items())
    return work, f"certify {GIVEN} {options}", lambda: judge(sample(pooled))


def preferences(count, seed):
    """Baseline: nine demonstrations."""
    demos, weights = shown(81, seed)
    runs = written(sl.simulate(sl.Policy.uniform(demos.mdp), 2 * count, 20, rng=seed))
    returns = (runs.feature_counts() @ weights).reshape(-1, 2)
    pairs = np.argsort(-returns, axis=1) + 2 * np.arange(count)[:, None]
    pl.DataFrame(pairs, ["better", "worse"], orient="row").write_csv("pairs.csv")
    return (
        lambda: judge(
            sl.sample_rewards(runs.mdp, evidence=[sl.Preferences(runs, pairs.tolist())], rng=0)
        ),
        f"certify {GIVEN} --preferences pairs.csv --ignore-choices",
        lambda: judge(sample(demos)),
    )


def improve(states, seed):
    """Baseline: the posterior alone."""
    demos = shown(states, seed)[0]
    sl.write_policy(random := sl.Policy.uniform(demos.mdp), "random.csv")
    line = f"improve {GIVEN} --policy random.csv --out better.csv"
    return lambda: sl.improve(random, sample(demos)), line, lambda: sample(demos)


def enough(states, seed):
    """Baseline: a new posterior at each look."""
    demos = shown(states, seed, 5)[0]
    return (
        lambda: sl.sufficiency(None, sample(demos), 1, looks=5),
        f"enough {GIVEN} --tolerance 1",
        lambda: [judge(sample(demos[: count + 1])) for count in range(5)],
    )


def teach(states, seed):
    """Baseline: a new posterior. The command also finds the first posterior and query."""
    demos = shown(states, seed, 3)[0]
    first = sample(written(demos[:2]))

    def work():
        posterior = sl.update_posterior(first, demos[2])
        return judge(posterior), sl.next_query(posterior.policy, posterior)

    line = f"teach {GIVEN} --tolerance 0"
    return work, line, lambda: judge(sample(demos)), "up left\ndone\nquit\n"


def learn(states, seed):
    """Baseline: SciPy's BFGS on the likelihood, with no standard errors."""
    optimal, weights = shown(states, seed)
    mdp = optimal.mdp
    demos = written(sl.simulate(sl.soft_policy(mdp, 5 * weights), 100, 50, rng=seed))

    def loss(guess):
        return -np.log(sl.soft_policy(mdp, guess).at(0)[demos.pair]).mean()

    return (
        lambda: str(sl.max_entropy(mdp, demos)),
        f"learn {GIVEN} --method entropy",
        lambda: optimize.minimize(loss, 0 * weights),
    )


def failures(states, seed):
    """Baseline: the successes alone."""
    good, weights = shown(states, seed)
    bad = sl.simulate(sl.plan(good.mdp, -weights).policy, 5, 20, failed=True, rng=seed)
    demos = written(good + bad)
    return (
        lambda: sl.learn_from_failure(demos.mdp, demos),
        f"learn {GIVEN} --method failure",
        lambda: sl.max_entropy(demos.mdp, good),
    )


def calibrate(replicates, seed):
    """Baseline: one bound for each replicate."""
    demos, here = shown(81, seed, 1)[0], sl.Runner(workers=1)
    return (
        lambda: sl.calibrate(demos.mdp, [1], ["slips"], replicates=replicates, runner=here, rng=0),
        f"calibrate problem.toml --demos 1 --demonstrators slips --replicates {replicates} "
        "--workers 1 --keep kept",
        lambda: [judge(sample(demos)) for _ in range(replicates)],
    )


def model(rows, seed):
    """Baseline: Polars reads the log and counts its moves."""
    write_logs(Path(), rows)
    after = pl.col("state").shift(-1).alias("next_state")
    return (
        lambda: sl.model_from_log("labels.csv", LOGGED),
        "model labels.csv --features cost,far --out out",
        lambda: pl.read_csv("labels.csv").group_by("state", "action", after).len(),
    )


def value(rows, seed):
    """Baseline: 100 evaluations, as a small bootstrap needs."""
    write_logs(Path(), rows)
    sl.write_problem(mdp := sl.model_from_log("labels.csv", LOGGED).mdp, ".")
    sl.write_policy(random := sl.Policy.uniform(mdp), "random.csv")
    return (
        lambda: sl.policy_value(random, {"cost": 1}, rng=0),
        "value problem.toml --policy random.csv --reward cost",
        lambda: [sl.evaluate(random, {"cost": 1}) for _ in range(100)],
    )


def assess(frames, seed):
    """Baseline: Polars reads the frames."""
    write_motions("demos.parquet", frames // 1000, seed)
    write_motions("policy.parquet", 20, seed + 1)
    return (
        lambda: sl.assess("demos.parquet", "policy.parquet", rng=0),
        "assess demos.parquet policy.parquet",
        lambda: pl.read_parquet("demos.parquet"),
    )


def tune(evaluations, seed):
    """Baseline: its rollouts alone."""
    env, names = "MountainCarContinuous-v0", {}
    Path("pump.py").write_text(CONTROLLER)
    exec(CONTROLLER, names)
    build = names["build"]
    (demos := sl.record(env, build([1, 0]), 10, rng=seed)).write_csv("demos.csv")
    family = sl.Family(build, [1.5, 0.5], 0.2, evaluations=evaluations)
    return (
        lambda: sl.tune(family, demos, env=env, rng=0),
        f"tune demos.csv --env {env} --controller pump.py:build --start 1.5,0.5 --spread 0.2 "
        f"--evaluations {evaluations}",
        lambda: sl.record(env, build([1.5, 0.5]), 4 * evaluations + 40, rng=seed),
    )


def recorded(frames, seed):
    return spoilt.teleoperated(frames // 500, np.random.default_rng(seed), 26, 500)


def rank(frames, seed):
    """Baseline: Polars reads the frames."""
    episodes = sl.read_episodes(dataset_writers.lerobot(Path("set"), recorded(frames, seed)))
    return lambda: sl.rank(episodes), "rank set", lambda: pl.read_parquet("set/data/*/*.parquet")


def lerobot(frames, seed):
    """Baseline: Polars reads the frames."""
    return lambda: sl.read_episodes("set"), *rank(frames, seed)[1:]


def robomimic(frames, seed):
    """Baseline: h5py reads every array."""
    dataset_writers.robomimic(Path("set.hdf5"), recorded(frames, seed))
    return lambda: sl.read_episodes("set.hdf5"), "rank set.hdf5", lambda: arrays("set.hdf5")


def minari(frames, seed):
    """Baseline: h5py reads every array."""
    Path("set/data").mkdir(parents=True)
    episodes, path = recorded(frames, seed), "set/data/main_data.hdf5"
    with h5py.File(path, "w") as file:
        for number, (states, actions) in enumerate(episodes):
            parts = {"observations": states, "actions": actions[:-1]}
            parts |= dict.fromkeys(["rewards", "terminations"], np.zeros(len(states) - 1))
            file.create_group(f"episode_{number}").update(parts)
    spaces = dict.fromkeys(["observation_space", "action_space"], json.dumps({"type": "Box"}))
    Path("set/data/metadata.json").write_text(json.dumps(spaces | {"total_episodes": number + 1}))
    return lambda: sl.read_episodes("set"), "rank set", lambda: arrays(path)


def arrays(path):
    with h5py.File(path) as file:
        file.visit((names := []).append)
        return [node[()] for node in map(file.get, names) if isinstance(node, h5py.Dataset)]


STATES, ROWS, FRAMES = (81, 2500), (10_000, 1_000_000), (25_000, 500_000)
#: Each case, with its small and its large size.
CASES = {
    case.__name__: (case, sizes)
    for case, sizes in [
        (certify, STATES),
        (saved, STATES),
        (maps, (2, 10)),
        (goals, (15, 150)),
        (goal_posterior, (2, 10)),
        (people, (4, 40)),
        (preferences, (20, 2000)),
        (improve, STATES),
        (enough, STATES),
        (teach, STATES),
        (learn, STATES),
        (failures, STATES),
        (calibrate, (2, 8)),
        (model, ROWS),
        (value, ROWS),
        (assess, (30_000, 1_000_000)),
        (tune, (12, 120)),
        (rank, FRAMES),
        (lerobot, FRAMES),
        (robomimic, FRAMES),
        (minari, FRAMES),
    ]
}
