"""From the prior to chains that are in equilibrium with the posterior.

Sequential Monte Carlo raises the score's power from 0 to 1, in steps that keep 40% of the
effective particles (Del Moral, Doucet and Jasra, 2006), which carries the right mass into each
mode. Each population resamples only its own particles. The chains then run, and the proposal is
refitted, until they have forgotten where they began.
"""

from dataclasses import replace

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.model.arrays import Floats, Ints
from safelfd.numerics.diagnostics import POPULATIONS, spread_size
from safelfd.runtime import progress
from safelfd.sampler.chains import Chains, Trace
from safelfd.sampler.fitting import Sample, fit_mixtures
from safelfd.sampler.target import Target

_KEPT = 0.4
_MOST_STAGES = 1000
#: The most steps that a chain may need for one effective draw.
MOST_STEPS = 40_000


def temper(target: Target, count: int, rng: np.random.Generator) -> tuple[Chains, float]:
    """Chains near the posterior, and an estimate of the log of the mean exp(score) at β = 0."""
    position = target.initial(count, rng)
    score = target.score(position)
    mixtures = fit_mixtures(Sample(target, 0, position, score, count), 1, rng)
    return anneal(Chains(target, position, score, mixtures, power=0), rng)


def anneal(chains: Chains, rng: np.random.Generator) -> tuple[Chains, float]:
    """Raise the chains' power to 1. Also returns the log of the ratio of the two normalisers."""
    evidence = 0.0
    for _ in range(_MOST_STAGES):
        progress("Finding the plausible rewards", chains.power ** (1 / 3))
        rise = _next_rise(chains.score, 1 - chains.power)
        chains = replace(chains, power=min(1.0, chains.power + rise))
        chains, gain = reweight(chains, rise * chains.score, rng)
        chains = _mix(chains, rng)
        evidence += gain
        if chains.power == 1:
            if chains.target.held:
                target = replace(chains.target, held=None)
                chains = replace(chains, target=target, score=target.score(chains.position))
            return chains, evidence
    raise ConvergenceError(f"the sampler did not reach the posterior in {_MOST_STAGES} stages")


def reweight(chains: Chains, log_weight: Floats, rng: np.random.Generator) -> tuple[Chains, float]:
    """Resample by weight and refit the proposal. Also returns the log of the mean weight."""
    weight = np.exp(log_weight - log_weight.max())
    chosen = _resample(log_weight, rng)
    position, score = chains.position[chosen], chains.score[chosen]
    size = weight.sum() ** 2 / (weight @ weight)
    mixtures = fit_mixtures(Sample(chains.target, chains.power, position, score, size), 3, rng)
    chains = replace(
        chains,
        target=chains.target.near(position),
        position=position,
        score=score,
        mixtures=mixtures,
    )
    return chains, float(np.log(weight.mean()) + log_weight.max())


def settle(chains: Chains, rng: np.random.Generator) -> tuple[Chains, float, Trace]:
    """Burn in and tune.

    Also returns the steps that a chain needs for one effective draw, and draws from the last run,
    which began in equilibrium, at least half that many steps apart.
    """
    draws, thin, settled = 8, 1, False
    while True:
        progress("Tuning the sampler")
        chains, trace = chains.advance(draws, thin, rng)
        size = worth(chains, trace)
        steps = _steps_per_draw(size / len(chains.position), draws * thin)
        chains = retune(chains, trace, size, draws * thin, rng)[0]
        if settled and 2 * steps <= draws * thin:
            return chains, steps, Trace(*(part[:, 1::2] for part in trace))
        thin, settled = int(np.ceil(thin * 1.5)) if settled else thin, True


def worth(chains: Chains, trace: Trace, tails: bool = False) -> float:
    """The effective size of a trace, for the slower of its weights, parameters and score.

    With `tails` it is that of the slowest tail of any of them.
    """
    tracked = np.concatenate(
        [*chains.target.split(trace.position), trace.score[..., None].round(6)], axis=-1
    )
    if tails:
        low, high = np.quantile(tracked, [0.03, 0.97], axis=(0, 1))
        return float(spread_size(np.dstack([tracked < low, tracked > high]).astype(float)).min())
    sizes = spread_size(tracked)
    return float(min(sizes[-1], np.sort(sizes)[len(sizes) // 8]))


def retune(
    chains: Chains, trace: Trace, size: float, steps: float, rng: np.random.Generator
) -> tuple[Chains, float]:
    """Refit the proposal to a trace that is worth `size` draws, and allow twice the steps."""
    if steps * chains.solves > MOST_STEPS:
        raise ConvergenceError(
            f"the sampler's chains did not mix in {MOST_STEPS:,} steps: the posterior has separate "
            "modes or is very narrow. Use fewer or less correlated features, or add a prior"
        )
    return _refitted(chains, trace, 1.5 * size, steps, rng).tuned(), 2 * steps


def _steps_per_draw(gained: float, steps: int) -> float:
    """The autocorrelation time τ at which a run this long is worth `gained` draws.

    A chain's first draw is worth one whatever τ is, and for a geometric decay a run is worth about
    steps / τ + 1/2 when it is long.
    """
    return steps / max(gained - 0.5 - 0.5 / gained**2, 1e-3)


def _refitted(
    chains: Chains, trace: Trace, size: float, steps: float, rng: np.random.Generator
) -> Chains:
    """The more steps the chains need, the more care the proposal's fit deserves."""
    points, rounds = trace.position.reshape(trace.score.size, -1), int(np.clip(steps / 2, 4, 24))
    size = min(max(size, (1 + rounds / 8) * len(chains.position)), len(points))
    sample = Sample(chains.target, chains.power, points, trace.score.ravel(), size)
    return replace(chains, mixtures=fit_mixtures(sample, rounds, rng))


def _next_rise(score: Floats, most: float) -> float:
    below = score - score.max()
    rises = most * 0.7 ** np.arange(60)
    low, high = 0, len(rises) - 1
    while low < high:
        middle = (low + high) // 2
        weight = np.exp(rises[middle] * below)
        if weight.sum() ** 2 >= _KEPT * len(score) * (weight @ weight):
            high = middle
        else:
            low = middle + 1
    return float(rises[low])


def _resample(log_weight: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling inside each population."""
    grouped = log_weight.reshape(POPULATIONS, -1)
    total = np.exp(grouped - grouped.max(axis=1, keepdims=True)).cumsum(axis=1)
    reached = np.floor(total / total[:, -1:] * grouped.shape[1] + rng.random((POPULATIONS, 1)))
    copies = np.diff(reached, prepend=0).astype(int)
    return np.repeat(np.arange(len(log_weight)), copies.ravel())


def _mix(chains: Chains, rng: np.random.Generator) -> Chains:
    """Move until most coordinates, and the score, are only loosely tied to where they were."""

    def tracked() -> Floats:
        values = np.column_stack([chains.position, chains.score])
        return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6)

    before, steps = tracked(), 2
    # Each of a demonstrator's ways to err can make a mode, which only thorough mixing keeps alive.
    loose = 0.5 if chains.target.likelihood.n_parameters else 0.7
    for turn in range(1, 13):
        chains, trace = chains.advance(2, steps // 2, rng)
        chains, tie = chains.tuned(), (before * tracked()).mean(axis=0)
        if max(tie[-1], np.sort(tie)[-1 - len(tie) // 4]) < loose:
            break
        if turn % 3 == 0:
            chains = _refitted(chains, trace, 0, 3 * turn, rng)
        steps += 2 * (turn // 2)
    return chains
