"""Anderson's acceleration (1965) of value iteration, in every lane at once.

The next values are the combination of the last few results whose changes cancel best. That removes
the few slow modes of a chain that otherwise mixes quickly, which is where elimination fills in.
SciPy's `optimize.anderson` would fit one combination to all lanes, whose slow modes differ.
"""

from collections.abc import Callable

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.model.arrays import Floats

_MEMORY = 6
_TURNS = 16
_MOST_ROUNDS = 14


def fixed_point(sweep: Callable[[Floats, int], Floats], values: Floats, tolerance: float) -> Floats:
    """Values, (states, lanes), that `sweep(values, times)` moves by no more than the tolerance.

    Acceleration can stall, so each round doubles the plain sweeps between its steps.
    """
    for attempt in range(_MOST_ROUNDS):
        results = np.zeros((values.shape[1], _MEMORY, len(values)))
        changes = np.zeros_like(results)
        for turn in range(_TURNS):
            result = sweep(values, 3 << attempt)
            change = result - values
            if (np.abs(change).max(axis=0) <= tolerance + 1e-13 * np.abs(result).max(axis=0)).all():
                return result
            results[:, turn % _MEMORY], changes[:, turn % _MEMORY] = result.T, change.T
            values = _combined(results[:, : turn + 1], changes[:, : turn + 1])
    raise ConvergenceError("planning on drawn dynamics did not converge: lower the discount")


def _combined(results: Floats, changes: Floats) -> Floats:
    gram = changes @ changes.mT
    ridge = (1e-10 * gram + 1e-100) * np.eye(gram.shape[1])
    shares = np.linalg.solve(gram + ridge, np.ones(gram.shape[1]))
    shares /= shares.sum(axis=1, keepdims=True)
    return np.ascontiguousarray((shares[:, None] @ results)[:, 0].T)
