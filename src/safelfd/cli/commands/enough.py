"""`safelfd enough`."""

from typing import Annotated

from typer import Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Judging, Sampling
from safelfd.cli.output import Output
from safelfd.cli.tasks import Tasks

Looks = Annotated[
    int, Option(metavar="N", help="The most bounds to list; 1 gives the verdict alone.")
]


def command(
    tasks: Tasks,
    tolerance: o.NeededTolerance,
    policy: o.PolicyFile = None,
    *,
    judging: Judging,
    sampling: Sampling,
    looks: Looks = 50,
    output: Output,
) -> None:
    """Say whether the demonstrations are enough, and where to give the next if not."""
    from safelfd.report.results.sufficiency import Given, sufficiency_findings
    from safelfd.teaching.query import next_query
    from safelfd.teaching.sufficiency import check_count, sufficiency

    check_count("looks", looks, 1)
    output.check()
    with progress_bar():
        given, posterior = tasks.policy(policy), tasks.posterior(sampling)
        episodes, settings, query = tasks.episodes(sampling), judging.arguments(), None
        found = sufficiency(given, posterior, tolerance, looks=looks, episodes=episodes, **settings)
        if not found.enough:
            del settings["confidence"]
            query = next_query(found.policy, posterior, relearn=not given, **settings)
    output.deliver(sufficiency_findings(found, Given(query=query)))
