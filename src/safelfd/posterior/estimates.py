"""A quantity's place under a posterior."""

from dataclasses import dataclass

import numpy as np

from safelfd.errors import check_fraction
from safelfd.model.arrays import Floats


@dataclass(frozen=True, repr=False)
class Interval:
    """The posterior median, and a central interval that holds `level` of the draws."""

    median: float
    low: float
    high: float
    level: float

    @classmethod
    def of(cls, draws: Floats, level: float = 0.9) -> "Interval":
        check_fraction("level", level)
        median, low, high = np.quantile(draws, [0.5, (1 - level) / 2, (1 + level) / 2]).tolist()
        return cls(median, low, high, level)

    def cells(self, form: str) -> tuple[str, str]:
        """The median and the interval, in this number format."""
        return f"{self.median:{form}}", f"{self.low:{form}} to {self.high:{form}}"

    def __repr__(self) -> str:
        return f"{self.median:.3g} ({100 * self.level:g}% within {self.low:.3g} to {self.high:.3g})"
