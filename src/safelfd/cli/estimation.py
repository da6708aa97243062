"""The options of `learn` that shape a table of estimates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import safelfd as sl
from safelfd.cli.inference import numbers
from safelfd.errors import InputError, warn

if TYPE_CHECKING:
    from safelfd.report.document import Findings


Fix = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Hold a weight fixed; repeatable.")
]
StepReward = Annotated[
    float | None, Option(metavar="X", help="Fix the reward for every step, such as at 0.")
]
EstimateDiscount = Annotated[
    bool, Option("--estimate-discount", help="Estimate the discount with the weights.")
]
ClusterDemonstrators = Annotated[
    bool, Option("--cluster-demonstrators", help="Cluster errors by demonstrator, not episode.")
]
Discounted = Annotated[
    bool, Option("--discounted", help="Count late steps for less, as the papers do.")
]
Groups = Annotated[
    bool, Option("--groups", help="Fit each demonstrator, however many; up to 6 always are.")
]
Ratio = Annotated[
    list[tuple[str, str]] | None,
    Option(metavar="TOP BOTTOM", help="Also estimate one weight over another; repeatable."),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Predict with this weight instead; repeatable."),
]
Times = Annotated[
    list[str] | None,
    Option(metavar="NAME=FACTOR", help="Predict with this weight multiplied; repeatable."),
]


@dataclass(frozen=True)
class Estimation:
    """Each field is one option."""

    fix: Fix = None
    step_reward: StepReward = None
    estimate_discount: EstimateDiscount = False
    cluster_demonstrators: ClusterDemonstrators = False
    discounted: Discounted = False
    groups: Groups = False
    ratio: Ratio = None
    set: Set = None
    times: Times = None

    def arguments(self) -> dict[str, Any]:
        """Those of `max_entropy`."""
        names = "step_reward", "estimate_discount", "cluster_demonstrators", "discounted"
        return {"fixed": numbers("--fix", self.fix)} | {n: getattr(self, n) for n in names}

    def changes(self) -> dict[str, Any]:
        """The arguments of `EntropyFit.counterfactual` that change weights; none without any."""
        found = {"weights": numbers("--set", self.set), "times": numbers("--times", self.times)}
        return {name: change for name, change in found.items() if change}

    def extended(self, found: "Findings", fit: "sl.EntropyFit") -> "Findings":
        """The findings with the ratios and the groups."""
        from safelfd.report.results.estimates import MOST_GROUPS, with_groups, with_ratios

        if self.ratio:
            found = with_ratios(found, {f"{a} / {b}": fit.ratio(a, b) for a, b in self.ratio})
        labels = {
            str(x) for d in fit.estimator.tasks for x in d.demonstrator or () if x is not None
        }
        if len(labels) > 1 and (self.groups or (len(labels) <= MOST_GROUPS and fit.maximum)):
            return with_groups(found, fit)
        if self.groups:
            raise InputError("--groups needs a `demonstrator` column with two or more labels")
        if len(labels) > 1 and not self.cluster_demonstrators:
            warn(
                f"the {len(labels):,} demonstrators were pooled: --groups fits each, and "
                "--cluster-demonstrators allows for their differences in the standard errors"
            )
        return found
