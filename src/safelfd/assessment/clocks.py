"""Columns that count steps, time or episodes, and so say nothing of how well the work was done."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from safelfd.model.arrays import Bools, Ints
from safelfd.model.episodes import Frames

#: The first frames of the first episodes are enough to tell.
_EPISODES, _FRAMES = 30, 300
#: Fewer steps or episodes than this may rise in order by chance.
_LEAST = 5
_NAME = re.compile(r"(?<![a-z])(time(stamp|step)?|clock|steps?|frame|index|ticks?|count(er)?)\b")


def find_clocks(values: Frames, offsets: Ints, names: Sequence[str]) -> Bools:
    """The columns that number the episodes, or that move one way at every step as a clock does.

    A position can move one way too. A clock also has equal steps, or never repeats a value in two
    episodes, or is named as one.
    """
    episodes = _sample(values, offsets)
    steps = np.concatenate([np.diff(episode, axis=0) for episode in episodes])
    first, last = (np.array([episode[end] for episode in episodes]) for end in (0, -1))
    several = len(episodes) >= _LEAST
    numbering = several & ~steps.any(axis=0) & (np.diff(first, axis=0) == 1).all(axis=0)
    if len(steps) < _LEAST * len(episodes):
        return numbering
    even = np.ptp(steps, axis=0) <= 1e-3 * np.abs(steps[0])
    apart = several & (np.sort(first, axis=0)[1:] >= np.sort(last, axis=0)[:-1]).all(axis=0)
    named = np.array([bool(_NAME.search(name.lower())) for name in names], dtype=bool)
    return numbering | (ticking(values, offsets) & (even | named | (apart & (steps[0] > 0))))


def ticking(values: Frames, offsets: Ints) -> Bools:
    """The columns that rise at every step of every episode, or fall at every one."""
    steps = np.concatenate([np.diff(episode, axis=0) for episode in _sample(values, offsets)])
    return np.logical_or((steps > 0).all(axis=0), (steps < 0).all(axis=0))


def _sample(values: Frames, offsets: Ints) -> list[Frames]:
    return [values[a:b][:_FRAMES].astype(float) for a, b in pairwise(offsets[: _EPISODES + 1])]
