"""Raw episodes: the states and actions as they were recorded, with no model and no features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Ints, Label, first, ranges
from safelfd.model.labels import Labels

#: One row a frame, in single precision if it was recorded so and in double precision otherwise.
Frames = NDArray[np.floating[Any]]


class Episode(NamedTuple):
    """Views of one episode's T states and T actions, and the state after them if recorded."""

    id: Label
    states: Frames
    actions: Frames
    final_state: Frames | None


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes laid end to end. Build them with `read_episodes` or `Episodes.from_arrays`.

    `episodes[i]` is the i-th `Episode`. A slice, a Boolean mask or an array of positions gives
    `Episodes`, and `episodes.select(ids)` picks by id. The arrays are read-only.

    Attributes:
        ids: each episode's id in its data set.
        offsets: episode i has the rows from `offsets[i]` up to `offsets[i + 1]`, at least one.
        states, actions: one row a frame: the state, and the action that was taken in it.
        state_names, action_names: their columns. A column of text has become one indicator for
            each value, named `column=value`.
        final_states: the state after each episode's last action; NaN where it was not recorded.
        succeeded, failed: each episode's outcome. Both are false where it is not known.
        terminated: whether each episode ended by itself, or None if the data do not say.
        tasks, operators: one for each episode (None where unknown), or None if the data have none.
        features, feature_names: the user's own features, one row a frame, if any were named.
        source: the file or folder, for messages.
        format: "lerobot", "robomimic", "minari" or "table".
        notes: what the reader left out or assumed. It also issued each as an `InputWarning`.

    Raises:
        InputError: if the shapes disagree, an episode is empty or a number is not finite.

    Examples:
        >>> import safelfd as sl
        >>> episodes = sl.Episodes.from_arrays([[0, 1, 3], [0, 2]], [[1, 2], [2]])
        >>> episodes.lengths.tolist(), episodes.last_states.tolist()
        ([2, 1], [[3.0], [2.0]])
    """

    ids: Labels
    offsets: Ints
    states: Frames
    actions: Frames
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    final_states: Frames
    succeeded: Bools
    failed: Bools
    terminated: Bools | None = None
    tasks: tuple[Label | None, ...] | None = None
    operators: tuple[Label | None, ...] | None = None
    features: Frames | None = None
    feature_names: tuple[str, ...] = ()
    source: str = "the episodes"
    format: str = "table"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.offsets) - 1
        if count < 1:
            raise InputError(f"{self.source}: there are no episodes: give at least one")
        object.__setattr__(self, "ids", Labels.checked(self.ids, count, "episode"))
        self._freeze("offsets", np.int64, (count + 1,))
        if self.offsets[0] or (self.lengths < 1).any():
            raise InputError(f"{self.source}: every episode needs at least one action")
        for name in ("states", "actions", "features"):
            if (values := getattr(self, name)) is not None:
                columns = getattr(self, f"{name[:-1]}_names")
                dtype = np.float32 if np.asarray(values).dtype == np.float32 else np.float64
                self._freeze(name, dtype, (int(self.offsets[-1]), len(columns)))
                self._refuse_gaps(getattr(self, name), columns)
        self._freeze("final_states", self.states.dtype, (count, len(self.state_names)))
        if not (np.isfinite(self.final_states).all(1) | np.isnan(self.final_states).all(1)).all():
            raise InputError(f"{self.source}: a final state is not finite: give finite numbers")
        for name in ("succeeded", "failed", "terminated"):
            if getattr(self, name) is not None:
                self._freeze(name, np.bool_, (count,))
        for name in ("tasks", "operators"):
            if (labels := getattr(self, name)) is not None and len(labels) != count:
                raise InputError(f"{self.source}: there are {len(labels)} {name}: give {count}")

    @classmethod
    def from_arrays(
        cls,
        states: Sequence[ArrayLike],
        actions: Sequence[ArrayLike],
        *,
        ids: Iterable[Label] | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        terminated: ArrayLike | None = None,
        succeeded: Sequence[bool | None] | None = None,
        operators: Sequence[str | None] | None = None,
    ) -> "Episodes":
        """Episodes from one array of states and one of actions for each.

        Args:
            states: for an episode of T actions, T states or T + 1. Further axes are flattened.
            actions: each episode's T actions.
            ids: by default 0, 1, 2, ...
            state_names: by default `state_0, ...`.
            action_names: by default `action_0, ...`.
            terminated: whether each episode ended by itself.
            succeeded: each episode's outcome, with None where it is not known.
            operators: who recorded each episode.

        Returns:
            The episodes, which hold copies of the arrays.

        Raises:
            InputError: if lengths or widths disagree, or a number is not finite.
        """
        seen, done = _matrices(states, "states"), _matrices(actions, "actions")
        if len(seen) != len(done):
            raise InputError(f"{len(seen)} episodes have states but {len(done)} have actions")
        final = np.full((len(seen), seen[0].shape[1]), np.nan)
        for number, (x, u) in enumerate(zip(seen, done, strict=True)):
            if len(x) - len(u) not in (0, 1):
                raise InputError(
                    f"episode {number} has {len(x)} states and {len(u)} actions: give as many "
                    "states as actions, or one more"
                )
            if len(x) > len(u):
                final[number] = x[-1]
        outcomes = [None] * len(seen) if succeeded is None else list(succeeded)
        return cls(
            Labels.checked(ids, len(seen), "episode"),
            np.cumsum([0, *map(len, done)]),
            np.concatenate([x[: len(u)] for x, u in zip(seen, done, strict=True)]),
            np.concatenate(done),
            _names(state_names, "state", seen[0].shape[1]),
            _names(action_names, "action", done[0].shape[1]),
            final,
            np.array([said is not None and bool(said) for said in outcomes]),
            np.array([said is not None and not said for said in outcomes]),
            None if terminated is None else np.array(terminated),
            operators=None if operators is None else tuple(operators),
        )

    @property
    def lengths(self) -> Ints:
        """The number of actions in each episode."""
        return np.diff(self.offsets)

    @property
    def labelled(self) -> Bools:
        """Which episodes have a known outcome."""
        return self.succeeded | self.failed

    @property
    def last_states(self) -> Frames:
        """Each episode's final state where it was recorded, and otherwise its last frame's."""
        last = self.states[self.offsets[1:] - 1]
        return np.where(np.isnan(self.final_states), last, self.final_states)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Episode]:
        return map(self.episode, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return self.episode(int(index)) if isinstance(index, int | np.integer) else self.take(index)

    def __repr__(self) -> str:
        return (
            f"Episodes({len(self):,} episodes, {len(self.states):,} frames, "
            f"{len(self.state_names)} state and {len(self.action_names)} action columns)"
        )

    def episode(self, position: int) -> Episode:
        """The episode at a position."""
        position = range(len(self))[position]
        rows, final = slice(*self.offsets[position : position + 2]), self.final_states[position]
        recorded = None if np.isnan(final).all() else final
        return Episode(self.ids[position], self.states[rows], self.actions[rows], recorded)

    def take(self, index: slice | Sequence[int] | NDArray[Any]) -> "Episodes":
        """The episodes at distinct positions, in a slice, or under a Boolean mask."""
        chosen = np.arange(len(self))[index]
        rows = ranges(self.offsets[chosen], self.offsets[chosen + 1])
        parts: dict[str, Any] = {"offsets": np.cumsum([0, *self.lengths[chosen]])}
        for name in ("states", "actions", "features"):
            if (values := getattr(self, name)) is not None:
                parts[name] = values[rows]
        for name in ("final_states", "succeeded", "failed", "terminated"):
            if (values := getattr(self, name)) is not None:
                parts[name] = values[chosen]
        for name in ("ids", "tasks", "operators"):
            if (labels := getattr(self, name)) is not None:
                parts[name] = tuple(labels[position] for position in chosen)
        return replace(self, **parts)

    def select(self, ids: Iterable[Label]) -> "Episodes":
        """The episodes with these ids, in this order."""
        return self.take([self.ids.position(label, "episode") for label in ids])

    def of_one_task(self) -> "Episodes":
        """These episodes, for a method that pools them. Several tasks are an `InputError`."""
        refuse_several_tasks(self.source, self.tasks or ())
        return self

    def _freeze(self, name: str, dtype: Any, shape: tuple[int, ...]) -> None:
        array = np.ascontiguousarray(getattr(self, name), dtype).view()
        if array.shape != shape:
            raise InputError(f"{self.source}: {name} has the shape {array.shape}: give {shape}")
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    def _refuse_gaps(self, values: Frames, names: Sequence[str]) -> None:
        # The extremes show NaN and infinity without a mask the size of the data.
        if values.size and not np.isfinite([values.min(), values.max()]).all():
            row, column = divmod(first(~np.isfinite(values).ravel()) or 0, len(names))
            position = int(np.searchsorted(self.offsets, row, "right")) - 1
            raise InputError(
                f"{self.source}: {names[column]} is {values[row, column]} at frame "
                f"{row - self.offsets[position]} of episode {self.ids[position]}: "
                "give finite numbers"
            )


def refuse_several_tasks(name: str, tasks: Iterable[Label | None]) -> None:
    """Raise if episodes of different tasks would be taken for one."""
    if len(distinct := dict.fromkeys(task for task in tasks if task is not None)) > 1:
        raise InputError(
            f"{name} has {len(distinct)} tasks ({Labels(map(repr, distinct)).preview()}): choose "
            "one by some of its words (--task), or pool them with --task all"
        )


def _matrices(arrays: Sequence[ArrayLike], name: str) -> list[Frames]:
    """Each episode's array with one row a frame."""
    matrices: list[Frames] = []
    for number, values in enumerate(arrays):
        try:
            array = np.asarray(values)
            array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
            matrices.append(array.reshape(len(array), -1))
        except (TypeError, ValueError):
            raise InputError(
                f"the {name} of episode {number} must be numbers, with at least one row"
            ) from None
        if matrices[-1].shape[1] != matrices[0].shape[1]:
            raise InputError(f"the {name} of episodes 0 and {number} differ in width")
    if not matrices:
        raise InputError("there are no episodes: give at least one")
    return matrices


def _names(given: Sequence[str] | None, role: str, width: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"{role}_{i}" for i in range(width))
    return tuple(map(str, Labels.checked(given, width, f"{role} column")))
