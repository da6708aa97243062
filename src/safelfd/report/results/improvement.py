"""The findings of `improve`."""

from safelfd.bounds.grounds import omitted_actions
from safelfd.errors import InputError
from safelfd.improvement.confirm import Improvement
from safelfd.model.policy import in_words
from safelfd.report.bounds import (
    bound_fields,
    certified,
    explanation,
    judgement,
    next_step,
    ranking,
)
from safelfd.report.document import Block, Findings, Section, Table
from safelfd.report.loss_sources import MISMATCH, policy_sections
from safelfd.report.posteriors import posterior_fields
from safelfd.report.results import Given, findings_of

_MOST_CHANGES = 200


@findings_of.register
def improvement_findings(found: Improvement, given: Given) -> Findings:
    posterior, old, tolerance = given.source(), given.one_policy(), given.tolerance
    posterior.mdp.check_same(found.policy.mdp, "the improvement")
    if found.seed != posterior.seed or any(
        old.action_probabilities(c.state, c.step or 0) != c.before for c in found.changes
    ):
        raise InputError(MISMATCH)
    name = "The new policy" if found.improved else "The policy"
    bounds = {name: found.after} | ({"The given policy": found.before} if found.improved else {})
    policies = {name: found.policy, "The given policy": old}
    doubt = None if tolerance is None else found.after.reason(tolerance)
    reason = found.reason or doubt
    passed = None if tolerance is None else certified(found.after, tolerance, reason)
    verdict = found.verdict + (f" {doubt}" if doubt and not found.reason else "")
    return Findings(
        "Safety report: the search for a safer policy",
        judgement({name: passed}, tolerance) + verdict,
        passed,
        reason,
        [explanation(found.after, reason), *(ranking(bounds, tolerance) if found.improved else ())],
        warnings=[] if reason or passed is False else omitted_actions(found.policy, posterior),
        next_step=[] if reason else next_step(found.after, tolerance, searched=True),
        sections=[
            *[Section("What changed", lambda: _changes(found), brief=True)] * found.improved,
            *policy_sections(bounds, policies, posterior, tolerance),
        ],
        fields={
            **bound_fields(found.after),
            "improved": found.improved,
            "before": bound_fields(found.before),
            "after": bound_fields(found.after),
            "gain": found.gain,
            "method": found.method,
            "changed": found.changed,
            "changes": found.changes,
            "certified": passed,
            "tolerance": tolerance,
            **posterior_fields(posterior),
        },
    )


def _changes(found: Improvement) -> list[Block]:
    timed, count = found.changes[0].step is not None, len(found.changes)
    rows = [
        (str(c.state), *[c.step] * timed, in_words(c.before), in_words(c.after), c.visits)
        for c in found.changes[:_MOST_CHANGES]
    ]
    header = "State", *["Step"] * timed, "Before", "After", "Visits"
    return [
        f"The new policy was found by {found.method}. The most visited changes come first.",
        Table(header, rows, f"Changed decisions ({len(rows)} of {count:,})"),
    ]
