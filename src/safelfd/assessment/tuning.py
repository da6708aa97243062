"""Tuning a controller on its rollouts (Brown and Niekum's Algorithm 2, with no model).

CMA-ES lowers the CVaR of the shortfall. The members of a generation meet the same starts, and each
generation new ones. The start and the result are then rolled out from further starts, which the
search never saw, and compared in pairs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safelfd.assessment.assess import Assessment, rank_candidates
from safelfd.assessment.gain import gain
from safelfd.assessment.shortfall import Shortfall, checked_rollouts
from safelfd.assessment.task import RolloutTask
from safelfd.errors import check_fraction
from safelfd.improvement.parametric import Family, cma_strategy
from safelfd.model.arrays import Floats
from safelfd.model.runs import Runs
from safelfd.numerics.means import excess_p_value
from safelfd.numerics.risk import CVaR, Risk
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import progress, serial_blas

Roll = Callable[[Any, Sequence[int]], Runs]
#: The rollouts of each controller that the search tries.
_SEARCH_ROLLOUTS = 4


@dataclass(frozen=True, eq=False, repr=False)
class TunedController:
    """The result of `tune` with an environment.

    Attributes:
        policy: the tuned controller if it is `improved`, and otherwise the start.
        parameters: that controller's.
        improved: whether fresh rollouts confirm that the CVaR of the shortfall is lower.
        gain: how much lower, and `least_gain` a lower limit on that at the `confidence`.
        assessment: the bounds of "start" and "tuned", on the fresh rollouts.
        searched: the parameters that the search ended at.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 6, rng=0)
        >>> family = sl.Family(lambda parameters: pump, [0.0], evaluations=1)
        >>> sl.tune(family, demos, env="MountainCarContinuous-v0", rollouts=3, rng=0).improved
        False
    """

    policy: Any
    parameters: Floats
    improved: bool
    gain: float
    least_gain: float
    confidence: float
    assessment: Assessment
    searched: Floats
    evaluations: int

    def __repr__(self) -> str:
        start, tuned = (self.assessment.candidates[name] for name in ("start", "tuned"))
        bounds = f"{start.bound.value:.3g} to {tuned.bound.value:.3g}"
        if not self.improved:
            return (
                f"No gain is confirmed, so the starting parameters stand. On {tuned.rollouts} "
                f"fresh rollouts the bound went from {bounds}."
            ) + f" {tuned.reason}" * bool(tuned.reason)
        return (
            f"Improved: on {tuned.rollouts} fresh rollouts the bound went from {bounds}, and the "
            f"CVaR of the shortfall, which is what was tuned, fell by at least "
            f"{self.least_gain:.3g} with {100 * self.confidence:.4g}% confidence."
        )


def tune_controller(
    family: Family,
    posterior: Posterior,
    roll: Roll,
    rollouts: int,
    risk: Risk,
    confidence: float,
    seed: int,
) -> TunedController:
    """`roll(policy, seeds)` gives one episode for each seed, and `rollouts` confirm the gain."""
    check_fraction("confidence", confidence)
    task = RolloutTask.of(posterior)
    rng, size, objective = (
        np.random.default_rng([seed, 5]),
        len(family.first_guess),
        CVaR(risk.level),
    )

    def rolled(parameters: Floats, seeds: Sequence[int]) -> Runs:
        return checked_rollouts(roll(family.build(parameters.copy()), seeds), task.runs)

    fresh = rng.integers(2**31, size=rollouts).tolist()
    before, used = rolled(family.first_guess, fresh), 0
    strategy = cma_strategy(family, rng)
    while used < family.evaluations and not (used and strategy.stop()):
        progress("Tuning parameters", used / family.evaluations)
        points, seeds = strategy.ask(), rng.integers(2**31, size=_SEARCH_ROLLOUTS).tolist()
        tried = [rolled(point[:size], seeds) for point in points]
        with serial_blas():
            strategy.tell(
                points, [Shortfall.of(r, task, objective.level).risk(objective) for r in tried]
            )
        used += len(points)
    searched = np.array(strategy.result.xfavorite[:size])
    both = {"start": before, "tuned": rolled(searched, fresh)}
    found = rank_candidates(both, posterior, risk, confidence)
    start, tuned = (found.candidates[name] for name in both)
    estimate, least, _ = gain(tuned.shortfall, start.shortfall, objective, confidence, paired=True)
    fails_more = excess_p_value(*tuned.failures, *start.failures) < 1 - confidence
    # A withheld verdict leaves the bounds comparable only if both merely fail too often.
    comparable = not tuned.reason or (start.shortfall.fails_more and tuned.shortfall.fails_more)
    # A fall within the floor may only mean acting more like the demonstrator, and no better.
    improved = least > tuned.floor and comparable and not fails_more
    parameters = searched if improved else family.first_guess
    return TunedController(
        family.build(parameters.copy()),
        parameters,
        improved,
        estimate,
        least,
        confidence,
        found,
        searched,
        used,
    )
