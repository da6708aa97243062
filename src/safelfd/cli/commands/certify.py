"""`safelfd certify`."""

from typing import Annotated, Any

from typer import Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Judging, Sampling, assignments
from safelfd.cli.output import Output
from safelfd.cli.tasks import Tasks
from safelfd.errors import InputError

Groups = Annotated[
    list[str] | None,
    Option(metavar="NAME=A,B", help="Also compare groups of demonstrators; give two or more."),
]
ByDemonstrator = Annotated[
    bool, Option("--by-demonstrator", help="Also compare each demonstrator with the others.")
]


def command(
    tasks: Tasks,
    policy: o.PolicyFile = None,
    tolerance: o.Tolerance = None,
    *,
    judging: Judging,
    sampling: Sampling,
    group: Groups = None,
    by_demonstrator: ByDemonstrator = False,
    save: o.Save = None,
    output: Output,
) -> None:
    """Bound how much worse than the demonstrator's ideal a policy can be."""
    from safelfd.report.results.certificate import Given, certificate_findings

    members = assignments("--group", group, lambda text: text.split(","), "NAME=A,B")
    groups: dict[Any, Any] = {name: [*map(str.strip, who)] for name, who in members.items()}
    if groups and by_demonstrator:
        raise InputError("--by-demonstrator makes its own groups: leave out --group")
    output.check(save=save)
    with progress_bar():
        given, posterior = tasks.policy(policy), tasks.posterior(sampling)
        episodes, judged = tasks.episodes(sampling), given or posterior.policy
        found = sl.certify(judged, posterior, tolerance, episodes=episodes, **judging.arguments())
        findings = certificate_findings(found, Given(posterior, given))
        if groups or by_demonstrator:
            from safelfd.report.results.groups import with_groups

            each = sl.compare_groups(
                posterior, groups, judged, judging.measure(), judging.confidence
            )
            findings = with_groups(findings, each, tolerance if judging.normalised else None)
        tasks.save(save)
    output.deliver(findings)
