"""How well returns explain the labels of runs, what was set aside, and what is left open."""

from dataclasses import dataclass

from safelfd.model.arrays import Label
from safelfd.model.labels import Labels

_MOST_LISTED = 8


@dataclass(frozen=True, repr=False)
class LabelCheck:
    """What the posterior says about the runs and their columns.

    Attributes:
        agreement: the share of the labels on the right side of the threshold under the mean
            reward; None if every run succeeded.
        traits: the posterior medians of the slopes, the threshold and the error rates.
        suspect: the episodes whose label is more likely wrong than right, the likeliest first.
        undetermined: features whose weights are about as uncertain as before the runs were seen.
        doubted: the demonstrations that were set aside as outliers, each with the reason.
        clocks: the columns that were left out as counters or clocks.
    """

    agreement: float | None
    traits: dict[str, float]
    suspect: tuple[Label, ...]
    undetermined: tuple[str, ...]
    doubted: dict[Label, str]
    clocks: tuple[str, ...]

    def warnings(self) -> list[str]:
        """What was left out of the user's data."""
        lines = []
        if self.doubted:
            listed = [f"{name} ({why})" for name, why in self.doubted.items()]
            more = len(listed) - _MOST_LISTED
            lines.append(
                "These demonstrations are unlike the rest, and were set aside: "
                f"{'; '.join(listed[:_MOST_LISTED] + [f'and {more:,} more'] * (more > 0))}."
            )
        if self.clocks:
            lines.append(f"Left out as counters or clocks: {Labels(self.clocks).preview(12)}.")
        return lines

    def sentences(self) -> list[str]:
        """The rest of the check in plain words."""
        lines = []
        if self.agreement is not None:
            lines.append(
                f"A threshold on the return gives {self.agreement:.0%} of the labels, and about "
                f"{self.traits['wrong_labels']:.0%} of the labels look wrong."
            )
        if "wrong_preferences" in self.traits:
            lines.append(
                f"About {self.traits['wrong_preferences']:.0%} of the preferences look wrong."
            )
        if self.suspect:
            lines.append(f"Check the labels of these episodes: {Labels(self.suspect).preview()}.")
        if self.undetermined:
            listed = Labels(self.undetermined).preview(12)
            lines.append(f"The runs leave these features undetermined: {listed}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.warnings() + self.sentences())
