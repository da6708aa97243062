"""Bounds on candidates' shortfalls against the successful runs, with no model of the world."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from safelfd.assessment.agreement import SPREAD
from safelfd.assessment.basis import column_names
from safelfd.assessment.causes import Cause, Causes
from safelfd.assessment.clocks import ticking
from safelfd.assessment.gain import Gain, gain
from safelfd.assessment.outcomes import OutcomePosterior, as_runs
from safelfd.assessment.outlook import Advice, Outlook
from safelfd.assessment.shortfall import Shortfall, checked_rollouts
from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound_loss, check_tolerance, shared_confidence
from safelfd.bounds.certificate import scope
from safelfd.model.episodes import Episodes, Frames
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.means import rate_limit
from safelfd.numerics.risk import Risk
from safelfd.runtime import serial_blas

Candidates = Runs | Episodes | Mapping[str, Runs | Episodes]


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """One policy's result. Its `bound` is on the shortfall, and negative if it is surely better.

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


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """Candidates by name, the lowest bound first, and last those whose verdict is withheld.

    All the bounds hold together with this `confidence`. `assess` makes one.
    """

    candidates: dict[str, Candidate]
    confidence: float
    posterior: OutcomePosterior

    @property
    def best(self) -> Candidate:
        """The first candidate."""
        return next(iter(self.candidates.values()))

    def gain(self, better: str, worse: str) -> Gain:
        """How much lower one candidate's risk is than another's. Shared starts make it surer."""
        names, every = Labels(self.candidates), list(self.candidates.values())
        a, b = (every[names.position(name, "candidate")] for name in (better, worse))
        return gain(a.shortfall, b.shortfall, a.bound.risk, self.confidence)

    @property
    def verdict(self) -> str:
        """A sentence or two."""
        name, value = self.best.name, self.best.bound.value
        sound = sum(not candidate.reason for candidate in self.candidates.values())
        among = ", the lowest of the candidates" if sound > 1 else ""
        better = ": it does better than they do" if value < 0 else ""
        return self.best.reason or (
            f"The bound on the shortfall of {name} against the successful runs is "
            f"{value:.3g}{among}{better}."
        )

    @property
    def meaning(self) -> str:
        """What the bounds say, against what, and in which unit."""
        share = scope(self.best.bound.risk)
        holds = "All bounds hold together" if len(self.candidates) > 1 else "This holds"
        unit = "one step of a labelled run earns at most 1"
        if self.posterior.normalised:
            unit = "0 is as good as those runs and 1 is no better than doing nothing"
        return (
            "The shortfall is the mean return of the successful runs minus the candidate's. The "
            "reference is those runs, not an optimal policy. "
            f"{share} of the rewards and mean returns that fit the data, the shortfall is at most "
            f"the bound, in units where {unit}. "
            f"{holds} with {100 * self.confidence:.4g}% confidence."
        )

    @property
    def blind_spot(self) -> str:
        """What the columns cannot see."""
        runs, clocks = self.posterior.runs, self.posterior.check.clocks
        every = *runs.feature_names, *(column_names(runs.raw) if runs.raw else ())
        used = Labels(name for name in dict.fromkeys(every) if name not in clocks)
        labelled = all(candidate.failures[1] for candidate in self.candidates.values())
        return (
            f"The bound sees only {used.preview(4)} ({len(used):,} in all). A policy that matches "
            "the demonstrations in these while it misses or breaks something that they do not "
            "record, such as an object seen only by a camera, gets the same bound."
        ) + " Give each rollout an outcome to count such failures." * (not labelled)

    @property
    def assumptions(self) -> list[str]:
        """What the bounds take for granted."""
        posterior, runs = self.posterior, self.posterior.runs
        parts = [f"a weighted sum of the {len(runs.feature_names)} features"]
        parts = parts * bool(runs.feature_names) + [
            "a smooth function of the states, the actions, the ending and the length"
        ] * bool(runs.raw)
        lines = {
            f"The reward is {' plus '.join(parts)}, with discount {posterior.discount:g}.": True,
            "The demonstrations are better than doing nothing, and about equally good: their "
            f"returns spread by about {SPREAD:.0%} of that gap.": posterior.normalised,
            "The chance of success rises with the return, and some labels are wrong at random.": (
                runs.failed.any()
            ),
            f"Before the runs, {posterior.prior}.": posterior.prior.parts
            or not posterior.normalised,
            "Episodes are independent, and the rollouts meet the conditions that the runs met. "
            "A mishap too rare to appear in the rollouts is not in the bound.": True,
        }
        return [line for line, applies in lines.items() if applies]

    def warnings(self) -> list[str]:
        """What was left out of the runs, and each candidate's warnings."""
        own = (line for found in self.candidates.values() for line in found.warnings())
        return [*self.posterior.check.warnings(), *own]

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.candidates.values()), *self.warnings(), self.meaning])


def rank_candidates(
    candidates: Candidates,
    posterior: OutcomePosterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
) -> Assessment:
    """Assess candidates under a posterior that is already sampled, in its units.

    Args:
        candidates: one policy's rollouts, or several by name.
        posterior: from `sample_outcomes`, `read_posterior` or an assessment.
        risk: the measure of the shortfall over the plausible rewards.
        confidence: the chance that the sampler's error breaks none of the bounds.

    Returns:
        The candidates, the lowest bound first.

    Raises:
        InputError: if rollouts are fewer than 3, or their columns are not those of the runs.

    Example:
        >>> import safelfd as sl
        >>> runs = sl.Runs.of([[[x]] for x in range(-20, 20, 2)], ["gain"], [0] * 10 + [1] * 10)
        >>> better = sl.Runs.of([[[18]], [[17]], [[18]], [[19]]] * 5, ["gain"])
        >>> sl.rank_candidates(better, sl.sample_outcomes(runs, rng=0)).best.certifies(0)
        True
    """
    named = checked_candidates(candidates, posterior.runs)
    each = shared_confidence(confidence, len(named))
    with serial_blas():
        found = [
            _judged(
                name, Shortfall.of(runs, posterior, risk.level, len(named)), risk, each, confidence
            )
            for name, runs in named.items()
        ]
    found.sort(key=lambda candidate: (bool(candidate.reason), candidate.bound.value))
    return Assessment({candidate.name: candidate for candidate in found}, confidence, posterior)


def checked_candidates(candidates: Candidates, runs: Runs) -> dict[str, Runs]:
    if not isinstance(candidates, Mapping):
        return {"the candidate": checked_rollouts(as_runs(candidates), runs)}
    return {
        name: checked_rollouts(replace(as_runs(rollouts), source=str(name)), runs)
        for name, rollouts in candidates.items()
    }


def held_out(
    posterior: OutcomePosterior, rollouts: int, risk: Risk, candidates: int = 1
) -> tuple[float, Outlook]:
    """About the bound that this many held-out demonstrations would get, and what it is made of.

    Each demonstration's return is taken under the law that is fitted to the others.
    """
    spread = float(np.mean(posterior.draws.flat("spread") ** 2))
    outlook = Outlook(
        0,
        0,
        posterior.novelty + posterior.scatter + posterior.normalised * SPREAD**2,
        0,
        posterior.scatter
        + spread / (rollouts - 1)
        + posterior.novelty * (not posterior.space.basis),
        int(posterior.trusted.sum()),
        rollouts,
        risk.level,
        candidates,
        posterior.normalised,
    )
    z = float(risk.estimate(posterior.draws.flat("residual")))
    return z * outlook.sd(outlook.n_demonstrations, rollouts), outlook


def _judged(
    name: str, shortfall: Shortfall, risk: Risk, each: float, confidence: float
) -> Candidate:
    posterior, rollouts, causes = shortfall.posterior, shortfall.rollouts, Causes(shortfall)
    bound = bound_loss(
        shortfall, posterior.stream, risk, each, posterior.effective_draws, posterior.normalised
    )
    reason, scale = _reason(name, shortfall), posterior.feature_scale
    scale = np.where(scale > 0, scale, rollouts.magnitudes()) * (posterior.space.units < np.inf)
    failures = int(rollouts.failed.sum()), int(rollouts.labelled.sum())
    return Candidate(
        name,
        len(rollouts),
        replace(bound, objection=partial(_stated, reason)),
        reason,
        failures,
        rate_limit(*failures, confidence) if failures[1] else None,
        held_out(posterior, len(rollouts), risk, shortfall.candidates)[0],
        causes.undetermined(bound.losses),
        causes.extrapolated(),
        causes.contributions,
        causes.main(),
        dict(zip(posterior.feature_names, scale.tolist(), strict=True)),
        causes.sketch,
        shortfall,
    )


def _stated(reason: str | None, margin: float) -> str | None:
    return reason


def _reason(name: str, shortfall: Shortfall) -> str | None:
    """Why the bound cannot be taken at its word, if there is a reason."""
    posterior, own, runs = shortfall.posterior, shortfall.rollouts, shortfall.posterior.runs
    if shortfall.fails_more:
        return (
            f"{name} is not certified at any tolerance: it failed in {own.failed.sum():,} of "
            f"{own.labelled.sum():,} rollouts, and the demonstrations in {runs.failed.sum():,} of "
            f"{len(runs):,}. Improve the policy."
        )
    shortest, unsure = runs.lengths[posterior.trusted].min(), own.lengths[~own.labelled]
    if not posterior.normalised and np.sum(unsure < shortest / 2) > len(own) / 2:
        return (
            f"{name} is not certified at any tolerance: most of its rollouts are under half as "
            "long as the shortest success, and in absolute units stopping early saves costs. Give "
            "the rollouts' outcomes, or leave --absolute out."
        )
    clocks = set(posterior.check.clocks)
    if clocks and (stopped := Labels(sorted(clocks & _ticking(runs) - _ticking(own)))):
        return (
            f"{name} is not certified at any tolerance: {stopped.preview()} runs like a clock in "
            "the demonstrations, and was left out, but does not in these rollouts. If it is a "
            "clock, remove it from both; if not, the policy fails to move it."
        )
    return None


def _ticking(runs: Runs) -> set[str]:
    tables = [(runs.features, runs.feature_names)]
    if raw := runs.raw:
        tables += [(raw.states, raw.state_names), (raw.actions, raw.action_names)]
    return {
        names[i] for values, names in tables for i in ticking(values, runs.offsets).nonzero()[0]
    }
