"""The part of a large MDP that some policies can reach from a few pairs."""

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Bools, Floats, Ints, ranges
from safelfd.numerics.jit import kernel, part
from safelfd.planning.bellman import Model, Queries

#: A flow that has not died out after this many sweeps is taken to reach everything.
_MOST_SWEEPS = 1000


def window(
    model: Model, queries: Queries, policies: Ints, discount: float, least: float
) -> tuple[Ints, Model, Queries] | None:
    """The states whose discounted visits after the queried pairs exceed `least`, and their MDP.

    A move to any other state ends the episode there. None means that most states are reached.
    """
    inside = _reached(model, queries.pair, policies, discount, least)
    inside[model.offsets.searchsorted(queries.pair, side="right") - 1] = True
    if inside.mean() > 0.5:
        return None
    states = np.flatnonzero(inside)
    pairs = ranges(model.offsets[states], model.offsets[states + 1])
    parts = model.probability, model.successor, model.row_begin
    moves = sparse.csr_array(parts, (len(model.kind), len(inside)))[pairs][:, states]
    small = model._replace(
        offsets=np.append(pairs.searchsorted(model.offsets[states]), len(pairs)).astype(np.int32),
        row_begin=moves.indptr.astype(np.int32),
        successor=moves.indices.astype(np.int32),
        probability=moves.data,
        kind=model.kind[pairs],
        start=model.start[states],
    )
    return states, small, queries._replace(pair=pairs.searchsorted(queries.pair).astype(np.int32))


@part
def _pushed(model: Model, pair: int, flow: float, mass: Floats) -> None:
    for entry in range(model.row_begin[pair], model.row_begin[pair + 1]):
        mass[model.successor[entry]] += flow * model.probability[entry]


@kernel
def _reached(model: Model, asked: Ints, policies: Ints, discount: float, least: float) -> Bools:
    """Push a unit of mass from each asked pair along the mixture of the policies."""
    (size, count), offsets = policies.shape, model.offsets
    mass, inside, shares = np.zeros(size), np.zeros(size, np.bool_), np.zeros(len(model.kind))
    for pair in asked:
        _pushed(model, np.int64(pair), discount, mass)
    for _ in range(_MOST_SWEEPS):
        moved = False
        for state in range(size):
            if mass[state] < least or offsets[state] == offsets[state + 1]:
                continue
            for policy in range(0 if inside[state] else count):
                shares[offsets[state] + policies[state, policy]] += discount / count
            flow, mass[state], inside[state], moved = mass[state], 0.0, True, True
            for pair in range(offsets[state], offsets[state + 1]):
                if shares[pair]:
                    _pushed(model, np.int64(pair), flow * shares[pair], mass)
        if not moved:
            return inside
    return np.ones(size, np.bool_)
