"""Solving (I − γ P) x = b for a sparse chain P, by BiCGSTAB (van der Vorst, 1992).

With each row divided by its diagonal the matrix is I − L − U. Symmetric Gauss–Seidel preconditions
it, and by Eisenstat's (1981) identity a preconditioned product costs no more than a plain one:

    (I − L)⁻¹ (I − L − U) (I − U)⁻¹ v = t + (I − L)⁻¹ (v − t),    t = (I − U)⁻¹ v
"""

from functools import partial

import numba
import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.jit import kernel, part

#: A residual that rounding could account for, as a share of the right-hand side.
EXACT = 1e-11
_ITERATIONS = 200
#: A chance that is lost in the rounding of its row's sum.
_NEGLIGIBLE = 1e-17
#: γ P as sparse rows, which may repeat a column: the values, their columns, where each row begins.
Chain = tuple[Floats, Ints, Ints]
#: The entries below or above the diagonal: where each row begins, their columns, their values.
Triangle = tuple[np.ndarray, np.ndarray, Floats]


def solve_chain(chain: Chain, right: Floats, transposed: bool, tolerance: float = EXACT) -> Floats:
    """The solution for a vector or for each column, to a residual of `tolerance` times it.

    Iterations are quick where the chain mixes quickly, which is where a factorisation would fill
    in; where they stall, as on a long cycle, the factorisation is cheap.
    """
    rows = np.array(right.reshape(len(right), -1).T, dtype=np.float64, order="C")
    target, begin = (np.asarray(index, dtype=np.int64) for index in chain[1:])
    if _bicgstab(begin, target, chain[0], transposed, rows, tolerance):
        return np.ascontiguousarray(rows.T).reshape(right.shape)
    return solve_directly(chain, right, transposed)


def solve_directly(chain: Chain, right: Floats, transposed: bool) -> Floats:
    """The same by SuperLU, which raises `RuntimeError` if the system is singular."""
    size = len(right)
    system = sparse.eye_array(size, format="csc") - sparse.csc_array(chain, (size, size), copy=True)
    return sparse.linalg.splu(system).solve(right, "N" if transposed else "T")  # Rows as columns.


@partial(kernel, fastmath={"contract"})
def _bicgstab(
    begin: Ints, target: Ints, chance: Floats, transposed: bool, rows: Floats, tolerance: float
) -> bool:
    size = len(begin) - 1
    lower, upper, diagonal = _split(begin, target, chance, transposed)
    solution, residual, direction = np.empty(size), np.empty(size), np.empty(size)
    moved, turned, spare, shadow = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for right in rows:
        # On a one-hot right-hand side, a dense shadow keeps the method from breaking down, and a
        # floor keeps far states clear of slow subnormal numbers.
        floor = 1e-40 * np.sqrt(_dot(right, right))
        for i in range(size):
            shadow[i], residual[i] = 1 + i / size, right[i] / diagonal[i] + floor
            solution[i] = direction[i] = moved[i] = 0
        _substitute(lower, residual, False)
        goal, rho, alpha, omega = (tolerance / 100) ** 2 * _dot(residual, residual), 1.0, 1.0, 1.0
        for _ in range(_ITERATIONS):
            if not _dot(residual, residual) > goal:
                break
            before, rho = rho, _dot(shadow, residual)
            beta = rho / before * alpha / omega
            for i in range(size):
                direction[i] = residual[i] + beta * (direction[i] - omega * moved[i])
            _multiply(lower, upper, direction, spare, moved)
            alpha = rho / _dot(shadow, moved)
            for i in range(size):
                residual[i] -= alpha * moved[i]
            _multiply(lower, upper, residual, spare, turned)
            omega = _dot(turned, residual) / max(_dot(turned, turned), 1e-300)
            for i in range(size):
                solution[i] += alpha * direction[i] + omega * residual[i]
                residual[i] -= omega * turned[i]
        _substitute(upper, solution, True)
        for i in range(size):
            others = _row(lower, solution, i) + _row(upper, solution, i)
            residual[i] = right[i] - diagonal[i] * (solution[i] - others)
        if not _dot(residual, residual) <= tolerance**2 * _dot(right, right):
            return False
        for i in range(size):
            right[i] = solution[i]
    return True


@part
def _split(
    begin: Ints, target: Ints, chance: Floats, transposed: bool
) -> tuple[Triangle, Triangle, Floats]:
    """L, U and the diagonal, by a counting sort in which U's rows follow L's."""
    size = len(begin) - 1
    starts, diagonal = np.zeros(2 * size + 2, np.uint64), np.ones(size)
    columns, values = np.empty(len(chance), np.uint32), np.empty(len(chance))
    total = np.zeros(size)
    for placing in (False, True):
        for state in range(size):
            own = range(begin[state], begin[state + 1])
            for entry in own:
                total[np.uint64(target[entry])] += chance[entry]
            for entry in own:
                other = target[entry]
                merged, total[np.uint64(other)] = total[np.uint64(other)], 0
                if merged < _NEGLIGIBLE:
                    continue
                row, column = (other, state) if transposed else (state, other)
                key = row + size * (column > row)
                if row == column:
                    diagonal[row] = 1 - merged
                elif placing:
                    columns[starts[key + 1]] = column
                    values[starts[key + 1]] = merged / diagonal[row]
                    starts[key + 1] += np.uint64(1)
                else:
                    starts[key + 2] += np.uint64(1)
        for key in range(0 if placing else 2 * size):
            starts[key + 2] += starts[key + 1]
    return (starts[: size + 1], columns, values), (starts[size:], columns, values), diagonal


@part
def _row(triangle: Triangle, vector: Floats, row: int) -> float:
    starts, columns, values = triangle
    total = 0.0
    for entry in range(starts[np.uint64(row)], starts[np.uint64(row + 1)]):
        total += values[entry] * vector[columns[entry]]
    return total


@part
def _substitute(triangle: Triangle, vector: Floats, backwards: bool) -> None:
    """Multiply in place by (I − triangle)⁻¹."""
    for i in range(len(vector)):
        row = len(vector) - 1 - i if backwards else i
        vector[np.uint64(row)] += _row(triangle, vector, row)


@part
def _multiply(lower: Triangle, upper: Triangle, vector: Floats, spare: Floats, out: Floats) -> None:
    for i in range(len(vector)):
        spare[i] = vector[i]
    _substitute(upper, spare, True)
    for i in range(len(vector)):
        out[i] = vector[i] - spare[i]
    _substitute(lower, out, False)
    for i in range(len(vector)):
        out[i] += spare[i]


@numba.njit(fastmath={"reassoc", "contract"})
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
