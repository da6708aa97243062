"""A small MDP whose Q* at a few states is that of a large one, for rewards near a sample.

Where the rewards are alike, so are their optimal policies. Those reach few states from the queried
ones, and use few actions there. The small MDP keeps a state if its *influence*, the discounted
visits from the queried states, times the error of a linear fit to its V* is above a threshold. A
move to any other state ends there and earns the fit. An action is kept in the same way, by what it
may gain over the usual one. Nothing here is proved, so callers test the result on other rewards.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Bools, Floats, Ints, offsets_of, ranges
from safelfd.numerics.lanes import LANES
from safelfd.planning.bellman import Model, Queries
from safelfd.planning.solver import Solver, linear_fit

#: Influence is followed for at most this many steps, and while a state's is above this.
_MOST_STEPS, _NO_INFLUENCE = 300, 1e-7


@dataclass(frozen=True, eq=False)
class Reduction:
    """What one block of solves shows of the states that the queried ones can lead to.

    Attributes:
        states: those with any influence; `pairs` are theirs, and `moves` those pairs' transitions.
        fit: (all states, k), with V* ≈ fit · w.
        need, use: what dropping each of `states`, or each of `pairs`, may cost a queried value.
        asking: the `states` that are queried. They stay, though a move to one may earn its fit.
    """

    whole: Solver
    queries: Queries
    fit: Floats
    states: Ints
    pairs: Ints
    moves: sparse.csr_array
    need: Floats
    use: Floats
    asking: Bools

    @classmethod
    def of(cls, whole: Solver, queries: Queries, weights: Floats, discount: Floats | None) -> Self:
        """From one block of rewards. The solver must have no horizon."""
        model, work = whole.model, whole.solved(weights, discount)
        discounts = np.full(LANES, whole.discount) if discount is None else discount
        parts, size = (model.probability, model.successor, model.row_begin), len(model.start)
        moves = sparse.csr_array(parts, shape=(len(model.kind), size))
        influence = _influence(model, moves, work.choice, queries.pair, discounts.max())
        asking = np.searchsorted(model.offsets, queries.pair, side="right") - 1
        states = np.union1d(np.flatnonzero(influence > _NO_INFLUENCE), asking)
        width = np.diff(model.offsets)[states]
        pairs, owner = (
            ranges(model.offsets[states], model.offsets[states + 1]),
            states.repeat(width),
        )
        fit, moves = linear_fit(work.values, weights), moves[pairs]
        misfit = np.abs(work.values[states] - fit[states] @ weights.T).max(axis=1)
        lead = (
            work.rewards[model.kind[pairs]] + discounts * (moves @ work.values) - work.values[owner]
        )
        first = (np.cumsum(width) - width)[width > 0]
        usual = np.lexsort((-lead.mean(axis=1), owner))[first]
        lead -= lead[usual].repeat(width[width > 0], axis=0)
        use = influence[owner] * (lead.max(axis=1) + lead.std(axis=1))
        need, asked = influence[states] * misfit, np.searchsorted(pairs, queries.pair)
        use[usual] = use[asked] = np.inf
        return cls(whole, queries, fit, states, pairs, moves, need, use, np.isin(states, asking))

    def above(self, threshold: float) -> tuple[Solver, Queries]:
        """The solver of what may cost more than this, and the same queries for it."""
        model, width = self.whole.model, self.fit.shape[1]
        needed, counts = self.need > threshold, np.diff(model.offsets)[self.states]
        inside = needed | self.asking
        kept: Bools = (self.use > threshold) & inside.repeat(counts)
        states, pairs, moves = self.states[inside], self.pairs[kept], self.moves[kept]
        place = np.full(len(model.start), -1)
        place[states] = np.where(needed[inside], np.arange(len(states)), -1)
        row, stays = (
            np.repeat(np.arange(len(pairs)), np.diff(moves.indptr)),
            place[moves.indices] >= 0,
        )
        leaving = sparse.csr_array((moves.data * ~stays, moves.indices, moves.indptr), moves.shape)
        table = model.feature_value, model.feature, model.feature_begin
        features = sparse.csr_array(table, (len(model.feature_begin) - 1, 2 * width))
        # A pair with a way out gets a row of features of its own, and the others share theirs.
        exits = np.unique(row[~stays])
        shared, kind = np.unique(model.kind[pairs], return_inverse=True)
        earned = np.pad(leaving[exits] @ self.fit, ((0, 0), (width, 0)))
        own = features[model.kind[pairs[exits]]] + sparse.csr_array(earned)
        features, kind[exits] = (
            sparse.vstack([features[shared], own], "csr"),
            len(shared) + np.arange(len(exits)),
        )
        indices = (
            np.searchsorted(pairs, np.append(model.offsets[states], len(model.kind))),
            offsets_of(row[stays], len(pairs)),
            place[moves.indices[stays]],
            kind,
            features.indptr,
            features.indices,
        )
        offsets, row_begin, successor, kinds, feature_begin, feature = (
            np.array(a, np.int32) for a in indices
        )
        small = Model(
            offsets,
            row_begin,
            successor,
            moves.data[stays],
            kinds,
            feature_begin,
            feature,
            features.data,
            model.start[states],
            0,
        )
        method = self.whole.method._replace(
            guess=self.fit[states], by_span=self.whole.method.by_span and not len(exits)
        )
        asked = self.queries._replace(
            pair=np.searchsorted(pairs, self.queries.pair).astype(np.int32)
        )
        cost = (
            self.whole.cost
            * (len(successor) + len(kind))
            / (len(model.successor) + len(model.kind))
        )
        return replace(self.whole, method=method, cost=cost).on(small), asked


def _influence(
    model: Model, moves: sparse.csr_array, choices: Floats, asked: Ints, discount: float
) -> Floats:
    """About the most discounted visits to each state after an asked pair, in any lane."""
    size, live = len(model.start), np.flatnonzero(np.diff(model.offsets))
    chosen = model.offsets[live, None] + choices[live].astype(np.int32)
    share = np.bincount(chosen.ravel(), minlength=moves.shape[0]) / LANES
    taken = np.flatnonzero(share)
    policy = sparse.csr_array(
        (share[taken], taken, np.searchsorted(taken, model.offsets)), (size, len(share))
    )
    onward = (discount * (policy @ moves)).T.tocsr()
    flow = moves[asked].max(axis=0).toarray()
    total = flow.copy()
    for _ in range(_MOST_STEPS):
        flow = np.minimum(onward @ flow, flow.max() * discount)
        total += flow
        if flow.max() < 1e-4 * total.max():
            break
    return total
