"""Draws from the exact density, by chains that move on a quicker surrogate of it.

The steps between two draws are reversible under the surrogate. So they are one proposal, which the
exact density accepts with the ratio of the two errors (Liu's surrogate transitions, 2001).

That is right in the long run, but chains would seldom reach a place that the surrogate underrates,
and then stay there. So such places are looked for, and the surrogate is mended where they show.
"""

from dataclasses import replace

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.numerics.lanes import block_of
from safelfd.sampler.chains import Chains, State, shuffled
from safelfd.sampler.mixture import jump

#: Errors in the log-likelihood at which a surrogate is mended, and dropped if that did not help.
_UNDERRATED, _OVERRATED, _HOPELESS = 1.0, -2.0, 4.0
_MOST_MENDS = 4
#: The search for underrated places takes about this many seconds, or two blocks if they are slower.
_SEARCH, _MOST_REPEATS = 0.005, 32
#: A place that it finds counts if its importance weight shows this share of the posterior.
_MASS = 2e-4


def draw(chains: Chains, draws: int, thin: int, rng: np.random.Generator) -> tuple[Chains, State]:
    """Like `Chains.advance`, with a trace of the exact density."""
    if chains.target.exact() is chains.target:
        return chains.advance(draws, thin, rng)
    if chains.error is None:
        chains = _searched(chains, rng)
    records = []
    for _ in range(draws):
        moved, old = chains.advance(1, thin, rng)[0], chains.error
        assert old is not None
        new = _error(chains, moved.state)
        overrated = moved.state.position[new < np.median(new) + _OVERRATED]
        stays = new - old + rng.standard_exponential(len(new)) < 0
        for part, before in zip((*moved.state, new), (*chains.state, old), strict=True):
            part[stays] = before[stays]
        records.append(moved.state._replace(log_likelihood=moved.state.log_likelihood + new))
        chains = _mended(replace(moved, error=new), records[-1], overrated)
    return chains, State(*(np.stack(part, axis=1) for part in zip(*records, strict=True)))


def _error(chains: Chains, state: State) -> Floats:
    """The exact log-likelihood less the surrogate's."""
    exact = chains.target.exact()
    if exact is chains.target:
        return np.zeros(len(state.base))
    return exact.evaluate(state.position)[1] - state.log_likelihood


def _searched(chains: Chains, rng: np.random.Generator) -> Chains:
    """Mend the surrogate at the chains, and at any draws from the proposal that have mass."""
    exact, now = chains.target.exact(), chains.state
    chains = replace(chains, error=(error := _error(chains, now)))
    now = now._replace(log_likelihood=now.log_likelihood + error)
    some = now.take(block_of(np.arange(len(chains)), 2))
    repeats = int(np.clip(_SEARCH / exact.cost / len(some.base), 1, _MOST_REPEATS))
    position, before, after = jump(chains.mixtures[0], some.position, repeats, rng)
    tried, usual = State.at(exact, position), np.median(some.base + some.log_likelihood - before)
    weighty = tried.base + tried.log_likelihood - after > usual + np.log(_MASS * len(position))
    seen = State(*map(np.concatenate, zip(now, tried.take(weighty), strict=True)))
    return _mended(chains, seen, now.position[:0])


def _mended(chains: Chains, seen: State, overrated: Floats) -> Chains:
    """Refit the surrogate if it is far off. `seen` is exact, and begins with the chains."""

    def underrated(chains: Chains, limit: float) -> Floats:
        assert chains.error is not None
        error, others = chains.error, seen.take(np.s_[len(chains) :])
        if len(others.base):
            error = np.append(
                error, others.log_likelihood - chains.target.evaluate(others.position)[1]
            )
        return seen.position[error > np.median(chains.error) + limit]

    for _ in range(_MOST_MENDS):
        if not len(off := np.vstack([underrated(chains, _UNDERRATED), overrated])):
            return chains
        target = chains.target.near(np.vstack([off, shuffled(chains.state.position)]))
        chains, overrated = chains.on(target), overrated[:0]
        if not len(underrated(chains, _HOPELESS)):
            return chains
    return chains.on(chains.target.exact())
