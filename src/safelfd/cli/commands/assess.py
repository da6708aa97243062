"""`safelfd assess`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.episode_options import EpisodeOptions
from safelfd.cli.episodes import Demos, Knowledge
from safelfd.cli.inference import Judging
from safelfd.cli.output import Output


def command(
    demos: Demos,
    rollouts: Annotated[
        list[Path], Argument(metavar="ROLLOUTS", help="A table or data set for each candidate.")
    ],
    tolerance: Annotated[
        float | None,
        Option(
            metavar="X", help="The largest acceptable shortfall; exit 3 if no candidate meets it."
        ),
    ] = None,
    *,
    knowledge: Knowledge,
    judging: Judging,
    reading: EpisodeOptions,
    save: o.Save = None,
    output: Output,
) -> None:
    """Bound how far policies fall short of the demonstrations, with no model of the world."""
    from safelfd.assessment.assess import rank_candidates
    from safelfd.bounds.bound import check_tolerance
    from safelfd.report.results.assessment import Given, assessment_findings

    risk = judging.measure()
    check_tolerance(tolerance)
    output.check(save=save)
    with progress_bar():
        posterior, named = knowledge.posterior(demos, rollouts, reading, judging.normalised)
        found = rank_candidates(named, posterior, risk, judging.confidence)
        if save:
            from safelfd.io.posteriors import write_posterior

            write_posterior(posterior, save)
    output.deliver(assessment_findings(found, Given(tolerance=tolerance)))
