"""Bounds on candidates' shortfalls against the successful runs, with no model of the world."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from safelfd.assessment.agreement import SPREAD
from safelfd.assessment.basis import column_names
from safelfd.assessment.candidate import Candidate, judge_candidate
from safelfd.assessment.gain import Lead, gain
from safelfd.assessment.outcomes import as_runs
from safelfd.assessment.shortfall import Shortfall, checked_rollouts
from safelfd.assessment.task import RolloutTask
from safelfd.bounds.bound import DEFAULT_RISK, shared_confidence
from safelfd.bounds.certificate import scope
from safelfd.model.episodes import Episodes
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import serial_blas

Candidates = Runs | Episodes | Mapping[str, Runs | Episodes]


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """Candidates by name, the lowest bound first, and last those whose verdict is withheld.

    All the bounds hold together with this `confidence`. `assess` makes one.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 6, rng=0)
        >>> list(sl.assess(demos, {"cut": demos.filter(step=0), "whole": demos}, rng=0).candidates)
        ['whole', 'cut']
    """

    candidates: dict[str, Candidate]
    confidence: float
    posterior: Posterior

    @property
    def task(self) -> RolloutTask:
        """The runs that policies are measured against."""
        return RolloutTask.of(self.posterior)

    @property
    def best(self) -> Candidate:
        """The first candidate."""
        return next(iter(self.candidates.values()))

    def gain(self, better: str, worse: str) -> Lead:
        """How much lower one candidate's risk is than another's. Shared starts make it surer.

        Args:
            better: the name of the candidate that is thought to be safer.
            worse: that of the other.

        Returns:
            The `estimate`, its lower confidence limit `least`, and whether the starts `paired`.

        Raises:
            InputError: for an unknown name.
        """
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
        if self.task.normalised:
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
        runs, clocks = self.task.runs, self.posterior.check.clocks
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
        task, runs, prior = self.task, self.task.runs, self.posterior.prior
        parts = [f"a weighted sum of the {len(runs.feature_names)} features"]
        parts = parts * bool(runs.feature_names) + [
            "a smooth function of the states, the actions, the ending and the length"
        ] * bool(runs.raw)
        discount = task.features.discount
        unseen = "no worse than doing nothing" if task.normalised else "not in the bound"
        lines = {
            f"The reward is {' plus '.join(parts)}, with discount {discount:g}.": True,
            "The demonstrations are better than doing nothing, and about equally good: their "
            f"returns spread by about {SPREAD:.0%} of that gap.": task.normalised,
            "The chance of success rises with the return, and some labels are wrong at random.": (
                runs.failed.any()
            ),
            f"Before the runs, {prior}.": prior.parts or not task.normalised,
            "Episodes are independent, and the rollouts meet the conditions that the runs met. "
            f"A mishap too rare to appear in the rollouts is {unseen}.": True,
        }
        return [line for line, applies in lines.items() if applies]

    def warnings(self) -> list[str]:
        """What was left out of the runs or is not explained, and each candidate's warnings."""
        check = self.posterior.check
        own = (line for found in self.candidates.values() for line in found.warnings())
        return [*check.warnings(), *filter(None, [check.objection]), *own]

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.candidates.values()), *self.warnings(), self.meaning])


def rank_candidates(
    candidates: Candidates,
    posterior: Posterior,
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

    Examples:
        >>> import safelfd as sl
        >>> runs = sl.Runs.of([[[x]] for x in range(-20, 20, 2)], ["gain"], [0] * 10 + [1] * 10)
        >>> better = sl.Runs.of([[[18]], [[17]], [[18]], [[19]]] * 5, ["gain"])
        >>> sl.rank_candidates(better, sl.sample_outcomes(runs, rng=0)).best.certifies(0)
        True
    """
    task = RolloutTask.of(posterior)
    named = checked_candidates(candidates, task.runs)
    each = shared_confidence(confidence, len(named))
    with serial_blas():
        found = [
            judge_candidate(
                name, Shortfall.of(runs, task, risk.level, len(named)), risk, each, confidence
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
