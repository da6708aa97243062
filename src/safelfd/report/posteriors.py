"""The parts of findings that describe a posterior over rewards."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from safelfd.bounds.assumptions import assumptions
from safelfd.bounds.bound import Bound
from safelfd.model.demos import Demos
from safelfd.posterior.posterior import Posterior
from safelfd.report.document import Block, Bullets, Figure, Heading, Section, Table, Terms, counted
from safelfd.report.plots import MOST_ROWS, plot_weights, rows_size

_MOST_SURPRISES = 100
_TRAITS = {
    "rationality": "Rationality (higher is more careful)",
    "slip": "Chance of a random action",
    "concentration": "Concentration (near 0, a state's first choice is repeated)",
    "discount": "Discount that they plan with",
    "drift": "Drift of the reward that they act on",
    "slope": "How steeply success follows the standardised return",
    "threshold": "Standardised return at which half succeed",
    "preference_slope": "How steeply preferences follow the standardised return",
    "wrong_labels": "Chance that an outcome is wrong",
    "wrong_preferences": "Chance that a preference is wrong",
}


def draws_fields(posterior: Posterior) -> dict[str, Any]:
    """The mean weights and how they were sampled, for JSON."""
    return {
        "weights": dict(zip(posterior.feature_names, posterior.mean_weights, strict=True)),
        "diagnostics": posterior.diagnostics,
        "seed": posterior.seed,
    }


def posterior_fields(posterior: Posterior) -> dict[str, Any]:
    """What a result on a problem rests on, for JSON."""
    return {
        **draws_fields(posterior),
        "dropped_features": posterior.mdp.dropped_features,
        "new_features": posterior.new_features,
        "set_aside_features": posterior.check.set_aside,
        "skills": {
            s.demonstrator: {"skill": s.skill.median, "low": s.skill.low, "high": s.skill.high}
            for s in posterior.check.skills
        },
        "model_check": {"verdict": posterior.check.verdict, **asdict(posterior.check)},
        "failures": asdict(posterior.failures) | {"reading": str(posterior.failures)},
        "estimated_dynamics": posterior.mdp.estimated,
        "assumptions": assumptions(posterior),
    }


def posterior_sections(posterior: Posterior) -> list[Section]:
    """The weights, the model check, the assumptions and the evidence."""
    return [
        Section("What is wanted", partial(weights, posterior), True),
        Section("Model check", partial(_model_check, posterior), True),
        Section("Assumptions", lambda: [Bullets(assumptions(posterior))], True),
        Section("The evidence", partial(_evidence, posterior)),
    ]


def weights(posterior: Posterior) -> Iterator[Block]:
    """Each feature's weight with its uncertainty, the largest first."""
    names, mean = posterior.feature_names, posterior.mean_weights
    scale = posterior.feature_scale
    low, high = np.quantile(posterior.weights, [0.05, 0.95], axis=0)
    which = f"The {MOST_ROWS} largest weights" if len(names) > MOST_ROWS else "Weights"
    yield "Each weight is for its feature divided by the scale. Below 0, it is avoided."
    yield Figure(
        f"{which}, with 50% (thick) and 90% (thin) intervals",
        partial(plot_weights, posterior),
        rows_size(len(names)),
        "The sizes of one reward's weights add up to 1. A long bar means that the evidence says "
        "little.",
    )
    rows = [
        (names[i], f"{mean[i]:+.3f}", f"{low[i]:+.3f} to {high[i]:+.3f}", scale[i])
        for i in np.argsort(-np.abs(mean), kind="stable")
    ]
    yield Table(("Feature", "Weight", "90% interval", "Scale"), rows, "Every weight")


def settings(
    posterior: Posterior, bound: Bound, tolerance: float | None, hashes: Mapping[str, str]
) -> Iterator[Block]:
    """What decides a bound, how well it was sampled, and the data's hashes."""
    checks = posterior.diagnostics
    yield Terms(
        {
            "Seed": str(posterior.seed),
            "Measure": f"{bound.risk}{', normalised' * bound.normalised}",
            "Confidence": f"{100 * bound.confidence:.6g}% for each bound",
            "Tolerance": "none" if tolerance is None else f"{tolerance:g}",
            "Prior": str(posterior.prior),
            "Draws": f"{bound.losses.size:,}, worth {bound.effective_draws:,.0f} independent ones "
            f"in the tail ({posterior.effective_draws:,} asked for)",
            "Convergence": f"largest R-hat of a weight {checks['r_hat']:.3f}, "
            f"least effective size {checks['effective_size']:,.0f}",
        }
    )
    yield Heading("SHA-256 of the data as they were read")
    yield Terms(hashes, fixed_width=True)


def array_hash(*arrays: object) -> str:
    """Identifies data, even if they came from no file."""
    return hashlib.sha256(b"".join(np.asarray(a, "<f8").tobytes() for a in arrays)).hexdigest()


def _model_check(posterior: Posterior) -> Iterator[Block]:
    failures, skills = posterior.failures, posterior.check.skills
    yield Bullets(posterior.check.sentences() + [str(failures)] * bool(failures.runs))
    rows = [(str(s.demonstrator), *s.skill.cells(".2f"), s.steps) for s in skills]
    if rows:
        yield Table(("Demonstrator", "Skill", "90% interval", "Steps"), rows, "Each one's skill")


def _problem(demos: Demos, failures_used: bool) -> str:
    """A problem's size, and what was shown in it."""
    mdp, successes, failed = demos.mdp, demos.successes, len(demos.failures)
    sizes = (mdp.n_states, "state"), (mdp.n_actions, "action"), (mdp.n_features, "feature")
    problem = [counted(*size) for size in sizes] + [f"discount {mdp.discount:g}"]
    problem += [f"horizon {mdp.horizon}"] * bool(mdp.horizon)
    shown = counted(successes.n_steps, "successful step")
    shown += f" in {counted(len(successes), 'demonstration')}" * (not demos.loose)
    fate = "read as evidence" if failures_used else "left out"
    shown += f"; {counted(failed, 'failed run')}, {fate}" * bool(failed)
    known = "estimated from counts" if mdp.estimated else "taken as known"
    return f"{', '.join(problem)}. Transitions {known}. {shown if demos else 'No demonstrations'}."


def _evidence(posterior: Posterior) -> Iterator[Block]:
    check, used = posterior.check, posterior.failures.used
    others = [d for d in posterior.rewards.data.demos if d.mdp is not posterior.mdp]
    yield Terms(
        {
            "This problem": _problem(posterior.demos, used),
            **{f"Other problem {i}": _problem(d, used) for i, d in enumerate(others, 1)},
        }
    )
    if odd := check.unexplained[:_MOST_SURPRISES]:
        rows = [(str(s.state), str(s.action), str(s.episode), s.step, s.times) for s in odd]
        title = f"Unexplained decisions ({len(odd)} of {len(check.unexplained):,})"
        yield Table(("Unexplained in state", "Action", "Episode", "Step", "Times"), rows, title)
    if traits := [(_TRAITS.get(name, name), value) for name, value in check.traits.items()]:
        yield Table(("Trait", "Median"), traits, "The demonstrator's traits")
