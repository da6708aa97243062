"""The findings of `enough`."""

from functools import partial

from safelfd.bounds.grounds import omitted_actions
from safelfd.report.bounds import bound_fields, explanation, next_step
from safelfd.report.document import Block, Figure, Findings, Section, Table
from safelfd.report.loss_sources import policy_sections
from safelfd.report.plots import plot_history
from safelfd.report.posteriors import posterior_fields
from safelfd.report.results import Given, findings_of
from safelfd.teaching.sufficiency import Sufficiency


@findings_of.register
def sufficiency_findings(found: Sufficiency, given: Given) -> Findings:
    bound, tolerance, query = found.bound, found.tolerance, given.query
    given.check_tolerance(tolerance)
    verdict, *advice = found.sentences()
    reason = found.reason
    looks = [
        {
            "demonstrations": look.demonstrations,
            "bound": look.bound.value,
            "estimate": look.bound.estimate,
            "feature_count_bound": look.feature_count_bound,
        }
        for look in found.history
    ]
    header = "Demonstrations", "Bound", "Estimate", "Feature-count bound"
    rows = [list(look.values()) for look in looks]
    summary: list[Block] = [explanation(bound, reason)]
    if found.enough and found.enough_from != found.demonstrations:
        summary.append(f"It has been within the tolerance since demonstration {found.enough_from}.")
    history: list[Block] = [
        Figure("The bound as demonstrations are added", partial(plot_history, found)),
        Table(header[:3], [row[:3] for row in rows]),
    ]
    steps: list[Block] = [*advice, *[str(query)] * bool(query)]
    bounds, policies = {"The policy": bound}, {"The policy": found.policy}
    return Findings(
        "Safety report: whether the demonstrations are enough",
        verdict,
        found.enough,
        reason,
        summary,
        warnings=omitted_actions(found.policy, found.posterior) if found.enough else (),
        next_step=steps or next_step(bound, tolerance, searched=True),
        sections=[
            *[Section("After each demonstration", lambda: history, True)] * (len(looks) > 1),
            *policy_sections(bounds, policies, found.posterior, tolerance, [Table(header, rows)]),
        ],
        fields={
            **bound_fields(bound),
            "enough": found.enough,
            "certified": found.enough,
            "tolerance": tolerance,
            "demonstrations": found.demonstrations,
            "enough_from": found.enough_from,
            "out_of_reach": found.out_of_reach,
            "next_state": query.state if query else None,
            "feature_count_bound": found.history[-1].feature_count_bound,
            "history": looks,
            **posterior_fields(found.posterior),
        },
    )
