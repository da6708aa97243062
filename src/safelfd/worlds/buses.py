"""Rust's (1987) problem of when to replace a bus's engine."""

import numpy as np

from safelfd.model.mdp import MDP

_BINS = 90
#: The chances of going on by 0, 1 or 2 bins of mileage in a month.
_ADVANCE = 0.35, 0.64, 0.01


def bus_engines(discount: float = 0.9999) -> MDP:
    """Keep an engine as its mileage grows, or replace it and start again from 0.

    Args:
        discount: for a month.

    Returns:
        A problem whose states are 90 bins of mileage. Its features are `mileage`, the bin in which
        an engine is kept, and `replace`. Weights near −0.003 and −10 resemble the real fleet's.

    Raises:
        InputError: unless the discount is above 0 and below 1.

    Examples:
        >>> import safelfd as sl
        >>> sl.bus_engines().feature_names
        ('mileage', 'replace')
    """
    bins, moves = np.arange(_BINS), np.zeros((_BINS, 2, _BINS))
    for step, chance in enumerate(_ADVANCE):
        moves[bins, 0, np.minimum(bins + step, _BINS - 1)] += chance
        moves[:, 1, step] = chance
    features = np.zeros((_BINS, 2, 2))
    features[:, 0, 0], features[:, 1, 1] = bins, 1
    actions, names = ("keep", "replace"), ("mileage", "replace")
    return MDP(moves, features, bins == 0, discount, actions=actions, feature_names=names)
