"""Solving (I − γ P_π) x = b for a stochastic policy, and its transpose, for several b.

The goals of one map share its pattern of transitions, so one order of elimination serves them all.
Other problems use SuperLU where a factorisation pays, and Krylov iterations elsewhere.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from safelfd.model.arrays import Floats
from safelfd.model.goals import GoalMDP
from safelfd.model.mdp import MDP
from safelfd.numerics.jit import kernel
from safelfd.planning.elimination import Elimination, plan_elimination
from safelfd.planning.evaluation import discounted_sum

#: Takes b, and whether to transpose.
Summing = Callable[[Floats, bool], Floats]
#: For these numbers of states, or past this many columns, one factorisation beats iterating for
#: each column. With fewer states `discounted_sum` is dense, and quicker still.
_FACTORISED_STATES, _FACTORISED_COLUMNS = range(201, 1000), 20
#: About how many sweeps SuperLU's ordering costs, which a shared order saves.
_SAVED_SWEEPS = 1000


def summing(mdp: MDP, policy: Floats, discount: float, columns: int) -> Summing | None:
    """The solver for a probability of each pair, or None if the system is singular."""
    moves, size = mdp.transitions, mdp.n_states
    chance, begin = np.repeat(policy, np.diff(moves.indptr)) * moves.data, moves.indptr[mdp.offsets]
    if isinstance(mdp, GoalMDP) and (plan := _plan(mdp.map)).cells:
        kept = np.repeat(mdp.kept, np.diff(mdp.map.transitions.indptr))
        matrix = np.bincount(plan.slot[kept], -discount * chance, plan.cells)
        matrix[-size:] += 1
        if not _factorise(*plan[:4], matrix):
            return None

        def substitute(right: Floats, transposed: bool) -> Floats:
            solution = np.array(right.reshape(size, -1), order="C")
            _substitute(*plan[:3], matrix, solution, transposed)
            return solution.reshape(right.shape)

        return substitute
    many = columns > 1 and (size in _FACTORISED_STATES or columns > _FACTORISED_COLUMNS)
    if not (many or mdp.loops):
        chain = sparse.csr_array((chance, moves.indices, begin), (size, size), copy=True)
        return lambda b, transposed: discounted_sum(chain.T if transposed else chain, discount, b)
    diagonal = np.arange(size + 1)
    entries = np.insert(-discount * chance, begin[:-1], 1.0)
    parts = entries, np.insert(moves.indices, begin[:-1], diagonal[:-1]), begin + diagonal
    try:  # Rows read as columns give the transpose.
        factors = linalg.splu(sparse.csc_array(parts, (size, size)))
    except RuntimeError:
        return None
    return lambda b, transposed: factors.solve(b, "N" if transposed else "T")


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
