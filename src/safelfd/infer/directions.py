"""Subspaces of the parameters, each given by the columns of a matrix."""

import numpy as np
from scipy import linalg

from safelfd.model.arrays import Bools, Floats

#: An entry of a unit direction that is smaller than this is rounding error.
STRAY = 1e-4
#: A squared change of log-odds, for a unit of a parameter, that rounding could account for.
_ROUNDING = 1e-12


def null_directions(squares: Floats) -> Floats:
    """Orthonormal columns for the directions in which a sum of squared scores is only rounding."""
    shrink = 1 / np.sqrt(np.maximum(np.diag(squares), 1))
    sizes, directions = np.linalg.eigh(squares * np.outer(shrink, shrink))
    return np.linalg.qr((shrink[:, None] * directions)[:, sizes < _ROUNDING])[0]


def complement(directions: Floats, free: Bools) -> Floats:
    """Orthonormal columns for the free directions that are at right angles to these."""
    axes = np.eye(len(free))[:, free]
    return axes @ linalg.null_space(directions.T @ axes) if directions.size else axes


def echelon(directions: Floats) -> Floats:
    """The same subspace in reduced echelon form, in which unrelated causes come apart."""
    if not directions.size:
        return directions
    pivots = np.sort(linalg.qr(directions.T, pivoting=True)[2][: directions.shape[1]])
    reduced = directions @ np.linalg.inv(directions[pivots])
    return np.where(np.abs(reduced) > STRAY, reduced, 0)


def beyond(inner: Floats, outer: Floats) -> Floats:
    """Directions of few parameters each that extend an orthonormal subspace to a larger one."""
    candidates, chosen = echelon(outer), []
    for k in np.argsort(np.count_nonzero(candidates, axis=0), kind="stable"):
        rest = candidates[:, k] - inner @ (inner.T @ candidates[:, k])
        if (size := np.linalg.norm(rest)) > 100 * STRAY and inner.shape[1] < outer.shape[1]:
            inner = np.column_stack([inner, rest / size])
            chosen.append(k)
    return candidates[:, chosen]
