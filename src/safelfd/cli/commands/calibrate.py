"""`safelfd calibrate`."""

import os
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Judging
from safelfd.cli.output import Output
from safelfd.errors import InputError, warn


def command(
    problem: o.Problem,
    demos: Annotated[
        str, Option(metavar="N,N", help="The numbers of demonstrations to try.")
    ] = "1,3,9",
    demonstrators: Annotated[
        str | None,
        Option(
            metavar="KIND,KIND",
            help="From optimal, slips, softmax-5, softmax-30, habits, hidden and myopic; "
            "by default all.",
        ),
    ] = None,
    replicates: Annotated[int, Option(metavar="N", help="True rewards for each row.")] = 100,
    steps: Annotated[int, Option(metavar="N", help="The most steps in a demonstration.")] = 100,
    policy: o.PolicyFile = None,
    *,
    judging: Judging,
    rationality: o.Rationality = None,
    distinct: o.Distinct = False,
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    workers: o.Workers = None,
    keep: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where finished replicates stay; by default ~/.cache/safelfd."),
    ] = None,
    output: Output,
) -> None:
    """Test the bound on your problem, with simulated demonstrators whose reward is known."""
    from safelfd.report.results.calibration import Given, calibration_findings
    from safelfd.worlds.demonstrators import BEHAVIOURS

    try:
        counts = [int(count) for count in demos.split(",")]
    except ValueError:
        raise InputError(f"--demos is {demos!r}: give whole numbers, such as 1,3,9") from None
    kinds = list(BEHAVIOURS) if demonstrators is None else demonstrators.replace(",", " ").split()
    output.check()
    with progress_bar():
        mdp = sl.read_problem(problem)
        found = sl.calibrate(
            mdp,
            counts,
            kinds,
            replicates=replicates,
            steps=steps,
            policy=sl.read_policy(policy, mdp) if policy else None,
            demonstrator=None if rationality is None else sl.Softmax(rationality),
            distinct=distinct,
            runner=sl.Runner(scheduler, workers, keep or _cache_folder()),
            rng=seed,
            **judging.arguments(),
        )
    output.deliver(calibration_findings(found, Given()))


def _cache_folder() -> Path | None:
    """The user's own, or None where there is none to write in, as in some containers."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "safelfd")
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        warn("there is no cache folder to write in, so an interrupted run starts over: see --keep")
        return None
    return folder
