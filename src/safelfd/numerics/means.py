"""Where a population's mean may lie, given a few of its members.

    mean = x̄ + (z + a (2z² + 1)) · √((Σ (x − x̄)² + σ²) / (n χ²ₙ₋₁)),    z ~ N(0, 1)

With a = σ = 0 this is Student's t. σ is the spread of a related population, counted as one more
squared deviation, because a few members often agree by chance. a = skewness / 6√n is the
Cornish–Fisher term of the t statistic, and is used only where it raises the mean.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from safelfd.numerics.diagnostics import Draws

#: The smallest sample for which the t distribution has a mean, and so a CVaR.
LEAST_SAMPLE = 3
#: The precision of the confidence sequence's mixture, which makes it tightest near 20 members.
_PRECISION = 2


class Sample(NamedTuple):
    """Sizes, means, and sums of squared and cubed deviations, for many samples at once."""

    size: Draws
    mean: Draws
    squares: Draws
    cubes: Draws

    @classmethod
    def of(cls, values: Draws, membership: Draws) -> "Sample":
        """Summarise each row. `membership` is each value's chance of belonging to the sample."""
        size = membership.sum(axis=-1)
        mean = np.vecdot(membership, values) / size
        away = values - mean[..., None]
        squares = membership * away * away
        size = np.broadcast_to(np.maximum(size, 1), mean.shape)
        return cls(size, mean, squares.sum(axis=-1), np.vecdot(squares, away))

    @classmethod
    def joined(cls, parts: Iterable["Sample"]) -> "Sample":
        """The rows of several summaries, one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def error(self, spread: Draws, normal: Draws, uniform: Draws) -> Draws:
        """Draws of the population's mean less the sample's, from standard random numbers."""
        squares = self.squares + spread**2
        lean = np.maximum(self.cubes, 0) / np.maximum(6 * squares**1.5, 1e-300)
        chi = special.chdtri(np.maximum(self.size, LEAST_SAMPLE) - 1, uniform)
        return (normal + lean * (2 * normal**2 + 1)) * np.sqrt(squares / (self.size * chi))


def widening(size: int, level: float, samples: int) -> float:
    """How much wider errors must be for several samples' limits to hold together (Bonferroni)."""
    tail = min(1 - level, 0.25)
    return float(special.stdtrit(size - 1, tail / samples) / special.stdtrit(size - 1, tail))


def sequential_widening(size: int, level: float, samples: int) -> float:
    """As `widening`, for limits that also hold at every size, however often one looks.

    Four fifths of the error go to Lai's confidence sequence for a normal mean of unknown variance
    (1976; Wang and Ramdas, 2025). That is infinite for the first few sizes, so the rest goes to a
    t limit at each size n, in shares of 2 / (n (n − 1)). The narrower limit is used.
    """
    tail = min(1 - level, 0.25)
    error, total = tail / samples, size + _PRECISION
    statistic = -special.stdtrit(size - 1, 0.4 * error / (size * (size - 1)))
    # Lai's limits are two-sided, and each side takes half of their error.
    ratio = ((1.6 * error) ** 2 * _PRECISION / total) ** (1 / size)
    if (room := total * ratio - _PRECISION) > 0:
        statistic = min(statistic, np.sqrt((size - 1) * total * (1 - ratio) / room))
    return float(statistic / -special.stdtrit(size - 1, tail))


def rate_limit(events: int, trials: int, confidence: float) -> float:
    """Clopper and Pearson's exact upper limit on the chance of an event."""
    if events == trials:
        return 1.0
    return float(special.betaincinv(events + 1, trials - events, confidence))


def excess_p_value(events: int, trials: int, other_events: int, other_trials: int) -> float:
    """Fisher's exact test, against the alternative that the first rate is the higher."""
    total = events + other_events
    own = np.arange(max(0, total - other_trials), min(trials, total) + 1)
    cells = own, trials - own, total - own, other_trials - total + own
    chances = special.softmax(-sum(special.gammaln(cell + 1) for cell in cells))
    return float(chances[own >= events].sum())
