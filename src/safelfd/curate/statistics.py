"""The numbers by which episodes are compared. In each of them, more is worse."""

from dataclasses import dataclass

import numpy as np

from safelfd.curate import consensus
from safelfd.curate.motion import Motion
from safelfd.model.arrays import Floats, Ints

#: A distance, in standard deviations, that good episodes of a repeatable task stay within.
_APART = 0.5


@dataclass(frozen=True, eq=False)
class Statistic:
    """One value for each episode, or one for each episode and column.

    Most are logarithms of ratios. `resolution` is the least spread that they are given, since a
    simulator can repeat itself so exactly that any difference would look large. A `signed`
    statistic is evidence only where it is above 0.
    """

    values: Floats
    resolution: float = 0.1
    signed: bool = False


def of_motion(motion: Motion, others: Ints) -> dict[str, Statistic]:
    """Length, smoothness, stillness and range, against the median of the `others`."""

    def relative(values: Floats | Ints, least: float) -> Floats:
        """The log ratio to the usual value; 0 for a column in which that is 0."""
        usual = np.median(values[others], axis=0)
        ratio = np.divide(values, usual, out=np.ones(values.shape), where=usual > 0)
        return np.log(np.maximum(ratio, least))

    def beyond_others(values: Floats) -> Floats:
        """What is true of one column and not of the episode's columns in general."""
        return values - np.maximum(np.median(values, axis=1, keepdims=True), 0) * (
            values.shape[1] > 2
        )

    weights, state = motion.importance, motion.in_state
    shares = weights * (np.median(motion.jerk[others], axis=0) > 0)
    shares /= shares.sum() + 1e-12
    length, jerk = relative(motion.lengths, 0), relative(motion.jerk, 0.1)
    # Under a time limit nearly all lengths are equal, and a small difference means something.
    timing = 0.03 if np.mean(length == 0) > 0.7 else 0.07
    travel = relative(motion.speed @ weights, 0.01) + length
    change = motion.following - motion.frames
    speeds = np.sort(np.sqrt(change**2 @ (weights**2 * state)), axis=1)
    peak = speeds[:, -speeds.shape[1] // 5 :].mean(1)
    judged = ~motion.resting & (np.mean(motion.reach > 0, axis=0) >= 0.7)
    # It is no surprise if a column stays still that moves both seldom and little.
    judged = judged * np.maximum(np.median(np.mean(change != 0, axis=1), axis=0), weights**2)
    stopped = 1 - motion.last_move / motion.lengths[:, None]
    return {
        "short": Statistic(-length, timing),
        "long": Statistic(length, timing),
        "little travel": Statistic(-travel, 0.05),
        "much travel": Statistic(travel, 0.05),
        "low speed": Statistic(-relative(peak, 0.01), 0.05),
        "low jerk": Statistic(-jerk @ shares),
        "jerk": Statistic(np.maximum(jerk, -1) @ shares),
        # The same path run twice as fast has four times the second difference, and is no rougher.
        "roughness": Statistic(jerk @ shares + 2 * length),
        "column jerk": Statistic(np.maximum(jerk, -1) * judged, 0.2),
        "freeze": Statistic(motion.freeze[:, 1] / motion.lengths, 0.015),
        "stall": Statistic(motion.stall[:, 1] / motion.lengths, 0.03),
        "idle": Statistic(motion.idle, 0.04),
        "jump": Statistic(relative(motion.jump, 0.01) - np.maximum(relative(peak, 0.01), 0), 0.15),
        "dead": Statistic(beyond_others(-relative(motion.reach, 1e-6)) * judged, 0.5),
        "stuck": Statistic(beyond_others(stopped) * judged, 0.05),
    }


def of_paths(motion: Motion, others: Ints, templates: int) -> dict[str, Statistic]:
    """Where episodes go, in which order, and where they end.

    The constants added to distances are in standard deviations. Less than that is no difference.
    """
    whole, backward, prefix = consensus.alignment(motion, consensus.references(others, templates))
    near, columns, pose, move, last = consensus.ending(motion, others)
    return {
        "path": Statistic(np.log(whole + 0.1)),
        "far path": Statistic(whole - _APART, 0.08, signed=True),
        "prefix": Statistic(np.log((whole + 0.05) / (prefix + 0.05)), 0.05, signed=True),
        "backward path": Statistic(np.log((whole + 0.05) / (backward + 0.05)), 0.05, signed=True),
        "end": Statistic(np.log(near + 0.4)),
        "end columns": Statistic(columns, 0.2),
        "end pose": Statistic(np.log(pose + 0.35)),
        "last move": Statistic(np.log(last + 0.35)),
        "end move": Statistic(np.log(move + 0.35)),
    }


def of_dynamics(motion: Motion, others: Ints) -> dict[str, Statistic]:
    """How states follow actions."""
    errors, weights = consensus.dynamics(motion, others), motion.importance[motion.in_state]
    ahead, behind = (_pooled(error, errors[0][others], weights) for error in errors)
    return {
        "dynamics": Statistic(ahead),
        "backward dynamics": Statistic(ahead - behind, 0.05, signed=True),
    }


def of_basis(motion: Motion, others: Ints, rng: np.random.Generator) -> dict[str, Statistic]:
    """What episodes do in which states, on a nonlinear basis."""
    found = {"occupancy": Statistic(np.log(consensus.occupancy(motion, others, rng) + 0.05))}
    if not motion.in_state.all():
        errors, weights = consensus.policy(motion, others, rng), motion.importance[~motion.in_state]
        found["policy"] = Statistic(_pooled(errors, errors[others], weights))
    return found


def _pooled(errors: Floats, usual: Floats, weights: Floats) -> Floats:
    """The logarithm of the columns' mean error, each in units of its usual error."""
    ratios = errors / (np.median(usual, axis=0) + 0.02)
    return np.log(ratios @ weights / (weights.sum() + 1e-12) + 0.1)
