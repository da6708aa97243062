"""What successful demonstrations say about the reward, in closed form.

Two things are assumed. They are better than the baseline, and that gap g is the unit: w · g = 1.
And they are about equally good: their returns have a standard deviation of about `SPREAD`.

Before that, w ~ N(0, (`_REACH` / ‖g‖)² I). The second assumption is a constraint on a moment, and
the nearest law that meets it (Jaynes) is that of observing each return at the mean with one common
noise. The noise is solved for, so more demonstrations do not force them to be ever more alike.
Directions in which they never vary keep their prior: a policy that goes there gets a wide bound.
Failed runs narrow those directions, by a loose observation of how bad each is.
"""

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.numerics.gaussian import GaussianLaw

SPREAD = 0.15
#: A policy that differs in a new way, by as much as the baseline does, has a shortfall with this
#: standard deviation. It is above 1 because there are worse things than doing nothing.
_REACH = 1.8
#: A failed run's shortfall is about this, within this. For one that is very foreign, the latter is
#: a share of what was unsure, since it may be a catastrophe.
FAILURE, _FAILURE_SD = 0.7, 0.4
#: No one direction may take all of the spread: it is shared among at least this many, if there are.
_DIRECTIONS = 10


def agree(successes: Floats, failures: Floats, gap: Floats) -> tuple[GaussianLaw, Floats]:
    """From the vectors of successful and of failed episodes, and the gap to the baseline.

    Beside the law comes what turns each success's fitted deviation into its held-out one.
    """
    count, centre = len(successes), successes.mean(axis=0)
    away = successes - centre
    law = GaussianLaw.isotropic(len(gap), _REACH / float(np.linalg.norm(gap)))
    law = law.observed(law.directions(gap[None]), np.ones(1), 0)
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
        rows = centre - failures
        sd = np.maximum(_FAILURE_SD, _FAILURE_SD * np.sqrt(law.variance(rows)))
        sd *= np.sqrt(max(1, len(rows) / _DIRECTIONS))  # Many failures are mostly the same few.
        rows = rows / sd[:, None]
        law = law.observed(law.directions(rows), FAILURE / sd - rows @ law.mean, 1)
    leverage = found.left**2 @ (1 - kept[best]) + 1 / count
    return law, 1 / np.maximum(1 - leverage, 1e-12)
