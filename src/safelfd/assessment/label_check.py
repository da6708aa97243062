"""How well returns explain the labels of runs, and what the labels leave open."""

from dataclasses import dataclass

from safelfd.model.arrays import Label
from safelfd.model.labels import Labels


@dataclass(frozen=True, repr=False)
class LabelCheck:
    """What the posterior says about the labels and the features.

    Attributes:
        agreement: the share of the labels on the right side of the threshold under the mean
            reward; None if every run succeeded.
        traits: the posterior medians of the slopes, the threshold and the error rates.
        suspect: the episodes whose label is more likely wrong than right, the likeliest first.
        undetermined: features whose weights are about as uncertain as before the labels.
    """

    agreement: float | None
    traits: dict[str, float]
    suspect: tuple[Label, ...]
    undetermined: tuple[str, ...]

    def sentences(self) -> list[str]:
        """The check in plain words."""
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
            return [*lines, f"The runs leave these features undetermined: {listed}."]
        # Whether the labels say enough about a feature depends on how much a candidate uses it.
        return [*lines, "No weight is as uncertain as before the labels, though some may be rough."]

    def __repr__(self) -> str:
        return "\n".join(self.sentences())
