"""Logged episodes that are only features: no states, actions or model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, floats, offsets_of
from safelfd.model.labels import Labels

#: The columns of a table of runs that are not features.
RESERVED = "episode", "step", "outcome"


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Labelled runs, or a candidate's rollouts. Make them with `Runs.of` or a reader.

    Attributes:
        names: the episodes' labels.
        episode: each row's position in `names`, in rising order.
        step: each row's step, from 0 in each episode.
        features: (rows, k), in the user's units.
        succeeded: each episode's label, or None for rollouts.
        preferences: (pairs, 2) positions of a better and a worse episode.
        source: what messages call these runs.
    """

    feature_names: tuple[str, ...]
    names: Labels
    episode: Ints
    step: Ints
    features: Floats
    succeeded: Bools | None = None
    preferences: Ints = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))
    source: str = "the runs"

    def __post_init__(self) -> None:
        for array in (self.episode, self.step, self.features, self.succeeded, self.preferences):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def of(
        cls,
        episodes: Iterable[ArrayLike],
        feature_names: Sequence[str],
        succeeded: ArrayLike | None = None,
    ) -> Self:
        """From one (steps, k) array for each episode. The episodes are named 0, 1, 2, ..."""
        names = tuple(map(str, Labels.checked(feature_names, len(feature_names), "feature")))
        if taken := [name for name in names if name.lower() in RESERVED]:
            raise InputError(f"a feature cannot be named {taken[0]!r}: choose another name")
        arrays = [floats(episode, f"episode {i}") for i, episode in enumerate(episodes)]
        if not arrays or not names:
            raise InputError("runs need at least one episode and one feature")
        for i, array in enumerate(arrays):
            if array.shape[1:] != (len(names),) or not len(array):
                raise InputError(
                    f"episode {i} has shape {array.shape}: give (steps, {len(names)}), with at "
                    "least one step"
                )
        labels = None if succeeded is None else np.array(succeeded)
        if labels is not None and (
            labels.shape != (len(arrays),) or not np.isin(labels, (0, 1)).all()
        ):
            raise InputError(f"succeeded must be True or False for each of {len(arrays)} episodes")
        lengths = list(map(len, arrays))
        return cls(
            names,
            Labels(range(len(arrays))),
            np.repeat(np.arange(len(arrays)), lengths),
            np.concatenate(list(map(np.arange, lengths))),
            np.concatenate(arrays),
            None if labels is None else labels.astype(bool),
        )

    def __len__(self) -> int:
        return len(self.names)

    def preferring(self, pairs: Iterable[tuple[Label, Label]]) -> Self:
        """These runs with preferences: pairs of a better and a worse episode's name."""
        index = [[self.names.position(name, "episode") for name in pair] for pair in pairs]
        if wrong := [pair for pair in index if len(pair) != 2 or pair[0] == pair[1]]:
            named = [self.names[i] for i in wrong[0]]
            raise InputError(f"the preference {named} must name two different episodes")
        return replace(self, preferences=np.array(index, dtype=np.int64).reshape(-1, 2))

    def matched(self, other: "Runs") -> Self:
        """These runs with their features in the other's order."""
        mine, theirs = Labels(self.feature_names), Labels(other.feature_names)
        if mine == theirs:
            return self
        lacks = Labels(repr(name) for name in theirs if name not in mine.positions)
        adds = Labels(repr(name) for name in mine if name not in theirs.positions)
        if lacks or adds:
            faults = [f"{verb} {n.preview()}" for verb, n in (("lack", lacks), ("add", adds)) if n]
            raise InputError(
                f"{self.source}: the feature columns differ from those of {other.source}: they "
                f"{' and '.join(faults)}; give both the same features"
            )
        order = [mine.positions[name] for name in other.feature_names]
        return replace(self, feature_names=other.feature_names, features=self.features[:, order])

    def magnitudes(self) -> Floats:
        """Each feature's largest magnitude in any step."""
        return np.maximum(self.features.max(axis=0), -self.features.min(axis=0))

    def totals(self, discount: float = 1, scale: Floats | float = 1) -> Floats:
        """(episodes, k): the discounted sums of the features, each divided by its `scale`."""
        steps = self.features / scale
        steps *= (discount**self.step)[:, None]
        return np.add.reduceat(steps, offsets_of(self.episode, len(self))[:-1])

    def __repr__(self) -> str:
        features = f"{len(self.feature_names)} features"
        if self.succeeded is None:
            return f"{len(self):,} rollouts of {features}"
        pairs = f", {len(self.preferences):,} preferences" if len(self.preferences) else ""
        return f"{len(self):,} runs of {features} ({self.succeeded.sum():,} successful{pairs})"
