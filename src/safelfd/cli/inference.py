"""What the commands that sample rewards share. It loads the library, so import it late."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from safelfd.cli.console import say, show_points, show_table
from safelfd.cli.options import RiskName
from safelfd.errors import InputError, check_fraction
from safelfd.infer.bayes import sample_rewards
from safelfd.infer.demonstrator.models import Softmax
from safelfd.infer.posterior import Posterior
from safelfd.io.demos import read_demos
from safelfd.model.mdp import MDP
from safelfd.safety.bound import Bound
from safelfd.safety.certificate import assumptions
from safelfd.stats.risk import CVaR, Risk, VaR

_MOST_ROWS = 20


@dataclass(frozen=True)
class Sampling:
    """The options that decide the posterior. `use_failures` is that of `sample_rewards`."""

    rationality: float | None = None
    distinct: bool = False
    seed: int = 0
    draws: int = 1000
    use_failures: bool | None = None

    def posterior(self, mdp: MDP, demos: Path) -> Posterior:
        """Sample from a table of demonstrations, or open a saved posterior."""
        if demos.suffix.lower() == ".nc":
            from safelfd.io.posteriors import read_posterior

            if self.rationality is not None or self.distinct:
                raise InputError(
                    f"{demos}: a saved posterior is already sampled, so --rationality and "
                    "--distinct cannot change it: give the demonstrations instead"
                )
            saved = read_posterior(demos, mdp)
            if saved.failures.runs and self.use_failures not in (None, saved.failures.used):
                how = "with" if saved.failures.used else "without"
                raise InputError(
                    f"{demos}: this posterior was sampled {how} its failed runs, which cannot be "
                    "changed now: give the demonstrations instead"
                )
            return saved
        demonstrator = None if self.rationality is None else Softmax(self.rationality)
        shown = read_demos(demos, mdp)
        shown = shown.distinct() if self.distinct else shown
        return sample_rewards(
            mdp,
            shown,
            demonstrator,
            use_failures=self.use_failures,
            effective_draws=self.draws,
            rng=self.seed,
        )


def risk_measure(name: RiskName, level: float, confidence: float) -> Risk:
    """The measure that the options name, checked before any long work."""
    check_fraction("confidence", confidence)
    return CVaR(level) if name == RiskName.CVAR else VaR(level)


def save_posterior(posterior: Posterior, path: Path | None) -> None:
    if path:
        from safelfd.io.posteriors import write_posterior

        write_posterior(posterior, path)


def bound_fields(found: Bound) -> dict[str, Any]:
    """A bound, for JSON."""
    return {
        "bound": found.value,
        "estimate": found.estimate,
        "effective_draws": found.effective_draws,
        "risk": type(found.risk).__name__.lower(),
        "level": found.risk.level,
        "confidence": found.confidence,
        "normalised": found.normalised,
    }


def posterior_fields(posterior: Posterior) -> dict[str, Any]:
    """A posterior, for JSON."""
    return {
        "weights": dict(zip(posterior.mdp.feature_names, posterior.mean_weights, strict=True)),
        "dropped_features": posterior.mdp.dropped_features,
        "model_check": {"verdict": posterior.check.verdict, **asdict(posterior.check)},
        "failures": asdict(posterior.failures) | {"reading": str(posterior.failures)},
        "estimated_dynamics": posterior.mdp.estimated,
        "assumptions": assumptions(posterior),
        "diagnostics": posterior.diagnostics,
        "seed": posterior.seed,
    }


def show_weights(names: tuple[str, ...], weights: np.ndarray) -> None:
    """The mean and spread of the largest of the drawn weights."""
    mean, (low, high) = weights.mean(axis=0), np.quantile(weights, [0.05, 0.95], axis=0)
    shown = np.sort(np.argsort(-np.abs(mean))[:_MOST_ROWS])
    rows = [(names[i], f"{mean[i]:+.3f}", f"{low[i]:+.3f} to {high[i]:+.3f}") for i in shown]
    show_table(("Feature", "Weight", "90% interval"), rows)
    if len(names) > _MOST_ROWS:
        say(f"These are the {_MOST_ROWS} largest of {len(names)} weights; --json lists all.", "")


def show_posterior(posterior: Posterior) -> None:
    """The weights, the model check and the assumptions."""
    show_weights(posterior.mdp.feature_names, posterior.weights)
    failures = [str(posterior.failures)] if posterior.failures.runs else []
    show_points("Model check", posterior.check.sentences() + failures)
    show_points("Assumptions", assumptions(posterior))
