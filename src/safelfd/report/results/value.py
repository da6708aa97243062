"""The findings of `value`."""

from safelfd.bounds.value import Value
from safelfd.report.document import Findings
from safelfd.report.results import Given, findings_of

_FIELDS = "estimate", "low", "high", "confidence", "unseen", "is_difference", "seed"


@findings_of.register
def value_findings(found: Value, given: Given) -> Findings:
    return Findings(
        "A policy's value under a known reward",
        repr(found),
        reason=found.reason,
        summary=[
            "This is the expected discounted sum of the reward, in its own units. Where the "
            "problem was counted from a log, the interval allows for the error in its transitions, "
            "features and starts. It holds for a policy that was not fitted to that log, and only "
            "if the state shows all that the logged choices depended on."
        ],
        warnings=[
            f"{found.unseen:.1%} of the steps take an action that the log never shows in their "
            "state. The estimate guesses what follows; the interval lets it be anything."
        ]
        * (found.unseen > 0),
        fields={name: getattr(found, name) for name in _FIELDS},
    )
