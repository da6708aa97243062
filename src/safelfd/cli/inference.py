"""The groups of options that decide a posterior and a bound. Each field is one option."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safelfd as sl
from safelfd.cli import options as o
from safelfd.errors import InputError, check_fraction

if TYPE_CHECKING:
    from safelfd.evidence.demonstrators import Demonstrator
    from safelfd.numerics.risk import Risk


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
        return sl.CVaR(self.level) if self.risk == o.RiskName.CVAR else sl.VaR(self.level)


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
        from safelfd.model.labels import Labels

        if self.rationality is not None:
            if self.trait:
                raise InputError("--rationality is the paper's model, which has no --trait")
            return sl.Softmax(self.rationality)
        known = assignments("--trait", self.trait, _trait, "NAME=VALUE; give a number, or off")
        for name in known:
            Labels(vars(sl.Imperfect())).position(name, "trait")
        return sl.Imperfect(**known)

    def counted(self, demos: "sl.Demos") -> "sl.Demos":
        """The demonstrations as a learner is given them."""
        return demos.distinct() if self.distinct else demos

    def sample(self, *sets: "sl.Demos", evidence: "Sequence[sl.Evidence]" = ()) -> "sl.Posterior":
        return sl.sample_rewards(
            [demos.mdp for demos in sets],
            [self.counted(demos) if demos else demos for demos in sets],
            self.demonstrator(),
            evidence=evidence,
            use_failures=self.use_failures,
            effective_draws=self.draws,
            rng=self.seed,
        )

    def reopen(self, mdp: "sl.MDP", path: Path) -> "sl.Posterior":
        saved = sl.read_posterior(path, mdp)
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


def assignments(
    option: str, given: list[str] | None, read: Callable[[str], Any], form: str
) -> dict[str, Any]:
    """The values of a repeatable NAME=VALUE option, by name.

    Before a number, the name may hold an equals sign, as the feature `action=wait` does.
    """
    found: dict[str, Any] = {}
    for text in given or ():
        parts = text.rpartition("=") if read is float else text.partition("=")
        name, _, value = map(str.strip, parts)
        with suppress(ValueError):
            if name and value and name not in found:
                found[name] = read(value)
                continue
        raise InputError(f"{option} {text}: give each name once, as {form}")
    return found


def numbers(option: str, given: list[str] | None) -> dict[str, float]:
    return assignments(option, given, float, "NAME=NUMBER")


def _trait(value: str) -> float:
    return False if value.lower() == "off" else float(value)
