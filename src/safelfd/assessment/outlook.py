"""What a bound is made of, and so what would bring it within a tolerance.

    bound ≈ mean + z √(policy + demonstrations / n + (erratic + sampling(N)) / N)

for n demonstrations and N rollouts. z is whatever gives the bound that was found, so this only
extrapolates: the numbers that it gives are rough.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special

from safelfd.assessment.agreement import FAILURE
from safelfd.numerics.means import sequential_widening, widening

#: Nobody is asked for more than this many times the episodes that they have.
_MOST_GROWTH = 50
#: A plan that aimed at the tolerance itself would miss it half of the time.
_AIM = 0.85


@dataclass(frozen=True)
class Advice:
    """What is missing, and about how many episodes of each kind would be needed in all."""

    missing: Literal["nothing", "rollouts", "demonstrations", "both", "policy", "tolerance"]
    rollouts: int | None = None
    demonstrations: int | None = None

    def __str__(self) -> str:
        if self.missing == "nothing":
            return "Nothing is missing."
        if self.missing == "policy":
            return "A better policy is what is missing: more of these episodes would not do."
        if self.missing == "tolerance":
            return "No likely number of episodes would do: allow a larger tolerance."
        needs = {"rollouts": self.rollouts, "demonstrations": self.demonstrations}
        counts = " and ".join(f"{count:,} {kind}" for kind, count in needs.items() if count)
        return f"More data is what is missing: about {counts} in all may do."


@dataclass(frozen=True)
class Outlook:
    """The terms above. `sampling` is the variance of one rollout's return, before it is widened."""

    mean: float
    policy: float
    demonstrations: float
    erratic: float
    sampling: float
    n_demonstrations: int
    n_rollouts: int
    level: float
    candidates: int
    sequential: bool
    failure_rate: float = 0.0

    def widening(self, rollouts: int) -> float:
        """What multiplies the rollouts' sampling error, for several candidates and many looks."""
        widen = sequential_widening if self.sequential else widening
        return widen(rollouts, self.level, self.candidates)

    def mishaps(self, rollouts: int, tail: Any) -> Any:
        """The shortfall that bad rollouts would cause at the highest rate that the data allow.

        `tail` is the chance of seeing so few at that rate. Mishaps that every rollout missed count
        as doing nothing, and that limit holds however often one looks. Labelled failures count as
        a typical failed run, at Clopper and Pearson's limit. Absolute units give a value to
        neither.
        """
        if not self.sequential:
            return -np.inf
        unseen = self.mean + (1 - tail ** (1 / rollouts)) * max(1 - self.mean, 0)
        if not (failures := self.failure_rate * rollouts):
            return unseen
        rate = special.betaincinv(failures + 1, max(rollouts - failures, 1e-9), 1 - tail)
        return np.maximum(unseen, FAILURE * rate)

    def sd(self, demonstrations: int, rollouts: int) -> float:
        heavier = special.stdtrit(rollouts - 1, 0.95) / special.ndtri(0.95)  # Student's tails.
        sampling = (
            self.sampling * (self.widening(rollouts) * heavier) ** 2 + self.erratic
        ) / rollouts
        return float(np.sqrt(self.policy + self.demonstrations / demonstrations + sampling))

    def advice(self, bound: float, tolerance: float) -> Advice:
        """The fewest further episodes that should bring this bound within the tolerance."""
        if bound <= tolerance:
            return Advice("nothing")
        now = self.n_demonstrations, self.n_rollouts
        allowed = _AIM * self.sd(*now) * (tolerance - self.mean) / max(bound - self.mean, 1e-12)
        if self.mishaps(now[1], 1 - self.level) > _AIM * bound:  # Then mishaps set the bound.
            allowed = max(
                allowed, _AIM * (tolerance - self.mean) / special.ndtri(max(self.level, 0.75))
            )
        growths = np.r_[1, np.geomspace(1.2, _MOST_GROWTH, 16)]
        plans = [(_rough(now[0], a), _rough(now[1], b)) for a in growths for b in growths]
        # A demonstration takes a person's time, and counts as two rollouts.
        for demonstrations, rollouts in sorted(plans, key=lambda plan: 2 * plan[0] + plan[1]):
            unseen = self.mishaps(rollouts, _AIM * (1 - self.level))
            if self.sd(demonstrations, rollouts) <= allowed and unseen <= tolerance:
                if demonstrations == now[0]:
                    return Advice("rollouts", rollouts)
                if rollouts == now[1]:
                    return Advice("demonstrations", None, demonstrations)
                return Advice("both", rollouts, demonstrations)
        return Advice("policy")


def _rough(count: int, growth: float) -> int:
    """A larger count, rounded up to two digits."""
    if growth == 1:
        return count
    step = 10 ** max(int(np.log10(count * growth)) - 1, 0)
    return int(np.ceil(count * growth / step) * step)
