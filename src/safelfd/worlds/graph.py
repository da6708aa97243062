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
    """A random problem that is not a grid. Its starts are the first nine states.

    Args:
        states: how many there are.
        actions: how many each state has.
        features: how many each state has, uniform in [0, 1].
        discount: from 0 to 1.
        horizon: the most steps in an episode, if there is a limit.
        successors: the random states that each pair leads to.
        ending: a step ends the episode with a chance between a half and 1.5 times this.
        rng: a seed or generator.

    Returns:
        The problem.

    Raises:
        InputError: for a discount of 1 where episodes never end.

    Examples:
        >>> import safelfd as sl
        >>> sl.random_graph(states=20, actions=3, rng=0).n_pairs
        60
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
