"""The directions that the data leave open, as combinations of weights that a person can read."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from safelfd.infer.directions import STRAY, echelon
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels


@dataclass(frozen=True)
class Unidentified:
    """What the data leave open. It is false if they leave nothing.

    Attributes:
        combinations: changes of the weights, in your own units, that change no choice's chance.
        unbounded: the weights that have no finite estimate, because some options were never taken.
    """

    combinations: tuple[dict[str, float], ...]
    unbounded: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.combinations or self.unbounded)

    def sentences(self) -> list[str]:
        """What is open, and what to do about it."""
        alone = Labels(name for change in self.combinations if len(change) == 1 for name in change)
        lines = []
        if alone:
            lines.append(
                f"Not identified, since no logged choice depends on it: {alone.preview()}."
            )
        if several := [change for change in self.combinations if len(change) > 1]:
            moves = Labels(
                f"({Labels(f'{name} {size:+.3g}' for name, size in change.items()).preview()})"
                for change in several
            )
            # In echelon form, each combination has a weight that no other one moves.
            uses = Counter(name for change in several for name in change)
            options = " ".join(f"--fix {min(change, key=uses.__getitem__)}=0" for change in several)
            lines.append(
                f"Not identified: the weights can move together {moves.preview(4)} with no effect "
                f"on any choice. Fix one{' of each' * (len(several) > 1)}, as with {options}, to "
                "read the others against it."
            )
        if self.unbounded:
            lines.append(
                f"No finite estimate for {Labels(self.unbounded).preview()}: some options were "
                "never taken, and ever larger weights explain that ever better. A weak prior "
                "set the values shown."
            )
        return lines


def open_weights(flat: Floats, unbounded: Floats, names: Labels, scale: Floats) -> Unidentified:
    """Name directions that are given as columns in the scaled parameters."""
    combinations = []
    for direction in echelon(flat).T:
        used = np.flatnonzero(direction)
        sizes = direction[used] / scale[used]
        combinations.append(
            {str(names[k]): float(x / sizes[0]) for k, x in zip(used, sizes, strict=True)}
        )
    moved = [str(names[k]) for k in np.flatnonzero(np.linalg.norm(unbounded, axis=1) > STRAY)]
    moved = [name for name in moved if {name: 1} not in combinations]
    combinations = [change for change in combinations if not set(change) <= set(moved)]
    return Unidentified(tuple(combinations), tuple(moved))
