"""How the feature counts move when one state's action changes, without solving again.

Let Ψ be the policy's successor features, d its discounted visits, and, for a pair p of state s,

    A(p) = φ(p) + γ P(p) Ψ − Ψ(s).

With a horizon, taking p at one step moves the counts by d(s) A(p). Without one, the change is a
rank-one update of N = (I − γ P_π)⁻¹, and by Sherman and Morrison's formula the move is

    d(s) A(p) / (N[s, s] − γ P(p) N[:, s]).
"""

import numpy as np

from safelfd.model.arrays import Bools, Floats, Ints, ranges
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import discounted_sum, occupancy, state_sums, step_occupancies

#: Up to this many states all of N is kept. Above it, only the columns of the most promising states.
_ALL_COLUMNS, _SOME_COLUMNS = 1000, 64
#: With a horizon, the most changes that are compared at once.
_MOST_CHANGES = 4096
#: Visits below this are rounding error.
_UNVISITED = 1e-9


class StationaryChanges:
    """Single changes of a complete policy, without a horizon.

    `features` are those of each pair, and a change takes one of the `allowed` pairs. `direction`
    is a reward that says which states are promising, if not all can be followed.
    """

    def __init__(self, policy: Policy, features: Floats, allowed: Bools, direction: Floats) -> None:
        mdp = self._mdp = policy.mdp
        self._table = policy.at(0).copy()
        moves = policy.choices() @ mdp.transitions
        self.exhaustive = mdp.n_states <= _ALL_COLUMNS
        if self.exhaustive:
            self._states = np.arange(mdp.n_states)
            self._columns = np.linalg.inv(np.eye(mdp.n_states) - mdp.discount * moves.toarray())
            self._sums = self._columns @ (policy.choices() @ features)
        else:
            self._sums = state_sums(policy, features)
            self._states = self._promising(policy, features, allowed, direction)
            units = (np.arange(mdp.n_states)[:, None] == self._states).astype(float)
            self._columns = discounted_sum(moves, mdp.discount, units)
        pairs = ranges(mdp.offsets[self._states], mdp.offsets[self._states + 1])
        self._pairs = pairs[allowed[pairs]]
        self._state = mdp.pair_state[self._pairs]
        self._column = np.searchsorted(self._states, self._state)
        self._features = features[self._pairs]
        self._next = mdp.discount * mdp.transitions[self._pairs]
        self._row = np.repeat(np.arange(len(self._pairs)), np.diff(self._next.indptr))

    @property
    def policy(self) -> Policy:
        return Policy(self._mdp, self._table)

    def shifts(self) -> Floats:
        """The move of the counts for each change on offer."""
        back = self._next.data * self._columns[self._next.indices, self._column[self._row]]
        stay = self._columns[self._state, self._column]
        divisor = stay - np.bincount(self._row, back, len(self._pairs))
        self._divisor = divisor
        self._advantage = self._features + self._next @ self._sums - self._sums[self._state]
        visits = (self._mdp.start @ self._columns)[self._column]
        ends = divisor > 1e-9  # At discount 1, a change that closes a loop is never worth making.
        return (visits * ends / np.where(ends, divisor, 1))[:, None] * self._advantage

    def take(self, change: int) -> None:
        """Make one of the changes that `shifts` last offered."""
        state, column = self._state[change], self._column[change]
        entries = slice(*self._next.indptr[change : change + 2])
        row = self._next.data[entries] @ self._columns[self._next.indices[entries]]
        row -= self._columns[state]
        row[column] += 1
        reach = self._columns[:, column] / self._divisor[change]
        self._sums += np.outer(reach, self._advantage[change])
        self._columns += np.outer(reach, row)
        self._table[slice(*self._mdp.offsets[state : state + 2])] = 0
        self._table[self._pairs[change]] = 1

    def _promising(
        self, policy: Policy, features: Floats, allowed: Bools, direction: Floats
    ) -> Ints:
        mdp, values = self._mdp, self._sums @ direction
        better = features @ direction + mdp.discount * (mdp.transitions @ values)
        gain = np.maximum(better - values[mdp.pair_state], 0) * allowed
        promise = (mdp.by_state @ occupancy(policy)) * (mdp.by_state @ gain)
        return np.sort(np.argsort(-promise, kind="stable")[:_SOME_COLUMNS])


class TimedChanges:
    """Single changes of a complete policy at one step of the horizon."""

    exhaustive = True

    def __init__(self, policy: Policy, features: Floats, allowed: Bools, direction: Floats) -> None:
        self.policy, self._features, self._allowed = policy, features, allowed
        self._direction = direction

    def shifts(self) -> Floats:
        """The move of the counts for each change on offer, from one backward pass."""
        mdp, features, allowed = self.policy.mdp, self._features, self._allowed
        visits = mdp.sum_by_state(np.array(list(step_occupancies(self.policy))))
        sums = np.zeros((mdp.n_states, features.shape[1]))
        places, shifts = [], []
        for step in reversed(range(len(visits))):
            row, here = self.policy.at(step), visits[step, mdp.pair_state]
            ahead = features + mdp.discount * (mdp.transitions @ sums)
            sums = mdp.by_state @ (row[:, None] * ahead)
            pairs = np.flatnonzero((here > _UNVISITED) & (row < 1) & allowed)
            places.append(step * mdp.n_pairs + pairs)
            shifts.append(here[pairs, None] * (ahead[pairs] - sums[mdp.pair_state[pairs]]))
            if step == 0 or sum(map(len, places)) > 4 * _MOST_CHANGES:
                joined = np.concatenate(shifts)
                kept = np.argsort(-joined @ self._direction, kind="stable")[:_MOST_CHANGES]
                places, shifts = [np.concatenate(places)[kept]], [joined[kept]]
        self._places = places[0]
        return shifts[0]

    def take(self, change: int) -> None:
        """Make one of the changes that `shifts` last offered."""
        mdp = self.policy.mdp
        step, pair = divmod(self._places[change], mdp.n_pairs)
        table = np.broadcast_to(self.policy.probabilities, (mdp.horizon or 1, mdp.n_pairs)).copy()
        table[step, mdp.pair_state == mdp.pair_state[pair]] = 0
        table[step, pair] = 1
        self.policy = Policy(mdp, table)
