"""How much draws from Markov chains are worth.

Arrays are (chains, draws). The chains come in `POPULATIONS` consecutive groups that share no
ancestors. The effective size is the smallest of four estimates, because each can be fooled:

- ArviZ's, from autocorrelations, which short or stuck chains make too large;
- the spread between the chains' means, which misses what chains inherit from one ancestor;
- the spread between the populations' means, where it is too large to be chance;
- the shift from the chains' first halves to their second, where that is too large to be chance.
"""

import numpy as np
from arviz_stats.base import array_stats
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
    return float(np.fmin(spread_size(values), array_stats.ess(values, method="mean")))


def r_hat(values: Draws) -> float:
    """ArviZ's rank-normalised R-hat across the populations, and 1 for constant draws."""
    if np.ptp(values) < 1e-12:
        return 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.fmax(array_stats.rhat(values.reshape(POPULATIONS, -1)), 1))
