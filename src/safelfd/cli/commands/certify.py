"""`safelfd certify`."""

from typing import TYPE_CHECKING

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.reporting import Reporter

if TYPE_CHECKING:
    from safelfd.safety.certificate import Certificate


def command(
    context: typer.Context,
    problem: o.Problem,
    demos: o.Demonstrations,
    policy: o.PolicyFile = None,
    tolerance: o.Tolerance = None,
    risk: o.Risk = o.RiskName.VAR,
    level: o.Level = 0.95,
    confidence: o.Confidence = 0.95,
    normalised: o.Normalised = False,
    rationality: o.Rationality = None,
    distinct: o.Distinct = False,
    failures: o.Failures = None,
    draws: o.Draws = 1000,
    seed: o.Seed = 0,
    save: o.Save = None,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Bound how much worse than the demonstrator's ideal a policy can be."""
    from safelfd.cli import inference
    from safelfd.io.demos import read_demos
    from safelfd.io.files import check_writable
    from safelfd.io.policies import read_policy
    from safelfd.io.problems import problem_files, read_problem
    from safelfd.safety.bound import check_tolerance
    from safelfd.safety.certificate import certify

    measure = inference.risk_measure(risk, level, confidence)
    check_tolerance(tolerance)
    if save:
        check_writable(save, [*problem_files(problem), demos, policy])
    reporter = Reporter(context, report)
    with progress_bar():
        mdp = read_problem(problem)
        given = read_policy(policy, mdp) if policy else None
        sampling = inference.Sampling(rationality, distinct, seed, draws, failures)
        posterior = sampling.posterior(mdp, demos)
        found = certify(
            given or posterior.policy,
            posterior,
            tolerance,
            measure,
            confidence,
            normalised=normalised,
            episodes=read_demos(demos, mdp) if distinct else None,
        )
        inference.save_posterior(posterior, save)
    if json:
        show_json(
            {
                **inference.bound_fields(found.bound),
                "certified": found.certified,
                "tolerance": tolerance,
                "normalised_bound": (found.bound if normalised else found.other).value,
                "feature_count_bound": found.feature_count_bound,
                "hoeffding_bound": found.hoeffding_bound,
                **inference.posterior_fields(posterior),
            }
        )
    else:
        _show(found, str(policy or "the one learned from the demonstrations"))
        inference.show_posterior(posterior)
    reporter.write(found, posterior, given)
    raise typer.Exit(3 if found.certified is False else 0)


def _show(found: "Certificate", policy: str) -> None:
    from safelfd.safety.certificate import meaning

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
