"""`safelfd certify`."""

from typing import TYPE_CHECKING

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.inference import Caution, Sampling
from safelfd.cli.outputs import Outputs

if TYPE_CHECKING:
    from safelfd.bounds.certificate import Certificate


def command(
    context: typer.Context,
    problem: o.Problem,
    demos: o.Demonstrations,
    policy: o.PolicyFile = None,
    tolerance: o.Tolerance = None,
    *,
    caution: Caution,
    normalised: o.Normalised = False,
    sampling: Sampling,
    save: o.Save = None,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Bound how much worse than the demonstrator's ideal a policy can be."""
    from safelfd.bounds.bound import check_tolerance
    from safelfd.bounds.certificate import certify
    from safelfd.cli import results
    from safelfd.io.policies import read_policy
    from safelfd.io.problems import read_problem

    measure = caution.measure()
    check_tolerance(tolerance)
    outputs = Outputs(context, report, save)
    with progress_bar():
        mdp = read_problem(problem)
        given = read_policy(policy, mdp) if policy else None
        posterior, episodes = sampling.read(mdp, demos)
        found = certify(
            given or posterior.policy,
            posterior,
            tolerance,
            measure,
            caution.confidence,
            normalised=normalised,
            episodes=episodes,
        )
        outputs.save(posterior)
    if json:
        show_json(
            {
                **results.bound_fields(found.bound),
                "certified": found.certified,
                "tolerance": tolerance,
                "normalised_bound": (found.bound if normalised else found.other).value,
                "feature_count_bound": found.feature_count_bound,
                "hoeffding_bound": found.hoeffding_bound,
                **results.posterior_fields(posterior),
            }
        )
    else:
        _show(found, str(policy or "the one learned from the demonstrations"))
        results.show_posterior(posterior)
    outputs.report(found, posterior, given)
    raise typer.Exit(3 if found.certified is False else 0)


def _show(found: "Certificate", policy: str) -> None:
    from safelfd.bounds.certificate import meaning

    say(f"Policy: {policy}")
    say(found.verdict, style={True: "bold green", False: "bold red", None: "bold"}[found.certified])
    say(meaning(found.bound))
    rows: list[tuple[object, ...]] = [
        (
            f"{b.risk} of the {'normalised ' * b.normalised}loss",
            b.value,
            b.estimate,
            f"{b.effective_draws:,.0f}",
        )
        for b in (found.bound, found.other)
    ]
    baselines = {"feature counts": found.feature_count_bound, "Hoeffding": found.hoeffding_bound}
    rows += [
        (f"Baseline: {name}", value, "", "")
        for name, value in baselines.items()
        if value is not None
    ]
    show_table(("Measure", "Bound", "Estimate", "Effective draws"), rows)
