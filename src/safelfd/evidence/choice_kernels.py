"""The probability of demonstrated choices, given the action values Q*.

    p(a | s) = (1 − ε) · softmax(c · Q*(s, ·))(a) + ε / |A(s)|

With independent choices, the log-likelihood is Σ n(s, a) log p(a | s). With a concentration κ, a
state's choices come from a Pólya urn: after m visits that chose a, out of M, the next chooses a
with probability (κ p + m) / (κ + M). So a repeated mistake is not fresh evidence each time. Where p
does not depend on the step, this is the Dirichlet-multinomial.
"""

from typing import Any, NamedTuple

import numpy as np

from safelfd.model.arrays import Floats, Ints, offsets_of, ranges
from safelfd.model.demos import Demos
from safelfd.numerics.lanes import (
    LANES,
    at,
    exp,
    filled,
    kernel,
    load,
    log,
    maximum,
    part,
    rows,
    store,
)


class Tally(NamedTuple):
    """Demonstrations, counted. A *context* is a state, or a state and a step under a horizon.

    Context i offers the actions `begin[i]:begin[i + 1]` of a flat list, in which `pair` and `step`
    name each one, `chosen` is how often it was chosen, and `earlier` how often at earlier steps.
    `n_states[j]` states were visited `visits[j]` times in all.
    """

    begin: Ints
    pair: Ints
    step: Ints
    chosen: Floats
    earlier: Floats
    visits: Floats
    n_states: Floats


def tally(demos: Demos) -> Tally:
    """Count the decisions. States with one action say nothing, and are left out."""
    mdp = demos.mdp
    counts = np.bincount(demos.decision)
    decision = np.flatnonzero(counts)
    decision = decision[np.diff(mdp.offsets)[mdp.pair_state[decision % mdp.n_pairs]] > 1]
    step, pair = np.divmod(decision, mdp.n_pairs)
    context_step, state = np.divmod(
        np.unique(step * mdp.n_states + mdp.pair_state[pair]), mdp.n_states
    )
    width = np.diff(mdp.offsets)[state]
    pair, step = ranges(mdp.offsets[state], mdp.offsets[state + 1]), np.repeat(context_step, width)
    count = np.append(counts, np.zeros(mdp.n_actions))[step * mdp.n_pairs + pair]
    order = np.argsort(pair, kind="stable")
    before, earlier = np.cumsum(count[order]) - count[order], np.empty(len(pair))
    earlier[order] = before - before[np.searchsorted(pair[order], pair[order])]
    per_state = np.bincount(mdp.pair_state[pair], count)
    visits, n_states = np.unique(per_state[per_state > 0], return_counts=True)
    begin = offsets_of(np.repeat(np.arange(len(state)), width), len(state))
    return Tally(begin, pair, step, count, earlier, visits.astype(float), n_states.astype(float))


def log_likelihood(counted: Tally, action_values: Floats, noise: Floats) -> Floats:
    """For blocks of Q* at the tally's pairs, and blocks of either (c) or (c, ε, κ)."""
    result = np.empty((len(noise), LANES))
    _log_likelihood(counted, action_values, noise, rows(len(counted.pair)), result)
    return result.ravel()


def slopes(counted: Tally, action_values: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The gradient of `log_likelihood` in Q* and in the noise, in blocks shaped like theirs."""
    by_value, by_noise = np.empty_like(action_values), np.empty_like(noise)
    _slopes(counted, action_values, noise, by_value, by_noise)
    return by_value, by_noise


@part
def _odds(values: np.ndarray, first: int, end: int, rationality: Any, odds: np.ndarray) -> Any:
    """Write each action's softmax odds against the best. Returns the best value and their sum."""
    best, total = load(values, first), filled(values, 0)
    for action in range(first + 1, end):
        best = maximum(best, load(values, action))
    for action in range(first, end):
        store(odds, action, exp(rationality * (load(values, action) - best)))
        total += load(odds, action)
    return best, total


@part
def _log_rising(x: Any, n: float) -> Any:
    """log Γ(x + n) − log Γ(x), by four exact factors and then Stirling's series."""
    product = x
    for factor in range(1, int(min(n, 8) if n <= 8 else 4)):
        product *= x + factor
    if n <= 8:
        return log(product)
    low, high = x + 4, x + n
    a, b = 1 / low, 1 / high
    series = b * (1 / 12 - b * b * (1 / 360)) - a * (1 / 12 - a * a * (1 / 360))
    return log(product) + (high - 0.5) * log(high) - (low - 0.5) * log(low) - (n - 4) + series


@kernel
def _log_likelihood(
    counted: Tally,
    action_values: np.ndarray,
    noise: np.ndarray,
    odds: np.ndarray,
    result: np.ndarray,
) -> None:
    begin, count, earlier, urn = counted.begin, counted.chosen, counted.earlier, noise.shape[1] > 1
    for block in range(len(noise)):
        values, own = action_values[block], noise[block]
        rationality, total = load(own, 0), filled(own, 0)
        slip, concentration = load(own, 1 if urn else 0), load(own, 2 if urn else 0)
        for context in range(len(begin) - 1):
            first, end = at(begin, context), at(begin, context + 1)
            best, all_odds = _odds(values, first, end, rationality, odds)
            if not urn:
                log_all_odds = log(all_odds)
                for action in range(first, end):
                    total += (rationality * (load(values, action) - best) - log_all_odds) * at(
                        count, action
                    )
                continue
            by_choice, by_slip = (
                concentration * (1 - slip) / all_odds,
                concentration * slip * (1 / (end - first)),
            )
            for action in range(first, end):
                if at(count, action):
                    mass = by_choice * load(odds, action) + by_slip + at(earlier, action)
                    total += _log_rising(mass, at(count, action))
        if urn:
            for group in range(len(counted.visits)):
                total -= _log_rising(concentration, at(counted.visits, group)) * at(
                    counted.n_states, group
                )
        store(result, block, total)


@part
def _rising_slope(x: Any, n: float) -> Any:
    """The derivative of log Γ(x + n) − log Γ(x) in x, to about 1%."""
    if n < 3:
        return 1 / x + (n - 1) / (x + 1)
    return 1 / x + 1 / (x + 1) + log((x + (n - 0.5)) / (x + 1.5))


@kernel
def _slopes(
    counted: Tally,
    action_values: np.ndarray,
    noise: np.ndarray,
    by_value: np.ndarray,
    by_noise: np.ndarray,
) -> None:
    begin, count, earlier, urn = counted.begin, counted.chosen, counted.earlier, noise.shape[1] > 1
    chances = np.empty_like(action_values[0])
    for block in range(len(noise)):
        values, own, result = action_values[block], noise[block], by_value[block]
        rationality, slip, concentration = (
            load(own, 0),
            load(own, 1 if urn else 0),
            load(own, 2 if urn else 0),
        )
        by_rationality = by_slip = by_concentration = filled(own, 0)
        for context in range(len(begin) - 1):
            first, end = at(begin, context), at(begin, context + 1)
            all_odds, all_pull = _odds(values, first, end, rationality, chances)[1], filled(own, 0)
            for action in range(first, end):
                chance, pull = load(chances, action) / all_odds, filled(own, at(count, action))
                if urn and at(count, action):
                    to_random = 1 / (end - first) - chance
                    mixed = chance + slip * to_random
                    slope = _rising_slope(
                        concentration * mixed + at(earlier, action), at(count, action)
                    )
                    by_slip += slope * concentration * to_random
                    by_concentration += slope * mixed
                    pull = slope * concentration * (1 - slip) * chance
                all_pull += pull
                store(chances, action, chance)
                store(result, action, pull)
            for action in range(first, end):
                by_lead = load(result, action) - all_pull * load(chances, action)
                by_rationality += by_lead * (load(values, action) - load(values, first))
                store(result, action, by_lead * rationality)
        store(by_noise, block * len(own), by_rationality)
        if urn:
            for group in range(len(counted.visits)):
                by_concentration -= _rising_slope(concentration, at(counted.visits, group)) * at(
                    counted.n_states, group
                )
            store(by_noise, block * len(own) + 1, by_slip)
            store(by_noise, block * len(own) + 2, by_concentration)
