"""`safelfd compare`."""

from pathlib import Path
from typing import Annotated

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.reporting import Reporter


def command(
    context: typer.Context,
    problem: o.Problem,
    demos: o.Demonstrations,
    policies: Annotated[
        list[Path], typer.Argument(metavar="POLICY...", help="The policies' files.")
    ],
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="The largest acceptable loss; exit 3 if no policy meets it."
        ),
    ] = None,
    risk: o.Risk = o.RiskName.VAR,
    level: o.Level = 0.95,
    confidence: o.Confidence = 0.95,
    normalised: o.Normalised = False,
    rationality: o.Rationality = None,
    distinct: o.Distinct = False,
    failures: o.Failures = None,
    draws: o.Draws = 1000,
    seed: o.Seed = 0,
    save: o.Save = None,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Rank several policies, with bounds that all hold together."""
    from safelfd.cli import inference
    from safelfd.io.files import check_writable
    from safelfd.io.policies import read_policy
    from safelfd.io.problems import problem_files, read_problem
    from safelfd.safety.bound import check_tolerance, compare

    measure = inference.risk_measure(risk, level, confidence)
    check_tolerance(tolerance)
    if save:
        check_writable(save, [*problem_files(problem), demos, *policies])
    reporter = Reporter(context, report)
    with progress_bar():
        mdp = read_problem(problem)
        given = {str(path): read_policy(path, mdp) for path in policies}
        sampling = inference.Sampling(rationality, distinct, seed, draws, failures)
        posterior = sampling.posterior(mdp, demos)
        ranked = compare(given, posterior, measure, confidence, normalised=normalised)
        inference.save_posterior(posterior, save)
    passed = {
        name: None if tolerance is None else b.certifies(tolerance) for name, b in ranked.items()
    }
    if json:
        entries = [
            {"policy": name, **inference.bound_fields(b), "certified": passed[name]}
            for name, b in ranked.items()
        ]
        show_json(
            {"policies": entries, "confidence": confidence, **inference.posterior_fields(posterior)}
        )
    else:
        say(f"The lowest bound is that of {next(iter(ranked))}.", style="bold")
        say(
            f"Each bound is on the {measure} of the policy's {'normalised ' * normalised}loss "
            f"against the demonstrator's ideal. All hold together with {100 * confidence:g}% "
            "confidence."
        )
        words = {True: "certified", False: "not certified", None: ""}
        header = (
            "Policy",
            "Bound",
            "Estimate",
            "" if tolerance is None else f"At tolerance {tolerance:g}",
        )
        show_table(
            header, [(name, b.value, b.estimate, words[passed[name]]) for name, b in ranked.items()]
        )
        inference.show_posterior(posterior)
    reporter.write(ranked, posterior, given)
    raise typer.Exit(3 if tolerance is not None and not any(passed.values()) else 0)
