"""The compiled Bellman solver, for 32 rewards at a time.

    V(s) ← max_a [ r(s, a) + γ Σ P(s′ | s, a) V(s′) ]

With a horizon this is backward induction, which skips ahead once a backup changes every value
alike. Without one, sweeps repeat until no value moves by more than a tolerance δ, which leaves V
within δ · H of V*, for H the longest discounted episode.
Every `patience` sweeps the greedy policy is evaluated exactly by sparse elimination, so that the
work does not grow with H. I − γ P is diagonally dominant, so all lanes can share one pivot order.
"""

from typing import Any, NamedTuple

import numpy as np

from safelfd.numerics.lanes import (
    any_lane,
    at,
    filled,
    kernel,
    load,
    maximum,
    minimum,
    part,
    store,
    where,
)
from safelfd.planning.elimination import Elimination

#: The sweeps over a policy's own pairs, and those after which its quicker changes have died out.
_FOLLOWED, _SETTLED = 8, 4
#: The greatest rate of a series that is extrapolated.
_SLOWEST = 0.99


class Model(NamedTuple):
    """An MDP as flat arrays. `probability` is (entries,), or (entries, LANES) to differ by lane.

    Pairs with the same features share a row of the sparse feature table, `kind[pair]`. With k
    weights, column k + j is feature j on arrival in a terminal state, which each lane discounts.
    """

    offsets: np.ndarray
    row_begin: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    kind: np.ndarray
    feature_begin: np.ndarray
    feature: np.ndarray
    feature_value: np.ndarray
    start: np.ndarray
    horizon: int


class Iteration(NamedTuple):
    """How to iterate. The first values are `guess · w`.

    With `by_span`, sweeps are simultaneous and stop on the span of the change (MacQueen's bounds).
    That needs rows that sum to 1, and wins where the chain mixes quickly. After each of the first
    `accelerated` sweeps, the greedy policy is evaluated roughly (modified policy iteration).
    Unless `depth` is 0, there are that many sweeps.
    """

    guess: np.ndarray
    tolerance: float
    rounding: float
    by_span: bool
    patience: int
    most_sweeps: int
    accelerated: int = 0
    depth: int = 0


class Queries(NamedTuple):
    """The pairs whose Q* is wanted: `pair[begin[t]:begin[t + 1]]` at step t."""

    begin: np.ndarray
    pair: np.ndarray


class Work(NamedTuple):
    """Scratch arrays of shape (·, LANES). `values` is left holding the last block's V*.

    Unless it is empty, `history` gets the next values and the choices of each block and step, and
    without a horizon or depth what it held is the first guess. Unless they are empty, `policies`
    (blocks, steps × states, ·) are evaluated in place of the best one; each lane `follows` one.
    `chosen` has room for a state and a pair in each row.
    """

    values: np.ndarray
    spare: np.ndarray
    choice: np.ndarray
    rewards: np.ndarray
    matrix: np.ndarray
    history: np.ndarray
    policies: np.ndarray
    follows: np.ndarray
    chosen: np.ndarray


@part
def _backup(model: Model, work: Work, pair: int, discount: Any, values: np.ndarray) -> Any:
    """A pair's reward and what follows it."""
    _, row_begin, successor, probability, kind = model[:5]
    ahead, entry, end = filled(values, 0), at(row_begin, pair), at(row_begin, pair + 1)
    while entry + 3 <= end:  # Short rows are the rule, and loops cost more than sums.
        ahead += (
            load(probability, entry) * load(values, at(successor, entry))
            + load(probability, entry + 1) * load(values, at(successor, entry + 1))
            + load(probability, entry + 2) * load(values, at(successor, entry + 2))
        )
        entry += 3
    while entry < end:
        ahead += load(probability, entry) * load(values, at(successor, entry))
        entry += 1
    return load(work.rewards, at(kind, pair)) + discount * ahead


@part
def _sweep(
    model: Model,
    work: Work,
    actions: np.ndarray,
    discount: Any,
    old: np.ndarray,
    new: np.ndarray,
) -> Any:
    """One backup of every state; returns the least and greatest change and the largest value."""
    offsets, choices, policies = model.offsets, work.choice, actions.shape[1]
    low, high, size = filled(old, np.inf), filled(old, -np.inf), filled(old, 0)
    for state in range(len(offsets) - 1):
        first, end = at(offsets, state), at(offsets, state + 1)
        best, choice = filled(old, -np.inf if end > first else 0.0), filled(old, 0)
        value, last = best, -1
        for turn in range(min(end - first, 1) * policies or end - first):
            action = at(actions, state * policies + turn) if policies else turn
            if action != last:
                value, last = _backup(model, work, first + action, discount, old), action
            if policies:
                taken = load(work.follows, 0) == turn
                choice, best = where(taken, action, choice), where(taken, value, best)
            else:
                choice, best = where(value > best, action, choice), maximum(value, best)
        change = best - load(old, state)
        low, high = minimum(low, change), maximum(high, change)
        size = maximum(size, best * best)
        store(new, state, best)
        store(choices, state, choice)
    return low, high, size


@part
def _evaluate(
    model: Model, plan: Elimination, work: Work, discount: Any, values: np.ndarray
) -> None:
    """Replace `values` with the exact values of the last sweep's choices."""
    offsets, row_begin, _, probability, kind = model[:5]
    order, begin, neighbour, target, slot = plan
    matrix, rewards, choices = work.matrix, work.rewards, work.choice
    lower, diagonal = len(neighbour), 2 * len(neighbour)
    for entry in range(len(matrix)):
        store(matrix, entry, 0.0 if entry < diagonal else 1.0)
    for state in range(len(order)):
        first, choice, reward = at(offsets, state), load(choices, state), filled(values, 0)
        for pair in range(first, at(offsets, state + 1)):
            chosen = choice == pair - first
            if any_lane(chosen):
                reward = where(chosen, load(rewards, at(kind, pair)), reward)
                factor = where(chosen, discount, filled(values, 0))
                for entry in range(at(row_begin, pair), at(row_begin, pair + 1)):
                    cell = at(slot, entry)
                    store(matrix, cell, load(matrix, cell) - factor * load(probability, entry))
        store(values, state, reward)
    update = 0
    for turn in range(len(order)):
        pivot, first, end = at(order, turn), at(begin, turn), at(begin, turn + 1)
        inverse = 1 / load(matrix, diagonal + pivot)
        store(matrix, diagonal + pivot, inverse)
        for row in range(first, end):
            factor, state = load(matrix, lower + row) * inverse, at(neighbour, row)
            store(values, state, load(values, state) - factor * load(values, pivot))
            for column in range(first, end):
                cell = at(target, update + column - first)
                store(matrix, cell, load(matrix, cell) - factor * load(matrix, column))
            update += end - first
    for turn in range(len(order) - 1, -1, -1):
        pivot = at(order, turn)
        total = load(values, pivot)
        for column in range(at(begin, turn), at(begin, turn + 1)):
            total -= load(matrix, column) * load(values, at(neighbour, column))
        store(values, pivot, total * load(matrix, diagonal + pivot))


@part
def _follow(model: Model, work: Work, discount: Any, values: np.ndarray) -> None:
    """Bring `values` near those of the last sweep's choices, by sweeps over those pairs alone."""
    offsets, choices, count = model.offsets, work.choice, 0
    for state in range(len(values)):
        first, choice = at(offsets, state), load(choices, state)
        for pair in range(first, at(offsets, state + 1)):
            work.chosen[count, 0], work.chosen[count, 1] = state, pair
            count += any_lane(choice == pair - first)
    for sweep in range(_FOLLOWED):
        for entry in range(count):
            state, pair = at(work.chosen, 2 * entry), at(work.chosen, 2 * entry + 1)
            value = _backup(model, work, np.int64(pair), discount, values)
            taken = load(choices, state) == pair - at(offsets, state)
            store(values, state, where(taken, value, load(values, state)))
        if _SETTLED <= sweep < _SETTLED + 3:
            _extrapolate(values, work.spare, sweep - _SETTLED, discount)


@part
def _extrapolate(values: np.ndarray, earlier: np.ndarray, stage: int, discount: Any) -> None:
    """One of three stages of Aitken's extrapolation, after consecutive sweeps.

    The last adds the changes that are still to come, as a geometric series.
    """
    states, along, square = len(values), filled(values, 0), filled(values, 1e-30)
    for state in range(states):
        now = load(values, state)
        if stage < 2:
            store(earlier, stage * states + state, now)
        else:
            last = load(earlier, states + state) - load(earlier, state)
            along += last * (now - load(earlier, states + state))
            square += last * last
    rate = minimum(maximum(along / square, 0), minimum(discount, _SLOWEST))
    for state in range(states if stage == 2 else 0):
        now = load(values, state)
        store(values, state, now + (now - load(earlier, states + state)) * (rate / (1 - rate)))


@part
def _coast(values: np.ndarray, change: Any, discount: Any, steps: int) -> None:
    """Skip so many backups, the last of which changed every value alike."""
    total = filled(values, 0)
    for _ in range(steps):
        total = discount * (total + change)
    for state in range(len(values)):
        store(values, state, load(values, state) + total)


@kernel
def solve(
    model: Model,
    plan: Elimination,
    method: Iteration,
    queries: Queries,
    work: Work,
    inputs: np.ndarray,
    outputs: np.ndarray,
) -> int:
    """Solve each block, and return the number of sweeps, or −1 if one did not converge.

    A block of `inputs` holds the weights and then the discount. A block of `outputs` gets the
    queried Q* and then V* at the start.
    """
    values, rewards, history, guess = work.values, work.rewards, work.history, method.guess
    width, steps, states, total_sweeps = inputs.shape[1] - 1, len(queries.begin) - 1, len(values), 0
    asked = int(np.searchsorted(queries.begin, len(queries.pair)))  # No query is this late.
    warm = len(history) > 0 and not (model.horizon or method.depth)
    for block in range(len(inputs)):
        weights, output = inputs[block], outputs[block]
        policy = work.policies[min(block, len(work.policies) - 1)]
        discount = filled(values, load(weights, width))
        for row in range(len(rewards)):
            reward = filled(weights, 0)
            for entry in range(at(model.feature_begin, row), at(model.feature_begin, row + 1)):
                column, value = at(model.feature, entry), load(model.feature_value, entry)
                if column < width:
                    reward += value * load(weights, column)
                else:
                    reward += value * load(weights, column - width) * load(weights, width)
            store(rewards, row, reward)
        for state in range(states):
            first = filled(weights, 0)
            if warm:
                first += load(history, 2 * states * block + state)
            for column in range(0 if warm else guess.shape[1]):
                first += load(weights, column) * at(guess, state * width + column)
            store(values, state, first)
        old, new = values, work.spare[:states] if method.by_span or model.horizon else values
        shift, sweeps, rounding = filled(values, 0), 0, method.rounding
        while not model.horizon:
            low, high, size = _sweep(model, work, policy, discount, old, new)
            old, new, sweeps = new, old, sweeps + 1
            middle = (low + high) * (0.5 if method.by_span else 0.0)
            change = maximum(high - middle, middle - low)
            moving = any_lane(change * change > maximum(size * rounding**2, method.tolerance**2))
            if sweeps == method.depth or not moving:
                if method.by_span:
                    shift = middle * discount / (1 - discount)
                break
            if sweeps >= method.most_sweeps:
                return -1
            eliminate = method.patience > 0 and sweeps % method.patience == 0
            if eliminate:
                _evaluate(model, plan, work, discount, old)
            elif sweeps < method.accelerated:
                _follow(model, work, discount, old)
            # Elimination, and a periodic chain, leave rounding errors larger than one sweep's.
            if eliminate or sweeps > max(1000, method.most_sweeps // 2):
                rounding = min(1.1 * rounding, 256 * method.rounding)
        step = steps
        while step > 0:
            step -= 1
            for query in range(at(queries.begin, step), at(queries.begin, step + 1)):
                value = _backup(model, work, np.int64(at(queries.pair, query)), discount, old)
                store(output, query, filled(output, value) + discount * shift)
            if model.horizon:
                actions = policy[step * states :]
                low, high, size = _sweep(model, work, actions, discount, old, new)
                old, new, sweeps = new, old, sweeps + 1
                if step > asked and not len(history):
                    low, high = (
                        (low, high) if method.by_span else (minimum(low, 0), maximum(high, 0))
                    )
                    span = (high - low) * 0.5
                    if not any_lane(span * span > maximum(size * rounding**2, method.tolerance**2)):
                        _coast(old, (low + high) * 0.5, discount, step - asked)
                        step = asked
            begin = 2 * states * (block * steps + step)
            for state in range(states if len(history) else 0):
                store(history, begin + state, load(new if model.horizon else old, state))
                store(history, begin + states + state, load(work.choice, state))
        expected = filled(weights, 0)
        for state in range(states):
            value = load(old, state) + shift
            expected += load(model.start, state) * value
            store(values, state, value)
        store(output, len(queries.pair), expected)
        total_sweeps += sweeps
    return total_sweeps
