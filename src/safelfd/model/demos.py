"""Demonstrations: whole episodes, partial ones, or loose state-action pairs."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, offsets_of, ranges
from safelfd.model.mdp import MDP
from safelfd.model.steps import StepRows, checked_steps

_COLUMNS = "episode", "step", "pair", "next_state", "terminated", "failed"
_GROUPINGS = "demonstrator", "task"

#: Counts are honoured by repeating episodes, up to this many steps in all.
MAX_REPEATED_STEPS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Demos:
    """Demonstrated decisions, one entry each, sorted by episode and step.

    Build them with `from_episodes`, `from_paths`, `from_pairs`, `read_demos` or `simulate`.
    `len` counts episodes, and indexing selects them: `demos[:2]` is the first two, and
    `demos[[2, 0, 0]]` keeps that order and the repeat.

    Attributes:
        mdp: the problem.
        episode: 0, 1, 2, ... in order of appearance; each loose pair is its own episode.
        step: the decision's place in its episode, from 0.
        pair: the MDP's pair that was taken.
        next_state: its index, or −1 where it was not recorded.
        terminated: whether the episode is known to have ended there; otherwise it was cut short.
        failed: whether the decision's episode is a failure.
        names: each episode's label.
        loose: whether these are loose pairs, which say nothing about trajectories.
        demonstrator: each episode's demonstrator, or None if no episode names one. Among
            episodes that do, one that does not has None.
        task: each episode's task, in the same way.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
        >>> runs = [([0, 1, 2], ["right", "right"]), ([1, 2], ["right"])]
        >>> demos = sl.Demos.from_episodes(mdp, runs, demonstrator=["a", "b"])
        >>> demos[[1, 0, 0]].demonstrator
        ('b', 'a', 'a')
    """

    mdp: MDP
    episode: Ints
    step: Ints
    pair: Ints
    next_state: Ints
    terminated: Bools
    failed: Bools
    names: tuple[Label, ...]
    loose: bool = False
    demonstrator: tuple[Label, ...] | None = None
    task: tuple[Label, ...] | None = None

    @classmethod
    def from_rows(
        cls, mdp: MDP, rows: StepRows, locate: Callable[[int], str] = "row {}".format
    ) -> "Demos":
        """Validate indexed rows against the MDP. `locate` names a row in an error."""
        columns, kept = checked_steps(mdp, rows, locate)
        return cls(
            mdp,
            *columns,
            names=_picked(rows.names, kept) or tuple(kept.tolist()),
            loose=rows.episode is None,
            demonstrator=_picked(rows.demonstrator, kept),
            task=_picked(rows.task, kept),
        )

    @classmethod
    def from_episodes(
        cls,
        mdp: MDP,
        episodes: Iterable[tuple[Sequence[Label], Sequence[Label]]],
        failed: ArrayLike = False,
        *,
        demonstrator: Label | Sequence[Label] = None,
        task: Label | Sequence[Label] = None,
    ) -> "Demos":
        """Whole or partial episodes.

        Args:
            mdp: the problem, whose labels are used.
            episodes: for each, `(states, actions)`, with T or T + 1 states for T actions.
            failed: whether they are failures: one value for all episodes, or one for each.
            demonstrator: who made them, in the same way.
            task: their goals on a map, in the same way.

        Returns:
            The demonstrations, named 0, 1, 2, ...

        Raises:
            InputError: for an unknown label, or a step that the problem rules out.
        """
        state: list[int] = []
        action: list[int] = []
        lengths = []
        for number, (states, actions) in enumerate(episodes):
            spare = len(states) - len(actions)
            if spare not in (0, 1):
                raise InputError(
                    f"episode {number} has {len(states)} states and {len(actions)} actions: "
                    "give as many states as actions, or one more"
                )
            state += [mdp.states.position(label, "state") for label in states]
            action += [mdp.actions.position(label, "action") for label in actions] + [-1] * spare
            lengths.append(len(states))
        flags = np.asarray(failed)
        if flags.dtype.kind not in "bi" or flags.shape not in ((), (len(lengths),)):
            raise InputError("failed must be True or False, once or for each episode")
        episode = np.repeat(np.arange(len(lengths)), lengths)
        flags = np.broadcast_to(flags.astype(bool), len(lengths))[episode]
        rows = StepRows(
            np.array(state, int),
            np.array(action, int),
            episode,
            failed=flags,
            demonstrator=_for_each(demonstrator, len(lengths), "demonstrator"),
            task=_for_each(task, len(lengths), "task"),
        )
        return cls.from_rows(mdp, rows, _locator(episode))

    @classmethod
    def from_paths(cls, mdp: MDP, paths: Iterable[Sequence[Label]]) -> "Demos":
        """Episodes given as states alone.

        Args:
            mdp: the problem, whose labels are used.
            paths: the states of each episode.

        Returns:
            The demonstrations, with the actions that the dynamics imply.

        Raises:
            InputError: if no action makes a move, or several different ones can.
        """
        index = [[mdp.states.position(label, "state") for label in path] for path in paths]
        episode = np.repeat(np.arange(len(index)), list(map(len, index)))
        rows = StepRows(np.array([*chain(*index)], int), None, episode)
        return cls.from_rows(mdp, rows, _locator(episode))

    @classmethod
    def from_pairs(cls, mdp: MDP, pairs: Iterable[tuple[Label, Label]]) -> "Demos":
        """Loose decisions, which say nothing about trajectories.

        Args:
            mdp: the problem, whose labels are used.
            pairs: each `(state, action)`.

        Returns:
            The demonstrations, with one episode for each pair.

        Raises:
            InputError: for an unknown label, an unavailable action, or a problem with a horizon.
        """
        index = [
            (mdp.states.position(s, "state"), mdp.actions.position(a, "action")) for s, a in pairs
        ]
        state, action = np.array(index, dtype=np.int64).reshape(-1, 2).T
        return cls.from_rows(mdp, StepRows(state, action), "pair {}".format)

    @property
    def state(self) -> Ints:
        """The index of each decision's state."""
        return self.mdp.pair_state[self.pair]

    @property
    def action(self) -> Ints:
        """The index of each decision's action."""
        return self.mdp.pair_action[self.pair]

    @property
    def n_steps(self) -> int:
        """The number of decisions."""
        return len(self.pair)

    @property
    def offsets(self) -> Ints:
        """Episode i owns the entries `offsets[i]:offsets[i + 1]`."""
        return offsets_of(self.episode, len(self))

    @property
    def successes(self) -> "Demos":
        """The episodes that did not fail."""
        return self._keep(~self.failed)

    @property
    def failures(self) -> "Demos":
        """The episodes that failed."""
        return self._keep(self.failed)

    @property
    def decision(self) -> Ints:
        """What each entry decided: its pair, plus step · pairs if there is a horizon."""
        return self.pair + self.step * self.mdp.n_pairs if self.mdp.horizon else self.pair

    def distinct(self) -> "Demos":
        """Each decision once for each outcome, demonstrator and task, as loose pairs.

        This is how the paper counts them.
        """
        key = self.decision * 2 + self.failed
        for labels in filter(None, (self.demonstrator, self.task)):
            group = np.unique(list(map(str, labels)), return_inverse=True)[1]
            key = np.unique(key, return_inverse=True)[1] * len(self) + group[self.episode]
        keep = np.zeros(self.n_steps, dtype=bool)
        keep[np.unique(key, return_index=True)[1]] = True
        return replace(self._keep(keep), loose=True)

    def repeated(self, counts: ArrayLike) -> "Demos":
        """Each episode or loose pair as often as its count says: frequency weights."""
        times = np.asarray(counts)
        if times.shape != (len(self),) or (times < 0).any() or (times % 1).any() or not times.any():
            raise InputError(
                f"give {len(self):,} counts, one an episode: whole numbers from 0, not all 0"
            )
        if (steps := np.diff(self.offsets) @ times.astype(float)) > MAX_REPEATED_STEPS:
            raise InputError(
                f"the counts come to {steps:,.0f} steps, past the limit of "
                f"{MAX_REPEATED_STEPS:,}: divide them all by one number"
            )
        return self[np.repeat(np.arange(len(self)), times.astype(np.int64))]

    def feature_counts(self) -> Floats:
        """Each episode's discounted features, (episodes, k), from its own first step.

        A terminal state's features count as observed, or in expectation without a next state.
        """
        mdp, begin = self.mdp, self.offsets[:-1]
        features = mdp.features[self.pair]
        if mdp.arrival_features.any():
            known = np.flatnonzero(self.next_state >= 0)
            pair, arrived = self.pair[known], self.next_state[known]
            collected = mdp.transitions[pair, arrived] > 0 if len(known) else np.zeros(0)
            arrival = mdp.arrival_features[arrived] * collected[:, None]
            features[known] = mdp.step_features[pair] + mdp.discount * arrival
        features *= (mdp.discount ** (self.step - self.step[begin][self.episode]))[:, None]
        return np.add.reduceat(features, begin)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, episodes: int | slice | ArrayLike) -> "Demos":
        chosen = np.atleast_1d(np.arange(len(self))[episodes])  # type: ignore[index]
        begin, end = self.offsets[chosen], self.offsets[chosen + 1]
        return self._take(
            ranges(begin, end), np.repeat(np.arange(len(chosen)), end - begin), chosen
        )

    def __add__(self, other: "Demos") -> "Demos":
        self.mdp.check_same(other.mdp, "the second set of demonstrations")
        other = replace(other, episode=other.episode + len(self))
        columns: dict[str, Any] = {
            c: np.concatenate([getattr(self, c), getattr(other, c)]) for c in _COLUMNS
        }
        for name in _GROUPINGS:
            own, added = getattr(self, name), getattr(other, name)
            if own or added:
                columns[name] = (own or (None,) * len(self)) + (added or (None,) * len(other))
        names = self.names + other.names
        if len(set(map(str, names))) < len(names):
            names = tuple(range(len(names)))
        return replace(self, names=names, loose=self.loose or other.loose, **columns)

    def __repr__(self) -> str:
        if self.loose:
            return f"Demos({self.n_steps} loose pairs, {self.failed.sum()} failed)"
        return f"Demos({len(self)} episodes, {len(self.failures)} failed, {self.n_steps} steps)"

    def _keep(self, mask: Bools) -> "Demos":
        if mask.all():
            return self
        kept, episode = np.unique(self.episode[mask], return_inverse=True)
        return self._take(mask, episode, kept)

    def _take(self, entries: Ints | Bools, episode: Ints, source: Ints) -> "Demos":
        """These entries, renumbered as `episode`, whose episode i was `source[i]`."""
        columns: dict[str, Any] = {name: getattr(self, name)[entries] for name in _COLUMNS[1:]}
        columns |= {name: _picked(getattr(self, name), source) for name in _GROUPINGS}
        names = _picked(self.names, source) or ()
        if not self.loose and np.bincount(source).max(initial=0) > 1:
            names = _numbered(names)
        return replace(self, episode=episode, names=names, **columns)


def _locator(episode: Ints) -> Callable[[int], str]:
    return lambda i: f"episode {episode[i]}, step {i - np.argmax(episode == episode[i])}"


def _picked(labels: Sequence[Label] | None, index: Ints) -> tuple[Label, ...] | None:
    return None if labels is None else tuple(map(labels.__getitem__, index.tolist()))


def _numbered(names: tuple[Label, ...]) -> tuple[Label, ...]:
    """With `a, a` as `a, a#2`, so that a repeated episode is written as one of its own."""
    seen, result = Counter[Label](), []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return tuple(result if len(set(result)) == len(result) else range(len(result)))


def _for_each(given: Any, size: int, name: str) -> list[Label] | None:
    if given is None:
        return None
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given] * size
    labels = [label.item() if isinstance(label, np.generic) else label for label in given]
    if len(labels) != size:
        raise InputError(f"{name} has {len(labels)} labels: give one, or one for each episode")
    return labels
