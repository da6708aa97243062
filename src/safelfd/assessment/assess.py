"""Bounds on candidates' shortfalls against the successful runs, with no model of the world."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from safelfd.assessment.outcomes import OutcomePosterior, sample_outcomes
from safelfd.assessment.shortfall import Shortfall, checked_rollouts
from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound_loss, shared_confidence
from safelfd.bounds.certificate import scope
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.means import widening
from safelfd.numerics.risk import Risk
from safelfd.posterior.priors import Prior
from safelfd.runtime import Seed, serial_blas

Candidates = Runs | Mapping[str, Runs]


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """One policy's result. Its `bound` is on the shortfall, and negative if it is surely better.

    Attributes:
        mean_shortfall: what judging by the mean reward would report.
        undetermined: features on which it differs from the runs and the labels are silent.
        extrapolated: features of which it collects more, or less, than any labelled run.
        contributions: what each feature adds to the shortfall under the worst rewards.
        feature_scale: what each feature was divided by; 0 if it was left out.
    """

    name: str
    rollouts: int
    bound: Bound
    mean_shortfall: float
    undetermined: tuple[str, ...]
    extrapolated: tuple[str, ...]
    contributions: dict[str, float]
    feature_scale: dict[str, float]

    @property
    def main_risk(self) -> str | None:
        """The feature that adds most to the shortfall under the worst rewards, if any adds."""
        name = max(self.contributions, key=self.contributions.__getitem__)
        return name if self.contributions[name] > 0 else None

    def warnings(self) -> list[str]:
        """Why the bound may be wide, in plain words."""
        lines = []
        if self.undetermined:
            lines.append(
                f"{self.name} differs from the successful runs in "
                f"{Labels(self.undetermined).preview()}, on which the labels say little or "
                "nothing. That widens its bound: label runs that vary in this."
            )
        if beyond := Labels(name for name in self.extrapolated if name not in self.undetermined):
            lines.append(
                f"{self.name} is outside the range of the labelled runs in {beyond.preview()}, so "
                "its bound relies on the reward staying linear there."
            )
        return lines

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.bound.risk} of the shortfall is at most {self.bound.value:.3g} "
            f"(mean {self.mean_shortfall:.3g}, {self.rollouts:,} rollouts)"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """Candidates by name, the lowest bound first. All hold together with this `confidence`."""

    candidates: dict[str, Candidate]
    confidence: float
    posterior: OutcomePosterior

    @property
    def best(self) -> Candidate:
        """The candidate with the lowest bound."""
        return next(iter(self.candidates.values()))

    @property
    def verdict(self) -> str:
        """One sentence."""
        name, value = self.best.name, self.best.bound.value
        among = ", the lowest of the candidates" if len(self.candidates) > 1 else ""
        better = ": it does better than they do" if value < 0 else ""
        return (
            f"The bound on the shortfall of {name} against the successful runs is "
            f"{value:.3g}{among}{better}."
        )

    @property
    def meaning(self) -> str:
        """What the bounds say, against what, and in which unit."""
        share = scope(self.best.bound.risk)
        holds = "All bounds hold together" if len(self.candidates) > 1 else "This holds"
        return (
            "The shortfall is the mean return of the successful runs minus the candidate's. The "
            "reference is those runs, not an optimal policy. "
            f"{share} of the rewards and mean returns that fit the data, the shortfall is at most "
            "the bound, in units where one step of a labelled run earns at most 1. "
            f"{holds} with {100 * self.confidence:.4g}% confidence."
        )

    @property
    def assumptions(self) -> list[str]:
        """What the bounds take for granted."""
        posterior = self.posterior
        return [
            f"The reward is a weighted sum of the {len(posterior.feature_scale)} features, each "
            "divided by its largest magnitude in the labelled runs (if that is 0, in the "
            f"candidate's rollouts), with discount {posterior.discount:g}.",
            "The chance of success rises with the return, and some labels are wrong at random. "
            "A run counts in the reference by its chance of having truly succeeded.",
            f"Before the labels, {posterior.prior}.",
            "Episodes are independent, and the rollouts meet the conditions that the runs met. "
            "A mishap too rare to appear in the rollouts is not in the bound.",
        ]

    def __repr__(self) -> str:
        warnings = [line for found in self.candidates.values() for line in found.warnings()]
        return "\n".join([*map(str, self.candidates.values()), *warnings, self.meaning])


def assess(
    runs: Runs,
    candidates: Candidates,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    discount: float = 1,
    prior: Prior | None = None,
    effective_draws: int = 1000,
    rng: Seed = None,
) -> Assessment:
    """Learn rewards from labelled runs, and bound how far each candidate falls short of them.

    Args:
        candidates: one policy's rollouts, or several by name.
        effective_draws: the tail effective size that each bound aims for.
    """
    named = _checked(candidates, runs)
    shared_confidence(confidence, len(named))  # Refuse bad settings before the long work.
    posterior = sample_outcomes(
        runs, prior, discount=discount, effective_draws=effective_draws, rng=rng
    )
    return rank_candidates(named, posterior, risk, confidence)


def rank_candidates(
    candidates: Candidates,
    posterior: OutcomePosterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
) -> Assessment:
    """Assess candidates under a posterior that is already sampled."""
    named = _checked(candidates, posterior.runs)
    each, features, found = (
        shared_confidence(confidence, len(named)),
        posterior.runs.feature_names,
        [],
    )
    with serial_blas():
        for name, rollouts in named.items():
            # Otherwise the best of many candidates would often be the one with lucky rollouts.
            wider = widening(len(rollouts), risk.level, len(named))
            shortfall = Shortfall(rollouts, posterior, wider)
            bound = bound_loss(shortfall, posterior.stream, risk, each, posterior.effective_draws)
            found.append(
                Candidate(
                    name,
                    len(rollouts),
                    bound,
                    shortfall.mean(),
                    shortfall.undetermined(bound.losses),
                    shortfall.extrapolated(),
                    dict(zip(features, shortfall.contributions(risk.level).tolist(), strict=True)),
                    dict(zip(features, shortfall.scale.tolist(), strict=True)),
                )
            )
    found.sort(key=lambda candidate: candidate.bound.value)
    return Assessment({candidate.name: candidate for candidate in found}, confidence, posterior)


def _checked(candidates: Candidates, runs: Runs) -> dict[str, Runs]:
    if isinstance(candidates, Runs):
        return {"the candidate": checked_rollouts(candidates, runs)}
    return {
        name: checked_rollouts(replace(rollouts, source=str(name)), runs)
        for name, rollouts in candidates.items()
    }
