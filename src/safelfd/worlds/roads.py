"""A random town for route choice, in which every trip has its own destination."""

import numpy as np

from safelfd.errors import InputError
from safelfd.model.mdp import MDP
from safelfd.model.rows import FeatureRows, TransitionRows
from safelfd.posterior.priors import Signs
from safelfd.runtime import Seed

_TURNS = "straight", "right", "u_turn", "left"
_HEADINGS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def road_network(size: int = 12, destinations: int = 150, *, rng: Seed = None) -> MDP:
    """A square of `size`² crossings, joined by links in both directions, with discount 1.

    A state is the link that a driver is on, and an action is the turn at its end. The features are
    a link's `minutes` and `toll`, and `left_turn` and `u_turn`; the prior calls them all costs.

    Args:
        size: the crossings along a side. 12 gives 528 links.
        destinations: how many links are goals. A trip can start on any link.
        rng: a seed or a generator.

    Returns:
        The map. Its goals are named by their links' numbers.

    Raises:
        InputError: if there are more destinations than links.

    Examples:
        >>> import safelfd as sl
        >>> town = sl.road_network(3, 5, rng=0)
        >>> town.n_states, len(town.goals)
        (24, 5)
    """
    generator, links = np.random.default_rng(rng), 4 * size * (size - 1)
    if size < 2 or not 1 <= destinations <= links:
        raise InputError(f"give a size of 2 or more, and from 1 to {max(links, 8)} destinations")
    begin = np.indices((size, size)).transpose(1, 2, 0)[:, :, None]
    end = begin + _HEADINGS
    exists = ((end >= 0) & (end < size)).all(axis=-1)
    number = np.where(exists, np.cumsum(exists).reshape(exists.shape) - 1, -1)
    heading, (row, column) = np.nonzero(exists)[2], end[exists].T
    onward = number[row[:, None], column[:, None], (heading[:, None] + np.arange(4)) % 4]
    state, turn = np.nonzero(onward >= 0)
    minutes = generator.uniform(0.5, 2, links)
    toll = generator.uniform(0.5, 2, links) * (generator.random(links) < 0.25)
    features = np.column_stack([minutes[state], toll[state], turn == 3, turn == 2])
    sure, names = np.ones(len(state)), ["minutes", "toll", "left_turn", "u_turn"]
    return MDP(
        TransitionRows(state, turn, onward[state, turn], sure, sure < 1, links, 4),
        FeatureRows(state, turn, features),
        np.full(links, 1 / links),
        1,
        actions=_TURNS,
        feature_names=names,
        prior=Signs(negative=names),
        goals=np.sort(generator.choice(links, destinations, replace=False)).tolist(),
    )
