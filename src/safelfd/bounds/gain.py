"""A lower confidence bound on how much one policy's risk is below another's.

    gain = risk(old losses) − risk(new losses)

Both losses are on the same draws, so most of their sampling error cancels. Draws within a chain are
correlated, so the bootstrap resamples whole chains, for both policies together.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from safelfd.model.arrays import Floats
from safelfd.numerics.diagnostics import effective_size
from safelfd.numerics.risk import Risk

_RESAMPLES = 200
#: Skew and atoms make the bootstrap's spread of a quantile a little too small.
_CAUTION = 1.15


@dataclass(frozen=True)
class Gain:
    """The `estimate` of the fall in risk, its standard `error`, and its `lower` bound."""

    estimate: float
    error: float
    lower: float


def paired_gain(old: Floats, new: Floats, risk: Risk, confidence: float, seed: int) -> Gain:
    """From two policies' losses, (chains, draws), on draws that chose neither."""
    both, chains = np.stack([old, new]), len(old)

    def gain(losses: Floats) -> float:
        before, after = risk.estimate(losses.reshape(2, -1))
        return float(before - after)

    picks = np.random.default_rng(seed).integers(chains, size=(_RESAMPLES, chains))
    estimate, resampled = gain(both), np.array([gain(both[:, pick]) for pick in picks])
    error = float(resampled.std(ddof=1)) * _inflation(both, risk)
    reach = _CAUTION * special.stdtrit(min(chains, _RESAMPLES) - 1, confidence) * error
    lower = min(estimate - reach, float(np.quantile(resampled, 1 - confidence)))
    return Gain(estimate, error, lower)


def _inflation(both: Floats, risk: Risk) -> float:
    """The factor on the error for chains that share ancestors, which resampling misses."""
    excess = np.maximum(both - risk.quantile(both.reshape(2, -1))[:, None, None], 0)
    difference = excess[0] - excess[1]
    by_chains = difference.mean(axis=1).var(ddof=1) / len(difference)
    if by_chains < 1e-24:
        return 1.0
    whole = difference.var() / effective_size(difference / np.abs(difference).max())
    return float(np.sqrt(max(whole / by_chains, 1)))
