"""Columns that count steps, time or episodes, and so say nothing of how well the work was done.

Leaving a column out of a reward can hide a fault, so `find_clocks` demands that it tick at every
step. Leaving one out of a speed is harmless, so `steady` lets a few episodes differ.
"""

import re
from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np

from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.episodes import Frames
from safelfd.model.runs import Runs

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
    steps = _steps(episodes)
    first, last = (np.array([episode[end] for episode in episodes]) for end in (0, -1))
    several = len(episodes) >= _LEAST
    numbering = several & ~steps.any(axis=0) & (np.diff(first, axis=0) == 1).all(axis=0)
    if len(steps) < _LEAST * len(episodes):
        return numbering
    even = np.ptp(steps, axis=0) <= 1e-3 * np.abs(steps[0])
    apart = several & (np.sort(first, axis=0)[1:] >= np.sort(last, axis=0)[:-1]).all(axis=0)
    named = np.array([bool(_NAME.search(name.lower())) for name in names], dtype=bool)
    return numbering | (_one_way(steps) & (even | named | (apart & (steps[0] > 0))))


def ticking_columns(runs: Runs) -> set[str]:
    """The columns that rise at every step of every episode, or fall at every one."""
    tables: list[tuple[Frames, tuple[str, ...]]] = [(runs.features, runs.feature_names)]
    if raw := runs.raw:
        tables += [(raw.states, raw.state_names), (raw.actions, raw.action_names)]
    found = (compress(names, _one_way(_steps(_sample(x, runs.offsets)))) for x, names in tables)
    return set().union(*found)


def steady(variance: Floats, reach: Floats, travel: Floats) -> Bools:
    """The columns that run one way at an even rate in nine of ten episodes (rows)."""
    even = (travel <= 1.001 * reach) & (np.abs(12 * variance - reach**2) < 0.1 * reach**2)
    return even.mean(0) > 0.9


def _one_way(steps: Frames) -> Bools:
    return np.logical_or((steps > 0).all(axis=0), (steps < 0).all(axis=0))


def _steps(episodes: list[Frames]) -> Frames:
    return np.concatenate([np.diff(episode, axis=0) for episode in episodes])


def _sample(values: Frames, offsets: Ints) -> list[Frames]:
    return [values[a:b][:_FRAMES].astype(float) for a, b in pairwise(offsets[: _EPISODES + 1])]
