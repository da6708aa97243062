"""`safelfd rank`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.episode_options import EpisodeOptions
from safelfd.cli.output import Output


def command(
    demos: Annotated[
        list[Path],
        Argument(
            metavar="DEMOS",
            help="A LeRobot or Minari folder, a robomimic file, a table, or several tables.",
        ),
    ],
    false_alarm_rate: Annotated[
        float, Option(metavar="X", help="The chance that a clean episode is called an outlier.")
    ] = 0.01,
    keep: Annotated[
        float, Option(metavar="SHARE", help="Print the ids of at most this share, the best.")
    ] = 1,
    *,
    reading: EpisodeOptions,
    seed: o.Seed = 0,
    output: Output,
) -> None:
    """List demonstrations from worst to best, and say what is wrong with each.

    The data set is never changed.
    """
    from safelfd.curate.ranking import rank
    from safelfd.report.results.ranking import Given, ranking_findings

    output.check()
    with progress_bar():
        found = rank(reading.read(demos), false_alarm_rate, rng=seed)
    output.deliver(ranking_findings(found, Given(), keep))
