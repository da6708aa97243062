"""The findings of `learn`: a posterior, and what to do with any method's policy."""

from dataclasses import replace
from pathlib import Path

from safelfd.bounds.certificate import withheld
from safelfd.posterior.posterior import Posterior
from safelfd.report.document import Findings
from safelfd.report.posteriors import posterior_fields, posterior_sections
from safelfd.report.results import Given, findings_of


@findings_of.register
def posterior_findings(posterior: Posterior, given: Given) -> Findings:
    reason = posterior.check.objection
    return Findings(
        "The learned reward",
        withheld(reason) if reason else "Learned a posterior over rewards.",
        reason=reason,
        sections=posterior_sections(posterior),
        fields=posterior_fields(posterior),
    )


def with_policy(found: Findings, method: str, out: Path | None, changed: bool) -> Findings:
    """Add where the policy was written, or how to write it."""
    step = f"Wrote the policy {'after the change ' * changed}to {out}."
    step = step if out else "To write the policy for this reward, add --out FILE."
    step += " To bound its loss, give it to certify with --policy." * (found.reason is None)
    fields = {"method": method, **found.fields}
    return replace(found, next_step=[step] * bool(out or not found.reason), fields=fields)
