"""The compiled loops of the soft planner: a backward pass, its transpose and its derivative.

`begin`, `target` and `chance` are the sparse rows of the transitions, with the discount folded into
`chance`. State s owns the pairs `offsets[s]:offsets[s + 1]`.
"""

import math

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.jit import kernel, part

_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_LOG_2 = math.log(2)


@part
def _exponentiate(row: Floats) -> None:
    """e^x in place for x ≤ 0, in a loop that vectorises, as one that calls `math.exp` does not.

    The floor keeps products of probabilities clear of slow subnormal numbers.
    """
    for i in range(len(row)):
        x = max(row[i], -200.0)
        halvings = np.int32(0.5 - x * (1 / _LOG_2))
        rest, total = x + halvings * _LOG_2, 0.0
        for term in _SERIES:
            total = total * rest + term
        row[i] = total * np.int64((1023 - halvings) << 52).view(np.float64)


@kernel
def sweep_back(
    offsets: Ints,
    begin: Ints,
    target: Ints,
    chance: Floats,
    rewards: Floats,
    values: Floats,
    policy: Floats,
) -> None:
    """Fill `values[t]` and `policy[t]` from `values[t + 1]`, for every row t of `policy`."""
    for step in range(len(policy) - 1, -1, -1):
        later, row = values[step + 1], policy[step]
        for state in range(len(offsets) - 1):
            low, high = offsets[state], offsets[state + 1]
            if low == high:
                continue
            best = -math.inf
            for pair in range(low, high):
                value = rewards[pair]
                for entry in range(begin[pair], begin[pair + 1]):
                    value += chance[entry] * later[target[entry]]
                row[pair] = value
                best = max(best, value)
            for pair in range(low, high):
                row[pair] -= best
            values[step, state] = best
        _exponentiate(row)
        for state in range(len(offsets) - 1):
            low, high = offsets[state], offsets[state + 1]
            if low == high:
                continue
            total = 0.0
            for pair in range(low, high):
                total += row[pair]
            values[step, state] += math.log(total)
            for pair in range(low, high):
                row[pair] *= 1 / total


@kernel
def flow_forward(
    offsets: Ints,
    begin: Ints,
    target: Ints,
    chance: Floats,
    policy: Floats,
    visits: Floats,
    taken: Floats,
) -> None:
    """Carry the signed mass `visits[t]` through the policy, adding each pair's share to `taken`."""
    for step in range(len(policy)):
        later, row = visits[step + 1], policy[step]
        for state in range(len(offsets) - 1):
            mass = visits[step, state]
            if abs(mass) < 1e-100:
                continue
            for pair in range(offsets[state], offsets[state + 1]):
                share = mass * row[pair]
                taken[pair] += share
                for entry in range(begin[pair], begin[pair + 1]):
                    later[target[entry]] += share * chance[entry]


@kernel
def advantages(
    offsets: Ints,
    begin: Ints,
    target: Ints,
    chance: Floats,
    policy: Floats,
    visits: Floats,
    features: Floats,
    ahead: Floats,
    mean: Floats,
    gains: Floats,
    weighted: Floats,
) -> None:
    """From the next step's successor features `ahead`, fill in this step's, `mean`.

    `gains` are each pair's less its state's, and `weighted` is that times the pair's visits.
    """
    width = features.shape[1]
    for state in range(len(offsets) - 1):
        here = mean[state]
        for k in range(width):
            here[k] = 0
        for pair in range(offsets[state], offsets[state + 1]):
            for k in range(width):
                total = features[pair, k]
                for entry in range(begin[pair], begin[pair + 1]):
                    total += chance[entry] * ahead[target[entry], k]
                gains[pair, k] = total
                here[k] += policy[pair] * total
        for pair in range(offsets[state], offsets[state + 1]):
            taken = visits[state] * policy[pair]
            for k in range(width):
                gains[pair, k] -= here[k]
                weighted[pair, k] = taken * gains[pair, k]
