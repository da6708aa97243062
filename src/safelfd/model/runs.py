"""Episodes as `assess` sees them: named features, raw states and actions, or both."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, floats, offsets_of
from safelfd.model.episodes import Episodes
from safelfd.model.labels import Labels

#: The columns of a table of runs that are not features.
RESERVED = "episode", "step", "outcome"


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Labelled runs, or a candidate's rollouts. Make them with `Runs.of` or a reader.

    Attributes:
        feature_names: the named features.
        names: the episodes' labels.
        episode: each row's position in `names`, in rising order.
        step: each row's step, from 0 in each episode.
        features: (rows, k), in the user's units.
        succeeded: each episode's label, or None if none has one.
        preferences: (pairs, 2) positions of a better and a worse episode.
        source: what messages call these runs.
        unknown: the episodes that have no label, if only some have; `succeeded` is false there.
        raw: the same episodes' states and actions, if they were recorded.

    Examples:
        >>> import safelfd as sl
        >>> sl.Runs.of([[[1, 0], [2, 1]], [[0, 3]]], ["progress", "spill"], [True, False]).totals()
        array([[3., 1.],
               [0., 3.]])
    """

    feature_names: tuple[str, ...]
    names: Labels
    episode: Ints
    step: Ints
    features: Floats
    succeeded: Bools | None = None
    preferences: Ints = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))
    source: str = "the runs"
    unknown: Bools | None = None
    raw: Episodes | None = None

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
        """Runs from arrays of named features.

        Args:
            episodes: one (steps, k) array for each.
            feature_names: the k names.
            succeeded: the label of each episode, if they have any.

        Returns:
            The runs, named 0, 1, 2, ...

        Raises:
            InputError: if the shapes disagree, or a number is not finite.
        """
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

    @classmethod
    def from_episodes(cls, episodes: Episodes) -> Self:
        """Raw episodes of one task, with their outcomes and any named features."""
        raw, labelled = episodes.of_one_task(), episodes.labelled
        episode = np.repeat(np.arange(len(raw)), raw.lengths)
        return cls(
            raw.feature_names,
            raw.ids,
            episode,
            np.arange(len(episode)) - raw.offsets[episode],
            np.zeros((len(episode), 0)) if raw.features is None else raw.features.astype(float),
            raw.succeeded if labelled.any() else None,
            source=raw.source,
            unknown=None if labelled.all() or not labelled.any() else ~labelled,
            raw=raw,
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def offsets(self) -> Ints:
        """Episode i has the rows from `offsets[i]` up to `offsets[i + 1]`."""
        return offsets_of(self.episode, len(self))

    @property
    def lengths(self) -> Ints:
        """The number of steps in each episode."""
        return self.step[self.offsets[1:] - 1] + 1

    @property
    def labelled(self) -> Bools:
        """Which episodes have a known outcome."""
        if self.unknown is None:
            return np.full(len(self), self.succeeded is not None)
        return ~self.unknown

    @property
    def failed(self) -> Bools:
        """The episodes that are known to have failed."""
        return self.labelled if self.succeeded is None else self.labelled & ~self.succeeded

    def preferring(self, pairs: Iterable[tuple[Label, Label]]) -> Self:
        """These runs with preferences: pairs of a better and a worse episode's name."""
        return replace(self, preferences=preference_rows(self.names, pairs))

    def matched(self, other: "Runs") -> Self:
        """These runs with the other's columns, in the other's order."""
        if other.raw and not self.raw:
            raise InputError(
                f"{self.source}: there are only named features, but {other.source} has states and "
                "actions: give both the same columns"
            )
        if self.raw and not other.raw and not self.feature_names:
            raise InputError(
                f"{self.source}: there are states and actions, but {other.source} has only named "
                "features: give both the same columns"
            )
        features = self._arranged(self.features, self.feature_names, other.feature_names, "feature")
        raw, like = self.raw, other.raw
        if raw and like:
            states = raw.state_names, like.state_names, "state"
            raw = replace(
                raw,
                states=self._arranged(raw.states, *states),
                final_states=np.where(
                    np.isnan(raw.final_states[:, :1]),
                    np.nan,
                    self._arranged(raw.final_states, *states),
                ),
                actions=self._arranged(raw.actions, raw.action_names, like.action_names, "action"),
                state_names=like.state_names,
                action_names=like.action_names,
            )
        return replace(
            self, feature_names=other.feature_names, features=features, raw=raw if like else None
        )

    def _arranged(self, values: Any, own: Sequence[str], wanted: Sequence[str], role: str) -> Any:
        """Columns match by name, or by position where one side has only numbered them.

        An indicator `column=value` that is absent is 0. One that is new shows as none being 1.
        """
        numbered = [f"{role}_{i}" for i in range(len(own))], [role]
        unnamed = role != "feature" and set(own) != set(wanted) and len(own) == len(wanted)
        if own == wanted or (unnamed and (list(own) in numbered or list(wanted) in numbered)):
            return values
        mine, theirs = ([name.partition("=")[0] or name for name in n] for n in (own, wanted))
        lacks = Labels(repr(name) for name in dict.fromkeys(theirs) if name not in mine)
        adds = Labels(repr(name) for name in dict.fromkeys(mine) if name not in theirs)
        if lacks or adds:
            faults = [f"{verb} {n.preview()}" for verb, n in (("lack", lacks), ("add", adds)) if n]
            raise InputError(
                f"{self.source}: the {role} columns differ from those of the demonstrations: they "
                f"{' and '.join(faults)}; give both the same {role}s"
            )
        positions = Labels(own).positions
        arranged = values[:, [positions.get(name, 0) for name in wanted]]
        arranged[:, [name not in positions for name in wanted]] = 0
        return arranged

    def magnitudes(self) -> Floats:
        """Each feature's largest magnitude in any step."""
        return np.maximum(self.features.max(axis=0), -self.features.min(axis=0))

    def totals(self, discount: float = 1) -> Floats:
        """(episodes, k): the discounted sums of the features."""
        return np.add.reduceat(self.features * (discount**self.step)[:, None], self.offsets[:-1])

    def __repr__(self) -> str:
        parts = [f"{len(self.feature_names)} features"] * bool(self.feature_names)
        if raw := self.raw:
            parts.insert(
                0, f"{len(raw.state_names)} state and {len(raw.action_names)} action columns"
            )
        features = ", and ".join(parts)
        pairs = f", {len(self.preferences):,} preferences" if len(self.preferences) else ""
        if self.succeeded is None:
            return f"{len(self):,} episodes of {features}{pairs}"
        return f"{len(self):,} runs of {features} ({self.succeeded.sum():,} successful{pairs})"


def preference_rows(names: Labels, pairs: Iterable[tuple[Label, Label]]) -> Ints:
    """(pairs, 2) positions of the episodes that each pair names."""
    index = [[names.position(name, "episode") for name in pair] for pair in pairs]
    if wrong := [pair for pair in index if len(pair) != 2 or pair[0] == pair[1]]:
        named = [names[i] for i in wrong[0]]
        raise InputError(f"the preference {named} must name two different episodes")
    return np.array(index, dtype=np.int64).reshape(-1, 2)
