"""Risk measures of a loss L, and upper confidence bounds on them from correlated draws.

    VaR_α = the α-quantile of L,        CVaR_α = VaR_α + E[(L − VaR_α)₊] / (1 − α)

With n independent draws, P(VaR ≤ Y_j) = P(Binomial(n, α) ≤ j − 1) for the j-th smallest, Y_j.
Brown and Niekum's equation 9 is off by one from this. For correlated draws, n is the effective
size of the indicator L > VaR.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from safelfd.errors import check_fraction
from safelfd.numerics.diagnostics import Draws, effective_size


@dataclass(frozen=True)
class Risk(ABC):
    """A summary of the worst `1 − level` of the losses."""

    level: float = 0.95

    def __post_init__(self) -> None:
        check_fraction("level", self.level)

    @abstractmethod
    def estimate(self, losses: Draws) -> Draws:
        """The measure of the draws along the last axis."""

    @abstractmethod
    def upper(self, losses: Draws, size: float, confidence: float) -> float:
        """An upper confidence bound from (chains, draws) of tail size `size`; ∞ if too few."""

    def quantile(self, losses: Draws) -> Draws:
        """The smallest draw that `level` of the draws along the last axis do not exceed."""
        return _order_statistic(losses, self.level)

    def tail_size(self, losses: Draws, tie_break: Draws) -> float:
        """The effective size of the tail's indicator.

        Many draws can have the same loss, often 0. `tie_break`, any continuous function of the
        draws, orders those, so that the indicator is never constant.
        """
        ordered = losses + 1e-10 * tie_break
        return effective_size((ordered > self.quantile(ordered.ravel())).astype(float))

    def least_size(self, confidence: float) -> float:
        """The tail size at which a bound rests on enough draws on both sides of the quantile."""
        return max(20, -4 * np.log1p(-confidence)) / min(self.level, 1 - self.level)

    def __str__(self) -> str:
        return f"{type(self).__name__} {100 * self.level:.10g}%"


class VaR(Risk):
    """Value at risk: the loss that `level` of the plausible rewards do not exceed.

    Attributes:
        level: a share of the plausible rewards, strictly between 0 and 1.

    Examples:
        >>> import numpy as np, safelfd as sl
        >>> round(float(sl.VaR(0.9).estimate(np.arange(1.0, 101.0))), 6)
        90.0
    """

    def estimate(self, losses: Draws) -> Draws:
        return self.quantile(losses)

    def upper(self, losses: Draws, size: float, confidence: float) -> float:
        whole = int(size)
        rank = np.ceil(special.bdtrik(confidence, whole, self.level)) + 1
        return float(_order_statistic(losses.ravel(), rank / whole)) if rank < whole else np.inf


class CVaR(Risk):
    """Conditional value at risk: the mean loss over the worst `1 − level` of plausible rewards.

    Attributes:
        level: a share of the plausible rewards, strictly between 0 and 1.

    Examples:
        >>> import numpy as np, safelfd as sl
        >>> round(float(sl.CVaR(0.9).estimate(np.arange(1.0, 101.0))), 6)
        95.5
    """

    def estimate(self, losses: Draws) -> Draws:
        quantile = self.quantile(losses)
        excess = np.maximum(losses - quantile[..., None], 0)
        return quantile + excess.mean(axis=-1) / (1 - self.level)

    def upper(self, losses: Draws, size: float, confidence: float) -> float:
        """The mean excess is a sum of few positive jumps, so its interval is the gamma one.

        One more jump of the root-mean-square size allows for those that the draws missed, as in
        Fay and Feuer's interval for a weighted sum of Poisson counts.
        """
        if size * (1 - self.level) < 5:
            return np.inf
        quantile = float(self.quantile(losses.ravel()))
        excess = np.maximum(losses - quantile, 0)
        if not excess.any():
            return quantile
        size = min(size, effective_size(excess / excess.max()))
        jump = (excess**3).sum() / (excess**2).sum() / size
        mean, variance = excess.mean() + jump, excess.var() / size + jump**2
        upper = special.gammaincinv(mean**2 / variance, confidence) * variance / mean
        return quantile + float(upper) / (1 - self.level)


def _order_statistic(values: Draws, share: float) -> Draws:
    index = max(int(np.ceil(share * values.shape[-1] - 1e-9)) - 1, 0)
    return np.partition(values, index, axis=-1)[..., index]
