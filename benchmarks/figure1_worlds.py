"""Brown and Niekum's figure 1 on given worlds, such as the 200 that their program draws.

    python benchmarks/figure1_worlds.py WORLDS.txt

Each line of the file is a 9 × 9 grid: the 81 cells' terrains, from 0 to 7, and the 8 true weights.
"""

import argparse

import numpy as np
from scipy import stats

import safelfd as sl
from safelfd.experiments.papers.grids import paper_posterior
from safelfd.experiments.trial import true_loss

COUNTS, LEVELS, DRAWS = (1, 3, 5, 7, 9), np.array([0.9, 0.95, 0.99]), 495


def their_bounds(losses, rng):
    """The order statistics of the paper's equation 9, on as many draws as it keeps."""
    margin = stats.norm.ppf(0.95) * np.sqrt(DRAWS * LEVELS * (1 - LEVELS))
    ranks = np.ceil(DRAWS * LEVELS + margin - 0.5).astype(int)
    return np.sort(rng.choice(losses, DRAWS, replace=False))[ranks - 1]


def errors(world, count, rng):
    """Our VaR 95 bound and then their three, less the MAP policy's true loss."""
    grid, (terrain, weights) = sl.random_grid(rng=0), np.split(world, [81])
    mdp = sl.MDP(grid.transitions, np.eye(8)[terrain.astype(int)], grid.start, grid.discount)
    starts = [mdp.states[start] for start in np.flatnonzero(mdp.start)]
    demos = sl.simulate(sl.plan(mdp, weights).policy, starts, 100, rng=rng)[:count]
    posterior = paper_posterior(demos, rng)
    policy = posterior.map_policy
    bounds = [sl.bound(policy, posterior).value, *their_bounds(posterior.losses(policy), rng)]
    return np.array(bounds) - true_loss(policy, weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("worlds")
    worlds = np.loadtxt(parser.parse_args().worlds, ndmin=2)
    print("Demonstrations | our VaR 95: accuracy, error | error by their rank: VaR 90, 95, 99")
    for count in COUNTS:
        found = np.array([errors(w, count, np.random.default_rng(i)) for i, w in enumerate(worlds)])
        means = " | ".join(f"{mean:.3f}" for mean in found.mean(axis=0))
        print(f"{count} | {(found[:, 0] >= -1e-4).mean():.3f} | {means}", flush=True)
