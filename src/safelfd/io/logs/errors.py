"""The sampling error of features that are means over a log's rows.

A pair's sum of squares splits into a part between its next states and a part within them. The first
becomes features of the transitions, and the second the standard error of the pair's mean.
"""

from collections.abc import Sequence

import numpy as np

from safelfd.io.logs.features import Feature
from safelfd.io.logs.moves import Moves
from safelfd.model.arrays import Bools, Floats, Ints, find
from safelfd.model.discretise import group_means
from safelfd.model.rows import FeatureRows
from safelfd.model.sampling_error import PRIOR_STEPS, SamplingError, variance_of_mean

#: Rows from which the correlation between features' errors is measured.
_SAMPLE = 100_000


def with_errors(
    rows: FeatureRows, features: Sequence[Feature], moves: Moves, keys: Ints, shared: Bools
) -> tuple[FeatureRows, SamplingError]:
    """Add rows for the transitions of pairs (`keys`) that are not `shared`, and find the errors."""
    starts = float(moves.starts.sum())
    if not (noisy := {i: f.logged for i, f in enumerate(features) if f.logged is not None}):
        return rows, SamplingError(starts=starts)
    size, places, pair = len(keys), len(moves.states) + 1, find(keys, moves.key)
    arrived = np.where(shared[pair], -1, moves.next_state[moves.acts])
    outcomes, outcome, count = np.unique(pair * places + arrived + 1, False, True, True)
    owner, after = outcomes // places, outcomes % places - 1
    steps, counted = np.bincount(pair, minlength=size), count * (after >= 0)
    errors, skewness = np.zeros((2, size, len(features)))
    deviations = np.zeros((len(owner), len(features)))
    sample, every = [], len(pair) // _SAMPLE + 1
    for column, logged in noisy.items():
        mean = rows.values[:size, column]
        by_outcome = group_means(outcome, logged, len(owner))
        # Rows with no next state have no deviation, so the others' must sum to 0 by themselves.
        total = np.bincount(owner, counted * by_outcome, size)
        offset = total / np.maximum(np.bincount(owner, counted, size), 1)
        deviation = (by_outcome - offset[owner]) * (after >= 0)
        deviations[:, column] = deviation * (np.abs(deviation) > 1e-12 * np.abs(mean).max())
        residual = logged - mean[pair] - deviation[outcome]
        errors[:, column], skewness[:, column] = _errors(residual, pair, steps, logged.var())
        sample.append(residual[::every] * errors[:, column].any())
    moved = deviations.any(axis=1)
    state, action = np.divmod(keys[owner[moved]], len(moves.actions))
    joined = FeatureRows(
        np.concatenate([rows.state, state]),
        np.concatenate([rows.action, action]),
        np.vstack([rows.values, deviations[moved]]),
        np.concatenate([np.full(len(rows.state), -1), after[moved]]),
    )
    of_pairs = FeatureRows(rows.state[:size], rows.action[:size], errors) if errors.any() else None
    correlation = np.eye(len(features))
    correlation[np.ix_([*noisy], [*noisy])] = _correlation(np.array(sample))
    return joined, SamplingError(of_pairs, skewness, correlation, starts)


def _errors(residual: Floats, pair: Ints, steps: Ints, overall: float) -> tuple[Floats, Floats]:
    """Each mean's standard error and skewness. An unseen pair is as uncertain as one logged row."""
    squares, cubes = (np.bincount(pair, residual**power, len(steps)) for power in (2, 3))
    squares[squares < 1e-24 * overall * steps] = 0
    freedom = np.maximum(steps - 1, 0).sum()
    pooled = squares.sum() / freedom if freedom else overall
    variance = variance_of_mean(squares.astype(float), steps.astype(float), pooled)
    cubes += PRIOR_STEPS * cubes.sum() / max(freedom, 1)
    spread = (squares + PRIOR_STEPS * pooled) ** 1.5
    skewness = np.divide(cubes, spread, where=(spread > 0) & (steps > 0), out=np.zeros(len(steps)))
    return np.sqrt(np.where(steps > 0, variance, overall)), skewness.round(4)


def _correlation(residuals: Floats) -> Floats:
    products = residuals @ residuals.T
    size = np.sqrt(np.diag(products))
    size[size == 0] = np.inf
    correlation = products / np.outer(size, size)
    np.fill_diagonal(correlation, 1)
    return correlation
