"""The effective size of draws from Markov chains.

Arrays are (chains, draws). The chains come in `POPULATIONS` consecutive groups that share no
ancestors. The effective size is the smallest of four estimates, because each can be fooled:

- that from autocorrelations (Vehtari et al., 2021), which short or stuck chains make too large;
- the spread between the chains' means, which misses what chains inherit from one ancestor;
- the spread between the populations' means, where it is too large to be chance;
- the shift from the chains' first halves to their second, where that is too large to be chance.

The tests hold the first, and R-hat, to ArviZ's, whose import takes longer than a small bound does.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

POPULATIONS = 4
_SURPRISE = 0.01
_DRIFT = 3.3  # Standard errors: chance gives more once in a thousand.

Draws = NDArray[np.float64]


def spread_size(values: Draws) -> Draws:
    """The effective size that the spread between chains and populations shows.

    Axes after the first two are separate quantities. Constant ones are worth every draw.
    """
    values = values - values[0, 0]  # Exact zeros for a constant, whose mean would be rounded.
    chains, size = len(values), len(values) * values.shape[1]
    means = values.mean(axis=1)
    grouped = means.reshape(POPULATIONS, -1, *means.shape[1:])
    between = grouped.mean(axis=1).var(axis=0, ddof=1) / POPULATIONS
    error = means.var(axis=0, ddof=1) / chains
    limit = special.fdtri(POPULATIONS - 1, chains - POPULATIONS, 1 - _SURPRISE)
    error = np.where(between > limit * error, between, error)
    if half := values.shape[1] // 2:
        shifts = (values[:, -half:].mean(axis=1) - values[:, :half].mean(axis=1)) / 2
        shift = shifts.mean(axis=0) ** 2
        drifting = shift > _DRIFT**2 * shifts.var(axis=0, ddof=1) / chains
        error = np.where(drifting, np.maximum(shift, error), error)
    variance = np.einsum("cd...,cd...->...", *[values - means.mean(axis=0)] * 2) / size
    return size / np.maximum(1, size * error / np.maximum(variance, 1e-300))


def effective_size(values: Draws) -> float:
    """The number of independent draws that would estimate the mean of `values` as well."""
    return float(np.fmin(spread_size(values), autocorrelation_size(values)))


def autocorrelation_size(values: Draws) -> float:
    """The effective size by Geyer's initial monotone sequence, on chains split in two."""
    split = _halves(values)
    length, means = split.shape[1], split.mean(axis=1)
    if length < 2 or np.ptp(split) == 0:
        return float(values.size)
    power = np.abs(np.fft.rfft(split - means[:, None], 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=0))[:length] / length
    within, pooled = covariance[0] * length / (length - 1), covariance[0] + means.var(ddof=1)
    correlation = np.append(1, 1 - (within - covariance[1:]) / pooled)
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0)).sum() - 1
    return float(split.size / max(time, 1 / np.log10(split.size)))


def r_hat(values: Draws) -> float:
    """The rank-normalised, folded, split R-hat across the populations, and 1 for constant draws."""
    split, found = _halves(values.reshape(POPULATIONS, -1)), 1.0
    for own in (split, np.abs(split - np.median(split))):
        distinct, place, counts = np.unique(own, return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - (counts - 1) / 2)[place]
        normal = special.ndtri((ranks - 3 / 8) / (own.size + 1 / 4))
        within = normal.var(axis=1, ddof=1).mean()
        if np.ptp(distinct) > 1e-12 and within > 0:
            ratio = 1 - 1 / split.shape[1] + normal.mean(axis=1).var(ddof=1) / within
            found = max(found, float(np.sqrt(ratio)))
    return found


def _halves(values: Draws) -> Draws:
    half = values.shape[1] // 2
    return np.vstack([values[:, :half], values[:, values.shape[1] - half :]])
