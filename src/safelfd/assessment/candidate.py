"""One policy's bound, what lies behind it, and any reason to withhold its verdict."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from safelfd.assessment.agreement import SPREAD
from safelfd.assessment.causes import Cause, Causes
from safelfd.assessment.outlook import Advice, Outlook
from safelfd.assessment.shortfall import Shortfall
from safelfd.assessment.task import RolloutTask
from safelfd.bounds.bound import Bound, bound_loss, check_tolerance
from safelfd.curate.clocks import ticking_columns
from safelfd.model.episodes import Frames
from safelfd.model.labels import Labels
from safelfd.numerics.means import rate_limit
from safelfd.numerics.risk import Risk


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """One policy's result. Its `bound` is on the shortfall.

    In absolute units the bound is negative if the policy is surely better than the runs. In
    normalised units it also allows for mishaps that no rollout showed, so that takes many rollouts.

    Attributes:
        reason: why it is certified at no tolerance, and what to do; usually None.
        failures: how many rollouts failed and how many have an outcome.
        failure_rate_bound: an exact upper limit on its chance of failing; None without outcomes.
        floor: about the bound that as many held-out demonstrations would get.
        undetermined: features on which it differs from the runs, and the runs are silent.
        extrapolated: features and columns in which it leaves the range of the runs.
        contributions: what each feature and column adds to the shortfall under the worst rewards.
        causes: the few that add most, with how and when they differ from the demonstrations.
        feature_scale: each feature's largest magnitude in a step; 0 if it was left out.
        sketch: (rollouts, phases, columns) from start to end, if the rollouts are raw.
        shortfall: the function of the posterior's draws that was bounded.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 6, rng=0)
        >>> sl.assess(demos, demos.filter(step=0), rng=0).best.advice(0.3).missing
        'policy'
    """

    name: str
    rollouts: int
    bound: Bound
    reason: str | None
    failures: tuple[int, int]
    failure_rate_bound: float | None
    floor: float
    undetermined: tuple[str, ...]
    extrapolated: tuple[str, ...]
    contributions: dict[str, float]
    causes: tuple[Cause, ...]
    feature_scale: dict[str, float]
    sketch: Frames | None
    shortfall: Shortfall

    @property
    def mean_shortfall(self) -> float:
        """The posterior mean, which is what judging by the mean reward would report."""
        return self.shortfall.outlook.mean

    @property
    def main_risk(self) -> str | None:
        """What adds most to the shortfall under the worst rewards, if anything adds."""
        return self.causes[0].column if self.causes else None

    def certifies(self, tolerance: float) -> bool:
        """Whether the bound is within the tolerance, and nothing withholds the verdict."""
        return self.bound.certifies(tolerance)

    def advice(self, tolerance: float) -> Advice:
        """Whether more rollouts, more demonstrations or a better policy would certify it."""
        check_tolerance(tolerance)
        return (
            Advice("policy")
            if self.reason
            else self.shortfall.outlook.advice(self.bound.value, tolerance)
        )

    def warnings(self) -> list[str]:
        """Why the verdict is withheld or the bound may be wide, in plain words."""
        lines = [self.reason] if self.reason else []
        if self.undetermined:
            lines.append(
                f"{self.name} differs from the successful runs in "
                f"{Labels(self.undetermined).preview()}, on which the labels say little or "
                "nothing. That widens its bound: label runs that vary in this."
            )
        if beyond := Labels(name for name in self.extrapolated if name not in self.undetermined):
            lines.append(
                f"{self.name} is outside the range of the runs in {beyond.preview()}, where they "
                "say little about the reward."
            )
        return lines

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.bound.risk} of the shortfall is at most {self.bound.value:.3g} "
            f"(mean {self.mean_shortfall:.3g}, {self.rollouts:,} rollouts)"
        )


def held_out(
    task: RolloutTask, rollouts: int, risk: Risk, candidates: int = 1
) -> tuple[float, Outlook]:
    """About the bound that this many held-out demonstrations would get, and what it is made of.

    Each demonstration's return is taken under the law that is fitted to the others.
    """
    spread = float(np.mean(task.draws.flat("spread") ** 2))
    outlook = Outlook(
        mean=0,
        policy=0,
        demonstrations=task.novelty + task.scatter + task.normalised * SPREAD**2,
        erratic=0,
        sampling=task.scatter + spread / (rollouts - 1) + task.novelty * (not task.features.basis),
        n_demonstrations=int(task.trusted.sum()),
        n_rollouts=rollouts,
        level=risk.level,
        candidates=candidates,
        sequential=task.normalised,
    )
    z = float(risk.estimate(task.draws.flat("residual")))
    unseen = outlook.mishaps(rollouts, special.ndtr(-z))
    return max(z * outlook.sd(outlook.n_demonstrations, rollouts), float(unseen)), outlook


def judge_candidate(
    name: str, shortfall: Shortfall, risk: Risk, each: float, confidence: float
) -> Candidate:
    task, rollouts, causes = shortfall.task, shortfall.rollouts, Causes(shortfall)
    bound = bound_loss(
        shortfall, task.stream, risk, each, task.rewards.data.effective_draws, task.normalised
    )
    reason, scale = _reason(name, shortfall), task.feature_scale
    scale = np.where(scale > 0, scale, rollouts.magnitudes()) * task.features.counted
    failures = int(rollouts.failed.sum()), int(rollouts.labelled.sum())
    return Candidate(
        name,
        len(rollouts),
        replace(bound, objection=lambda margin: reason),
        reason,
        failures,
        rate_limit(*failures, confidence) if failures[1] else None,
        held_out(task, len(rollouts), risk, shortfall.candidates)[0],
        causes.undetermined(bound.losses),
        causes.extrapolated(),
        causes.contributions,
        causes.main(),
        dict(zip(task.feature_names, scale.tolist(), strict=True)),
        causes.sketch,
        shortfall,
    )


def _reason(name: str, shortfall: Shortfall) -> str | None:
    """Why the bound cannot be taken at its word, if there is a reason."""
    task, own, runs = shortfall.task, shortfall.rollouts, shortfall.task.runs
    if shortfall.fails_more:
        return (
            f"{name} is not certified at any tolerance: it failed in {own.failed.sum():,} of "
            f"{own.labelled.sum():,} rollouts, and the demonstrations in {runs.failed.sum():,} of "
            f"{len(runs):,}. Improve the policy."
        )
    shortest, unsure = runs.lengths[task.trusted].min(), own.lengths[~own.labelled]
    if not task.normalised and np.sum(unsure < shortest / 2) > len(own) / 2:
        return (
            f"{name} is not certified at any tolerance: most of its rollouts are under half as "
            "long as the shortest success, and in absolute units stopping early saves costs. Give "
            "the rollouts' outcomes, or leave --absolute out."
        )
    clocks = set(task.check.clocks)
    if clocks and (
        stopped := Labels(sorted(clocks & ticking_columns(runs) - ticking_columns(own)))
    ):
        return (
            f"{name} is not certified at any tolerance: {stopped.preview()} runs like a clock in "
            "the demonstrations, and was left out, but does not in these rollouts. If it is a "
            "clock, remove it from both; if not, the policy fails to move it."
        )
    return None
