"""Each kind of result as findings. A module here registers its result with `findings_of`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import TYPE_CHECKING

from safelfd.errors import InputError
from safelfd.report.document import Findings

if TYPE_CHECKING:
    from safelfd.model.policy import Policy
    from safelfd.posterior.posterior import Posterior
    from safelfd.teaching.query import Query


@dataclass(frozen=True)
class Given:
    """What a result came from and does not carry: the arguments of `write_report`."""

    posterior: "Posterior | None" = None
    policy: "Policy | Mapping[str, Policy] | None" = None
    tolerance: float | None = None
    query: "Query | None" = None

    def source(self) -> "Posterior":
        if self.posterior is None:
            raise InputError(
                "give the result's posterior too: write_report(result, path, posterior)"
            )
        return self.posterior

    def one_policy(self) -> "Policy":
        if isinstance(self.policy, Mapping):
            raise InputError("this result is about one policy: give that, not several by name")
        return self.policy or self.source().policy

    def check_tolerance(self, own: float | None) -> None:
        if self.tolerance not in (None, own):
            raise InputError("this result has its own tolerance: set it where the result is made")


@singledispatch
def findings_of(result: object, given: Given) -> Findings:
    raise InputError(
        f"there is no report on a {type(result).__name__}: give the result of a function such as "
        "certify, compare, improve, sufficiency or assess"
    )
