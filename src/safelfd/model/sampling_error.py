"""What a problem estimated from a log knows of its own sampling error, beyond its counts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats
from safelfd.model.rows import FeatureRows

#: A pair's variance is shrunk towards that of all pairs, as if by this many further steps. Ten
#: equal rewards then do not pass for a sure one, and a mean's t law always has a variance.
PRIOR_STEPS = 4


@dataclass(frozen=True, eq=False)
class SamplingError:
    """The sampling error of a problem's features and starts.

    Attributes:
        features: the standard errors of pairs' features. A pair with no row has none.
        skewness: those errors', in the shape of `features.values`; by default 0.
        correlation: (k, k) between the errors of one pair's features; by default none.
        starts: from how many episodes the start probabilities were counted.
    """

    features: FeatureRows | None = None
    skewness: Floats | None = None
    correlation: Floats | None = None
    starts: float | None = None


@dataclass(frozen=True, eq=False)
class Sharing:
    """Counts that several pairs take from the same logged steps, such as one size of increment.

    `counts` is (outcomes, sources). Each source has a label, and was `seen` that many times.
    """

    counts: sparse.csr_array
    seen: Floats
    labels: tuple[str, ...]


def variance_of_mean(squares: Floats | float, steps: Floats, pooled: Floats | float) -> Floats:
    """From each pair's sum of squared deviations, its steps, and the variance over all pairs."""
    return (squares + PRIOR_STEPS * pooled) / (degrees_of_freedom(steps) * np.maximum(steps, 1))


def degrees_of_freedom(steps: Floats) -> Floats:
    """Those of the t law of a mean over this many steps."""
    return np.maximum(steps - 1, 0) + PRIOR_STEPS
