"""How far each episode is from what the trusted episodes agree on.

No episode is compared with itself: distances leave it out, and regressions are cross-fitted. At
most `_REFERENCES` episodes are compared against, so the cost is linear in the number of episodes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from safelfd.curate.motion import PHASES, Motion, spaced
from safelfd.model.arrays import Floats, Ints, Singles
from safelfd.numerics.fourier import Fourier

_REFERENCES = 128
_FOLDS = 5
_BASIS = 128
#: A path that matches less than this share of the others' has ended early.
_PREFIX = 0.75
#: The share of the others whose endings give the covariance, and the least spread of a column.
_CENTRAL, _LEAST_SD = 0.75, 0.1
#: One column counts for at most this many deviations: a resting joint is sometimes just nudged.
_WILD = 10
#: One phase counts for at most this distance, so that a brief transient is not another path.
_ELSEWHERE = 2


def references(trusted: Ints, most: int = _REFERENCES) -> Ints:
    """Evenly spaced ones among the trusted episodes."""
    return trusted[spaced(len(trusted), min(len(trusted), most))]


def alignment(motion: Motion, others: Ints) -> tuple[Floats, Floats, Floats]:
    """Distances to the others' paths by dynamic time warping, which ignores timing.

    They are the distance to whole paths, to them when played backwards, and to their best
    beginnings.
    """
    path = motion.path * _unit(motion.importance)
    forward, backward = (_warped(p, path[others], others) for p in (path, path[:, ::-1]))
    return forward[-1], backward[-1], forward[: int(_PREFIX * PHASES)].min(0)


def ending(motion: Motion, others: Ints) -> tuple[Floats, ...]:
    """Five distances of the last state, which suit different ways of being wrong.

    They are from the nearest others, column by column under Cauchy's heavy tails, in the others'
    covariance, and as two moves: the last third's and sixth's, which show a direction that the
    others never take.
    """
    path, state = motion.path[..., motion.in_state].astype(float), motion.in_state
    near = _neighbours(path[:, -1] * _unit(motion.importance[state]), others)
    judged = max(np.count_nonzero(state & ~motion.resting), 1)
    columns = np.log1p(end_deviations(motion, others) ** 2).sum(1) / judged
    moves = (path[:, -span:] - path[:, -2 * span : -span] for span in (PHASES // 3, PHASES // 6))
    long, short = (_mahalanobis(late, others, 0.1) for late in moves)
    return near, columns, _mahalanobis(_pose(path, others)[:, None], others, 0.3), long, short


def end_deviations(motion: Motion, others: Ints) -> Floats:
    """Each column's robust z-score at the end; 0 for actions and resting columns."""
    return _robust_z(_pose(motion.path, others), others) * (motion.in_state & ~motion.resting)


def dynamics(motion: Motion, others: Ints) -> tuple[Floats, Floats]:
    """Each state column's error when a linear model predicts its change, forwards and backwards.

    A state follows the commands before it, which tells the direction of time even on a path that
    is the same both ways.
    """
    change = (motion.following - motion.frames)[..., motion.in_state]
    change /= np.sqrt(np.median(np.mean(change[others] ** 2, axis=1), axis=0) + 1e-8)
    errors = _cross_fitted(
        lambda x: x, others, 1e-5, (motion.frames, change), (motion.following, -change)
    )
    return errors[0], errors[1]


def policy(motion: Motion, others: Ints, rng: np.random.Generator) -> Floats:
    """Each action column's error under the others' policy, cloned on a Fourier basis."""
    states, actions = (
        motion.frames[..., columns] for columns in (motion.in_state, ~motion.in_state)
    )
    basis = Fourier.drawn(states.shape[2], _BASIS, 1.5, rng)
    return _cross_fitted(lambda x: np.dstack([x, 3 * basis(x)]), others, 1e-4, (states, actions))[0]


def occupancy(motion: Motion, others: Ints, rng: np.random.Generator) -> Floats:
    """The kernel distance from the others' distributions of states and actions.

    It is the most that the mean reward can differ, over smooth rewards of unit norm.
    """
    width = len(motion.names)
    basis, weights = Fourier.drawn(width, _BASIS, np.sqrt(width), rng), _unit(motion.importance)
    return _neighbours(np.array([basis(x * weights).mean(0) for x in motion.frames]), others)


def _unit(weights: Floats) -> Singles:
    return (weights / (np.linalg.norm(weights) + 1e-12)).astype(np.float32)


def _median_deviation(values: Floats) -> Floats:
    return np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def _pose(path: Any, others: Ints) -> Floats:
    """The last point, with each column relative to its start if that varies less."""
    end, change = path[:, -1], path[:, -1] - path[:, 0]
    return np.where(
        _median_deviation(change[others]) < _median_deviation(end[others]), change, end
    ).astype(float)


def _robust_z(values: Floats, others: Ints) -> Floats:
    off = values - np.median(values[others], axis=0)
    return off / np.hypot(1.4826 * _median_deviation(values[others]), _LEAST_SD)


def _squared_distances(a: Any, b: Any) -> Any:
    return (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T


def _nearest(squared: Any, others: Ints) -> Floats:
    """From (..., other, episode): the root mean over each episode's nearest quarter of the others.

    A quarter lets a set have several ways to do its task, and is more than a bad fifth.
    """
    squared[..., np.arange(len(others)), others] = np.inf
    nearest = np.sort(squared, axis=-2)[..., : max(len(others) // 4, 1), :]
    return np.sqrt(np.maximum(nearest.mean(-2, dtype=float), 0))


def _neighbours(points: Any, others: Ints) -> Floats:
    return _nearest(_squared_distances(points[others], points), others)


def _warped(paths: Singles, templates: Singles, others: Ints) -> Floats:
    """Each path's distance from the templates' first j + 1 phases, for every j.

    At each of a path's phases the template advances by 0, 1 or 2 of its own.
    """
    points = templates.transpose(1, 0, 2).reshape(-1, templates.shape[2])
    cost = np.full((2 + PHASES, len(templates), len(paths)), np.inf, np.float32)
    cost[1] = 0
    for phase in range(PHASES):
        before = np.minimum(np.minimum(cost[2:], cost[1:-1]), cost[:-2])
        apart = np.minimum(_squared_distances(points, paths[:, phase]), _ELSEWHERE**2)
        cost[2:] = before + apart.reshape(before.shape)
        cost[1] = np.inf
    return _nearest(cost[2:] / PHASES, others)


def _mahalanobis(points: Floats, others: Ints, shrinkage: float) -> Floats:
    """The distance of each episode's last point, in the covariance of the others' points.

    Episodes that are wrong in the same way would make room for themselves in it. So it is taken
    from the most central others: first by plain distance, and then by this one.
    """
    distance = np.log1p(_robust_z(points[:, -1], others) ** 2).mean(1)
    width = points.shape[2]
    for _ in range(2):
        central = others[
            distance[others] <= np.quantile(distance[others], _CENTRAL, method="higher")
        ]
        fold = _folds(len(points), central)
        for held in range(_FOLDS):
            known = points[central[fold[central] != held]]
            scale = np.hypot(known.std((0, 1)), _LEAST_SD)
            sample = ((known - known.mean((0, 1))) / scale).reshape(-1, width)
            covariance = sample.T @ sample / len(sample) + shrinkage * np.eye(width)
            own = (points[fold == held, -1] - np.median(known[:, -1], axis=0)) / scale
            own = np.clip(own, -_WILD, _WILD)
            squared = own * np.linalg.solve(covariance, own.T).T
            distance[fold == held] = np.sqrt(squared.mean(1))
    return distance


def _folds(count: int, others: Ints) -> Ints:
    fold = np.arange(count) % _FOLDS
    fold[others] = np.arange(len(others)) % _FOLDS
    return fold


def _cross_fitted(
    features: Callable[[Singles], Singles],
    others: Ints,
    ridge: float,
    *pairs: tuple[Singles, Singles],
) -> Floats:
    """Mean absolute errors by pair, episode and target, of a ridge regression on the first pair."""

    def design(inputs: Singles) -> Singles:
        return np.dstack([features(inputs), np.ones((*inputs.shape[:2], 1), np.float32)])

    inputs, targets = pairs[0]
    fold, grams, moments = _folds(len(inputs), others), [], []
    for held in range(_FOLDS):
        own = others[fold[others] == held]
        x = design(inputs[own]).astype(float)
        grams.append(np.tensordot(x, x, ((0, 1), (0, 1))))
        moments.append(np.tensordot(x, targets[own], ((0, 1), (0, 1))))
    penalty = ridge * len(others) * inputs.shape[1] * np.eye(len(grams[0]))
    errors = np.empty((len(pairs), len(inputs), targets.shape[2]))
    for held in range(_FOLDS):
        weights = np.linalg.solve(sum(grams) - grams[held] + penalty, sum(moments) - moments[held])
        members = np.flatnonzero(fold == held)
        for batch in np.array_split(members, len(members) // _REFERENCES + 1):
            for error, (x, y) in zip(errors, pairs, strict=True):
                error[batch] = np.abs(
                    design(x[batch]) @ weights.astype(np.float32) - y[batch]
                ).mean(1)
    return errors
