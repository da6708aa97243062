"""How each episode moves, measured in two passes over its frames.

Columns are the states followed by the actions. Everything later works on these summaries, whose
size does not depend on the episodes' lengths.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from safelfd.curate.clocks import steady
from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Singles
from safelfd.model.episodes import Episodes, Frames

#: Paths are compared at this many evenly spaced moments.
PHASES = 32
#: About this many frames of the whole set are kept for the regressions.
_SAMPLED = 30_000
#: Speeds, as shares of the set's usual one, under which a frame is frozen and is idle.
_FROZEN, _IDLE = 0.005, 0.15
#: Values are clipped at this many standard deviations, so that a glitch overflows nothing.
_FAR = 100


@dataclass(frozen=True, eq=False)
class Motion:
    """The first axis of each array from `lengths` on runs over episodes.

    Values are in standard deviations of the whole set, and constant columns are left out.

    Attributes:
        names: the columns.
        in_state: which of them describe the state.
        resting: which of them only twitch, with no pattern that the episodes share.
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
    resting: Bools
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
    """Summarise episodes, or raise `InputError` if nothing in them moves."""
    names, lengths = np.array([*episodes.state_names, *episodes.action_names]), episodes.lengths
    sides = [episodes.states, episodes.actions]
    summaries = np.dstack([[_summary(x) for x in _split(side, episodes)] for side in sides])
    used = (summaries[:, 2] > 0).any(0) | (np.ptp(summaries[:, 0], axis=0) > 0)
    mean, variance, reach, speed, jerk, last_move = summaries[..., used].transpose(1, 0, 2)
    if not reach.any():
        raise InputError(
            f"{episodes.source}: no column changes within an episode: give whole episodes, and "
            "check the columns (--state, --action)"
        )
    centre = np.median(mean, axis=0)
    scale, importance = _scales(variance, (mean - centre) ** 2)
    in_state = (np.arange(len(names)) < len(episodes.state_names))[used]
    in_state |= not reach[:, in_state].any()

    def at(steps: Ints) -> Singles:
        rows = episodes.offsets[:-1, None] + np.minimum(steps, lengths[:, None] - 1)
        values = (np.dstack([side[rows] for side in sides])[..., used] - centre) / scale
        return np.clip(values, -_FAR, _FAR).astype(np.float32)

    count = min(np.clip(_SAMPLED // len(episodes), PHASES, 256), lengths.max())
    sampled = spaced(np.maximum(lengths[:, None] - 1, 1), count)
    path, frames, following = at(spaced(lengths[:, None], PHASES)), at(sampled), at(sampled + 1)
    resting = _resting(path, following - frames, reach / scale, in_state)
    importance *= np.where(resting, 0.1, 1)
    weights = np.zeros(len(names))
    # A clock keeps moving, and would hide a frozen robot.
    timed = in_state & ~steady(variance, reach, speed * (lengths[:, None] - 1))
    weights[used] = importance / scale * (timed if timed.any() else in_state)
    steps = _step_sizes(episodes, weights)
    usual = np.median([step.mean() for step in steps if len(step)])
    return Motion(
        names[used].tolist(),
        in_state,
        resting,
        importance,
        lengths,
        reach / scale,
        speed / scale,
        jerk / scale,
        last_move,
        path,
        frames,
        following,
        np.array([np.count_nonzero(step <= _IDLE * usual) for step in steps]) / lengths,
        np.array([_longest_run(step <= _FROZEN * usual) for step in steps]),
        np.array([_longest_run(step <= _IDLE * usual) for step in steps]),
        np.array([step.max(initial=0) for step in steps], dtype=float),
        np.array([step.argmax() + 1 if len(step) else 0 for step in steps]),
    )


def spaced(length: Any, count: int) -> Ints:
    """Evenly spaced positions, the first and the last among them."""
    return np.arange(count) * (length - 1) // max(count - 1, 1)


def _split(values: Frames, episodes: Episodes) -> Iterator[Frames]:
    """Each episode's rows, in a precision in which their squares do not overflow."""
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest > 1e100:
        raise InputError(f"{episodes.source} has the number {largest:g}: is it a missing value?")
    dtype = values.dtype if largest < 1e15 else np.float64
    return (x.astype(dtype, copy=False) for x in np.split(values, episodes.offsets[1:-1]))


def _summary(x: Frames) -> Floats:
    """Each column's mean and variance, then its `reach`, `speed`, `jerk` and `last_move`."""
    shifted, change = x - x[0], x[1:] - x[:-1]
    mean = _mean(shifted)
    variance = np.maximum(_mean(shifted**2) - mean**2, 0)
    speed, jerk = _mean(np.abs(change)), _mean(np.abs(change[1:] - change[:-1]))
    last_move = np.where(speed > 0, len(x) - 1, 0)
    resting = (speed > 0) & ~change[-1:].any(0)
    last_move[resting] = len(x) - np.argmax(x[::-1, resting] != x[-1, resting], axis=0)
    return np.array(
        [x[0] + mean.astype(float), variance, np.ptp(x, axis=0), speed, jerk, last_move]
    )


def _mean(rows: Frames) -> Any:
    """Column means as a matrix product, which is several times faster than `mean(axis=0)`."""
    return np.full(len(rows), 1 / max(len(rows), 1), rows.dtype) @ rows


def _scales(within: Floats, between: Floats) -> tuple[Floats, Floats]:
    """Each column's standard deviation and `importance`, from each episode's two variances.

    The largest quarter of each is left out. A column that varies in few episodes would then have
    no scale, so the whole variance sets a floor, as far as one wild value cannot have caused it.
    """
    most = -(len(within) // 4) or None
    moving, apart = (np.sort(values, axis=0)[:most].mean(0) for values in (within, between))
    cap = np.where(moving + apart > 0, 1e3 * (moving + apart), np.inf)
    floor = 0.1 * np.minimum(within, cap).mean(0)
    total = np.maximum(moving + apart, floor + 0.1 * np.minimum(between, cap).mean(0))
    total = np.maximum(total, np.finfo(float).tiny)
    return np.sqrt(total), np.sqrt(np.maximum(moving, 0.1 * floor) / total)


def _resting(path: Singles, change: Singles, reach: Floats, in_state: Bools) -> Bools:
    """Columns that move seldom or by a few ticks of an encoder, and differently in each episode.

    A gripper also moves seldom and between two values, but it does so in step with the task.
    """
    moved = change != 0
    tick = np.min(np.abs(change), axis=(0, 1), where=moved, initial=np.inf)
    flickers = in_state & (np.median(reach, axis=0) <= 8 * tick)
    twitches = flickers | (np.median(moved.mean(1), axis=0) < 0.5)
    own = path - path.mean(1, keepdims=True)
    own /= own.std(1, keepdims=True) + 1e-6
    # Between unrelated episodes, the mean of n such paths has the variance 1 / n.
    return twitches & (own.mean(0).var(0) < 0.1 + 1 / len(path))


def _step_sizes(episodes: Episodes, weights: Floats) -> list[Floats]:
    """For each episode, the weighted length of the change from each frame to the next."""
    squares: list[Any] = [0] * len(episodes)
    own = np.split(weights, [len(episodes.state_names)])
    for side, columns in zip((episodes.states, episodes.actions), own, strict=True):
        for i, x in enumerate(_split(side, episodes) if columns.any() else ()):
            squares[i] = squares[i] + np.square(x[1:] - x[:-1], dtype=float) @ columns**2
    return [np.sqrt(square) for square in squares]


def _longest_run(flags: Bools) -> tuple[int, int]:
    """Where the longest run of true values begins, and its length."""
    breaks = np.concatenate([[-1], np.flatnonzero(~flags), [len(flags)]])
    longest = np.argmax(breaks[1:] - breaks[:-1])
    return breaks[longest] + 1, breaks[longest + 1] - breaks[longest] - 1
