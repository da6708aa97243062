"""`safelfd assess`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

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
    tolerance: o.Tolerance = None,
    *,
    knowledge: Knowledge,
    judging: Judging,
    reading: EpisodeOptions,
    save: o.Save = None,
    output: Output,
) -> None:
    """Bound how far policies fall short of the demonstrations, with no model of the world.

    With --tolerance, one certified candidate is enough for exit status 0.
    """
    from safelfd.assessment.assess import rank_candidates
    from safelfd.report.results.assessment import Given, assessment_findings

    risk = judging.measure()
    output.check(save=save)
    with progress_bar():
        posterior, named = knowledge.posterior(demos, rollouts, reading, judging.normalised)
        found = rank_candidates(named, posterior, risk, judging.confidence)
        if save:
            from safelfd.io.posteriors import write_posterior

            write_posterior(posterior, save)
    output.deliver(assessment_findings(found, Given(tolerance=tolerance)))
