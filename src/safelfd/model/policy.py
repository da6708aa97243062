"""Deterministic, stochastic and time-dependent policies, in one form."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from safelfd.errors import InputError, LocatedError
from safelfd.model.arrays import ROUNDING, Bools, Floats, Ints, Label, first, floats
from safelfd.model.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """The probability of each action in each state.

    Build one with `from_actions`, `from_table`, `uniform` or `read_policy`.

    Attributes:
        mdp: the problem.
        probabilities: for each of its state-action pairs: (1, pairs), or (horizon, pairs) when the
            policy depends on the step. States that the policy cannot reach may have all zeros.

    Raises:
        InputError: if a state's probabilities do not sum to 1, or a reachable state has no action.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> sl.Policy.from_actions(mdp, {0: "right", 1: "right"}).action_probabilities(0)
        {'right': 1.0}
    """

    mdp: MDP
    probabilities: Floats

    def __post_init__(self) -> None:
        mdp = self.mdp
        table = np.atleast_2d(floats(self.probabilities, "the policy"))
        if table.shape not in ((1, mdp.n_pairs), (mdp.horizon, mdp.n_pairs)):
            raise InputError(
                f"the policy has shape {table.shape}: give one probability for each of the "
                f"{mdp.n_pairs} pairs, once or for each step of the horizon"
            )
        if (pair := first((table < 0).any(axis=0))) is not None:
            raise InputError(f"the policy's probability for {mdp.describe_pair(pair)} is negative")
        given = np.empty((len(table), mdp.n_states), dtype=bool)
        for step, row in enumerate(table):
            total = mdp.by_state @ row
            given[step] = total > 0
            if (state := first(given[step] & (np.abs(total - 1) > ROUNDING))) is not None:
                raise LocatedError(
                    f"the policy's probabilities in state {mdp.states[state]!r} sum to "
                    f"{total[state]:.6g}: make them sum to 1",
                    "policy",
                    state,
                    step=step,
                )
            row /= np.where(given[step], total, 1)[mdp.pair_state]
        table.flags.writeable = False
        object.__setattr__(self, "probabilities", table)
        self._check_covers(~(given | mdp.terminal))

    @classmethod
    def from_pairs(cls, mdp: MDP, chosen: Ints) -> "Policy":
        """The deterministic policy that takes these pairs: one list, or one for each step."""
        chosen = np.atleast_2d(chosen)
        table = np.zeros((len(chosen), mdp.n_pairs))
        np.put_along_axis(table, chosen, 1.0, axis=1)
        return cls(mdp, table)

    @classmethod
    def from_actions(cls, mdp: MDP, actions: Mapping[Label, Label] | ArrayLike) -> "Policy":
        """A deterministic policy.

        Args:
            mdp: the problem.
            actions: `{state: action}` labels, or action indices of shape (S,) or (horizon, S).

        Returns:
            The policy.

        Raises:
            InputError: for an unavailable action, or a reachable state with none.
        """
        if isinstance(actions, Mapping):
            index = np.full(mdp.n_states, -1)
            for state, action in actions.items():
                index[mdp.states.position(state, "state")] = mdp.actions.position(action, "action")
        else:
            index = np.asarray(actions)
        if (
            index.shape[-1:] != (mdp.n_states,)
            or not np.isin(index, range(-1, mdp.n_actions)).all()
        ):
            raise InputError(
                f"give each of {mdp.n_states} states an action index below {mdp.n_actions}"
            )
        return cls.from_table(mdp, index[..., None] == np.arange(mdp.n_actions))

    @classmethod
    def from_table(cls, mdp: MDP, table: ArrayLike) -> "Policy":
        """A stochastic policy.

        Args:
            mdp: the problem.
            table: probabilities (S, A) or (horizon, S, A). Terminal states' rows are ignored.

        Returns:
            The policy.

        Raises:
            InputError: as `from_actions` does, or if a row does not sum to 1.
        """
        array = floats(table, "the policy")
        shape = mdp.n_states, mdp.n_actions
        if array.shape[-2:] != shape or array.ndim > 3:
            raise InputError(
                f"the policy has shape {array.shape}: give {shape}, or one for each step"
            )
        stray = array.reshape(-1, *shape).any(axis=0) & ~mdp.terminal[:, None]
        stray[mdp.pair_state, mdp.pair_action] = False
        if stray.any():
            state, action = np.argwhere(stray)[0]
            raise InputError(
                f"the policy takes action {mdp.actions[action]!r} in state {mdp.states[state]!r}, "
                "where it is unavailable: choose an action that has transitions there"
            )
        return cls(mdp, array[..., mdp.pair_state, mdp.pair_action])

    @classmethod
    def uniform(cls, mdp: MDP) -> "Policy":
        """Every available action with the same probability."""
        return cls(mdp, 1 / np.diff(mdp.offsets)[mdp.pair_state])

    @classmethod
    def proportional(cls, mdp: MDP, odds: Floats) -> "Policy":
        """Each state's pairs in proportion to their `odds`: one row, or one for each step."""
        return cls(mdp, odds / mdp.sum_by_state(odds)[..., mdp.pair_state])

    @property
    def stationary(self) -> bool:
        """Whether it acts in the same way at every step."""
        return len(self.probabilities) == 1

    @property
    def deterministic(self) -> bool:
        """Whether it takes one action in each state."""
        return bool(np.isin(self.probabilities, (0, 1)).all())

    def at(self, step: int) -> Floats:
        """The probability of each pair at a step."""
        return self.probabilities[0 if self.stationary else step]

    def completed(self) -> "Policy":
        """The same policy, acting at random in the states that it leaves out."""
        given = self.mdp.sum_by_state(self.probabilities)[:, self.mdp.pair_state] > 0
        if given.all():
            return self
        return Policy(self.mdp, np.where(given, self.probabilities, self.uniform(self.mdp).at(0)))

    def action_probabilities(self, state: Label, step: int = 0) -> dict[Label, float]:
        """The actions that the policy may take in a state, by label."""
        mdp, row = self.mdp, self.at(step)
        index = mdp.states.position(state, "state")
        pairs = range(mdp.offsets[index], mdp.offsets[index + 1])
        return {mdp.actions[mdp.pair_action[p]]: float(row[p]) for p in pairs if row[p]}

    def table(self, step: int = 0) -> Floats:
        """The dense (S, A) probabilities at a step."""
        table = np.zeros((self.mdp.n_states, self.mdp.n_actions))
        table[self.mdp.pair_state, self.mdp.pair_action] = self.at(step)
        return table

    def choices(self, step: int = 0) -> sparse.csr_array:
        """The sparse (S, pairs) probabilities at a step."""
        mdp, row = self.mdp, self.at(step)
        taken = np.flatnonzero(row)
        parts = row[taken], taken, np.searchsorted(taken, mdp.offsets)
        return sparse.csr_array(parts, shape=(mdp.n_states, mdp.n_pairs))

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "stochastic"
        return (
            f"Policy({kind}, {'stationary' if self.stationary else 'time-dependent'}, {self.mdp})"
        )

    def _check_covers(self, missing: Bools) -> None:
        if not missing.any():
            return
        mdp, here = self.mdp, self.mdp.start > 0
        if mdp.horizon is None:
            moves, starts = self.choices() @ mdp.transitions, np.flatnonzero(here)
            here = np.isfinite(csgraph.dijkstra(moves, indices=starts, min_only=True))
        for step in range(mdp.horizon or 1):
            if (state := first(here & missing[0 if self.stationary else step])) is not None:
                when = "" if self.stationary else f" at step {step}"
                raise LocatedError(
                    f"the policy can reach state {mdp.states[state]!r}{when} but has no action "
                    "there: give it one",
                    "policy",
                    state,
                    step=0 if self.stationary else step,
                )
            here = (here[mdp.pair_state] * self.at(step)) @ mdp.transitions > 0


def in_words(chances: Mapping[Label, float]) -> str:
    """A choice of actions in words."""
    parts = (f"{a}" if p > 0.9995 else f"{a} {100 * p:.3g}%" for a, p in chances.items())
    return ", ".join(parts) or "left out"
