"""`safelfd compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Judging, Sampling
from safelfd.cli.output import Output
from safelfd.cli.tasks import Tasks


def command(
    tasks: Tasks,
    policies: Annotated[list[Path], Argument(metavar="POLICY", help="The policies' files.")],
    tolerance: o.Tolerance = None,
    *,
    judging: Judging,
    sampling: Sampling,
    save: o.Save = None,
    output: Output,
) -> None:
    """Rank several policies, with bounds that all hold together.

    With --tolerance, one certified policy is enough for exit status 0.
    """
    from safelfd.report.results.comparison import Given, comparison_findings

    output.check(save=save)
    with progress_bar():
        given = {str(path): sl.read_policy(path, tasks.target) for path in policies}
        posterior = tasks.posterior(sampling)
        found = sl.compare(given, posterior, **judging.arguments())
        tasks.save(save)
    output.deliver(comparison_findings(found, Given(posterior, given, tolerance)))
