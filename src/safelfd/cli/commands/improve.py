"""`safelfd improve`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import Judging, Sampling
from safelfd.cli.output import Output
from safelfd.cli.tasks import Tasks

Deterministic = Annotated[
    bool, Option("--deterministic", help="Consider only policies with one action a state.")
]
MinCount = Annotated[
    float, Option(metavar="N", help="With counted transitions, lean on no pair seen less often.")
]


def command(
    tasks: Tasks,
    out: o.Out,
    policy: o.PolicyFile = None,
    deterministic: Deterministic = False,
    tolerance: o.Tolerance = None,
    *,
    judging: Judging,
    min_count: MinCount = 5,
    sampling: Sampling,
    save: o.Save = None,
    output: Output,
) -> None:
    """Find a policy with a lower bound, or keep the given one if none is confirmed."""
    from safelfd.improvement.spibb import check_min_count
    from safelfd.report.results.improvement import Given, improvement_findings

    check_min_count(min_count)
    output.check(out, save)
    with progress_bar():
        given, posterior = tasks.policy(policy), tasks.posterior(sampling)
        found = sl.improve(
            given or posterior.policy,
            posterior,
            deterministic=deterministic,
            min_count=min_count,
            **judging.arguments(),
        )
        sl.write_policy(found.policy, out)
        tasks.save(save)
    findings = improvement_findings(found, Given(posterior, given, tolerance))
    more = [f"The search kept off pairs seen fewer than {min_count:g} times (--min-count)."]
    more *= tasks.target.estimated
    more.append(f"Wrote the {'new' if found.improved else 'unchanged'} policy to {out}.")
    output.deliver(replace(findings, summary=[*findings.summary, *more]))
