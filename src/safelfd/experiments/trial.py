"""One test of a bound against a known reward, and the summary of many."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from safelfd.experiments.runner import UNCONVERGED, Record
from safelfd.model.arrays import Floats
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan
from safelfd.posterior.catastrophe import WARY_FACTOR
from safelfd.posterior.posterior import Posterior

#: A loss this little above its bound is the solver's rounding, not a miss.
_ROUNDING = 1e-7


def true_loss(policy: Policy, weights: Floats) -> float:
    """V*(w) − V^π(w), without rounding error's last digits."""
    return abs(round(plan(policy.mdp, weights).value - evaluate(policy, weights), 10))


def true_normalised_loss(policy: Policy, posterior: Posterior, weights: Floats) -> float:
    """The true loss in the unit of the posterior's normalised bounds: see its `normaliser`."""
    units = [true_loss(Policy.uniform(policy.mdp), weights)]
    if wary := posterior.tabular.catastrophe:
        units.append(WARY_FACTOR * true_loss(wary, weights))
    if policy.mdp.loops:
        units.append(abs(plan(policy.mdp, weights).value))
    return true_loss(policy, weights) / max(min(units), 1e-9)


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
    def of(cls, records: Sequence[Record], slack: float = _ROUNDING) -> "Coverage":
        """Summarise records of a `bound` and a true `loss`."""
        done = [record for record in records if UNCONVERGED not in record]
        bounds, losses = (np.array([record[name] for record in done]) for name in ("bound", "loss"))
        return cls(
            len(records),
            len(records) - len(done),
            *share_and_error(losses <= bounds + slack),
            *mean_and_error(bounds),
            mean_and_error(losses)[0],
        )
