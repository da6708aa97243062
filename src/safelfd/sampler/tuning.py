"""Burn-in: the chains run, and the proposal is refitted, until they forget where they began."""

from dataclasses import replace

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.numerics.diagnostics import spread_size
from safelfd.runtime import progress
from safelfd.sampler.chains import Chains, State
from safelfd.sampler.fitting import Points, fit_mixtures
from safelfd.sampler.mixture import joined

#: The most evaluations that a chain may need for one effective draw.
MOST_STEPS = 40_000
#: The share of the proposal that the chains' reserve keeps.
_RESERVED = 0.15


def burn_in(chains: Chains, rng: np.random.Generator) -> tuple[Chains, float, State]:
    """Tuned chains in equilibrium, and the steps that a chain needs for one effective draw.

    Also returns draws from the last run, which began in equilibrium, at least half that many steps
    apart.
    """
    draws, thin, settled = 8, 1, False
    while True:
        progress("Tuning the sampler")
        chains, trace = chains.advance(draws, thin, rng)
        size = ess(chains, trace)
        steps = _steps_per_draw(size / len(chains), draws * thin)
        chains = retune(chains, trace, size, draws * thin, rng)[0]
        # Across several readings, the tails fill more slowly than blind moves mix the bulk.
        times = 4 if chains.target.cuts and not chains.hamiltonian else 2
        if settled and times * steps <= draws * thin:
            return chains, steps, trace.take(np.s_[:, 4:] if times == 4 else np.s_[:, 1::2])
        thin, settled = (
            min(2 * thin, int(np.ceil(1.2 * times * steps / draws))) if settled else thin,
            True,
        )


def ess(chains: Chains, trace: State, tails: bool = False) -> float:
    """A trace's effective size: that of its likelihood, its switches or its slower coordinates.

    With `tails` it is that of the slowest tail of any of them.
    """
    target = chains.target
    tracked = np.dstack([target.tracked(trace.position), trace.log_likelihood.round(6)])
    if tails:
        low, high = np.quantile(tracked, [0.03, 0.97], axis=(0, 1))
        return float(spread_size(np.dstack([tracked < low, tracked > high]).astype(float)).min())
    sizes = spread_size(tracked)
    return float(min(sizes[-1 - len(target.cuts) :].min(), np.sort(sizes)[len(sizes) // 8]))


def retune(
    chains: Chains, trace: State, size: float, steps: float, rng: np.random.Generator
) -> tuple[Chains, float]:
    """Refit the proposal to a trace of this effective size, and allow twice the steps."""
    if steps * chains.evaluations > MOST_STEPS:
        raise ConvergenceError(
            f"the sampler's chains did not mix in {MOST_STEPS:,} steps: the posterior has separate "
            "modes or is very narrow. Use fewer or less correlated features, or add a prior"
        )
    return refitted(chains, trace, 1.5 * size, steps, rng).tuned(), 2 * steps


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
