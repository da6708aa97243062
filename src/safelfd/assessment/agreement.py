"""What successful demonstrations say about the reward, in closed form.

Two things are assumed. They are better than the baseline, and that gap g is the unit: w · g = 1.
And they are about equally good: their returns have a standard deviation of about `SPREAD`.

Before that, w ~ N(0, (`_REACH` / ‖g‖)² I). The second assumption is a constraint on a moment, and
the nearest law that meets it (Jaynes) is that of observing each return at the mean with one common
noise. The noise is solved for, so more demonstrations do not force them to be ever more alike.
Directions in which they never vary keep their prior: a policy that goes there gets a wide bound.
"""

from typing import NamedTuple

import numpy as np

from safelfd.assessment.gaussian import GaussianLaw
from safelfd.model.arrays import Floats

SPREAD = 0.15
#: A policy that differs in a new way, by as much as the baseline does, has a shortfall with this
#: standard deviation. It is above 1 because there are worse things than doing nothing.
_REACH = 1.8
#: The failed runs' mean shortfall is about that of the baseline, within this.
_FAILURE_SD = 0.5
#: No one direction may take all of the spread: it is shared among at least this many, if there are.
_DIRECTIONS = 10


class Agreement(NamedTuple):
    """The law, and what turns each demonstration's fitted deviation into its held-out one."""

    law: GaussianLaw
    inflation: Floats


def agree(successes: Floats, failures: Floats, baseline: Floats) -> Agreement:
    """From the vectors of successful and of failed episodes, and the baseline's mean vector."""
    count, centre = len(successes), successes.mean(axis=0)
    gap, away = centre - baseline, successes - centre
    law = GaussianLaw.isotropic(len(gap), _REACH / float(np.linalg.norm(gap))).given(gap, 1)
    found, surprise = law.directions(away), -away @ law.mean
    noises = np.geomspace(1e-4, 1 / min(len(gap), _DIRECTIONS), 200) * SPREAD**2 * count
    seen = surprise @ found.left
    kept = noises[:, None] / (found.variance + noises[:, None])
    squares = kept @ found.variance + kept**2 @ seen**2 + surprise @ surprise - seen @ seen
    # Where the unit itself makes them differ by more, no noise can help, and half is added to that.
    target = max(SPREAD**2 * (count - 1), 1.5 * squares[0])
    best = np.flatnonzero(squares <= target)[-1]
    law = law.observed(found, surprise, noises[best])
    if len(failures):
        law = law.given(centre - failures.mean(axis=0), 1, _FAILURE_SD)
    leverage = found.left**2 @ (1 - kept[best]) + 1 / count
    return Agreement(law, 1 / np.maximum(1 - leverage, 1e-12))
