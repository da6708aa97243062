"""The findings of `compare`."""

from collections.abc import Mapping

from safelfd.bounds.bound import Bound
from safelfd.bounds.certificate import withheld
from safelfd.bounds.grounds import omitted_actions
from safelfd.errors import InputError
from safelfd.report.bounds import (
    bound_fields,
    certified,
    explanation,
    judgement,
    next_step,
    ranking,
    verdict_fields,
)
from safelfd.report.document import Findings
from safelfd.report.loss_sources import check_source, policy_sections
from safelfd.report.posteriors import posterior_fields
from safelfd.report.results import Given, findings_of


@findings_of.register(Mapping)
def comparison_findings(found: Mapping[str, Bound], given: Given) -> Findings:
    posterior, named, tolerance = given.source(), given.policy, given.tolerance
    if not (found and isinstance(named, Mapping) and set(found) <= set(named)):
        raise InputError("give the policies too, by name, as they were given to compare")
    order = sorted(found, key=lambda name: found[name].value)
    bounds, policies = {str(n): found[n] for n in order}, {str(n): named[n] for n in order}
    for name, bound in bounds.items():
        check_source(bound, posterior, policies[name])
    best, lowest = next(iter(bounds.items()))
    passed = {name: certified(bound, tolerance) for name, bound in bounds.items()}
    reasons = {name: why for name, bound in bounds.items() if (why := bound.reason(tolerance))}
    reason = None if any(passed.values()) else reasons.get(best)
    verdict = (
        f"{judgement(passed, tolerance)}The lowest bound is that of {best}: {lowest.value:.3g}."
    )
    together = round(1 - sum(1 - bound.confidence for bound in bounds.values()), 12)
    overall = None if tolerance is None else any(passed.values())
    meaning = explanation(lowest, reasons.get(best))
    said = f" All the bounds hold together with {100 * together:.4g}% confidence."
    warnings = [f"{name} gets no verdict. {why}" for name, why in reasons.items() if why != reason]
    for name in (name for name in bounds if passed[name] is not False):
        warnings += [f"{name}: {line}" for line in omitted_actions(policies[name], posterior)]
    return Findings(
        "Safety report: policies compared",
        withheld(reason) if reason else verdict,
        overall,
        reason,
        [
            f"For {best}: {meaning[0].lower()}{meaning[1:]}{said * (not reasons)}",
            *ranking(bounds, tolerance),
        ],
        warnings=warnings,
        next_step=next_step(lowest, tolerance, searched=False),
        sections=policy_sections(bounds, policies, posterior, tolerance),
        fields={
            "policies": [
                {"policy": n, **bound_fields(b), **verdict_fields(b, tolerance)}
                for n, b in bounds.items()
            ],
            "certified": overall,
            "tolerance": tolerance,
            "confidence": together,
            **posterior_fields(posterior),
        },
    )
