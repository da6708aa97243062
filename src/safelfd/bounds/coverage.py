"""How often a bound held over replicates whose true loss is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from safelfd.evidence.demonstrators import Demonstrator
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk

#: A loss this little above its bound is the solver's rounding, not a miss.
_ROUNDING = 1e-7


def mean_and_error(values: ArrayLike) -> tuple[float, float]:
    """The mean of independent values and its standard error; NaN where there are too few."""
    array = np.asarray(values, dtype=float)
    mean = array.mean() if len(array) else np.nan
    return float(mean), float(array.std(ddof=1) / len(array) ** 0.5 if len(array) > 1 else np.nan)


def share_and_error(flags: ArrayLike) -> tuple[float, float]:
    """A proportion, and half its Wilson interval at one standard error, which is never 0."""
    share, count = mean_and_error(flags)[0], np.size(flags)
    return share, (count * share * (1 - share) + 0.25) ** 0.5 / (count + 1)


@dataclass(frozen=True)
class Coverage:
    """How a bound fared over replicates. Each `_error` is a standard error.

    Attributes:
        unconverged: the replicates that gave no bound. The other figures are of the rest.
        coverage: the share in which the true loss was within the bound.
    """

    replicates: int
    unconverged: int
    coverage: float
    coverage_error: float
    mean_bound: float
    mean_bound_error: float
    mean_loss: float

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]], slack: float = _ROUNDING) -> "Coverage":
        """Summarise records of a `bound` and a true `loss`. One with no bound did not converge."""
        done = [record for record in records if "bound" in record]
        bounds, losses = (np.array([record[name] for record in done]) for name in ("bound", "loss"))
        return cls(
            len(records),
            len(records) - len(done),
            *share_and_error(losses <= bounds + slack),
            *mean_and_error(bounds),
            mean_and_error(losses)[0],
        )


@dataclass(frozen=True)
class Procedure:
    """What is being tested: how rewards are inferred, and which policy is bounded, and how."""

    demonstrator: Demonstrator | None
    distinct: bool
    risk: Risk
    confidence: float
    policy: Policy | None
    normalised: bool


@dataclass(frozen=True, repr=False)
class Calibration:
    """Coverage and bound size, as `cells[kind of demonstrator, number of demonstrations]`."""

    cells: dict[tuple[str, int], Coverage]
    method: Procedure
    steps: int
    seed: int

    @property
    def shortfalls(self) -> list[tuple[str, int]]:
        """The cells whose coverage is below the level by more than chance explains.

        Each has an exact binomial test, and all of them together a 5% chance of a false alarm.
        """
        level, alarm = self.method.risk.level, 0.05 / len(self.cells)
        return [
            name
            for name, cell in self.cells.items()
            if (done := cell.replicates - cell.unconverged)
            and special.bdtr(round(cell.coverage * done), done, level) < alarm
        ]

    @property
    def verdict(self) -> str:
        """The finding, in a sentence or two."""
        if all(cell.unconverged == cell.replicates for cell in self.cells.values()):
            return "No replicate converged, so nothing was measured."
        level = f"{100 * self.method.risk.level:g}%"
        short = ", ".join(f"{kind} with {count}" for kind, count in self.shortfalls)
        found = (
            f"Coverage is below {level}, beyond sampling error, for: {short}."
            if short
            else f"No coverage is below {level} by more than sampling error."
        )
        if lost := sum(cell.unconverged for cell in self.cells.values()):
            found += f" {lost} replicates did not converge; they gave no bound and are left out."
        return found

    def table(self) -> Sequence[tuple[str, ...]]:
        """A header, and a row of text for each cell."""
        header = "Demonstrator", "Demos", "Coverage", "Mean bound", "Mean loss", "No bound"
        return [header] + [
            (
                kind,
                str(count),
                f"{cell.coverage:.2f} ± {cell.coverage_error:.2f}",
                f"{cell.mean_bound:.3g} ± {cell.mean_bound_error:.2g}",
                f"{cell.mean_loss:.3g}",
                f"{cell.unconverged} of {cell.replicates}",
            )
            for (kind, count), cell in self.cells.items()
        ]

    def __repr__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = f"Calibration of {self.method.risk}, seed {self.seed} (± is a standard error)"
        return "\n".join([title, *lines, self.verdict])
