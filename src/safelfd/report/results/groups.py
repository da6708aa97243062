"""The findings of `compare_groups`."""

from dataclasses import replace

from safelfd.bounds.groups import GroupComparison
from safelfd.report.bounds import bound_fields, certified, ranking, verdict_fields
from safelfd.report.document import Block, Findings, Section, Table
from safelfd.report.results import Given, findings_of


@findings_of.register
def group_findings(found: GroupComparison, given: Given) -> Findings:
    tolerance, bounds = given.tolerance, {str(name): b for name, b in found.bounds.items()}
    rows = [
        (f"{a} less {b}", feature, *gap.cells("+.3f"))
        for (a, b), gaps in found.differences.items()
        for feature, gap in sorted(gaps.items(), key=lambda item: -abs(item[1].median))
    ]
    blocks: list[Block] = [
        "Each group has a reward of its own here. The weights are those of the standardised "
        "features. Of many 90% intervals, some leave out 0 by chance.",
        Table(("Groups", "Feature", "Difference", "90% interval"), rows, "Each difference"),
    ]
    if bounds:
        blocks += ["The normalised bounds hold together.", *ranking(bounds, tolerance, "Group")]
    gaps = [item for each in found.differences.values() for item in each.items()]
    differing = ", ".join({name: 0 for name, gap in gaps if gap.low > 0 or gap.high < 0})
    return Findings(
        "Groups of demonstrators compared",
        f"The groups differ in: {differing}." if differing else "The groups do not clearly differ.",
        warnings=[
            f"By the reward of {name} alone, the policy is not certified. "
            + (b.reason(tolerance) or f"Its bound is {b.value:.3g}.")
            for name, b in bounds.items()
            if certified(b, tolerance) is False
        ],
        sections=[Section("The groups", lambda: blocks, brief=True)],
        fields={
            "groups": [
                {"group": name, **bound_fields(b), **verdict_fields(b, tolerance)}
                for name, b in bounds.items()
            ],
            "differences": [
                {"first": a, "second": b, "weights": each}
                for (a, b), each in found.differences.items()
            ],
        },
    )


def with_groups(findings: Findings, found: GroupComparison, tolerance: float | None) -> Findings:
    """The verdict still rests on the reward that all the demonstrators share."""
    more = group_findings(found, Given(tolerance=tolerance))
    return replace(
        findings,
        summary=[*findings.summary, more.verdict],
        warnings=[*findings.warnings, *more.warnings],
        sections=[*more.sections, *findings.sections],
        fields={**findings.fields, **more.fields},
    )
