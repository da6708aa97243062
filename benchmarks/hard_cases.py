"""CPU seconds for a bound on problems that are hard in one way each.

    python benchmarks/hard_cases.py [NAME ...]

It uses only public names, so that it runs on earlier releases too.
"""

import sys
import time

import numpy as np

import safelfd as sl


def dense(rng):
    moves = rng.dirichlet(np.ones(1000), (1000, 4))
    return sl.MDP(moves, rng.random((1000, 8)), np.full(1000, 1e-3), 0.9, layout="SAS"), None


CASES = {
    "dense-1000": dense,
    "horizon-10000": lambda rng: (sl.random_grid(discount=1, horizon=10_000, rng=rng), None),
    "rationality-1e12": lambda rng: (sl.random_grid(rng=rng), sl.Softmax(1e12)),
}


def seconds(mdp, demonstrator, rng):
    demos = sl.simulate(sl.plan(mdp, rng.laplace(size=mdp.n_features)).policy, 9, 100, rng=rng)
    began = time.process_time()
    posterior = sl.sample_rewards(mdp, demos, demonstrator, rng=0)
    sl.bound(posterior.policy, posterior)
    return time.process_time() - began


if __name__ == "__main__":
    generator = np.random.default_rng(2031)
    seconds(sl.random_grid(3, 2, rng=0), None, generator)
    for name in sys.argv[1:] or CASES:
        print(f"{name}: {seconds(*CASES[name](generator), generator):.3g}", flush=True)
