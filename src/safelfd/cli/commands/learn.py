"""`safelfd learn`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.inference import Sampling
from safelfd.errors import InputError
from safelfd.io.files import check_table_name, check_writable, is_posterior

if TYPE_CHECKING:
    from safelfd.infer.entropy import EntropyFit
    from safelfd.infer.failure import FailureFit
    from safelfd.model.demos import Demos


class Method(StrEnum):
    BAYES = "bayes"
    ENTROPY = "entropy"
    FAILURE = "failure"


_METHODS = (
    "bayes: the best policy for the posterior; entropy: maximum causal entropy on the successes; "
    "failure: that, kept away from the failures."
)


def command(
    problem: o.Problem,
    demos: o.Demonstrations,
    out: o.Out,
    method: Annotated[Method, Option(case_sensitive=False, help=_METHODS)] = Method.BAYES,
    *,
    sampling: Sampling,
    json: o.Json = False,
) -> None:
    """Learn a policy from demonstrations and write it to a file."""
    from safelfd.io.policies import write_policy
    from safelfd.io.problems import problem_files, read_problem

    if method != Method.BAYES:
        _refuse_sampling(method, sampling, demos)
    check_writable(out, [*problem_files(problem), demos])
    check_table_name(out)
    if method == Method.BAYES:
        from safelfd.cli import results

        with progress_bar():
            posterior = sampling.posterior(read_problem(problem), demos)
            write_policy(posterior.policy, out)
        if json:
            show_json({"method": method, **results.posterior_fields(posterior)})
        else:
            results.show_posterior(posterior)
    else:
        from safelfd.infer.entropy import max_entropy
        from safelfd.infer.failure import learn_from_failure
        from safelfd.io.demos import read_demos

        with progress_bar():
            mdp = read_problem(problem)
            shown = sampling.counted(read_demos(demos, mdp))
            learn = max_entropy if method == Method.ENTROPY else learn_from_failure
            try:
                fit = learn(mdp, shown)
            except InputError as error:
                raise InputError(f"{demos}: {error}") from None
            write_policy(fit.policy, out)
        if json:
            show_json({"method": method, **_fields(fit)})
        else:
            _show(fit, shown)
    if not json:
        say(f"Wrote the policy to {out}. To bound its loss, give it to certify with --policy.")


def _refuse_sampling(method: Method, sampling: Sampling, demos: Path) -> None:
    if is_posterior(demos):
        raise InputError(f"{demos} is a saved posterior: give --method {method} the demonstrations")
    given = {
        "--rationality": sampling.rationality is not None,
        "--draws": sampling.draws != Sampling.draws,
        "--failures": sampling.use_failures is True,
        "--ignore-failures": sampling.use_failures is False,
    }
    for option in filter(given.get, given):
        raise InputError(f"{option} has no meaning with --method {method}: leave it out")


def _fields(fit: "EntropyFit") -> dict[str, Any]:
    from safelfd.infer.failure import FailureFit

    mdp = fit.policy.mdp
    fields = {
        "weights": dict(zip(mdp.feature_names, fit.weights, strict=True)),
        "dropped_features": mdp.dropped_features,
        "step_reward": fit.step_reward,
        "iterations": fit.iterations,
        "feature_error": fit.feature_error,
    }
    if isinstance(fit, FailureFit):
        fields["push"] = dict(zip(mdp.feature_names, fit.push, strict=True))
        fields["trust"] = fit.contrast and fit.contrast.trust
    return fields


def _show(fit: "EntropyFit", demos: "Demos") -> None:
    from safelfd.infer.failure import FailureFit

    columns = {"Weight": fit.weights}
    if isinstance(fit, FailureFit) and fit.push.any():
        columns["Push from failures"] = fit.push
    cells = ([f"{value:+.2f}" for value in column] for column in columns.values())
    show_table(("Feature", *columns), zip(demos.mdp.feature_names, *cells, strict=True))
    if fit.step_reward:
        say(f"Every step also earns {fit.step_reward:+.2f}, which sets how soon episodes end.")
    if isinstance(fit, FailureFit):
        say(_reading(fit))
    elif demos.failed.any():
        say("The failures were ignored; --method failure learns from them too.")
    say(f"Converged in {fit.iterations} iterations, to a feature error of {fit.feature_error:.1e}.")


def _reading(fit: "FailureFit") -> str:
    if fit.contrast is None:
        return "There are no failures, so this is the same as --method entropy."
    trust = fit.contrast.trust
    reading = (
        f"The failures' choices differ from the successes', and count at {trust:.0%} strength."
        if trust
        else "The failures' choices do not clearly differ from the successes', and were not used."
    )
    if fit.contrast.endings.any():
        reading += " Ends that only failures reach are avoided."
    return reading
