"""Burn-in: the chains run, and the proposal is refitted, until they forget where they began."""

from dataclasses import replace

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.numerics.diagnostics import spread_size
from safelfd.runtime import progress
from safelfd.sampler.chains import Chains, State
from safelfd.sampler.fitting import MANY, Points, fit_mixtures
from safelfd.sampler.mixture import joined

#: The most evaluations that a chain may need for one effective draw.
MOST_STEPS = 40_000
#: How often a run of burn-in is recorded.
_RECORDS = 8
#: The share of the proposal that the chains' reserve keeps.
_RESERVED = 0.15


def burn_in(chains: Chains, rng: np.random.Generator) -> tuple[Chains, float]:
    """Tuned chains in equilibrium, and the steps that a chain needs for one effective draw."""
    # Across several readings, the tails fill more slowly than blind moves mix the bulk.
    times = 4 if chains.target.cuts and not chains.hamiltonian else 2
    length, taken = 4 if chains.hamiltonian else _RECORDS, 0
    while True:
        progress("Tuning the sampler")
        thin = -(-length // _RECORDS)
        chains, trace = chains.advance(draws := -(-length // thin), thin, rng)
        sizes, length = _sizes(chains, trace), draws * thin
        steps, slowest = (_steps_per_draw(size / len(chains), length) for size in sizes)
        chains, taken = retune(chains, trace, min(sizes), length, rng)[0], taken + length
        # Populations that disagree may only need time, so runs grow more slowly for their sake.
        longest = 2 * length if steps > length else max(length, taken / 2)
        steps, needed = max(steps, slowest / 2), times * max(steps, slowest)
        if steps <= length and needed <= taken:
            return chains.near(), steps
        length = int(np.ceil(np.clip(max(1.2 * steps, needed - taken), 4, longest)))


def ess(chains: Chains, trace: State) -> float:
    """A trace's effective size: that of its slower coordinates.

    The likelihood and the switches matter to a loss only through the others, and may have half.
    """
    coordinates, slowest = _sizes(chains, trace)
    return min(coordinates, 2 * slowest)


def tail_ess(chains: Chains, trace: State) -> float:
    """The effective size of the slowest tail of any coordinate, or of the likelihood."""
    tracked = _tracked(chains, trace)
    low, high = np.quantile(tracked, [0.03, 0.97], axis=(0, 1))
    return float(spread_size(np.dstack([tracked < low, tracked > high]).astype(float)).min())


def _tracked(chains: Chains, trace: State) -> Floats:
    return np.dstack([chains.target.tracked(trace.position), trace.log_likelihood.round(6)])


def _sizes(chains: Chains, trace: State) -> tuple[float, float]:
    """The effective size of the slower coordinates, and the least of a switch or the likelihood."""
    sizes = spread_size(_tracked(chains, trace))
    return float(np.sort(sizes)[len(sizes) // 8]), float(
        sizes[-1 - len(chains.target.cuts) :].min()
    )


def retune(
    chains: Chains, trace: State, size: float, steps: float, rng: np.random.Generator
) -> tuple[Chains, float]:
    """Refit the proposal to a trace of this effective size, and allow twice the steps."""
    if steps * chains.evaluations > MOST_STEPS:
        raise ConvergenceError(
            f"the sampler's chains did not mix in {MOST_STEPS:,} steps: the posterior has separate "
            "modes or is very narrow. Use fewer or less correlated features, or add a prior"
        )
    chains = refitted(chains, trace, 1.5 * size, steps, rng).tuned()
    if chains.hamiltonian and 0 < (count := chains.target.n_normal) < MANY:
        position, _, fit = trace.flat()
        sample = Points(chains.target, position[:, -count:], None, fit, 2 * len(chains))
        chains = replace(chains, marginals=fit_mixtures(sample, 8, rng))
    return chains, 2 * steps


def refitted(
    chains: Chains, trace: State, size: float, steps: float, rng: np.random.Generator
) -> Chains:
    """The more steps the chains need, the more care the proposal's fit deserves."""
    rounds = int(np.clip(steps / 2, 4, 24))
    size = min(max(size, (1 + rounds / 8) * len(chains)), trace.base.size)
    return fitted(chains, trace.flat(), size, rounds, rng)


def fitted(
    chains: Chains, points: State, size: float, rounds: int, rng: np.random.Generator
) -> Chains:
    """The chains with proposals that are fitted to points of this effective size."""
    density = points.base + chains.beta * points.log_likelihood
    sample = Points(chains.target, points.position, density, points.log_likelihood, size)
    mixtures = fit_mixtures(sample, rounds, rng)
    if chains.reserve:
        shares = np.array([_RESERVED, 1 - _RESERVED])
        mixtures = tuple(joined(p, shares) for p in zip(chains.reserve, mixtures, strict=True))
    return replace(chains, mixtures=mixtures)


def _steps_per_draw(gained: float, steps: int) -> float:
    """The autocorrelation time τ at which a run this long has an effective size of `gained`.

    A chain's first draw counts as one whatever τ is, and for a geometric decay a long run counts as
    about steps / τ + 1/2.
    """
    return steps / max(gained - 0.5 - 0.5 / gained**2, 1e-3)
