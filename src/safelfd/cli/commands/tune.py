"""`safelfd tune`."""

import pkgutil
import runpy
from typing import Annotated, Any

from typer import Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.episode_options import EpisodeOptions
from safelfd.cli.episodes import Demos, Knowledge
from safelfd.cli.inference import Caution
from safelfd.cli.output import Output
from safelfd.errors import InputError


def command(
    demos: Demos,
    env: Annotated[str, Option(metavar="ID", help="The Gymnasium environment.")],
    controller: Annotated[
        str,
        Option(
            metavar="FILE.py:NAME",
            help="A function, in a file or a module, from parameters to a policy. Its code is run.",
        ),
    ],
    start: Annotated[str, Option(metavar="A,B,...", help="The controller's present parameters.")],
    spread: Annotated[float, Option(help="How far from them good ones may lie.")] = 1.0,
    evaluations: Annotated[
        int, Option(metavar="N", help="How many controllers to try, for four episodes each.")
    ] = 200,
    rollouts: Annotated[int, Option(metavar="N", help="Fresh episodes to confirm the gain.")] = 20,
    tolerance: o.Tolerance = None,
    *,
    knowledge: Knowledge,
    caution: Caution,
    reading: EpisodeOptions,
    output: Output,
) -> None:
    """Tune a controller on rollouts against the demonstrations, and confirm the gain."""
    from safelfd.assessment.tuning import TunedController
    from safelfd.improvement.parametric import Family
    from safelfd.io.assessing import tune
    from safelfd.report.results.assessment import Given, tuned_findings

    risk = caution.measure()
    output.check()
    try:
        first = [float(value) for value in start.split(",")]
    except ValueError:
        raise InputError(f"--start is {start!r}: give numbers with commas between") from None
    family = Family(_function(controller), first, spread, evaluations=evaluations)
    with progress_bar():
        posterior, _ = knowledge.posterior(demos, [], reading, normalised=True)
        found = tune(family, posterior, risk, caution.confidence, env=env, rollouts=rollouts)
    assert isinstance(found, TunedController)
    output.deliver(tuned_findings(found, Given(tolerance=tolerance)))


def _function(name: str) -> Any:
    place, _, function = name.rpartition(":")
    try:
        return (
            runpy.run_path(place)[function] if place.endswith(".py") else pkgutil.resolve_name(name)
        )
    except (OSError, ImportError, KeyError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot load the controller {name!r} ({error!r}): give FILE.py:NAME or MODULE:NAME"
        ) from None
