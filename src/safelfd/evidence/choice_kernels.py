"""The probability of demonstrated choices, given the action values Q*.

    p(a | s) = (1 − ε) · softmax(c · Q*(s, ·))(a) + ε / |A(s)|

With independent choices, the log-likelihood is Σ n(s, a) log p(a | s). With a concentration κ, a
state's choices come from a Pólya urn: after m visits that chose a, out of M, the next chooses a
with probability (κ p + m) / (κ + M). So a repeated mistake is not fresh evidence each time. Where p
does not depend on the step, this is the Dirichlet-multinomial.

A context's *gap* is what a random action gives away against the best. The *typical gap* g is their
geometric mean, and the sharpness c · g does not depend on the size of the reward. A person's
*regret* ρ is what their steps gave away, as a share of the gaps to which random actions would
have been exposed: they can end an episode only once. Each person is at one of some
`levels` of care, and a competent level's probability is multiplied by exp(−(ρ − 0.6)₊ / 0.1).
"""

from typing import Any, NamedTuple

import numpy as np

from safelfd.evidence.tally import Tally
from safelfd.model.arrays import Floats
from safelfd.numerics.jit import kernel, part
from safelfd.numerics.lanes import at, exp, filled, load, log, maximum, softmax, store, where

#: A competent demonstrator's regret is seldom above the ceiling. Past it, the weight of a reward
#: falls by a factor of e for each `FALL`.
CEILING, FALL = 0.6, 0.1
#: Ties count as this share of the mean gap, so that they do not make the typical gap 0.
TIED = 0.02
#: Gaps below this are rounding error.
LEAST_GAP = 1e-6


class Errors(NamedTuple):
    """How people err. A row of `levels` is (log chance, blur, further slip, competent).

    A level's sharpness is 1 / (1 / sharpness + blur). The noise of a reward is (c, ε, κ), or with
    `relative` (c · g, ε, κ). Without levels, choices are a plain softmax.
    """

    levels: Floats
    relative: bool


@part
def _gap(counted: Tally, values: np.ndarray, context: int) -> Any:
    """A context's best value and its gap."""
    first, end = at(counted.begin, context), at(counted.begin, context + 1)
    best, total = filled(values, -np.inf), filled(values, 0)
    for option in range(first, end):
        value = load(values, at(counted.row, option))
        best, total = maximum(best, value), total + value
    return best, maximum(best - total * (1 / (end - first)), 0.0)


@part
def _typical_gap(counted: Tally, values: np.ndarray, gaps: np.ndarray) -> Any:
    """g, and what was added to each gap. The gaps are left in `gaps`."""
    total, size = filled(values, 0), max(len(gaps), 1)
    for context in range(len(gaps)):
        store(gaps, context, _gap(counted, values, context)[1])
        total += load(gaps, context)
    floor, logs = total * (TIED / size) + LEAST_GAP, filled(values, 0)
    for begin in range(0, len(gaps), 8):
        product = filled(values, 1)
        for context in range(begin, min(begin + 8, len(gaps))):
            product *= load(gaps, context) + floor
        logs += log(product)
    return exp(logs * (1 / size)), floor


@part
def _regret(counted: Tally, values: np.ndarray, person: int) -> Any:
    """What a person's steps gave away, and what random ones would have."""
    lost, at_random = filled(values, 0), filled(values, LEAST_GAP)
    for context in range(at(counted.person, person), at(counted.person, person + 1)):
        best, gap = _gap(counted, values, context)
        for option in range(at(counted.begin, context), at(counted.begin, context + 1)):
            times = at(counted.chosen, option)
            if times > 0:
                lost += (best - load(values, at(counted.row, option))) * times
                at_random += gap * at(counted.exposure, option)
    return lost, at_random


@part
def _odds(counted: Tally, values: np.ndarray, context: int, c: Any, odds: np.ndarray) -> Any:
    """Write each option's softmax odds against the best. Returns the best value and their sum."""
    first, end = at(counted.begin, context), at(counted.begin, context + 1)
    best, total = load(values, at(counted.row, first)), filled(values, 0)
    for option in range(first + 1, end):
        best = maximum(best, load(values, at(counted.row, option)))
    for option in range(first, end):
        store(odds, option - first, exp(c * (load(values, at(counted.row, option)) - best)))
        total += load(odds, option - first)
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


@part
def _rising_gradient(x: Any, n: float) -> Any:
    """The derivative of log Γ(x + n) − log Γ(x) in x, to about 1%."""
    if n < 3:
        return 1 / x + (n - 1) / (x + 1)
    return 1 / x + 1 / (x + 1) + log((x + (n - 0.5)) / (x + 1.5))


@part
def _level(errors: Errors, level: int, noise: np.ndarray, gap: Any) -> Any:
    """A level's c and ε, and 1 / c before its blur."""
    coarse = (gap if errors.relative else filled(noise, 1)) / load(noise, 0)
    slip = load(noise, 1) + (1 - load(noise, 1)) * errors.levels[level, 2]
    return 1 / (coarse + gap * errors.levels[level, 1]), slip, coarse


@part
def _urn(
    counted: Tally, values: np.ndarray, person: int, c: Any, slip: Any, kappa: Any, odds: np.ndarray
) -> Any:
    """The log-likelihood of one person's choices."""
    total = filled(values, 0)
    for context in range(at(counted.person, person), at(counted.person, person + 1)):
        first, end = at(counted.begin, context), at(counted.begin, context + 1)
        by_choice = kappa * (1 - slip) / _odds(counted, values, context, c, odds)[1]
        by_slip = kappa * slip * (1 / (end - first))
        for option in range(first, end):
            times = at(counted.chosen, option)
            if times > 0:
                mass = by_choice * load(odds, option - first) + by_slip
                total += _log_rising(mass + at(counted.earlier, option), times)
    for group in range(at(counted.by_visits, person), at(counted.by_visits, person + 1)):
        total -= _log_rising(kappa, at(counted.visits, group)) * at(counted.n_states, group)
    return total


@part
def _person(
    counted: Tally,
    errors: Errors,
    values: np.ndarray,
    noise: np.ndarray,
    person: int,
    gap: Any,
    regret: Any,
    odds: np.ndarray,
    shares: np.ndarray,
) -> Any:
    """A person's log-likelihood over the levels. Each level's share of it is left in `shares`."""
    excess = maximum(regret - CEILING, 0.0) * (1 / FALL)
    for level in range(len(shares)):
        c, slip, _ = _level(errors, level, noise, gap)
        found = _urn(counted, values, person, c, slip, load(noise, 2), odds)
        store(shares, level, found + errors.levels[level, 0] - excess * errors.levels[level, 3])
    return softmax(shares)


@kernel
def log_likelihood(
    counted: Tally,
    errors: Errors,
    acted: np.ndarray,
    judged: np.ndarray,
    noise: np.ndarray,
    work: np.ndarray,
    result: np.ndarray,
) -> None:
    """For blocks of the Q* that is `acted` on, of that by which regret is `judged`, and of noise.

    `work` has a row for each context, level and action. `result` gets log P and then g.
    """
    contexts, levels = len(counted.begin) - 1, len(errors.levels)
    gaps, shares, odds = (
        work[:contexts],
        work[contexts : contexts + levels],
        work[contexts + levels :],
    )
    for block in range(len(noise)):
        values, own, total = acted[block], noise[block], filled(noise, 0)
        gap = _typical_gap(counted, values, gaps)[0] if levels else filled(noise, 1)
        for person in range(len(counted.person) - 1 if levels else 0):
            lost, at_random = _regret(counted, judged[block], person)
            regret = lost / at_random
            total += _person(counted, errors, values, own, person, gap, regret, odds, shares)
        for context in range(0 if levels else contexts):
            best, all_odds = _odds(counted, values, context, load(own, 0), odds)
            log_all_odds = log(all_odds)
            for option in range(at(counted.begin, context), at(counted.begin, context + 1)):
                lead = load(own, 0) * (load(values, at(counted.row, option)) - best)
                total += (lead - log_all_odds) * at(counted.chosen, option)
        store(result, 2 * block, total)
        store(result, 2 * block + 1, gap)


@kernel
def regrets(counted: Tally, judged: np.ndarray, gaps: np.ndarray, result: np.ndarray) -> None:
    """For each block: g, and then each person's loss and the loss of random actions."""
    for block in range(len(judged)):
        store(result[block], 0, _typical_gap(counted, judged[block], gaps)[0])
        for person in range(len(counted.person) - 1):
            lost, at_random = _regret(counted, judged[block], person)
            store(result[block], 1 + 2 * person, lost)
            store(result[block], 2 + 2 * person, at_random)


@part
def _choices_gradient(
    counted: Tally,
    values: np.ndarray,
    person: int,
    noise: Any,
    share: Any,
    urn: bool,
    odds: np.ndarray,
    by_value: np.ndarray,
) -> Any:
    """Add `share` of one level's gradient in Q*, and return that share of those in c, ε and κ."""
    (c, slip, kappa), pulls = noise, odds[len(odds) // 2 :]
    by_c = by_slip = by_kappa = filled(values, 0)
    for context in range(at(counted.person, person), at(counted.person, person + 1)):
        first, end = at(counted.begin, context), at(counted.begin, context + 1)
        (best, all_odds), all_pull = _odds(counted, values, context, c, odds), filled(values, 0)
        for option in range(first, end):
            times, chance = at(counted.chosen, option), load(odds, option - first) / all_odds
            pull = filled(values, times)
            if urn and times > 0:
                to_random = 1 / (end - first) - chance
                mixed = chance + slip * to_random
                rate = _rising_gradient(kappa * mixed + at(counted.earlier, option), times)
                by_slip += rate * kappa * to_random
                by_kappa += rate * mixed
                pull = rate * kappa * (1 - slip) * chance
            all_pull += pull
            store(odds, option - first, chance)
            store(pulls, option - first, pull)
        for option in range(first, end):
            row = at(counted.row, option)
            by_lead = load(pulls, option - first) - all_pull * load(odds, option - first)
            by_c += by_lead * (load(values, row) - best)
            store(by_value, row, load(by_value, row) + share * by_lead * c)
    for group in range(at(counted.by_visits, person), at(counted.by_visits, person + 1)):
        by_kappa -= _rising_gradient(kappa, at(counted.visits, group)) * at(counted.n_states, group)
    return share * by_c, share * by_slip, share * by_kappa


@part
def _gap_gradient(
    counted: Tally, values: np.ndarray, context: int, by_gap: Any, by_lost: Any, out: np.ndarray
) -> Any:
    """Add the gradient in Q*, given those in a context's gap and in what its steps gave away."""
    first, end = at(counted.begin, context), at(counted.begin, context + 1)
    best, by_best, none = _gap(counted, values, context)[0], by_gap, filled(values, 0)
    for option in range(first, end):
        by_best += by_lost * at(counted.chosen, option)
    for option in range(first, end):
        row = at(counted.row, option)
        own = where(load(values, row) == best, by_best, none)
        by_best -= own  # Of tied options, the first counts as the best.
        own -= by_gap * (1 / (end - first)) + by_lost * at(counted.chosen, option)
        store(out, row, load(out, row) + own)


@kernel
def gradient(
    counted: Tally,
    errors: Errors,
    acted: np.ndarray,
    noise: np.ndarray,
    work: np.ndarray,
    by_value: np.ndarray,
    by_noise: np.ndarray,
) -> None:
    """Add the gradient of `log_likelihood` in Q* to `by_value`, and write that in the noise."""
    contexts, levels = len(counted.begin) - 1, len(errors.levels)
    gaps, shares, odds = (
        work[:contexts],
        work[contexts : contexts + levels],
        work[contexts + levels :],
    )
    for block in range(len(noise)):
        values, own, out, zero = acted[block], noise[block], by_value[block], filled(noise, 0)
        if not levels:
            plain = load(own, 0), zero, zero + 1
            _choices_gradient(counted, values, np.int64(0), plain, zero + 1, levels > 0, odds, out)
            continue
        gap, floor = _typical_gap(counted, values, gaps)
        by_sharpness = by_slip = by_kappa = by_typical = zero
        for person in range(len(counted.person) - 1):
            lost, at_random = _regret(counted, values, person)
            regret, judged = lost / at_random, zero
            store(shares, 0, 1.0)
            if levels > 1:
                _person(counted, errors, values, own, person, gap, regret, odds, shares)
            for level in range(levels):
                (c, slip, coarse), share = _level(errors, level, own, gap), load(shares, level)
                at_level = c, slip, load(own, 2)
                found = _choices_gradient(
                    counted, values, person, at_level, share, levels > 0, odds, out
                )
                by_sharpness += found[0] * c * c * coarse / load(own, 0)
                blur = coarse / gap * (1.0 if errors.relative else 0.0) + errors.levels[level, 1]
                by_typical -= found[0] * c * c * blur
                by_slip += found[1] * (1 - errors.levels[level, 2])
                by_kappa += found[2]
                judged += share * errors.levels[level, 3]
            by_lost = where(regret > CEILING, judged * (-1 / FALL) / at_random, zero)
            for context in range(at(counted.person, person), at(counted.person, person + 1)):
                visits = 0.0
                for option in range(at(counted.begin, context), at(counted.begin, context + 1)):
                    visits += at(counted.exposure, option)
                _gap_gradient(counted, values, context, by_lost * regret * -visits, by_lost, out)
        each, through_floor = by_typical * gap * (1 / max(contexts, 1)), zero
        for context in range(contexts):
            through_floor += (TIED / contexts) / (load(gaps, context) + floor)
        for context in range(contexts):
            by_gap = each * (1 / (load(gaps, context) + floor) + through_floor)
            _gap_gradient(counted, values, context, by_gap, zero, out)
        store(by_noise, 3 * block, by_sharpness)
        store(by_noise, 3 * block + 1, by_slip)
        store(by_noise, 3 * block + 2, by_kappa)
