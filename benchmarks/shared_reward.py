"""One reward from several maps, from several people, and over many seeds.

    python benchmarks/shared_reward.py maps --trials 200
    python benchmarks/shared_reward.py people --trials 100
    python benchmarks/shared_reward.py seeds PROBLEM DEMOS POLICY --trials 100

Bounds and losses are normalised, and the learned policy is judged unless one is given.
"""

import argparse
from dataclasses import replace

import numpy as np

import safelfd as sl
from safelfd.experiments.trial import true_normalised_loss
from safelfd.numerics.sphere import uniform_weights
from safelfd.worlds.demonstrators import slipping, softmax

NAMES = "abcdef"


def terrain(rng, magnitudes=None):
    """A 6 × 6 grid of six terrains, whose features have these magnitudes."""
    cells = rng.permutation(np.resize(list(NAMES), 36)).reshape(6, 6)
    sizes = np.ones(len(NAMES)) if magnitudes is None else magnitudes
    legend = {name: {name: size} for name, size in zip(NAMES, sizes, strict=True)}
    return sl.grid_world(list(map("".join, cells)), legend, 0.9, slip=0.1)


def judged(posterior, weights):
    """The learned policy's bound, and its true loss."""
    mdp, policy = posterior.mdp, posterior.policy
    truth = mdp.scaled_weights(dict(zip(NAMES, weights, strict=True)))
    loss = true_normalised_loss(policy, posterior, truth)
    return sl.bound(policy, posterior, normalised=True).value, loss


def show(titles, rows):
    print("| Evidence | Coverage | Mean bound | Mean loss |\n|---|---|---|---|")
    for title, (bounds, losses) in zip(titles, np.transpose(rows, (1, 2, 0)), strict=True):
        covered = np.mean(losses <= bounds + 1e-7)
        print(f"| {title} | {covered:.3f} | {bounds.mean():.3f} | {losses.mean():.3f} |")


def maps(options):
    """One demonstration of 15 steps, a fifth of them random, on each of five maps."""
    rows = []
    for trial in range(options.trials):
        rng = np.random.default_rng([options.seed, trial])
        weights, seen = uniform_weights(1, len(NAMES), rng)[0], [terrain(rng) for _ in range(5)]
        demos = [sl.simulate(slipping(mdp, weights, rng), 1, 15, rng=rng) for mdp in seen]
        unseen = terrain(rng), terrain(rng, np.exp(rng.uniform(-1, 1, len(NAMES))))
        posteriors = [sl.sample_rewards(seen[:n], demos[:n], rng=rng) for n in (1, 5)]
        rows.append([judged(p.on(mdp), weights) for mdp in unseen for p in posteriors])
    kinds = "a sixth map", "one with other magnitudes"
    show([f"{count}, on {kind}" for kind in kinds for count in ("One map", "Five maps")], rows)


def people(options):
    """Two careful demonstrators and three careless ones, each with three runs of 15 steps."""
    rows, ordered = [], []
    for trial in range(options.trials):
        rng = np.random.default_rng([options.seed, trial])
        mdp, weights = terrain(rng), uniform_weights(1, len(NAMES), rng)[0]
        best, random = sl.plan(mdp, weights).policy.probabilities, sl.Policy.uniform(mdp)
        slips = [
            sl.Policy(mdp, (1 - e) * best + e * random.probabilities) for e in (0.05, 0.6, 0.9)
        ]
        policies = (
            slips[0],
            softmax(100)(mdp, weights, rng),
            *slips[1:],
            softmax(3)(mdp, weights, rng),
        )
        parts = [sl.simulate(policy, 3, 15, rng=rng) for policy in policies]
        pooled = sum(parts[1:], parts[0])
        named = replace(pooled, demonstrator=tuple(np.repeat(range(5), 3).tolist()))
        posteriors = [sl.sample_rewards(mdp, demos, rng=rng) for demos in (named, pooled)]
        rows.append([judged(posterior, weights) for posterior in posteriors])
        ordered.append(set(list(posteriors[0].skills)[:2]) == {0, 1})
    show(["Named", "Pooled"], rows)
    print(
        f"\nThe two careful ones have the highest skills in {np.mean(ordered):.2f} of the trials."
    )


def seeds(options):
    mdp = sl.read_problem(options.files[0])
    demos, policy = sl.read_demos(options.files[1], mdp), sl.read_policy(options.files[2], mdp)
    found = [
        sl.certify(policy, sl.sample_rewards(mdp, demos, rng=s)) for s in range(options.trials)
    ]
    for scale, bounds in (
        ("Normalised", [c.bound for c in found]),
        ("Absolute", [c.other for c in found]),
    ):
        low, median, high = np.quantile([bound.value for bound in bounds], [0, 0.5, 1])
        print(f"{scale}: {low:.3g} to {high:.3g}, median {median:.3g}; ratio {high / median:.2f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (maps, people, seeds)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2031)
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
