"""How Q* changes with the weights, for 32 rewards at a time.

While the optimal policy stays the same, Q*(pair) is the discounted features that follow the pair,
times w. So the gradient of Σ g(pair) · Q*(pair) is found by letting the mass g flow forward under
that policy, and collecting features along the way.
"""

from typing import Any

import numpy as np

from safelfd.numerics.lanes import any_lane, at, filled, kernel, load, maximum, part, store, where
from safelfd.planning.bellman import Iteration, Model, Queries

#: The flow stops at this share of its first size. Hamiltonian moves correct for what is left out.
_LEFT = 1e-2
_MOST_SWEEPS = 300


@part
def _push(
    model: Model,
    pair: int,
    mass: Any,
    discount: Any,
    collected: np.ndarray,
    onward: np.ndarray,
) -> None:
    """Collect a pair's features and pass its mass on."""
    kind = at(model.kind, pair)
    store(collected, kind, load(collected, kind) + mass)
    for entry in range(at(model.row_begin, pair), at(model.row_begin, pair + 1)):
        state, flow = at(model.successor, entry), mass * load(model.probability, entry)
        store(onward, state, load(onward, state) + discount * flow)


@kernel
def pull_back(
    model: Model,
    method: Iteration,
    queries: Queries,
    history: np.ndarray,
    inputs: np.ndarray,
    seeds: np.ndarray,
    work: np.ndarray,
) -> None:
    """Overwrite the weights in `inputs` with the gradient of Σ seeds · Q*, after `solve`."""
    size, steps, width = len(model.start), len(queries.begin) - 1, inputs.shape[1] - 1
    collected = work[2 * size :]
    for block in range(len(inputs)):
        result = inputs[block]
        discount = filled(work, load(result, width))
        for row in range(len(work)):
            store(work, row, 0)
        pending = work[:size]
        onward = work[size : 2 * size] if model.horizon else pending
        small = filled(work, 0)
        for sweep in range(steps if model.horizon else method.depth or _MOST_SWEEPS):
            begin = 2 * size * (block * steps + min(sweep, steps - 1))
            choices = history[begin + size : begin + 2 * size]
            if sweep < steps:
                for query in range(at(queries.begin, sweep), at(queries.begin, sweep + 1)):
                    mass = filled(work, load(seeds, block * seeds.shape[1] + query))
                    small = maximum(small, mass * mass * _LEFT**2)
                    _push(model, at(queries.pair, query), mass, discount, collected, onward)
            moved = False
            for turn in range(size):
                state = size - 1 - turn if sweep % 2 else turn
                mass, first = load(pending, state), at(model.offsets, state)
                if not model.horizon and not any_lane(mass * mass > small):
                    continue
                store(pending, state, 0)
                moved = True
                for pair in range(first, at(model.offsets, state + 1)):
                    chosen = load(choices, state) == pair - first
                    if any_lane(chosen):
                        share = where(chosen, mass, filled(work, 0))
                        _push(model, np.int32(pair), share, discount, collected, onward)
            if not moved:
                break
            pending, onward = onward, pending
        for column in range(width):
            store(result, column, 0)
        for state in range(0 if model.horizon else size):  # The guess values what is still pending.
            mass = filled(result, load(pending, state))
            for column in range(method.guess.shape[1]):
                gain = mass * at(method.guess, state * width + column)
                store(result, column, load(result, column) + gain)
        for kind in range(len(collected)):
            for entry in range(at(model.feature_begin, kind), at(model.feature_begin, kind + 1)):
                column = at(model.feature, entry)
                gain = load(model.feature_value, entry) * load(collected, kind)
                if column >= width:
                    column, gain = column - width, gain * load(result, width)
                store(result, column, load(result, column) + gain)
