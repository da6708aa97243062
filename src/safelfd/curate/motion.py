"""How each episode moves, measured in two passes over its frames.

Columns are the states followed by the actions. Everything later works on these summaries, whose
size does not depend on the episodes' lengths.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.episodes import Episodes, Frames

#: Paths are compared at this many evenly spaced moments.
PHASES = 32
#: About this many frames of the whole set are kept for the regressions.
_SAMPLED = 30_000
#: Speeds, as shares of the set's usual one, under which a frame is frozen and is idle.
_FROZEN, _IDLE = 0.005, 0.15

Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Motion:
    """The first axis of each array but `in_state` and `importance` runs over episodes.

    Values are in standard deviations of the whole set, and constant columns are left out.

    Attributes:
        names: the columns.
        in_state: which of them describe the state.
        importance: how far a column moves within an episode, against its spread over all of them.
            It is near 0 for an arm that only rests, or a goal that is only placed.
        reach, speed, jerk: each column's range, and mean absolute first and second difference.
        last_move: the frame from which each column stays as it is.
        path: the columns at `PHASES` moments.
        frames, following: a sample of frames, and the frame after each.
        idle: the share of frames in which the state hardly moves.
        freeze: where the longest run of frames with no movement begins, and its length.
        stall: the same for idle frames.
        jump, jump_at: the largest change of state in one frame, and that frame.
    """

    names: list[str]
    in_state: Bools
    importance: Floats
    lengths: Ints
    reach: Floats
    speed: Floats
    jerk: Floats
    last_move: Floats
    path: Singles
    frames: Singles
    following: Singles
    idle: Floats
    freeze: Ints
    stall: Ints
    jump: Floats
    jump_at: Ints


def measure(episodes: Episodes) -> Motion:
    names = np.array([*episodes.state_names, *episodes.action_names])
    summaries = np.array([_summary(x) for x in _joined(episodes)])
    mean, variance, reach, speed, jerk, last_move = summaries.transpose(1, 0, 2)
    centre, within = np.median(mean, axis=0), _trimmed_mean(variance)
    scale = np.sqrt(within + _trimmed_mean((mean - centre) ** 2))
    scale = np.maximum(scale, 0.3 * np.sqrt(variance.mean(0) + mean.var(0)))
    used = scale > 1e-6 * np.abs(centre)
    if not (reach[:, used] > 0).any():
        raise InputError(
            f"{episodes.source}: no column changes within an episode: give whole episodes, and "
            "check the columns (--state, --action)"
        )
    scale = scale[used]
    importance = np.sqrt(np.maximum(within, 0.1 * variance.mean(0))[used]) / scale
    reach, speed, jerk = (values[:, used] / scale for values in (reach, speed, jerk))
    in_state = (np.arange(len(names)) < len(episodes.state_names))[used]
    in_state |= not in_state.any()
    clock = np.median(jerk, axis=0) < 1e-3 * np.median(speed, axis=0)
    moving = (importance * (in_state & ~clock)).astype(np.float32) ** 2
    count = int(min(np.clip(_SAMPLED // len(episodes), PHASES, 256), episodes.lengths.max()))
    paths, frames, following, steps = [], [], [], []
    for x in _joined(episodes):
        x = (x - centre.astype(x.dtype))[:, slice(None) if used.all() else used]
        x = (x / scale.astype(x.dtype)).astype(np.float32, copy=False)
        paths.append(x[spaced(len(x), PHASES)])
        frames.append(x[at := spaced(max(len(x) - 1, 1), count)])
        following.append(x[np.minimum(at + 1, len(x) - 1)])
        steps.append(np.sqrt(np.diff(x, axis=0) ** 2 @ moving) if len(x) > 1 else np.zeros(1))
    usual = np.median([step.mean() for step in steps])
    return Motion(
        names[used].tolist(),
        in_state,
        importance,
        episodes.lengths,
        reach,
        speed,
        jerk,
        last_move[:, used],
        np.array(paths),
        np.array(frames),
        np.array(following),
        np.array([np.mean(step <= _IDLE * usual) for step in steps]),
        np.array([_longest_run(step <= _FROZEN * usual) for step in steps]),
        np.array([_longest_run(step <= _IDLE * usual) for step in steps]),
        np.array([step.max() for step in steps], dtype=float),
        np.array([step.argmax() + 1 for step in steps]),
    )


def _joined(episodes: Episodes) -> Iterator[Frames]:
    return (np.hstack([episode.states, episode.actions]) for episode in episodes)


def _summary(x: Frames) -> Floats:
    """Each column's mean and variance, then its `reach`, `speed`, `jerk` and `last_move`."""
    shifted, change = x - x[0], np.diff(x, axis=0)
    mean = _mean(shifted)
    variance = np.maximum(_mean(shifted**2) - mean**2, 0)
    speed, jerk = _mean(np.abs(change)), _mean(np.abs(np.diff(change, axis=0)))
    reach = np.ptp(x, axis=0)
    last_move = np.where(reach > 0, len(x) - np.argmax(x[::-1] != x[-1], axis=0), 0)
    return np.array([x[0] + mean.astype(float), variance, reach, speed, jerk, last_move])


def _mean(rows: Frames) -> Any:
    """Column means as a matrix product, which is several times faster than `mean(axis=0)`."""
    return np.full(len(rows), 1 / max(len(rows), 1), rows.dtype) @ rows


def _trimmed_mean(values: Floats) -> Floats:
    """Each column's mean without its largest quarter."""
    return np.sort(values, axis=0)[: -(len(values) // 4) or None].mean(0)


def spaced(length: int, count: int) -> Ints:
    """Evenly spaced positions, the first and the last among them."""
    return np.arange(count) * (length - 1) // max(count - 1, 1)


def _longest_run(flags: Bools) -> tuple[int, int]:
    """Where the longest run of true values begins, and its length."""
    begin, end = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    longest = int(np.argmax(end - begin)) if len(begin) else None
    return (0, 0) if longest is None else (begin[longest], end[longest] - begin[longest])
