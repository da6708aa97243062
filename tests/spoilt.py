"""Simulated teleoperation, the ways in which episodes go wrong, and a plain rule to find them."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import mannwhitneyu

import safelfd as sl


def wander(rng, frames, width, smoothness):
    """Smooth noise of unit variance."""
    noise = gaussian_filter1d(rng.normal(size=(frames + 200, width)), smoothness, axis=0)[100:-100]
    return noise * np.sqrt(2 * np.sqrt(np.pi) * smoothness)


def teleoperated(count, rng, joints=8, frames=120):
    """(states, actions) of an arm that follows its operator through via points, with a lag.

    Starts, via points and timing vary. The last joint is a gripper.
    """
    points, episodes = rng.normal(size=(6, joints)), []
    points[:, -1] = 0, 0, 1, 1, 1, 0
    for _ in range(count):
        own = points + rng.normal(size=points.shape) * np.append(np.full(joints - 1, 0.2), 0.02)
        waits = np.array([0.4, 1, 1, 1, 1, 1, 0.4]) * rng.lognormal(0, 0.25, 7)
        times = np.cumsum(waits) * frames / 5.8 * rng.lognormal(0, 0.1)
        steps = np.arange(int(times[-1]))
        actions = np.column_stack([np.interp(steps, times[:-1], column) for column in own.T])
        actions = gaussian_filter1d(actions, frames / 40, axis=0, mode="nearest")
        actions += 0.01 * rng.lognormal(0, 0.2) * wander(rng, len(steps), joints, 2)
        states = actions[np.maximum(steps - 2, 0)] + rng.normal(0, 0.001, actions.shape)
        episodes.append((states, actions))
    return episodes


def resampled(x, times):
    return np.column_stack([np.interp(times, np.arange(len(x)), column) for column in x.T])


def cut_short(x, sd, rng, joint_of):
    return x[: max(int(len(x) * rng.uniform(0.35, 0.7)), 2)]


def frozen(x, sd, rng, joint_of):
    """Held from some frame on, for a third of the episode or to its end."""
    start = int(len(x) * rng.uniform(0.25, 0.6))
    x[start : rng.choice([len(x), start + len(x) // 3])] = x[start]
    return x


def shaken(x, sd, rng, joint_of):
    return x + rng.uniform(0.05, 0.3) * sd * rng.normal(size=x.shape)


def slowed(x, sd, rng, joint_of):
    """Interpolated, or with frames repeated."""
    times = np.arange(0, len(x) - 1, 1 / rng.uniform(1.6, 2.5))
    return resampled(x, times if rng.random() < 0.5 else np.floor(times))


def reversed_(x, sd, rng, joint_of):
    return x[::-1]


def dead_joint(x, sd, rng, joint_of):
    """One of the joints that move in nearly every episode stays where it began."""
    dead = joint_of == rng.choice(joint_of[joint_of >= 0])
    x[:, dead] = x[0, dead]
    return x


def wrong_ending(x, sd, rng, joint_of):
    """The last quarter drifts to a pose about one standard deviation away in every joint."""
    ramp = np.clip(4 * np.linspace(0, 1, len(x)) - 3, 0, 1)[:, None]
    return x + ramp**2 * (3 - 2 * ramp) * sd * rng.choice([-1, 1], x.shape[1])[joint_of]


def worse_operator(x, sd, rng, joint_of):
    """Slower, uneven, and wandering off the path."""
    times = np.cumsum(np.exp(0.5 * wander(rng, 4 * len(x), 1, 8)) / rng.uniform(1.3, 1.7))
    x = resampled(x, times[times < len(x) - 1])
    return x + 0.15 * sd * wander(rng, len(x), x.shape[1], 6)[:, joint_of]


KINDS = {
    kind.__name__.replace("_", " ").strip(): kind
    for kind in (
        cut_short,
        frozen,
        shaken,
        slowed,
        reversed_,
        dead_joint,
        wrong_ending,
        worse_operator,
    )
}


def spoil(episodes, kinds, rng, share=0.2):
    """`Episodes` in which a share are spoilt, by these kinds in turn, and each one's kind or ""."""
    width, joined = episodes[0][0].shape[1], [np.hstack(episode) for episode in episodes]
    sd = np.concatenate(joined).std(0)
    # Where actions are the joints' targets, a fault moves a joint and its target together.
    paired = len(sd) == 2 * width
    joint_of = np.arange(len(sd)) % (width if paired else len(sd))
    moves = np.mean([np.ptp(x, axis=0) > 0 for x in joined], axis=0) > 0.9
    joint_of = np.where(moves, joint_of, -1)
    labels = np.full(len(joined), "", dtype=object)
    chosen = rng.permutation(len(joined))[: round(share * len(joined))]
    for position, kind in zip(chosen, np.resize(rng.permutation(kinds), len(chosen)), strict=True):
        labels[position] = kind
        joined[position] = KINDS[kind](joined[position].astype(float), sd, rng, joint_of)
    states, actions = [x[:, :width] for x in joined], [x[:, width:] for x in joined]
    return sl.Episodes.from_arrays(states, actions), labels


def plain_rule(episodes):
    """The largest robust z-score of length, jerk, idle share and distance from the usual end."""
    sd = episodes.states.std(0) + 1e-9
    paths = [episode.states / sd for episode in episodes]
    speeds = [np.linalg.norm(np.diff(x, axis=0), axis=1) for x in paths]
    slow, ends = 0.1 * np.median(np.concatenate(speeds)), np.array([x[-1] for x in paths])
    signals = np.column_stack(
        [
            np.log(episodes.lengths),
            [
                np.log(np.mean(np.diff(x, 2, axis=0) ** 2) + 1e-12) if len(x) > 2 else 0
                for x in paths
            ],
            [np.mean(speed <= slow) for speed in speeds],
            np.linalg.norm(ends - np.median(ends, axis=0), axis=1),
        ]
    )
    off = np.abs(signals - np.median(signals, axis=0))
    return (off / (1.4826 * np.median(off, axis=0) + 1e-3)).max(1)


def auc(bad, good):
    """The area under the ROC curve: how often a bad episode scores above a good one."""
    return mannwhitneyu(bad, good).statistic / (len(bad) * len(good))
