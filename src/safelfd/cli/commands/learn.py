"""`safelfd learn`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.estimation import Estimation
from safelfd.cli.inference import Sampling
from safelfd.cli.output import Output
from safelfd.cli.tasks import Tasks
from safelfd.errors import InputError

if TYPE_CHECKING:
    from safelfd.report.document import Findings


class Method(StrEnum):
    BAYES = "bayes"
    ENTROPY = "entropy"
    FAILURE = "failure"


_OF_SAMPLING = "rationality draws use_failures trait preferences ignore_choices save"
_METHODS = (
    "bayes: the best policy for the posterior; entropy: maximum-likelihood estimates and their "
    "soft policy; failure: that policy, kept away from the failures."
)


def command(
    tasks: Tasks,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write the policy.")] = None,
    method: Annotated[Method, Option(case_sensitive=False, help=_METHODS)] = Method.BAYES,
    *,
    estimation: Estimation,
    sampling: Sampling,
    save: o.Save = None,
    output: Output,
) -> None:
    """Learn a reward and its policy from demonstrations."""
    from safelfd.report.results.posterior import Given, posterior_findings, with_policy

    sampled, estimated = {*_OF_SAMPLING.split()}, {*vars(estimation)}
    foreign = {Method.BAYES: estimated, Method.ENTROPY: sampled}
    foreign[Method.FAILURE] = (sampled | estimated) - {"discounted"}
    output.refuse(foreign[method], f"has no meaning with --method {method}")
    output.check(out, save)
    with progress_bar():
        target = tasks.target if out or tasks.goal else tasks.whole
        if method == Method.BAYES:
            posterior = tasks.posterior(sampling, target)
            found = posterior_findings(posterior, Given())
            policy = posterior.policy if out else None
            tasks.save(save)
        else:
            found, policy = _fit(method, tasks, sampling, estimation, target, out is not None)
        if out and policy:
            sl.write_policy(policy, out)
    output.deliver(with_policy(found, method, out, bool(estimation.changes())))


def _fit(
    method: Method,
    tasks: Tasks,
    sampling: Sampling,
    estimation: Estimation,
    target: "sl.MDP",
    wanted: bool,
) -> "tuple[Findings, sl.Policy | None]":
    from safelfd.report.results.estimates import Given, fit_findings, with_counterfactual

    arguments, changes = estimation.arguments(), estimation.changes()
    shown = [sampling.counted(demos) for demos in tasks.shown]
    if method == Method.FAILURE and tasks.also:
        raise InputError("--method failure learns from one problem: leave out --also")
    try:
        if method == Method.ENTROPY:
            fit = sl.max_entropy([demos.mdp for demos in shown], shown, **arguments)
        else:
            fit = sl.learn_from_failure(shown[0].mdp, shown[0], discounted=estimation.discounted)
    except InputError as error:
        raise error if tasks.also else InputError(f"{tasks.demos}: {error}") from None
    ignored = method == Method.ENTROPY and any(demos.failed.any() for demos in shown)
    found = fit_findings(fit, Given(), ignored)
    if method == Method.ENTROPY:
        found = estimation.extended(found, fit)
    if changes or (tasks.on and fit.maximum):
        changed = fit.counterfactual(**changes, on=target)
        return with_counterfactual(found, changed), changed.policy if wanted else None
    return found, fit.policy_on(target) if wanted else None
