"""The user's names for states, actions and features."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from safelfd.errors import InputError
from safelfd.model.arrays import Label


class Labels(tuple[Label, ...]):
    """Distinct labels in index order. A label is known by its text, so 3 and "3" are the same."""

    @classmethod
    def checked(cls, labels: Iterable[Label] | None, size: int, kind: str) -> "Labels":
        """The given labels, or 0, 1, 2, ... without any."""
        if labels is None:
            return cls(range(size))
        result = cls(labels.tolist() if hasattr(labels, "tolist") else labels)
        if len(result) != size:
            raise InputError(f"there are {size} {kind}s but {len(result)} {kind} names")
        if len(result.positions) < size:
            ((twice, _),) = Counter(map(str, result)).most_common(1)
            raise InputError(f"two {kind}s are named {twice!r}: give each its own name")
        return result

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each label's index, by its text."""
        return {str(label): index for index, label in enumerate(self)}

    def position(self, label: Label, kind: str) -> int:
        """The index of a label that the user gave."""
        if str(label) not in self.positions:
            raise InputError(f"unknown {kind} {label!r}: use one of {self.preview()}")
        return self.positions[str(label)]

    def preview(self, most: int = 8) -> str:
        """The first few labels, for a message."""
        return ", ".join(map(str, self[:most])) + (", ..." if len(self) > most else "")
