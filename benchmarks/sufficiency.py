"""Two studies of teaching until the demonstrations are enough, with default settings.

    python benchmarks/sufficiency.py stopping    how often "enough" is wrong when the teacher slips
    python benchmarks/sufficiency.py queries     demonstrations needed from chosen and random starts

Each world draws its true reward from the prior, and tolerances are on the normalised loss. A run
that never stops counts as its limit. Brackets hold 95% intervals. Tuning used seeds below 1,000.
"""

import argparse
import time

import numpy as np
from scipy import stats

from safelfd.experiments.trial import true_normalised_loss
from safelfd.model.mdp import MDP
from safelfd.model.simulation import simulate
from safelfd.numerics.sphere import uniform_weights
from safelfd.posterior.sampling import sample_rewards
from safelfd.teaching.query import next_query
from safelfd.teaching.sufficiency import sufficiency, until_enough
from safelfd.worlds.demonstrators import BEHAVIOURS
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world, random_grid


def open_grid(rng, shares):
    """9 × 9 cells of eight terrains, with the paper's slip. Any cell can start."""
    letters = "abcdefgh"
    rows = rng.choice(list(letters), (9, 9), p=np.divide(shares, sum(shares)))
    return grid_world(list(map("".join, rows)), {c: c for c in letters}, 0.9, slip=0.15)


def open_graph(rng):
    """100 states with five actions and six dense features. Any state can start."""
    graph = random_graph(100, rng=rng)
    return MDP(graph.transitions, graph.features[::5], np.full(100, 0.01), graph.discount)


WORLDS = {
    "even": lambda rng: open_grid(rng, [1] * 8),
    "rare": lambda rng: open_grid(rng, [10, 10, 1, 1, 1, 1, 1, 1]),
    "graph": open_graph,
}


def taught(teacher, start, options, rng):
    """The verdict at every look of one run to the tightest tolerance."""
    looks = []

    def demonstrate(now):
        looks.append(now)
        return simulate(teacher, start(now), options.steps, rng=rng)

    first = sample_rewards(teacher.mdp, simulate(teacher, 1, options.steps, rng=rng), rng=rng)
    last = until_enough(
        demonstrate, first, min(options.tolerances), most=options.most - 1, normalised=True
    )
    return [*looks, last]


def first_stop(looks, tolerance, weights):
    """The demonstrations used, whether they were enough, and whether that verdict was wrong."""
    stop = next((look for look in looks if look.bound.certifies(tolerance)), None)
    if stop is None:
        return looks[-1].demonstrations, False, False
    loss = true_normalised_loss(stop.policy, stop.posterior, weights)
    return stop.demonstrations, True, loss > tolerance


def stopping_run(seed, options):
    """`first_stop` for each rule and tolerance, on the paper's grid or a random graph."""
    rng = np.random.default_rng(seed)
    mdp = random_graph(rng=rng) if seed % 2 else random_grid(rng=rng)
    weights = uniform_weights(1, mdp.n_features, rng)[0]
    looks = taught(BEHAVIOURS[options.demonstrator](mdp, weights, rng), lambda now: 1, options, rng)
    plain = [sufficiency(None, now.posterior, now.tolerance, normalised=True) for now in looks]
    return {
        f"{rule}, tolerance {tolerance}": first_stop(seen, tolerance, weights)
        for rule, seen in (("until_enough", looks), ("sufficiency at every look", plain))
        for tolerance in options.tolerances
    }


def stopping(options):
    runs = [stopping_run(options.seed + i, options) for i in range(options.worlds)]
    for case in runs[0]:
        counts, stopped, wrong = np.transpose([run[case] for run in runs])
        share = stats.binomtest(wrong.sum(), max(stopped.sum(), 1))
        low, high = share.proportion_ci()
        print(
            f"{case}: {counts.mean():.1f} demonstrations, {stopped.sum()} of {len(runs)} stopped, "
            f"{wrong.sum()} wrongly: {share.statistic:.1%} ({low:.1%} to {high:.1%})"
        )


def query_run(world, seed, chosen, options):
    """For each tolerance: the demonstrations used, and whether they stopped, and wrongly."""
    rng = np.random.default_rng(seed)
    mdp = WORLDS[world](rng)
    weights = uniform_weights(1, mdp.n_features, rng)[0]
    teacher = BEHAVIOURS[options.demonstrator](mdp, weights, rng)

    def start(now):
        return [next_query(now.policy, now.posterior, normalised=True).state] if chosen else 1

    looks = taught(teacher, start, options, rng)
    return [first_stop(looks, tolerance, weights) for tolerance in options.tolerances]


def queries(options):
    seeds = range(options.seed, options.seed + options.worlds)
    for world in options.kinds:
        runs = [
            [query_run(world, seed, chosen, options) for seed in seeds] for chosen in (False, True)
        ]
        for tolerance, (random, chosen) in zip(
            options.tolerances, np.transpose(runs, (2, 0, 3, 1)), strict=True
        ):
            spread = stats.bootstrap(
                (chosen[0], random[0]), saving, paired=True, method="percentile", rng=0
            )
            low, high = spread.confidence_interval
            print(
                f"{world}, tolerance {tolerance}: {random[0].mean():.1f} random, "
                f"{chosen[0].mean():.1f} chosen, {saving(chosen[0], random[0]):.0%} fewer "
                f"({low:.0%} to {high:.0%}); "
                f"stopped {random[1].sum()} and {chosen[1].sum()} of {len(seeds)}, "
                f"wrongly {random[2].sum()} and {chosen[2].sum()}",
                flush=True,
            )


def saving(chosen, random):
    return 1 - chosen.sum() / random.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    studies = parser.add_subparsers(required=True)
    for study, worlds, demonstrator, steps, most in (
        (stopping, 300, "slips", 15, 12),
        (queries, 15, "optimal", 3, 50),
    ):
        command = studies.add_parser(study.__name__)
        command.add_argument("--worlds", type=int, default=worlds)
        command.add_argument("--demonstrator", choices=BEHAVIOURS, default=demonstrator)
        command.add_argument("--steps", type=int, default=steps, help="in one demonstration")
        command.add_argument("--most", type=int, default=most, help="demonstrations in one run")
        command.add_argument("--tolerances", type=float, nargs="+", default=[0.1, 0.05, 0.02])
        command.add_argument("--seed", type=int, default=1000, help="of the first world")
        command.set_defaults(study=study)
        if study is queries:
            command.add_argument("--kinds", nargs="+", choices=WORLDS, default=list(WORLDS))
    options = parser.parse_args()
    options.study(options)
    print(f"{time.process_time():.0f} CPU s")


if __name__ == "__main__":
    main()
