"""Whether the sampler's confidence statements are true.

    python benchmarks/exactness.py bounds --model paper     # or default
    python benchmarks/exactness.py ranks

`bounds` repeats a bound over seeds on several problems, and counts how often it is at least the
risk of a far longer run. It also compares the reported effective draws with the spread of the
tail's share between runs. `ranks` is simulation-based calibration of the default model.
"""

import argparse

import numpy as np
from families import from_distinct_starts
from ranks import posterior_ranks
from scipy import stats

import safelfd as sl
from safelfd.numerics.sphere import uniform_weights
from safelfd.worlds.demonstrators import BEHAVIOURS

PROBLEMS = (
    (sl.random_grid, "optimal", 1),
    (sl.random_grid, "optimal", 9),
    (sl.random_graph, "optimal", 1),
    (sl.random_graph, "slips", 3),
    (sl.random_grid, "slips", 9),
    (sl.random_grid, "habits", 3),
    (sl.random_graph, "softmax-30", 3),
    (sl.random_graph, "myopic", 9),
)


def repeat(demos, demonstrator, runs, reference_draws, rng):
    """One row for each run: VaR held, CVaR held, and the tail share's error in standard errors."""
    long = sl.sample_rewards(
        demos.mdp, demos, demonstrator, effective_draws=reference_draws, rng=rng
    )
    policy = long.policy
    var, cvar = (risk.estimate(long.losses(policy)) for risk in (sl.VaR(), sl.CVaR()))
    tail = (long.losses(policy) > var).mean()
    for _ in range(runs):
        posterior = sl.sample_rewards(demos.mdp, demos, demonstrator, rng=rng)
        found = sl.bound(policy, posterior)
        error = ((found.losses > var).mean() - tail) / np.sqrt(
            tail * (1 - tail) / found.effective_draws
        )
        yield found.value >= var, sl.bound(policy, posterior, sl.CVaR()).value >= cvar, error


def bounds(options):
    found = []
    changed = {
        name: value for name in ("discount", "features") if (value := getattr(options, name))
    }
    print("Problem | VaR held | CVaR held | error in reported standard errors: mean, sd")
    for number, (draw, kind, count) in enumerate(PROBLEMS):
        rng = np.random.default_rng([options.seed, number])
        mdp = draw(rng=rng, **changed)
        weights = uniform_weights(1, mdp.n_features, rng)[0]
        demos = from_distinct_starts(BEHAVIOURS[kind](mdp, weights, rng), count, 100, rng)
        model = (demos.distinct(), sl.Softmax(100)) if options.model == "paper" else (demos, None)
        found += repeat(*model, options.runs // len(PROBLEMS), options.reference, rng)
        show(f"{draw.__name__}, {kind}, {count}", found[-options.runs // len(PROBLEMS) :])
    show(f"all {len(found)} runs", found)


def show(name, rows):
    var, cvar, error = np.array(rows).T
    print(
        f"{name} | {var.mean():.3f} | {cvar.mean():.3f} | {error.mean():+.2f}, {error.std():.2f}",
        flush=True,
    )


def ranks(options):
    seeds = range(options.seed, options.seed + options.runs)
    found = [posterior_ranks(sl.random_grid(5, 4, rng=seed), 60, seed + 1) for seed in seeds]
    print("Quantity | counts in ten equal bins | Kolmogorov-Smirnov p")
    for name in found[0]:
        values = [rank[name] for rank in found]
        print(
            name,
            "|",
            np.histogram(values, 10, (0, 1))[0],
            f"| {stats.kstest(values, 'uniform').pvalue:.2f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["bounds", "ranks"])
    parser.add_argument("--model", choices=["default", "paper"], default="default")
    parser.add_argument("--discount", type=float, help="in place of the worlds' own")
    parser.add_argument("--features", type=int, help="in place of the worlds' own")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument(
        "--reference", type=int, default=60_000, help="the long run's effective draws"
    )
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    {"bounds": bounds, "ranks": ranks}[arguments.study](arguments)
