"""From the posterior of the successes to the one that also reads the failures.

Under `failure_likelihood`, the posterior is a mixture of the successes' posterior and a much
narrower one, in which the failures sought the opposite reward. Tempering the mixture could miss the
narrow part. So that part is tempered alone, which also gives its weight, and the chains start from
the weighted union of the two.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

from safelfd.evidence.choices import ChoiceLikelihood
from safelfd.evidence.failures import OppositeLikelihood, WithFailures
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.numerics.diagnostics import POPULATIONS
from safelfd.posterior.priors import UNIFORM
from safelfd.sampler.chains import Chains
from safelfd.sampler.target import Target
from safelfd.sampler.warmup import anneal, reweight, temper

#: Below this probability, the opposite reading is dropped and the failures change nothing.
_NEGLIGIBLE = 0.02
_PARTICLES = 256


@dataclass(frozen=True)
class FailureReading:
    """How the failed runs were read, and how much they changed the posterior.

    Attributes:
        runs: how many failed episodes, or loose pairs, there are.
        used: whether failures count as evidence in this posterior.
        opposite: the probability that they sought the opposite of the reward.
        shift: the L1 distance by which they moved the mean weights, from 0 to 2.
        spread: the weights' standard deviation, as a share of what it is without them.
    """

    runs: int
    used: bool
    opposite: float = 0.0
    shift: float = 0.0
    spread: float = 1.0

    def __str__(self) -> str:
        if not self.runs:
            return "There are no failed runs."
        start = f"Failed runs ({self.runs:,})"
        if not self.used:
            return f"{start} were left out, so they changed nothing."
        if not self.opposite:
            return (
                f"{start} do not look like attempts at the opposite of the reward, so they "
                "changed nothing."
            )
        chance = "over 99%" if self.opposite > 0.99 else f"{self.opposite:.0%}"
        return (
            f"{start} sought the opposite of the reward with probability {chance}, and otherwise "
            f"say nothing about it. They moved the mean weights by {self.shift:.2f} in all, and "
            f"left {self.spread:.0%} of their spread."
        )


NO_FAILURES = FailureReading(0, used=True)


def read_failures(chains: Chains, failures: Demos, seed: int) -> tuple[Chains, FailureReading]:
    """Move chains that are tempered to the successes' posterior on to the whole posterior."""
    plain, opposite = chains.target, OppositeLikelihood.of(failures)
    unchanged = chains, FailureReading(len(failures), used=True)
    alongside = replace(opposite, n_parameters=plain.likelihood.n_parameters)
    tilted = _Tilted(plain.names, plain.prior, alongside, before=plain)
    score = tilted.score(chains.position)
    # The noisiest agent beats random actions wherever the opposite reward is even roughly right.
    if score.max() <= opposite.at_random:
        return unchanged
    rng = np.random.default_rng([seed, 3])
    narrow, evidence = anneal(replace(chains, target=tilted, score=score, power=0), rng)
    assert isinstance(plain.likelihood, ChoiceLikelihood)
    likelihood = WithFailures(plain.likelihood, opposite, _otherwise(opposite, plain))
    odds = float(likelihood.log_odds(evidence))
    if (chance := float(special.expit(odds))) < _NEGLIGIBLE:
        return unchanged
    change = _change(plain.split(chains.position)[0], plain.split(narrow.position)[0], chance)
    whole = _union(chains, narrow, odds, replace(plain, likelihood=likelihood), rng)
    return whole, FailureReading(len(failures), True, chance, *change)


@dataclass(frozen=True, eq=False)
class _Tilted(Target):
    """β = 0 is the posterior `before`, and the score is one more log-likelihood."""

    before: Target = field(kw_only=True)

    def base(self, position: Floats) -> Floats:
        return self.before.base(position) + self.before.score(position)

    def score(self, position: Floats) -> Floats:
        return self.likelihood(*self.split(position))

    def gradient(self, power: float, count: int) -> Callable[[Floats], Floats]:
        before = self.before.gradient(1, count)
        alone = Target(self.names, UNIFORM, self.likelihood)
        tilted, flat = (
            alone.gradient(power, count),
            replace(alone, likelihood=_Flat()).gradient(1, count),
        )
        return lambda position: before(position) + tilted(position) - flat(position)


class _Flat:
    """The likelihood of no data."""

    n_parameters, cost = 0, 1e-8

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        return np.zeros(len(weights))

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        return np.zeros_like(np.hstack([weights, parameters]))

    def near(self, weights: Floats) -> Self:
        return self


def _otherwise(opposite: OppositeLikelihood, plain: Target) -> float:
    """log Z: the best of random actions, an unrelated reward, and the opposite of any allowed one.

    Without the last, failures that merely break the prior's signs would seem to confirm the
    successes. A mean over prior draws misses the few rewards that fit, so Z comes from tempering.
    It is part of the model, so its seed is fixed.
    """
    rng, names = np.random.default_rng(0), plain.names
    found = [opposite.at_random, temper(Target(names, UNIFORM, opposite), _PARTICLES, rng)[1]]
    if plain.prior.parts:
        # A prior need not be normalised, so its own mass is measured too.
        fitted, level = (
            temper(Target(names, plain.prior, likelihood), _PARTICLES, rng)[1]
            for likelihood in (opposite, _Flat())
        )
        found.append(fitted - level)
    return max(found)


def _union(
    wide: Chains, narrow: Chains, odds: float, target: Target, rng: np.random.Generator
) -> Chains:
    """As many chains as before, drawn from both within each population, at these log-odds."""
    count, dimension = wide.position.shape
    parts = [chains.position.reshape(POPULATIONS, -1, dimension) for chains in (wide, narrow)]
    position = np.hstack(parts).reshape(-1, dimension)
    weight = np.tile(np.repeat([0, odds], count // POPULATIONS), POPULATIONS)
    both = replace(wide, target=target, position=position, score=target.score(position))
    both = reweight(both, weight, rng)[0]
    return replace(both, position=both.position[::2], score=both.score[::2])


def _change(wide: Floats, narrow: Floats, chance: float) -> tuple[float, float]:
    """The mixture's shift and spread against its wide part."""
    apart = narrow.mean(axis=0) - wide.mean(axis=0)
    before = wide.var(axis=0).sum()
    after = chance * narrow.var(axis=0).sum() + (1 - chance) * (before + chance * apart @ apart)
    return float(chance * np.abs(apart).sum()), float(np.sqrt(after / before)) if before else 1.0
