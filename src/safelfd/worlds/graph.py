"""Random problems that are not grids."""

import numpy as np

from safelfd.model.mdp import MDP
from safelfd.model.rows import TransitionRows
from safelfd.runtime import Seed


def random_graph(
    states: int = 60,
    actions: int = 5,
    features: int = 6,
    discount: float = 0.9,
    horizon: int | None = None,
    *,
    successors: int = 3,
    ending: float = 0.0,
    rng: Seed = None,
) -> MDP:
    """Each pair leads to a few random states, and each state has uniform random features in [0, 1].

    Starts are the first nine states. A step ends the episode with a chance that is uniform between
    half of `ending` and one and a half times it.
    """
    generator = np.random.default_rng(rng)
    pairs, width = states * actions, successors + 1
    end = ending * generator.uniform(0.5, 1.5, (pairs, 1))
    chance = np.hstack([generator.dirichlet(np.ones(successors), pairs) * (1 - end), end]).ravel()
    entry = np.arange(pairs * width)
    state, action = np.divmod(entry // width, actions)
    next_state, ended = generator.integers(states, size=len(entry)), entry % width == successors
    rows = TransitionRows(state, action, next_state, chance, ended, states, actions)
    start = (np.arange(states) < 9) / min(states, 9)
    return MDP(rows, generator.random((states, features)), start, discount, horizon)
