"""Demonstrations: whole episodes, partial ones, or loose state-action pairs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, offsets_of
from safelfd.model.mdp import MDP
from safelfd.model.steps import StepRows, checked_steps

_COLUMNS = "episode", "step", "pair", "next_state", "terminated", "failed"


@dataclass(frozen=True, eq=False, repr=False)
class Demos:
    """Demonstrated decisions, one entry each, sorted by episode and step.

    Build them with `from_episodes`, `from_pairs`, `read_demos` or `simulate`. `len` counts
    episodes, and indexing selects them: `demos[:2]` is the first two.

    Attributes:
        episode: 0, 1, 2, ... in order of appearance; each loose pair is its own episode.
        pair: the MDP's pair that was taken.
        next_state: its index, or −1 where it was not recorded.
        terminated: whether the episode is known to have ended there; otherwise it was cut short.
        names: each episode's label.
        loose: whether these are loose pairs, which say nothing about trajectories.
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

    @classmethod
    def from_rows(
        cls, mdp: MDP, rows: StepRows, locate: Callable[[int], str] = "row {}".format
    ) -> "Demos":
        """Validate indexed rows against the MDP. `locate` names a row in an error."""
        columns, names = checked_steps(mdp, rows, locate)
        return cls(mdp, *columns, names=names, loose=rows.episode is None)

    @classmethod
    def from_episodes(
        cls,
        mdp: MDP,
        episodes: Iterable[tuple[Sequence[Label], Sequence[Label]]],
        failed: ArrayLike = False,
    ) -> "Demos":
        """From `(states, actions)` labels, with T or T + 1 states for T actions.

        `failed` is one flag for all episodes, or one for each.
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
        rows = StepRows(np.array(state, int), np.array(action, int), episode, failed=flags)
        return cls.from_rows(
            mdp,
            rows,
            lambda i: f"episode {episode[i]}, step {i - np.argmax(episode == episode[i])}",
        )

    @classmethod
    def from_pairs(cls, mdp: MDP, pairs: Iterable[tuple[Label, Label]]) -> "Demos":
        """From loose `(state, action)` labels."""
        index = [
            (mdp.states.position(s, "state"), mdp.actions.position(a, "action")) for s, a in pairs
        ]
        state, action = np.array(index, dtype=np.int64).reshape(-1, 2).T
        return cls.from_rows(mdp, StepRows(state, action), "pair {}".format)

    @property
    def state(self) -> Ints:
        return self.mdp.pair_state[self.pair]

    @property
    def action(self) -> Ints:
        return self.mdp.pair_action[self.pair]

    @property
    def n_steps(self) -> int:
        return len(self.pair)

    @property
    def offsets(self) -> Ints:
        """Episode i owns the entries `offsets[i]:offsets[i + 1]`."""
        return offsets_of(self.episode, len(self))

    @property
    def successes(self) -> "Demos":
        return self._keep(~self.failed)

    @property
    def failures(self) -> "Demos":
        return self._keep(self.failed)

    @property
    def decision(self) -> Ints:
        """What each entry decided: its pair, plus step · pairs if there is a horizon."""
        return self.pair + self.step * self.mdp.n_pairs if self.mdp.horizon else self.pair

    def distinct(self) -> "Demos":
        """Each decision once for each outcome, as loose pairs: how the paper counts them."""
        keep = np.zeros(self.n_steps, dtype=bool)
        keep[np.unique(self.decision * 2 + self.failed, return_index=True)[1]] = True
        return replace(self._keep(keep), loose=True)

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
        chosen = np.zeros(len(self), dtype=bool)
        chosen[episodes] = True  # type: ignore[index]
        return self._keep(chosen[self.episode])

    def __add__(self, other: "Demos") -> "Demos":
        self.mdp.check_same(other.mdp, "the second set of demonstrations")
        other = replace(other, episode=other.episode + len(self))
        columns: dict[str, Any] = {
            c: np.concatenate([getattr(self, c), getattr(other, c)]) for c in _COLUMNS
        }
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
        columns = {name: getattr(self, name)[mask] for name in _COLUMNS}
        kept, columns["episode"] = np.unique(columns["episode"], return_inverse=True)
        return replace(self, names=tuple(self.names[i] for i in kept), **columns)
