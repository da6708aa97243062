"""Bounds and posteriors in words and as JSON. It loads the library, so import it late."""

from dataclasses import asdict
from typing import Any

import numpy as np

from safelfd.bounds.bound import Bound
from safelfd.bounds.certificate import assumptions
from safelfd.cli.console import say, show_points, show_table
from safelfd.posterior.posterior import Posterior

_MOST_ROWS = 20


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
