"""`safelfd value`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.inference import assignments
from safelfd.cli.output import Output


def command(
    problem: o.Problem,
    policy: Annotated[Path, Option(metavar="FILE", help="The policy's table.")],
    reward: Annotated[
        list[str],
        Option(
            metavar="FEATURE[=WEIGHT]",
            help="The feature that holds the reward. Repeat it for a weighted sum.",
        ),
    ],
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="A policy whose value is subtracted.")
    ] = None,
    confidence: Annotated[float, Option(help="That of the two-sided interval.")] = 0.95,
    seed: o.Seed = 0,
    *,
    output: Output,
) -> None:
    """Estimate a policy's value under a known, logged reward, with an interval."""
    from safelfd.report.results.value import Given, value_findings

    output.check()
    with progress_bar():
        mdp = sl.read_problem(problem)
        names = *mdp.feature_names, *mdp.dropped_features  # These may hold an equals sign.
        given = [f"{text}=1" if text in names or "=" not in text else text for text in reward]
        form = f"FEATURE or FEATURE=WEIGHT, among {', '.join(names[:20])}"
        weights = assignments("--reward", given, float, form)
        other = sl.read_policy(baseline, mdp) if baseline else None
        found = sl.policy_value(
            sl.read_policy(policy, mdp), weights, confidence, baseline=other, rng=seed
        )
    output.deliver(value_findings(found, Given()))
