"""The findings of `certify`."""

from safelfd.bounds.certificate import Certificate
from safelfd.report.bounds import bound_fields, explanation, next_step
from safelfd.report.document import Block, Findings, Table
from safelfd.report.loss_sources import check_source, policy_sections
from safelfd.report.posteriors import posterior_fields
from safelfd.report.results import Given, findings_of


@findings_of.register
def certificate_findings(found: Certificate, given: Given) -> Findings:
    posterior, policy, bound = given.source(), given.one_policy(), found.bound
    given.check_tolerance(tolerance := found.tolerance)
    check_source(bound, posterior, policy)
    passed, reason, learned = found.certified, found.reason, policy is posterior.policy
    scales = {b.normalised: b for b in (bound, found.other)}
    words = {True: "normalised", False: "absolute"}
    rows: list[tuple[object, ...]] = [
        (f"{b.risk} of the {words[n]} loss", b.value, b.estimate) for n, b in scales.items()
    ]
    baselines = {"feature counts": found.feature_count_bound, "Hoeffding": found.hoeffding_bound}
    rows += [(f"Baseline: {name}", b, None) for name, b in baselines.items() if b is not None]
    measures: list[Block] = [
        Table(("Measure", "Bound", "Estimate"), rows),
        "The normalised loss is a share of what a policy that acts at random would lose. The "
        "baselines are worst cases of the absolute loss. They need no plausible rewards, but "
        "whole episodes from the start states by a flawless demonstrator.",
    ]
    return Findings(
        "Safety report: how much a policy can lose",
        found.verdict,
        passed,
        reason,
        [
            explanation(bound, reason),
            *["The policy is the one learned from the demonstrations."] * learned,
        ],
        warnings=found.warnings,
        next_step=next_step(bound, tolerance, learned),
        sections=policy_sections(
            {"The policy": bound}, {"The policy": policy}, posterior, tolerance, measures
        ),
        fields={
            **bound_fields(bound),
            "certified": passed,
            "tolerance": tolerance,
            "normalised_bound": scales[True].value,
            "absolute_bound": scales[False].value,
            "feature_count_bound": found.feature_count_bound,
            "hoeffding_bound": found.hoeffding_bound,
            **posterior_fields(posterior),
        },
    )
