"""The findings of `compare`."""

from collections.abc import Mapping

from safelfd.bounds.bound import Bound
from safelfd.bounds.certificate import meaning
from safelfd.errors import InputError
from safelfd.report.bounds import bound_fields, certified, judgement, next_step, ranking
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
    reasons: dict[str, str | None] = dict.fromkeys(bounds)
    passed = {name: certified(b, tolerance, reasons[name]) for name, b in bounds.items()}
    best, lowest = next(iter(bounds.items()))
    together = round(1 - sum(1 - bound.confidence for bound in bounds.values()), 12)
    any_passed = None if tolerance is None else any(passed.values())
    return Findings(
        "Safety report: policies compared",
        f"{judgement(passed, tolerance)}The lowest bound is that of {best}: {lowest.value:.3g}.",
        any_passed,
        summary=[
            f"For {best}: {meaning(lowest)} All the bounds hold together with "
            f"{100 * together:.4g}% confidence.",
            *ranking(bounds, passed, tolerance),
        ],
        next_step=next_step(lowest, tolerance, searched=False),
        sections=policy_sections(bounds, policies, posterior, tolerance),
        fields={
            "policies": [
                {"policy": n, **bound_fields(b), "certified": passed[n], "reason": reasons[n]}
                for n, b in bounds.items()
            ],
            "certified": any_passed,
            "tolerance": tolerance,
            "confidence": together,
            **posterior_fields(posterior),
        },
    )
