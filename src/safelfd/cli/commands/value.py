"""`safelfd value`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.output import Output
from safelfd.errors import InputError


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
    from safelfd.bounds.value import policy_value
    from safelfd.io.policies import read_policy
    from safelfd.io.problems import read_problem
    from safelfd.report.results.value import Given, value_findings

    output.check()
    with progress_bar():
        mdp = read_problem(problem)
        weights = _weights(reward, (*mdp.feature_names, *mdp.dropped_features))
        other = read_policy(baseline, mdp) if baseline else None
        found = policy_value(
            read_policy(policy, mdp), weights, confidence, baseline=other, rng=seed
        )
    output.deliver(value_findings(found, Given()))


def _weights(given: list[str], names: tuple[str, ...]) -> dict[str, float]:
    """A feature's own name may hold an equals sign, as `action=wait` does."""
    weights = {}
    for text in given:
        name, weight = (text, "1") if text in names or "=" not in text else text.rsplit("=", 1)
        if name in weights:
            raise InputError(f"--reward names {name!r} twice: give it one weight")
        try:
            weights[name] = float(weight)
        except ValueError:
            raise InputError(
                f"cannot read --reward {text}: give a feature, or FEATURE=WEIGHT, among "
                f"{', '.join(names[:20])}"
            ) from None
    return weights
