"""Whether the default bound holds whatever caused the failures, and how much they tighten it.

    python benchmarks/failure_coverage.py --worlds 400

Each of the paper's 9×9 grids has a random reward, one optimal success of 10 steps, and five
failures of 10 steps of each kind. The learned policy is judged.
"""

import argparse
import time

import numpy as np

from safelfd.bounds.bound import bound
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.demonstrators import slipping
from safelfd.worlds.grid import random_grid

KINDS = "taboo", "random", "one-feature", "unrelated", "bad-luck", "mislabelled", "overlapping"
STEPS, FAILURES, ROUNDING = 10, 5, 1e-9


def failures(kind, mdp, weights, rng):
    """Failed runs of one kind."""
    if kind == "bad-luck":  # The worst tenth of the runs of an expert who slips.
        runs = simulate(slipping(mdp, weights, rng), 10 * FAILURES, STEPS, failed=True, rng=rng)
        return runs[np.argsort(runs.feature_counts() @ weights)[:FAILURES]]
    worst = np.arange(mdp.n_features) == weights.argmin()
    sought = {
        "taboo": -weights,
        "one-feature": 1.0 * worst,
        "unrelated": uniform_weights(1, mdp.n_features, rng)[0],
        "mislabelled": weights,
        "overlapping": np.where(worst, np.abs(weights).max(), weights),
    }
    policy = Policy.uniform(mdp) if kind == "random" else plan(mdp, sought[kind]).policy
    return simulate(policy, FAILURES, STEPS, failed=True, rng=rng)


def trial(kinds, seed):
    """The bound, the true loss and the chance of the opposite: without failures, then by kind."""
    rng = np.random.default_rng(seed)
    mdp = random_grid(rng=rng)
    weights = uniform_weights(1, mdp.n_features, rng)[0]
    best = plan(mdp, weights)
    success = simulate(best.policy, 1, STEPS, rng=rng)
    failed = {kind: failures(kind, mdp, weights, rng) for kind in KINDS}

    def judge(posterior):
        loss = best.value - evaluate(posterior.policy, weights)
        return bound(posterior.policy, posterior).value, loss, posterior.failures.opposite

    # With one seed, failures that say nothing leave the draws as they are, so the pairs are exact.
    given = success, *(success + failed[kind] for kind in kinds)
    return [judge(sample_rewards(mdp, demos, rng=seed)) for demos in given]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100_000, help="the first world's")
    parser.add_argument("--kinds", choices=KINDS, nargs="+", default=KINDS)
    options = parser.parse_args()
    began, seeds = time.process_time(), range(options.seed, options.seed + options.worlds)
    results = np.array([trial(options.kinds, seed) for seed in seeds]).transpose(1, 2, 0)
    alone = results[0, 0]
    print("failures     covered  mean bound  size ± paired s.e.  mean loss  P(opposite)")
    for kind, (bounds, losses, opposite) in zip(("none", *options.kinds), results, strict=True):
        size = bounds.mean() / alone.mean()
        error = (bounds - size * alone).std(ddof=1) / np.sqrt(len(alone)) / alone.mean()
        print(
            f"{kind:<12} {np.mean(losses <= bounds + ROUNDING):7.3f} {bounds.mean():11.3f} "
            f"{size:11.3f} ± {error:.3f} {losses.mean():10.3f} {opposite.mean():12.2f}"
        )
    print(f"{(time.process_time() - began) / options.worlds:.2f} CPU s a world")


if __name__ == "__main__":
    main()
