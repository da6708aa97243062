"""The compiled loops of the soft planner: a backward pass and its transpose.

`begin`, `target` and `chance` are the sparse rows of the transitions, with the discount folded into
`chance`. State s owns the pairs `offsets[s]:offsets[s + 1]`.
"""

import math

from numba import njit

from safelfd.model.arrays import Floats, Ints


@njit(cache=True, nogil=True)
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
            total = 0.0
            for pair in range(low, high):
                # The floor keeps products of probabilities clear of slow subnormal numbers.
                row[pair] = math.exp(max(row[pair] - best, -200.0))
                total += row[pair]
            values[step, state] = best + math.log(total)
            total = 1 / total
            for pair in range(low, high):
                row[pair] *= total


@njit(cache=True, nogil=True)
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
