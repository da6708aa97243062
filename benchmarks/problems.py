"""The problems that the speed benchmark runs on, each with a demonstrator's episodes."""

import numpy as np
from scipy import sparse

import safelfd as sl


def per_state(side, rng):
    grid = sl.random_grid(side, rng=rng)
    return sl.MDP(grid.transitions, np.eye(side * side), grid.start, grid.discount)


def corridor(size, discount, rng):
    here = np.arange(size)
    left, right = (
        sparse.csr_array((np.ones(size), (here, np.clip(here + step, 0, size - 1))), (size, size))
        for step in (-1, 1)
    )
    moves = [0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right]
    return sl.MDP(moves, np.eye(4)[rng.integers(4, size=size)], np.full(size, 1 / size), discount)


def dense(size, rng):
    moves, features = rng.dirichlet(np.ones(size), (size, 4)), rng.random((size, 8))
    return sl.MDP(moves, features, np.full(size, 1 / size), 0.9, layout="SAS")


def taxi(rng):
    def features(state, action, next_state, reward, terminated):
        return {"step": 1, "wrong": reward == -10, "delivered": reward == 20}

    return sl.from_gymnasium("Taxi-v4", features, discount=0.95)


#: Each name's problem, and how many optimal episodes of 100 steps are shown.
PROBLEMS = {
    "grid": (lambda rng: sl.random_grid(rng=rng), 9),
    "grid-0.999": (lambda rng: sl.random_grid(discount=0.999, rng=rng), 9),
    "grid-horizon-30": (lambda rng: sl.random_grid(discount=1, horizon=30, rng=rng), 9),
    "2-features": (lambda rng: sl.random_grid(features=2, rng=rng), 9),
    "1-demo": (lambda rng: sl.random_grid(rng=rng), 1),
    "10-demos": (lambda rng: sl.random_grid(rng=rng), 10),
    "10000-demos": (lambda rng: sl.random_grid(rng=rng), 10_000),
    "taxi": (taxi, 9),
    "graph-1000": (lambda rng: sl.random_graph(1000, discount=0.99, rng=rng), 9),
    "corridor-1000": (lambda rng: corridor(1000, 0.999, rng), 9),
    "dense-1000": (lambda rng: dense(1000, rng), 9),
    "horizon-10000": (lambda rng: sl.random_grid(discount=1, horizon=10_000, rng=rng), 9),
    "30-features": (lambda rng: sl.random_grid(features=30, rng=rng), 9),
    "60-features": (lambda rng: sl.random_grid(12, features=60, rng=rng), 9),
    "144-features": (lambda rng: per_state(12, rng), 9),
    "1024-features": (lambda rng: per_state(32, rng), 9),
    "2025-features": (lambda rng: per_state(45, rng), 9),
    "900-states": (lambda rng: sl.random_grid(30, discount=0.95, rng=rng), 9),
    "10000-states": (lambda rng: sl.random_grid(100, discount=0.95, rng=rng), 9),
    "10000-covered": (lambda rng: sl.random_grid(100, discount=0.95, rng=rng), 2000),
    "100000-states": (lambda rng: sl.random_grid(317, discount=0.95, rng=rng), 9),
    "1000000-states": (lambda rng: sl.random_grid(1000, discount=0.95, rng=rng), 9),
}


def build(name, seed):
    """The demonstrations, which hold their MDP, and the true weights."""
    make, episodes = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    mdp = make(rng)
    weights = rng.laplace(size=mdp.n_features)
    weights /= np.abs(weights).sum()
    if name == "taxi":
        weights = mdp.scaled_weights({"step": -1, "wrong": -9, "delivered": 21})
    return sl.simulate(sl.plan(mdp, weights).policy, episodes, 100, rng=rng), weights
