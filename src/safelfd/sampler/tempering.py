"""From the base to the posterior by sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006).

β rises from 0 to 1 in steps that keep 40% of the effective particles. Each population resamples
only its own particles, and so gives its own estimate of the evidence.

At low β a broad mode can take every particle from a narrow one that fits better. So each *stratum*,
one interval of every switch, is tempered apart, and the strata are then united by their evidence.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise, product

import numpy as np
from scipy import special

from safelfd.errors import ConvergenceError
from safelfd.numerics.diagnostics import POPULATIONS
from safelfd.numerics.diagnostics import Draws as Floats
from safelfd.runtime import Job, progress, spread
from safelfd.sampler.chains import Chains, State, shuffled
from safelfd.sampler.mixture import joined
from safelfd.sampler.target import Bridge, Target
from safelfd.sampler.tuning import fitted, refitted

_KEPT = 0.4
_MOST_STAGES = 1000
#: Seconds for one row, from which threads gain more than they lose in waiting for Python.
_SHARED = 3e-6
#: A stratum that no population gives this share of the evidence gets no proposals of its own.
_NEGLIGIBLE = 1e-4
#: The β for which the density is made quick there.
_ROUGH = 0.1


@dataclass(frozen=True, eq=False)
class Stratum:
    """Chains near the posterior within a box, and each population's log of the evidence there."""

    chains: Chains
    log_evidence: Floats


def log_evidence(strata: Sequence[Stratum]) -> float:
    """The log of the mean likelihood under the base, counting only these strata."""
    return float(special.logsumexp([part.log_evidence for part in strata]) - np.log(POPULATIONS))


def temper(target: Target, count: int, rng: np.random.Generator) -> tuple[Stratum, ...]:
    """Temper each stratum from the base. Those with under half of its mass get half the chains."""

    def begun(limits: tuple[Floats, float], own: np.random.Generator) -> Stratum:
        box, mass = limits
        position = target.initial(count if mass > 0.5 else count // 2, own)
        position[:, target.dimension - box.shape[1] :] = _within(box, len(position), own)
        near = target.near(position, 0)
        chains = Chains(near, State.at(near, position), box=box if box.size else None, beta=0)
        return Stratum(chains, np.full(POPULATIONS, np.log(mass)))

    return _annealed(_each(begun, list(_boxes(target.cuts)), target, rng), rng)


def bridge(
    strata: Sequence[Stratum], target: Target, kept: np.ndarray, rng: np.random.Generator
) -> tuple[Stratum, ...]:
    """Temper on to another posterior. `kept` marks the coordinates that the strata already have.

    The target's further switches come last, and split each stratum.
    """
    begun = []
    for stratum in strata:
        old = stratum.chains
        for box, mass in _boxes(target.cuts[len(old.target.cuts) :]):
            position = rng.standard_normal((len(old), target.dimension))
            position[:, kept] = old.state.position
            position[:, target.dimension - box.shape[1] :] = _within(box, len(old), rng)
            box = box if old.box is None else np.hstack([old.box, box])
            path = Bridge(old.target, target.near(shuffled(position), 0), kept)
            start = State.at(path, position)
            chains = replace(old, target=path, state=start, box=box if box.size else None, beta=0)
            begun.append(Stratum(chains, stratum.log_evidence + np.log(mass)))
    found = []
    for done in _annealed(begun, rng):
        end = done.chains.target
        assert isinstance(end, Bridge)
        state = State.at(end.new, done.chains.state.position)
        found.append(replace(done, chains=replace(done.chains, target=end.new, state=state)))
    return tuple(found)


def unite(strata: Sequence[Stratum], count: int, rng: np.random.Generator) -> Chains:
    """Chains that may go anywhere, shared among the strata by each population's own evidence.

    Jumps between the strata then correct the shares. Where they cannot, the populations disagree,
    and the effective size shows it.
    """
    if len(strata) == 1:
        return strata[0].chains
    shares = special.softmax([part.log_evidence for part in strata], axis=0)
    main = strata[int(shares.mean(axis=1).argmax())].chains
    parts = [part.chains for part in strata]
    weight = np.hstack(
        [
            np.repeat(s[:, None] / len(c), len(c) // POPULATIONS, 1)
            for s, c in zip(shares, parts, strict=True)
        ]
    )
    position = _by_population(parts)[_resample(weight, count, rng)]
    live = shares.max(axis=1) > _NEGLIGIBLE
    proposals = [chains.mixtures for chains in compress(parts, live)]
    tilt = shares.mean(axis=1)[live] ** 0.25  # A rare stratum fills only if it is proposed often.
    reserve = tuple(joined(halves, tilt / tilt.sum()) for halves in zip(*proposals, strict=True))
    target = main.target
    if not live.all():  # Moves into the others are still proposed, and must be quick to reject.
        target = target.near(shuffled(_by_population(list(compress(parts, ~live)))), _ROUGH)
    target = target.near(shuffled(_by_population(list(compress(parts, live)))))
    return replace(
        main,
        target=target,
        state=State.at(target, position),
        mixtures=main.mixtures if main.hamiltonian else reserve,
        reserve=reserve if live.sum() > 1 and not main.hamiltonian else (),
        box=None,
    )


def _by_population(parts: Sequence[Chains]) -> Floats:
    """The positions of all these chains, one population after another."""
    size = parts[0].target.dimension
    return np.hstack([c.state.position.reshape(POPULATIONS, -1, size) for c in parts]).reshape(
        -1, size
    )


def _boxes(cuts: Sequence[Sequence[float]]) -> Iterator[tuple[Floats, float]]:
    """Each stratum's limits, (2, switches), and its mass under the base."""
    for intervals in product(*(pairwise([-np.inf, *points, np.inf]) for points in cuts)):
        box = np.reshape(intervals, (-1, 2)).T
        yield box, float(np.prod(np.diff(special.ndtr(box), axis=0)))


def _within(box: Floats, count: int, rng: np.random.Generator) -> Floats:
    low, high = special.ndtr(box)
    return special.ndtri(rng.uniform(low, high, (count, box.shape[1])))


def _each(
    work: Callable[[Job, np.random.Generator], Stratum],
    jobs: Sequence[Job],
    target: Target,
    rng: np.random.Generator,
) -> list[Stratum]:
    """Each job with its own random numbers, and with its own thread if the target is slow."""
    pairs = list(zip(jobs, rng.spawn(len(jobs)), strict=True))
    if target.exact().cost < _SHARED:
        return [work(*pair) for pair in pairs]
    return spread(lambda pair: work(*pair), pairs)


def _annealed(begun: Sequence[Stratum], rng: np.random.Generator) -> tuple[Stratum, ...]:
    """Raise every stratum's β to 1, one stage at a time."""
    strata = dict(enumerate(begun))
    for _ in range(_MOST_STAGES):
        if not (left := {i: own for i, own in strata.items() if own.chains.beta < 1}):
            return tuple(strata.values())
        slowest = min((own.chains for own in left.values()), key=lambda chains: chains.beta)
        progress("Finding the plausible rewards", slowest.beta ** (1 / 3))
        strata |= zip(left, _each(_raised, list(left.values()), slowest.target, rng), strict=True)
    raise ConvergenceError(f"the sampler did not reach the posterior in {_MOST_STAGES} stages")


def _raised(stratum: Stratum, rng: np.random.Generator) -> Stratum:
    """One stage, which adds the log of the ratio of the two normalisers to the evidence."""
    chains, found = stratum.chains, stratum.chains.state.log_likelihood
    rise = _next_rise(found, 1 - chains.beta)
    beta, grouped = min(1.0, chains.beta + rise), rise * found.reshape(POPULATIONS, -1)
    weight = np.exp(grouped - grouped.max(axis=1, keepdims=True))
    before = chains.state.take(_resample(weight, len(chains), rng))
    chains = replace(chains, state=before, beta=beta).near()
    # A new surrogate is a slightly different density, and has another normaliser.
    change = beta * (chains.state.log_likelihood - before.log_likelihood)
    chains = _mix(fitted(chains, chains.state, _size(rise * found), 3, rng), rng)
    return Stratum(chains, stratum.log_evidence + _log_mean(grouped) + _log_mean(change))


def _log_mean(log_weight: Floats) -> Floats:
    """The log of each population's mean weight."""
    grouped = log_weight.reshape(POPULATIONS, -1)
    return np.logaddexp.reduce(grouped, axis=1) - np.log(grouped.shape[1])


def _size(log_weight: Floats) -> float:
    weight = np.exp(log_weight - log_weight.max())
    return float(weight.sum() ** 2 / (weight @ weight))


def _next_rise(log_likelihood: Floats, most: float) -> float:
    rises = most * 0.7 ** np.arange(120)
    least = _KEPT * len(log_likelihood)
    first = bisect_left(rises[:-1], True, key=lambda rise: _size(rise * log_likelihood) >= least)
    return float(rises[first])


def _resample(weight: Floats, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling inside each population, which is a row of weights."""
    total = weight.cumsum(axis=1)
    reached = np.floor(
        total / total[:, -1:] * (count // POPULATIONS) + rng.random((POPULATIONS, 1))
    )
    return np.repeat(np.arange(weight.size), np.diff(reached, prepend=0).astype(int).ravel())


def _mix(chains: Chains, rng: np.random.Generator) -> Chains:
    """Move until most coordinates, and the likelihood, are only loosely tied to where they were."""

    def tracked() -> Floats:
        values = np.column_stack([chains.state.position, chains.state.log_likelihood])
        return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6)

    before, steps = tracked(), 2
    # Inferred noise can make a mode for each way to err, and only thorough mixing keeps them alive.
    loose = 0.5 if chains.target.n_normal else 0.7
    for turn in range(1, 13):
        chains, trace = chains.advance(2, steps // 2, rng)
        chains, tie = chains.tuned(), (before * tracked()).mean(axis=0)
        if max(tie[-1], np.sort(tie)[-1 - len(tie) // 4]) < loose:
            break
        if turn % 3 == 0:
            chains = refitted(chains, trace, 0, 3 * turn, rng)
        steps += 2 * (turn // 2)
    return chains
