"""How often `assess` is right on raw episodes, beside what users do without it.

    python benchmarks/robots/study.py FOLDER bounds     # the main table, and the peers
    python benchmarks/robots/study.py FOLDER evidence   # with labels, named features and signs
    python benchmarks/robots/study.py FOLDER looks      # looking again after each rollout
    python benchmarks/robots/study.py FOLDER spoilt     # with bad demonstrations among the good
    python benchmarks/robots/study.py FOLDER advice     # whether the numbers that it asks for do

The true shortfall is (J(demonstrations) − J(candidate)) / (J(demonstrations) − J(idle)), with J
the environment's own mean return over all the cached episodes that the seed did not use.
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import spatial, stats
from tasks import DEMOS, ROLLOUTS, SEEDS, TASKS, cast, environment, load, policies

import safelfd as sl

TOLERANCE, GOOD = 0.3, 0.05
#: A candidate's label is its share of successes, and a user would accept this rate of failure.
ACCEPTED_FAILURES = 0.3


def unlabelled(episodes):
    none = np.zeros(len(episodes), bool)
    return replace(episodes, succeeded=none, failed=none)


def joined(*parts):
    episodes = [e for part in parts for e in part]
    return sl.Episodes.from_arrays(
        [np.vstack([e.states, e.final_state]) for e in episodes],
        [e.actions for e in episodes],
        terminated=np.concatenate([part.terminated for part in parts]),
        succeeded=np.concatenate([~part.failed for part in parts]).tolist(),
    )


def trials(options):
    """For each task and seed: the demonstrations, all kinds' episodes, the rollouts, the truths."""
    for name in options.tasks:
        kinds = load(name, options.folder)
        for seed in range(options.seeds):
            rows = {
                k: np.arange(len(r)) // (len(r) // SEEDS) == seed for k, (_, r) in kinds.items()
            }
            value = {kind: returns[~rows[kind]].mean() for kind, (_, returns) in kinds.items()}
            unit = value["demos"] - value["idle"]
            own = {kind: episodes[rows[kind]] for kind, (episodes, _) in kinds.items()}
            truths = {kind: (value["demos"] - value[kind]) / unit for kind in kinds}
            key = {"task": name, "held_out": TASKS[name].held_out, "seed": seed}
            yield key, own.pop("demos"), own, truths, {k: e for k, (e, _) in kinds.items()}


def summary(table, column, *by):
    """How a rule fares. A bound is a certificate where it is within the tolerance."""
    truth, passed = pl.col("truth"), pl.col(column) <= TOLERANCE
    return table.group_by(*by, maintain_order=True).agg(
        cases=pl.len(),
        covers=(pl.col(column) >= truth).mean(),
        bad=(truth > TOLERANCE).sum(),
        bad_certified=passed.filter(truth > TOLERANCE).mean(),
        same_certified=passed.filter(pl.col("kind") == "same").mean(),
        clone_certified=passed.filter(pl.col("kind") == "clone").mean(),
        good_certified=passed.filter(truth.abs() <= GOOD).mean(),
        good_or_better=passed.filter(truth <= GOOD).mean(),
    )


def frames(episodes, count, rng):
    rows = rng.choice(len(episodes.states), count)
    return np.hstack([episodes.states[rows], episodes.actions[rows]]).astype(float)


def kernel_distance(demos, rollouts, rng):
    """The maximum mean discrepancy between occupancies, with the median bandwidth."""
    x, y = frames(demos, 600, rng), frames(rollouts, 600, rng)
    sd = x.std(axis=0) + 1e-6
    pairs = [
        spatial.distance.cdist(a / sd, b / sd, "sqeuclidean") for a, b in ((x, x), (y, y), (x, y))
    ]
    xx, yy, xy = (np.exp(-pair / np.median(pairs[0])).mean() for pair in pairs)
    return np.sqrt(max(xx + yy - 2 * xy, 0))


def action_errors(name, folder, demos):
    """Each policy's error on demonstrations that no clone saw, over their actions' spread."""
    space, errors = environment(name).action_space, {}
    for kind, policy in policies(name, folder, np.random.default_rng(1)).items():
        errors[kind] = [
            np.mean(
                [
                    np.square(
                        cast(space, policy(e.states[t].astype(float), t)) - e.actions[t]
                    ).sum()
                    for t in range(0, len(e.actions), 5)
                ]
            )
            for e in demos
        ]
    scale = demos.actions.var(axis=0).sum()
    return {k: np.sqrt(np.reshape(e, (SEEDS, -1)).mean(axis=1) / scale) for k, e in errors.items()}


def bounds(options):
    """All fourteen candidates are assessed in one call, so their bounds hold together."""
    rows, errors = [], {}
    for key, demos, rollouts, truths, every in trials(options):
        rng, name = np.random.default_rng(key["seed"]), key["task"]
        if name not in errors:
            errors[name] = action_errors(name, options.folder, every["demos"])
        bare = {kind: unlabelled(episodes) for kind, episodes in rollouts.items()}
        for kind, found in sl.assess(demos, bare, rng=key["seed"]).candidates.items():
            failures = rollouts[kind].failed.sum()
            limit = stats.beta.ppf(0.95, failures + 1, ROLLOUTS - failures)
            rows.append(
                key
                | {"kind": kind, "truth": truths[kind], "bound": found.bound.value}
                | {"floor": found.floor, "action error": errors[name][kind][key["seed"]]}
                | {"kernel distance": kernel_distance(demos, rollouts[kind], rng)}
                | {"binomial limit": 1.0 if failures == ROLLOUTS else limit}
            )
    table = pl.DataFrame(rows)
    table.write_parquet(f"{options.folder}/bounds.parquet")
    print(summary(table, "bound", "held_out"), summary(table, "bound", "task"))
    flawless = pl.col("binomial limit") < 0.14
    print(summary(table.filter(kind="same").with_columns(flawless=flawless), "bound", "flawless"))
    same = table.filter(kind="same").group_by("task", maintain_order=True)
    print(same.agg(pl.col("bound", "floor").median()))
    peers(table)


def peers(table):
    """A distance has no unit, so it gets the loosest threshold that passes at most 1% of the bad
    policies on the tuning tasks. No user could find that without the true returns."""
    limits = {"bound": TOLERANCE, "binomial limit": ACCEPTED_FAILURES}
    bad = table.filter(~pl.col("held_out"), pl.col("truth") > TOLERANCE)
    for column in "action error", "kernel distance":
        limits[column] = bad[column].quantile(0.01, "lower")
    for column, limit in limits.items():
        scaled = table.with_columns(pl.col(column) * TOLERANCE / limit).with_columns(
            order=pl.corr(column, "truth", method="spearman").over("task", "seed")
        )
        order = scaled.group_by("held_out", maintain_order=True).agg(pl.col("order").mean())
        found = summary(scaled, column, "held_out").drop("covers", "cases").join(order, "held_out")
        print(f"{column}, accepted up to {limit:.3g}", found)
        wrong = scaled.filter(pl.col(column) <= TOLERANCE, pl.col("truth") > TOLERANCE)
        print("wrongly accepted:", sorted(set(wrong.select("task", "kind").rows())))


#: What a user might name for each task, from a step's state s and action a, with its sign.
FEATURES = {
    "pendulum": lambda s, a: {"+upright": s[:, 0], "-speed": s[:, 2] ** 2},
    "car": lambda s, a: {"+progress": s[:, 1]},
    "cartpole": lambda s, a: {"+alive": 1 + 0 * s[:, 0], "-tilt": abs(s[:, 2]) > 0.1},
    "lander": lambda s, a: {"-distance": np.hypot(*s[:, :2].T), "-tilt": abs(s[:, 4])},
    "reacher": lambda s, a: {"-distance": np.hypot(*s[:, 8:10].T)},
    "hopper": lambda s, a: {"+speed": s[:, 5], "+alive": 1 + 0 * s[:, 0]},
    "acrobot": lambda s, a: {"-time": 1 + 0 * s[:, 0]},
    "swimmer": lambda s, a: {"+speed": s[:, 3]},
    "pusher": lambda s, a: {"-distance": np.linalg.norm(s[:, 14:17] - s[:, 17:20], axis=1)},
    "balance": lambda s, a: {"+alive": 1 + 0 * s[:, 0], "-tilt": abs(s[:, 1]) > 0.1},
    "cheetah": lambda s, a: {"+speed": s[:, 8]},
    "double": lambda s, a: {"+alive": 1 + 0 * s[:, 0], "-tilt": abs(s[:, 1]) > 0.2},
}


def named(name, episodes):
    """With the task's features, and the effort where actions are forces."""
    columns = FEATURES[name](episodes.states, episodes.actions)
    if name not in ("cartpole", "acrobot"):
        columns["-effort"] = np.square(episodes.actions).sum(axis=1)
    values = np.column_stack(list(columns.values())).astype(float)
    return replace(episodes, features=values, feature_names=tuple(columns))


def evidence(options):
    """The further runs are two of each imperfect kind, from another seed, with their outcomes."""
    rows = []
    for key, demos, rollouts, truths, every in trials(options):
        name, other = key["task"], (key["seed"] + 1) % SEEDS * ROLLOUTS
        kinds = [kind for kind in rollouts if kind not in ("same", "hacking")]
        further = joined(*(every[kind][other : other + 2] for kind in kinds))
        bare = {kind: unlabelled(episodes) for kind, episodes in rollouts.items()}
        featured = {kind: named(name, episodes) for kind, episodes in bare.items()}
        signs = sl.Signs(
            *([n for n in named(name, demos).feature_names if n[0] == s] for s in "+-")
        )
        cases = {
            "raw episodes": (demos, bare, None),
            "rollouts' outcomes": (demos, rollouts, None),
            "failed runs": (joined(demos, further[further.failed]), bare, None),
            "labelled runs": (joined(demos, further), bare, None),
            "named features": (named(name, demos), featured, None),
            "signs": (named(name, demos), featured, signs),
        }
        for given, (runs, candidates, prior) in cases.items():
            if options.only and given not in options.only:
                continue
            for kind, c in sl.assess(
                runs, candidates, prior=prior, rng=key["seed"]
            ).candidates.items():
                value = np.inf if c.reason else c.bound.value
                rows.append(
                    key | {"given": given, "kind": kind, "truth": truths[kind], "bound": value}
                )
    table = pl.DataFrame(rows)
    table.write_parquet(f"{options.folder}/evidence.parquet")
    print(summary(table, "bound", "held_out", "given"))


def looks(options):
    """The least bound over looks at 3, 4, ... 60 rollouts, which is what stopping early can get."""
    rows = []
    for key, demos, _, truths, every in trials(options):
        posterior = sl.sample_outcomes(demos, rng=key["seed"])
        for kind in "same", "lapsing", "poor clone":
            own = unlabelled(
                every[kind][(key["seed"] * ROLLOUTS + np.arange(60)) % len(every[kind])]
            )
            found = [sl.rank_candidates(own[:n], posterior).best.bound.value for n in range(3, 61)]
            rows.append(key | {"kind": kind, "truth": truths[kind], "least": min(found)})
    print(summary(pl.DataFrame(rows), "least", "held_out").select(pl.nth(range(5))))


def spoilt(options):
    """Six of the thirty demonstrations are swapped for the bad candidate's own failed episodes."""
    rows = []
    for key, demos, rollouts, truths, every in trials(options):
        other = (key["seed"] + 1) % SEEDS * ROLLOUTS
        for kind in "quitting", "hacking", "very noisy":
            bad = unlabelled(every[kind][other : other + DEMOS // 5])
            candidates = {k: unlabelled(rollouts[k]) for k in ("same", kind)}
            found = sl.assess(joined(demos[len(bad) :], bad), candidates, rng=key["seed"])
            doubted = np.array(list(found.posterior.check.doubted), int) >= DEMOS - len(bad)
            caught = {
                "caught": doubted.sum() / len(bad),
                "wronged": (~doubted).sum() / (DEMOS - len(bad)),
            }
            for k, c in found.candidates.items():
                if truths[kind] > TOLERANCE:
                    rows.append(
                        key | caught | {"kind": k, "truth": truths[k], "bound": c.bound.value}
                    )
    table = pl.DataFrame(rows)
    print(summary(table, "bound", "held_out").select(pl.nth(range(6))))
    print(table.group_by("held_out").agg(pl.col("caught", "wronged").mean()))
    print(table.filter(pl.col("bound") < pl.col("truth")).group_by("task", "kind").len())


def advice(options):
    """From 10 demonstrations and 5 rollouts at a tolerance of 0.2, do as it says and look again."""
    rows = []
    for key, demos, rollouts, _, every in trials(options):
        first = {kind: unlabelled(episodes[:5]) for kind, episodes in rollouts.items()}
        posterior = sl.sample_outcomes(demos[:10], rng=key["seed"])
        for kind, episodes in first.items():
            said = sl.rank_candidates(episodes, posterior).best.advice(0.2)
            if said.missing != "nothing":
                wanted = (said.demonstrations or 10, said.rollouts or 5)
                counts = (100, 100) if said.missing == "policy" else wanted
                more = [
                    every[k][(key["seed"] * each + np.arange(min(n, 200))) % len(every[k])]
                    for k, each, n in zip(("demos", kind), (DEMOS, ROLLOUTS), counts, strict=True)
                ]
                passed = sl.assess(more[0], unlabelled(more[1]), rng=key["seed"]).best.certifies(
                    0.2
                )
                rows.append({"policy at fault": said.missing == "policy", "certified": passed})
    print(pl.DataFrame(rows).group_by("policy at fault").agg(pl.len(), pl.col("certified").mean()))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (bounds, evidence, looks, spoilt, advice)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("study", choices=studies)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--only", nargs="+", help="The rows of the evidence study to run.")
    options = parser.parse_args()
    with pl.Config(tbl_rows=50, tbl_cols=20, tbl_width_chars=200, float_precision=3):
        pl.Config.set_tbl_formatting("ASCII_MARKDOWN").set_tbl_hide_column_data_types()
        studies[options.study](options)
