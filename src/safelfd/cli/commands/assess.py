"""`safelfd assess`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_points, show_table
from safelfd.cli.inference import Caution
from safelfd.cli.outputs import Outputs

if TYPE_CHECKING:
    from safelfd.assessment.assess import Assessment


def command(
    context: typer.Context,
    runs: Annotated[
        Path, typer.Argument(metavar="RUNS", help="Logged runs, labelled success or failure.")
    ],
    rollouts: Annotated[
        list[Path], typer.Argument(metavar="ROLLOUTS...", help="One file for each candidate.")
    ],
    preferences: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pairs of episodes of RUNS: better, worse.")
    ] = None,
    prior: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="A file with a [prior] table.")
    ] = None,
    discount: Annotated[float, typer.Option(help="The discount of each step.")] = 1.0,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="The largest acceptable shortfall; exit 3 if no candidate meets it."
        ),
    ] = None,
    *,
    caution: Caution,
    draws: o.Draws = 1000,
    seed: o.Seed = 0,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Bound how far policies fall short of the successful runs, with no model of the world."""
    from safelfd.assessment.assess import assess
    from safelfd.bounds.bound import check_tolerance
    from safelfd.io.runs import read_rollouts, read_runs, read_runs_prior

    measure = caution.measure()
    check_tolerance(tolerance)
    outputs = Outputs(context, report)
    with progress_bar():
        labelled = read_runs(runs, preferences)
        found = assess(
            labelled,
            {str(path): read_rollouts(path) for path in rollouts},
            measure,
            caution.confidence,
            discount=discount,
            prior=read_runs_prior(prior, labelled) if prior else None,
            effective_draws=draws,
            rng=seed,
        )
    passed = {
        name: None if tolerance is None else candidate.bound.certifies(tolerance)
        for name, candidate in found.candidates.items()
    }
    if json:
        show_json(_fields(found, tolerance, passed))
    else:
        _show(found, tolerance, passed)
    outputs.report(found)
    raise typer.Exit(3 if tolerance is not None and not any(passed.values()) else 0)


def _fields(
    found: "Assessment", tolerance: float | None, passed: dict[str, bool | None]
) -> dict[str, Any]:
    from dataclasses import asdict

    from safelfd.cli.results import bound_fields

    posterior = found.posterior
    entries = [
        {
            "candidate": name,
            **bound_fields(candidate.bound),
            "certified": passed[name],
            "mean_shortfall": candidate.mean_shortfall,
            "rollouts": candidate.rollouts,
            "undetermined": candidate.undetermined,
            "extrapolated": candidate.extrapolated,
            "main_risk": candidate.main_risk,
            "contributions": candidate.contributions,
            "feature_scale": candidate.feature_scale,
        }
        for name, candidate in found.candidates.items()
    ]
    return {
        **entries[0],
        "confidence": found.confidence,
        "tolerance": tolerance,
        "meaning": found.meaning,
        "candidates": entries,
        "discount": posterior.discount,
        "weights": dict(zip(posterior.runs.feature_names, posterior.mean_weights, strict=True)),
        "model_check": asdict(posterior.check),
        "diagnostics": posterior.diagnostics,
        "seed": posterior.seed,
    }


def _show(found: "Assessment", tolerance: float | None, passed: dict[str, bool | None]) -> None:
    from safelfd.cli.results import show_weights

    posterior, words = found.posterior, {True: "certified", False: "not certified", None: ""}
    say(f"Labelled: {posterior.runs}")
    say(found.verdict, style="bold")
    say(found.meaning)
    judged = "" if tolerance is None else f"At tolerance {tolerance:g}"
    rows = [
        (n, c.bound.value, c.bound.estimate, c.mean_shortfall, c.main_risk or "", words[passed[n]])
        for n, c in found.candidates.items()
    ]
    show_table(("Candidate", "Bound", "Estimate", "Mean", "Main risk", judged), rows)
    for candidate in found.candidates.values():
        say(*candidate.warnings(), style="yellow")
    show_weights(posterior.runs.feature_names, posterior.weights)
    show_points("Model check", posterior.check.sentences())
    show_points("Assumptions", found.assumptions)
