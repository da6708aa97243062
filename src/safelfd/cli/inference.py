"""The groups of options that decide a posterior and a bound. Each field is one option."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safelfd.cli import options as o
from safelfd.errors import InputError, check_fraction

if TYPE_CHECKING:
    from safelfd.evidence.base import Evidence
    from safelfd.evidence.demonstrators import Demonstrator
    from safelfd.model.demos import Demos
    from safelfd.model.mdp import MDP
    from safelfd.numerics.risk import Risk
    from safelfd.posterior.posterior import Posterior


@dataclass(frozen=True)
class Caution:
    """What a bound is on, and how sure it must be."""

    risk: o.Risk = o.RiskName.VAR
    level: o.Level = 0.95
    confidence: o.Confidence = 0.95

    def __post_init__(self) -> None:
        check_fraction("level", self.level)
        check_fraction("confidence", self.confidence)

    def measure(self) -> "Risk":
        from safelfd.numerics.risk import CVaR, VaR

        return CVaR(self.level) if self.risk == o.RiskName.CVAR else VaR(self.level)


@dataclass(frozen=True)
class Judging(Caution):
    """Also the scale of a verdict."""

    normalised: o.Normalised = True

    def arguments(self) -> dict[str, Any]:
        """These options as every function that bounds a loss names them."""
        return {
            "risk": self.measure(),
            "confidence": self.confidence,
            "normalised": self.normalised,
        }


@dataclass(frozen=True)
class Sampling:
    """How the posterior is sampled. `use_failures` is that of `sample_rewards`."""

    rationality: o.Rationality = None
    distinct: o.Distinct = False
    use_failures: o.Failures = None
    draws: o.Draws = 1000
    seed: o.Seed = 0
    trait: o.Traits = None

    def demonstrator(self) -> "Demonstrator":
        from safelfd.evidence.demonstrators import Imperfect, Softmax
        from safelfd.model.labels import Labels

        if self.rationality is not None:
            if self.trait:
                raise InputError("--rationality is the paper's model, which has no --trait")
            return Softmax(self.rationality)
        known: dict[str, Any] = {}
        for name, value in assignments("--trait", self.trait).items():
            Labels(vars(Imperfect())).position(name, "trait")
            try:
                known[name] = False if value.lower() == "off" else float(value)
            except ValueError:
                raise InputError(f"--trait {name} is {value!r}: give a number, or off") from None
        return Imperfect(**known)

    def counted(self, demos: "Demos") -> "Demos":
        """The demonstrations as a learner is given them."""
        return demos.distinct() if self.distinct else demos

    def sample(self, *sets: "Demos", evidence: "Sequence[Evidence]" = ()) -> "Posterior":
        from safelfd.posterior.sampling import sample_rewards

        return sample_rewards(
            [demos.mdp for demos in sets],
            [self.counted(demos) if demos else demos for demos in sets],
            self.demonstrator(),
            evidence=evidence,
            use_failures=self.use_failures,
            effective_draws=self.draws,
            rng=self.seed,
        )

    def reopen(self, mdp: "MDP", path: Path) -> "Posterior":
        from safelfd.io.posteriors import read_posterior

        saved = read_posterior(path, mdp)
        failures = saved.failures
        how = "with" if failures.used else "without"
        # The defaults pass, since a report's command spells them out.
        changes = {
            "is already sampled, so --rationality": self.rationality is not None,
            "is already sampled, so --trait": self.trait,
            "is already sampled, so --distinct": self.distinct,
            f"was sampled {how} its failed runs, so --{'ignore-' * failures.used}failures": (
                failures.runs and self.use_failures not in (None, failures.used)
            ),
            f"was sampled with --draws {saved.effective_draws}, so --draws {self.draws}": (
                self.draws not in (Sampling.draws, saved.effective_draws)
            ),
            f"was sampled with --seed {saved.seed}, so --seed {self.seed}": (
                self.seed not in (Sampling.seed, saved.seed)
            ),
        }
        for change, asked in changes.items():
            if asked:
                raise InputError(
                    f"{path}: this posterior {change} cannot take effect: leave the option out, "
                    "or give the demonstrations instead"
                )
        return saved


def assignments(option: str, given: list[str] | None) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE option, by name."""
    found: dict[str, str] = {}
    for text in given or ():
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value) or name in found:
            raise InputError(f"{option} {text}: write NAME=VALUE, and give each name once")
        found[name] = value
    return found
