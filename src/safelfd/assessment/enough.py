"""Whether demonstrations suffice, with no model of the world (Brown and Niekum's Algorithm 3).

They suffice for a policy once its bound is within the tolerance. With no policy yet, they suffice
once held-out demonstrations, which no policy can be expected to beat, would be certified.
"""

from dataclasses import dataclass

from safelfd.assessment.assess import Assessment, Candidates, rank_candidates
from safelfd.assessment.candidate import held_out
from safelfd.assessment.outlook import Advice
from safelfd.assessment.task import RolloutTask
from safelfd.bounds.bound import check_tolerance
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Enough:
    """The result of `enough`.

    Attributes:
        bound: the best candidate's, or without one the `floor`.
        floor: about the bound that `rollouts` held-out demonstrations would get.
        advice: what is missing, with about how many episodes.
        assessment: of the candidates, if there were any.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 6, rng=0)
        >>> sl.enough(demos, 0.1, rng=0).advice.missing
        'both'
    """

    enough: bool
    tolerance: float
    bound: float
    floor: float
    rollouts: int
    advice: Advice
    posterior: Posterior
    assessment: Assessment | None

    @property
    def task(self) -> RolloutTask:
        """The runs that policies are measured against."""
        return RolloutTask.of(self.posterior)

    def __repr__(self) -> str:
        count = int(self.task.trusted.sum())
        subject = f"{self.rollouts:,} rollouts of a policy that acts like them would get"
        if self.assessment:
            subject = f"{self.assessment.best.name} gets"
        reason = self.assessment.best.reason if self.assessment else None
        about = "" if self.assessment else "about "
        return (
            f"The {count:,} demonstrations are {'enough' if self.enough else 'not enough'} at the "
            f"tolerance of {self.tolerance:g}: {subject} a bound of {about}{self.bound:.3g}."
        ) + f" {reason or self.advice}" * (not self.enough)


def judge_enough(
    posterior: Posterior,
    tolerance: float,
    candidates: Candidates | None,
    rollouts: int,
    risk: Risk,
    confidence: float,
) -> Enough:
    """`rollouts` is how many a policy is expected to get, if there are no `candidates` yet."""
    check_tolerance(tolerance)
    if candidates is None:
        floor, outlook = held_out(RolloutTask.of(posterior), rollouts, risk)
        advice = outlook.advice(floor, tolerance)
        if advice.missing == "policy":  # No policy is at fault: the tolerance is out of reach.
            advice = Advice("tolerance")
        return Enough(
            floor <= tolerance, tolerance, floor, floor, rollouts, advice, posterior, None
        )
    found = rank_candidates(candidates, posterior, risk, confidence)
    best = found.best
    numbers = tolerance, best.bound.value, best.floor, best.rollouts
    return Enough(best.certifies(tolerance), *numbers, best.advice(tolerance), posterior, found)
