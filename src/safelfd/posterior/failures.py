"""From the posterior of the successes to the one that also reads the failures."""

from dataclasses import dataclass, replace

import numpy as np

from safelfd.evidence.failures import Failures, Opposite
from safelfd.model.arrays import Floats
from safelfd.posterior.priors import UNIFORM
from safelfd.posterior.target import RewardTarget
from safelfd.sampler.tempering import Stratum, bridge, log_evidence, temper, unite

#: Below this probability, the opposite reading is dropped and the failures change nothing.
_NEGLIGIBLE = 0.02
_PARTICLES = 256
#: Z is part of the model, and this many particles give its logarithm to about 0.13.
_FOR_Z = 1024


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


def read_failures(
    strata: tuple[Stratum, ...], opposite: Opposite, runs: int, rng: np.random.Generator
) -> tuple[tuple[Stratum, ...], FailureReading]:
    """Temper on from strata that have read everything else."""
    unchanged, chains = (strata, FailureReading(runs, used=True)), unite(strata, _PARTICLES, rng)
    plain = chains.target
    assert isinstance(plain, RewardTarget)
    wide = plain.weights(chains.state.position)
    # The noisiest agent beats random actions wherever the opposite reward is even roughly right.
    if opposite.log_likelihood(wide, wide[:, :0]).max() <= opposite.at_random:
        return unchanged
    target = replace(plain, terms=(*plain.terms, Failures(opposite, _otherwise(opposite, plain))))
    whole = bridge(strata, target, target.shared_with(plain), rng)
    sought = whole[::2]  # Each stratum was split in two, and the opposite reading comes first.
    if (chance := float(np.exp(log_evidence(sought) - log_evidence(whole)))) < _NEGLIGIBLE:
        return unchanged
    narrow = target.weights(unite(sought, _PARTICLES, rng).state.position)
    return whole, FailureReading(runs, True, chance, *_change(wide, narrow, chance))


def _otherwise(opposite: Opposite, plain: RewardTarget) -> float:
    """log Z: the best of random actions, an unrelated reward, and the opposite of any allowed one.

    Without the last, failures that merely break the prior's signs would seem to confirm the
    successes. A mean over prior draws misses the few rewards that fit, so Z comes from tempering.
    It is part of the model, so its seed is fixed.
    """
    rng, priors = np.random.default_rng(0), [UNIFORM] + [plain.prior] * bool(plain.prior.parts)
    targets = (RewardTarget(plain.names, prior, (opposite,)) for prior in priors)
    return max(opposite.at_random, *(log_evidence(temper(t, _FOR_Z, rng)) for t in targets))


def _change(wide: Floats, narrow: Floats, chance: float) -> tuple[float, float]:
    """The mixture's shift and spread against its wide part."""
    apart = narrow.mean(axis=0) - wide.mean(axis=0)
    before = wide.var(axis=0).sum()
    after = chance * narrow.var(axis=0).sum() + (1 - chance) * (before + chance * apart @ apart)
    return float(chance * np.abs(apart).sum()), float(np.sqrt(after / before)) if before else 1.0
