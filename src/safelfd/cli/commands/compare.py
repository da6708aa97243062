"""`safelfd compare`."""

from pathlib import Path
from typing import Annotated

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.inference import Caution, Sampling
from safelfd.cli.outputs import Outputs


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
    *,
    caution: Caution,
    normalised: o.Normalised = False,
    sampling: Sampling,
    save: o.Save = None,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Rank several policies, with bounds that all hold together."""
    from safelfd.bounds.bound import check_tolerance, compare
    from safelfd.cli import results
    from safelfd.io.policies import read_policy
    from safelfd.io.problems import read_problem

    measure = caution.measure()
    check_tolerance(tolerance)
    outputs = Outputs(context, report, save)
    with progress_bar():
        mdp = read_problem(problem)
        given = {str(path): read_policy(path, mdp) for path in policies}
        posterior = sampling.posterior(mdp, demos)
        ranked = compare(given, posterior, measure, caution.confidence, normalised=normalised)
        outputs.save(posterior)
    passed = {
        name: None if tolerance is None else b.certifies(tolerance) for name, b in ranked.items()
    }
    if json:
        entries = [
            {"policy": name, **results.bound_fields(b), "certified": passed[name]}
            for name, b in ranked.items()
        ]
        show_json(
            {
                "policies": entries,
                "confidence": caution.confidence,
                **results.posterior_fields(posterior),
            }
        )
    else:
        say(f"The lowest bound is that of {next(iter(ranked))}.", style="bold")
        say(
            f"Each bound is on the {measure} of the policy's {'normalised ' * normalised}loss "
            f"against the demonstrator's ideal. All hold together with "
            f"{100 * caution.confidence:g}% confidence."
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
        results.show_posterior(posterior)
    outputs.report(ranked, posterior, given)
    raise typer.Exit(3 if tolerance is not None and not any(passed.values()) else 0)
