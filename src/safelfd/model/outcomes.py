"""What can follow each state-action pair: merging its rows, and checking them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from safelfd.errors import InputError, LocatedError
from safelfd.model.arrays import ROUNDING, Bools, Floats, Ints, find, first, offsets_of, ranges
from safelfd.model.labels import Labels
from safelfd.model.rows import TransitionRows
from safelfd.model.sampling_error import Sharing


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Distinct (pair, next state, terminated) rows, sorted. Each pair's probabilities sum to 1.

    `count` is None when the dynamics are known. Otherwise it is how often each row was seen, and
    a pair that was never seen has guessed rows with count 0.
    """

    pair: Ints
    next_state: Ints
    terminated: Bools
    probability: Floats
    count: Floats | None

    def matrix(self, n_pairs: int, n_states: int) -> sparse.csr_array:
        """The probabilities of the outcomes that go on."""
        on = ~self.terminated
        parts = self.probability[on], self.next_state[on], offsets_of(self.pair[on], n_pairs)
        return sparse.csr_array(parts, shape=(n_pairs, n_states))

    def expected(self, values: Floats) -> Floats:
        """Each pair's expectation of a number, or a row of numbers, for each outcome."""
        size, n_pairs = len(self.pair), self.pair[-1] + 1
        parts = self.probability, np.arange(size), offsets_of(self.pair, n_pairs)
        return sparse.csr_array(parts, shape=(n_pairs, size)) @ values


def merge_outcomes(
    rows: TransitionRows, terminal: ArrayLike, states: Labels, actions: Labels
) -> tuple[Ints, Outcomes]:
    """Each pair's key (state · actions + action) and the outcomes, without `terminal`'s rows."""

    def name(key: int) -> str:
        return f"state {states[key // len(actions)]!r}, action {actions[key % len(actions)]!r}"

    live = ~np.isin(rows.state, terminal)
    key = rows.state[live].astype(np.int64) * len(actions) + rows.action[live]
    weight = np.asarray(rows.weight, dtype=np.float64)[live]
    if not len(key):
        raise InputError("there are no transitions: give at least one state an action")
    if (row := first(~(np.isfinite(weight) & (weight >= 0)))) is not None:
        kind = "count" if rows.counted else "probability"
        raise InputError(f"{name(key[row])} has a {kind} of {weight[row]}: give 0 or more")
    keys, pair = np.unique(key, return_inverse=True)
    total = np.bincount(pair, weight)
    if not rows.counted and (row := first(np.abs(total - 1) > ROUNDING)) is not None:
        raise LocatedError(
            f"the probabilities of {name(keys[row])} sum to {total[row]:.6g}: make them sum to 1",
            "transitions",
            *divmod(int(keys[row]), len(actions)),
        )
    seen = weight > 0
    outcome = (rows.next_state[live].astype(np.int64) * 2 + rows.terminated[live])[seen]
    shape = len(keys), 2 * len(states)
    table = sparse.csr_array((weight[seen], (pair[seen], outcome)), shape=shape)
    if not total.all():
        table = table + _guesses(table, keys // len(actions), np.flatnonzero(total == 0))
    table.sum_duplicates()
    pair = np.repeat(np.arange(len(keys)), np.diff(table.indptr))
    next_state, ended = np.divmod(table.indices.astype(np.int64), 2)
    probability = table.data / np.bincount(pair, table.data)[pair]
    count = table.data * (total[pair] > 0) if rows.counted else None
    return keys, Outcomes(pair, next_state, ended.astype(bool), probability, count)


def sharing_of(rows: TransitionRows, keys: Ints, outcomes: Outcomes) -> Sharing | None:
    """The shared part of each outcome's count."""
    if rows.shared is None:
        return None
    size = 2 * rows.n_states
    known = keys[outcomes.pair] * size + 2 * outcomes.next_state + outcomes.terminated
    key = rows.state * rows.n_actions + rows.action
    outcome = find(known, key * size + 2 * rows.next_state + rows.terminated)
    kept = (rows.shared.source >= 0) & (rows.weight > 0) & (outcome >= 0)
    parts = rows.weight[kept], (outcome[kept], rows.shared.source[kept])
    counts = sparse.csr_array(parts, shape=(len(known), len(rows.shared.seen)))
    return Sharing(counts, rows.shared.seen, rows.shared.labels)


def _guesses(table: sparse.csr_array, pair_state: Ints, unseen: Ints) -> sparse.csr_array:
    """An unseen pair does what its state's most seen pair does, or stays put if there is none.

    Such a guess gives a planner no reason to prefer the pair, and keeps the table sparse.
    """
    by_use = np.lexsort((table.sum(axis=1), pair_state))
    most_seen = by_use[np.searchsorted(pair_state, pair_state[unseen], side="right") - 1]
    begin, end = table.indptr[most_seen], table.indptr[most_seen + 1]
    entry, alone = ranges(begin, end), unseen[begin == end]
    pair = np.concatenate([np.repeat(unseen, end - begin), alone])
    outcome = np.concatenate([table.indices[entry], 2 * pair_state[alone]])
    weight = np.concatenate([table.data[entry], np.ones(len(alone))])
    return sparse.csr_array((weight, (pair, outcome)), shape=table.shape)
