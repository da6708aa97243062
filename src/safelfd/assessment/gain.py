"""How much safer one candidate is than another, by a bootstrap of their rollouts.

Rollouts from the same starts are resampled in pairs, so that the luck of the starts cancels.
"""

from typing import NamedTuple

import numpy as np

from safelfd.assessment.shortfall import Shortfall
from safelfd.numerics.risk import Risk

_RESAMPLES = 200


class Lead(NamedTuple):
    """A fall in the risk of the shortfall: an estimate, and a lower confidence limit."""

    estimate: float
    least: float
    paired: bool


def share_starts(one: Shortfall, other: Shortfall) -> bool:
    """Whether two sets of raw rollouts have the same starts, in the same order."""
    a, b = one.rollouts.raw, other.rollouts.raw
    return bool(a and b and np.array_equal(a.states[a.offsets[:-1]], b.states[b.offsets[:-1]]))


def gain(
    better: Shortfall, worse: Shortfall, risk: Risk, confidence: float, paired: bool = False
) -> Lead:
    """With `paired`, the rollouts are known to share their seeds."""
    rng, paired = (
        np.random.default_rng([better.task.rewards.seed, 6]),
        paired or share_starts(better, worse),
    )
    own, other = (
        rng.integers(len(side.vectors), size=(_RESAMPLES, len(side.vectors)))
        for side in (better, worse)
    )
    gains = [
        worse.risk(risk, a if paired else b) - better.risk(risk, a)
        for a, b in zip(own, other, strict=True)
    ]
    return Lead(
        worse.risk(risk) - better.risk(risk), float(np.quantile(gains, 1 - confidence)), paired
    )
