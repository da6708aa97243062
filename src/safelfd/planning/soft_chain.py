"""Solving (I − γ P_π) x = b for a stochastic policy, and its transpose, for several b.

The goals of one map share its pattern of transitions, so one order of elimination serves them all.
Other problems use SuperLU where a factorisation pays, and Krylov iterations elsewhere.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats
from safelfd.model.goals import GoalMDP
from safelfd.model.mdp import MDP
from safelfd.numerics.jit import kernel
from safelfd.planning.elimination import Elimination, plan_elimination
from safelfd.planning.krylov import EXACT, iterate

#: Takes b, whether to transpose, and optionally a residual that is small enough.
Summing = Callable[..., Floats]
#: Below this many states, or past this many columns, one factorisation beats iterating for each.
_FACTORISED_STATES, _FACTORISED_COLUMNS = 1000, 20
#: About how many sweeps SuperLU's ordering costs, which a shared order saves.
_SAVED_SWEEPS = 1000


def summing(mdp: MDP, policy: Floats, discount: float, columns: int) -> Summing | None:
    """The solver for a probability of each pair, or None if the system is singular."""
    moves, size = mdp.transitions, mdp.n_states
    chance = (discount * policy).repeat(moves.indptr[1:] - moves.indptr[:-1]) * moves.data
    begin = moves.indptr[mdp.offsets]
    if isinstance(mdp, GoalMDP) and (plan := _plan(mdp.map)).cells:
        kept = np.repeat(mdp.kept, np.diff(mdp.map.transitions.indptr))
        matrix = np.bincount(plan.slot[kept], -chance, plan.cells)
        matrix[-size:] += 1
        if not _factorise(*plan[:4], matrix):
            return None

        def substitute(right: Floats, transposed: bool, tolerance: float = EXACT) -> Floats:
            solution = np.array(right.reshape(size, -1), order="C")
            _substitute(*plan[:3], matrix, solution, transposed)
            return solution.reshape(right.shape)

        return substitute

    @cache
    def factors() -> Any:
        diagonal = np.arange(size + 1)
        entries = np.insert(-chance, begin[:-1], 1.0)
        parts = entries, np.insert(moves.indices, begin[:-1], diagonal[:-1]), begin + diagonal
        try:  # Rows read as columns give the transpose.
            return sparse.linalg.splu(sparse.csc_array(parts, (size, size)))
        except RuntimeError:
            return None

    many = columns > 1 and (size < _FACTORISED_STATES or columns > _FACTORISED_COLUMNS)

    def solve(right: Floats, transposed: bool, tolerance: float = EXACT) -> Floats:
        chain = begin, moves.indices, chance
        found = None if many or mdp.loops else iterate(chain, right, transposed, tolerance)
        return factors().solve(right, "N" if transposed else "T") if found is None else found

    return None if mdp.loops and factors() is None else solve


@lru_cache(maxsize=4)
def _plan(whole: MDP) -> Elimination:
    moves = whole.transitions
    source = np.repeat(whole.pair_state, np.diff(moves.indptr))
    return plan_elimination(source, moves.indices.astype(np.int64), whole.n_states, _SAVED_SWEEPS)


@kernel
def _factorise(
    order: np.ndarray, begin: np.ndarray, neighbour: np.ndarray, target: np.ndarray, matrix: Floats
) -> bool:
    """Eliminate in place, inverting the pivots. False if one is not positive."""
    lower, diagonal, update = len(neighbour), 2 * len(neighbour), 0
    for turn in range(len(order)):
        pivot, first, end = diagonal + order[turn], begin[turn], begin[turn + 1]
        if not matrix[pivot] > 0:
            return False
        matrix[pivot] = 1 / matrix[pivot]
        for row in range(first, end):
            factor = matrix[lower + row] * matrix[pivot]
            if factor != 0:
                for column in range(first, end):
                    matrix[np.uint32(target[update + column - first])] -= factor * matrix[column]
            update += end - first
    return True


@kernel
def _substitute(
    order: np.ndarray,
    begin: np.ndarray,
    neighbour: np.ndarray,
    matrix: Floats,
    values: Floats,
    transposed: bool,
) -> None:
    """Replace each column of `values` with its solution."""
    size, width = len(neighbour), values.shape[1]
    lower, upper = (0, size) if transposed else (size, 0)
    for turn in range(len(order)):
        pivot = order[turn]
        for entry in range(begin[turn], begin[turn + 1]):
            factor = matrix[lower + entry] * matrix[2 * size + pivot]
            for k in range(width):
                values[neighbour[entry], k] -= factor * values[pivot, k]
    for turn in range(len(order) - 1, -1, -1):
        pivot = order[turn]
        for k in range(width):
            total = values[pivot, k]
            for entry in range(begin[turn], begin[turn + 1]):
                total -= matrix[upper + entry] * values[neighbour[entry], k]
            values[pivot, k] = total * matrix[2 * size + pivot]
