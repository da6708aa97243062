"""The groups of options that decide a posterior and a bound. Each field is one option."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safelfd.cli import options as o
from safelfd.errors import InputError, check_fraction
from safelfd.io.files import is_posterior

if TYPE_CHECKING:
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

    def posterior(self, mdp: "MDP", path: Path) -> "Posterior":
        """Sample from a table of demonstrations, or open a saved posterior."""
        return self.read(mdp, path)[0]

    def read(self, mdp: "MDP", path: Path) -> tuple["Posterior", "Demos | None"]:
        """The posterior, and the whole episodes if it was given only their distinct pairs."""
        from safelfd.io.demos import read_demos

        if is_posterior(path):
            return self._reopen(mdp, path), None
        demos = read_demos(path, mdp)
        if not demos.successes:
            raise InputError(f"{path}: every demonstration is a failure: add at least one success")
        return self.sample(demos), demos if self.distinct else None

    def check(self, mdp: "MDP") -> None:
        """Refuse bad settings now, where sampling comes only after a person's first run."""
        from safelfd.evidence.demonstrators import Softmax
        from safelfd.runtime import resolve_seed
        from safelfd.sampler.stream import chain_count

        Softmax(self.rationality or 0)
        resolve_seed(self.seed)
        chain_count(self.draws, mdp.n_features)

    def counted(self, demos: "Demos") -> "Demos":
        """The demonstrations as a learner is given them."""
        return demos.distinct() if self.distinct else demos

    def sample(self, demos: "Demos") -> "Posterior":
        from safelfd.evidence.demonstrators import Softmax
        from safelfd.posterior.sampling import sample_rewards

        return sample_rewards(
            demos.mdp,
            self.counted(demos),
            None if self.rationality is None else Softmax(self.rationality),
            use_failures=self.use_failures,
            effective_draws=self.draws,
            rng=self.seed,
        )

    def _reopen(self, mdp: "MDP", path: Path) -> "Posterior":
        from safelfd.io.posteriors import read_posterior

        saved = read_posterior(path, mdp)
        failures = saved.failures
        how = "with" if failures.used else "without"
        # The defaults pass, since a report's command spells them out.
        changes = {
            "is already sampled, so --rationality": self.rationality is not None,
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
