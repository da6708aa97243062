"""Solving only the part of a large MDP that can matter to a few states.

A window holds the states within some number of steps of the queried ones, and a move out of it
stays where it is. Its Q* is the true one unless the best plan from a queried state would leave.
That depends on the rewards, so a window is compared with the whole MDP on a sample of them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from safelfd.model.arrays import Floats, Ints, ranges
from safelfd.numerics.lanes import block_of
from safelfd.planning.bellman import Queries
from safelfd.planning.solver import Solver

#: Below this many states, finding a window costs more than it saves.
_LEAST_STATES = 1500
_FIRST_RADIUS, _GROWTH, _LARGEST_SHARE = 8.0, 1.3, 0.75


@dataclass(frozen=True, eq=False)
class Windows:
    """A solver of the whole MDP, its queries, and each state's distance from the queried ones."""

    whole: Solver
    queries: Queries
    distance: Floats

    @classmethod
    def of(cls, solver: Solver, queries: Queries) -> "Windows | None":
        """None where windows cannot help."""
        model, size = solver.model, len(solver.model.start)
        if size < _LEAST_STATES or solver.plan.cells or model.horizon or not len(queries.pair):
            return None
        parts = model.probability, model.successor, model.row_begin[model.offsets]
        sources = np.unique(np.searchsorted(model.offsets, queries.pair, side="right") - 1)
        moves = sparse.csr_array(parts, shape=(size, size), copy=True)
        distance = csgraph.dijkstra(moves, indices=sources, unweighted=True, min_only=True)
        return cls(solver, queries, distance)

    def near(self, weights: Floats) -> tuple[Solver, Queries]:
        """One size up from the smallest window that agrees with the whole on rewards like these."""
        sample = block_of(weights)
        accuracy = self.whole.method.tolerance * self.whole.length
        radius, exact = _FIRST_RADIUS, None
        while (self.distance <= radius * _GROWTH).mean() < _LARGEST_SHARE:
            if exact is None:
                exact = self.whole.action_values(sample, self.queries)[0, :-1]
            solver, queries = self._within(radius)
            radius *= _GROWTH
            if np.abs(solver.action_values(sample, queries)[0, :-1] - exact).max() <= accuracy:
                solver, queries = self._within(radius)
                return solver.near(weights), queries
            if radius > len(self.distance):
                break
        return self.whole.near(weights), self.queries

    def _within(self, radius: float) -> tuple[Solver, Queries]:
        model, inside = self.whole.model, self.distance <= radius
        states, place = np.flatnonzero(inside), np.cumsum(inside) - 1
        pairs = ranges(model.offsets[states], model.offsets[states + 1])
        entries = ranges(model.row_begin[pairs], model.row_begin[pairs + 1])
        widths, lengths = np.diff(model.offsets)[states], np.diff(model.row_begin)[pairs]
        source, successor = np.repeat(np.repeat(states, widths), lengths), model.successor[entries]
        window = model._replace(
            offsets=_begins(widths),
            row_begin=_begins(lengths),
            successor=place[np.where(inside[successor], successor, source)].astype(np.int32),
            probability=model.probability[entries],
            kind=model.kind[pairs],
            start=model.start[states],
        )
        method = self.whole.method._replace(guess=np.zeros((len(states), 0)))
        solver = replace(
            self.whole, model=window, method=method, cost=self.whole.cost * inside.mean()
        )
        return solver, self.queries._replace(
            pair=np.searchsorted(pairs, self.queries.pair).astype(np.int32)
        )


def _begins(lengths: Ints) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
