"""Tail effective draws per CPU second on the paper's grid and model, warm-up included.

    python benchmarks/paper_speed.py [--authors FOLDER SECONDS]

The model is Softmax(100) on distinct pairs, at 1, 5 and 9 demonstrations, and the policy judged is
the MAP reward's. To compare with the authors' program, give the folder in which it wrote its chains
for these settings, and the CPU seconds that it took on the same machine.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from families import from_distinct_starts
from l1_walk import l1_walk

import safelfd as sl
from safelfd.experiments.papers.grids import paper_world
from safelfd.planning.solver import solver_for

COUNTS = 1, 5, 9


def chain_size(losses):
    return float(array_stats.ess(losses[None], method="quantile", prob=0.95))


def ours(demos, rng, draws=1000):
    posterior = sl.sample_rewards(demos.mdp, demos, sl.Softmax(100), effective_draws=draws, rng=rng)
    return sl.bound(posterior.map_policy, posterior).effective_draws


def walked(demos, rng):
    weights, scores = l1_walk(demos, 100, rng)
    counts = sl.feature_counts(sl.plan(demos.mdp, weights[scores.argmax()]).policy)
    return chain_size(solver_for(demos.mdp).start_values(weights) - weights @ counts)


def measure(method, count, worlds, seed):
    """The mean effective draws and CPU seconds of one bound."""
    size = seconds = 0.0
    for world in range(worlds):
        rng = np.random.default_rng([seed, world])
        mdp, weights = paper_world(rng)
        demos = from_distinct_starts(sl.plan(mdp, weights).policy, count, 100, rng).distinct()
        began = time.process_time()
        size += method(demos, rng)
        seconds += time.process_time() - began
    return size / worlds, seconds / worlds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--authors", nargs=2, metavar=("FOLDER", "SECONDS"))
    parser.add_argument("--worlds", type=int, default=40)
    parser.add_argument("--seed", type=int, default=2027)
    options, rows = parser.parse_args(), {}
    for name, method, worlds in (
        ("safelfd", ours, options.worlds),
        ("safelfd for 20,000", partial(ours, draws=20_000), options.worlds // 4),
        ("L1 walk", walked, 4),
    ):
        measure(method, 1, 1, options.seed + 1)
        each = {f"{name}, {n} demos": measure(method, n, worlds, options.seed) for n in COUNTS}
        rows |= each | {name: np.mean(list(each.values()), axis=0)}
    if options.authors:
        # Each file has five lines of heading, then one loss for each step of the chain.
        files = sorted(Path(options.authors[0]).glob("*.txt"))
        sizes = [chain_size(np.loadtxt(file, skiprows=5)[100:]) for file in files]
        rows["authors' C++"] = np.mean(sizes), float(options.authors[1]) / len(files)
    baseline = "authors' C++" if options.authors else "L1 walk"
    print(f"| Sampler | CPU s | Tail effective draws | Per second | Times the {baseline} |")
    print("|---" * 5 + "|")
    for name, (size, seconds) in rows.items():
        ratio = size / seconds / np.divide(*rows[baseline])
        print(f"| {name} | {seconds:.3f} | {size:,.0f} | {size / seconds:,.0f} | {ratio:,.0f} |")


if __name__ == "__main__":
    main()
