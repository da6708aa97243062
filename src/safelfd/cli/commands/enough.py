"""`safelfd enough`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.episode_options import EpisodeOptions
from safelfd.cli.inference import Judging, Sampling
from safelfd.cli.output import Output
from safelfd.cli.tasks import Also, Goal, IgnoreChoices, On, PreferenceFile, Tasks
from safelfd.errors import InputError, check_count

Source = Annotated[
    Path, Argument(metavar="PROBLEM", help="A problem (.toml), or else the demonstrated episodes.")
]
Second = Annotated[
    Path | None,
    Argument(metavar="DEMOS", help="The problem's demonstrations, or else a policy's rollouts."),
]
Looks = Annotated[
    int, Option(metavar="N", help="The most bounds to list; 1 gives the verdict alone.")
]
_OF_A_MODEL = (
    "policy also on goal preferences ignore_choices rationality distinct use_failures trait looks"
)


def command(
    source: Source,
    second: Second = None,
    *,
    tolerance: o.NeededTolerance,
    policy: o.PolicyFile = None,
    also: Also = None,
    on: On = None,
    goal: Goal = None,
    preferences: PreferenceFile = None,
    ignore_choices: IgnoreChoices = False,
    judging: Judging,
    sampling: Sampling,
    looks: Looks = 50,
    output: Output,
    reading: EpisodeOptions,
) -> None:
    """Say whether the demonstrations are enough, and where to give the next if not.

    With no model, give episodes as for assess: safelfd enough DEMOS [ROLLOUTS].
    """
    if source.suffix.lower() != ".toml":
        from safelfd.cli.episodes import enough_episodes

        output.refuse(_OF_A_MODEL.split(), "needs a problem (.toml), and these are episodes")
        enough_episodes(source, second, tolerance, judging, sampling, reading, output)
    from safelfd.report.results.sufficiency import Given, sufficiency_findings
    from safelfd.teaching.sufficiency import sufficiency

    if second is None:
        raise InputError(f"{source} is a problem: give its demonstrations after it")
    output.refuse(vars(reading), f"is for raw episodes, and {source} is a problem")
    check_count("looks", looks, 1)
    output.check()
    tasks = Tasks(source, second, also, on, goal, preferences, ignore_choices)
    with progress_bar():
        kept, posterior = tasks.policy(policy), tasks.posterior(sampling)
        episodes, settings, query = tasks.episodes(sampling), judging.arguments(), None
        found = sufficiency(kept, posterior, tolerance, looks=looks, episodes=episodes, **settings)
        if not (found.enough or found.reason):
            del settings["confidence"]
            query = sl.next_query(found.policy, posterior, relearn=not kept, **settings)
    output.deliver(sufficiency_findings(found, Given(query=query)))
