"""One order of Gaussian elimination that serves every policy of an MDP.

The pattern is the union of all actions' transitions, made symmetric, and the order is by minimum
degree. SuperLU cannot supply it, because it has no way to give up when the factors fill in.
"""

import heapq
from itertools import chain
from typing import NamedTuple

import numpy as np

from safelfd.model.arrays import Ints, ranges

_MOST_UPDATES = 3e7


class Elimination(NamedTuple):
    """At turn t, state `order[t]` leaves, and its neighbours are `neighbour[begin[t]:begin[t+1]]`.

    With n = len(neighbour), the matrix is stored as the pivots' rows (n), their columns (n) and
    the diagonal. `target` lists the cell that each update changes, and `slot` each transition's.
    """

    order: np.ndarray
    begin: np.ndarray
    neighbour: np.ndarray
    target: np.ndarray
    slot: np.ndarray

    @property
    def cells(self) -> int:
        return 2 * len(self.neighbour) + len(self.order)

    def sweeps(self, entries: int) -> float:
        """How many sweeps over this many entries take as long as one elimination."""
        return 1.7 * (len(self.target) + self.cells) / entries

    def patience(self, entries: int) -> int:
        """The fewest sweeps worth making between eliminations; 0 without a plan."""
        return 1 + int(0.3 * self.sweeps(entries)) if self.cells else 0


NO_ELIMINATION = Elimination(*(np.zeros(0, np.int32),) * 5)


def plan_elimination(source: Ints, successor: Ints, size: int, length: float) -> Elimination:
    """Plan for transitions from `source` to `successor`, whose episodes are of this `length`.

    There is no plan if an elimination would cost more than the sweeps that it saves.
    """
    budget = min(1.5 * length * len(source), _MOST_UPDATES)
    if len(source) ** 2 / size > 16 * budget:  # Dense rows fill in at once.
        return NO_ELIMINATION
    adjacent: list[set[int]] = [set() for _ in range(size)]
    for a, b in zip(
        *(x.tolist() for x in np.divmod(np.unique(source * size + successor), size)), strict=True
    ):
        if a != b:
            adjacent[a].add(b)
            adjacent[b].add(a)
    queue = sorted((len(others), state) for state, others in enumerate(adjacent))
    left: dict[int, set[int]] = {}
    while len(left) < size:
        degree, state = heapq.heappop(queue)
        others = adjacent[state]
        if state in left or degree != len(others):
            continue
        budget -= degree**2
        if (size - len(left) - degree) * degree**2 / 2 > budget:  # Degrees seldom fall again.
            return NO_ELIMINATION
        left[state] = others
        for other in others:
            joined = adjacent[other]
            joined |= others
            joined -= {other, state}
            heapq.heappush(queue, (len(joined), other))
    order = np.array(list(left))
    degrees = np.array([len(others) for others in left.values()])
    neighbour = np.fromiter(chain.from_iterable(left.values()), np.int64)
    begin, pivot = np.concatenate([[0], np.cumsum(degrees)]), np.repeat(order, degrees)
    keys = np.concatenate(
        [pivot * size + neighbour, neighbour * size + pivot, np.arange(size) * (size + 1)]
    )
    cell = np.argsort(keys)
    first, end = np.repeat(begin[:-1], degrees), np.repeat(begin[1:], degrees)
    updated = np.repeat(neighbour, end - first) * size + neighbour[ranges(first, end)]
    target, slot = (
        cell[np.searchsorted(keys[cell], k)] for k in (updated, source * size + successor)
    )
    return Elimination(*(a.astype(np.int32) for a in (order, begin, neighbour, target, slot)))
