"""Drawing a normal law's coordinates under labels, preferences and a prior on the named features.

The coordinates z are standard normal before this evidence, and are drawn directly if there is none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.numerics.sphere import on_sphere
from safelfd.posterior.check import ModelCheck, medians
from safelfd.posterior.priors import Prior
from safelfd.posterior.target import prior_draws, undetermined_features
from safelfd.sampler.chains import State
from safelfd.sampler.stream import MOST_NUMBERS, Draws, Stream, chain_count
from safelfd.sampler.target import NormalTarget
from safelfd.sampler.tempering import temper, unite

#: Signs and orders are walls this soft, as a share of the spread across them, so that tempering can
#: bring draws to their side from wherever the demonstrations put them.
_SOFTNESS = 0.03
#: What stands for the log-density of a reward that a prior rules out by other means.
_RULED_OUT = -50.0


@dataclass(frozen=True, eq=False)
class Judged:
    """What bears on z.

    Attributes:
        named: gives the weights of the features `names` from (1, z).
        likelihood: of the labels and preferences, as a function of (1, z); None without any.
    """

    names: Labels
    named: Floats
    prior: Prior
    likelihood: OutcomeLikelihood | None = None

    def weights(self, coordinates: Floats) -> Floats:
        """The named features' weights on the unit L1 sphere, within the prior's walls."""
        return self.prior.arrange(on_sphere(_affine(coordinates) @ self.named.T), self.names)

    def check(self, draws: Draws) -> ModelCheck:
        weights, names = self.weights(draws.flat()), self.names
        return ModelCheck(
            medians(draws), undetermined_features(weights, self.prior, names) if names else ()
        )

    def stream(self, effective_draws: int, seed: int) -> Stream:
        """Draws of z, with the judgements' traits."""
        count, likelihood = chain_count(effective_draws, self._size), self.likelihood
        if not (likelihood or self.prior.parts):
            return _independent(count, max(4 * effective_draws // count, 8), self._size, seed)
        rng = np.random.default_rng([seed, 0])
        prior_draws(self.prior, self.names, 64, rng)  # It refuses a prior that is impossible.
        cost = 3e-7 + (likelihood.cost if likelihood else 0)
        dimension = self._size + (len(likelihood.parameters) if likelihood else 0)
        target = NormalTarget(dimension, self._log_likelihood, self._gradient, cost)
        chains = unite(temper(target, count, rng), count, rng)
        return Stream.begin(chains, self._finish, effective_draws, seed)

    @property
    def _size(self) -> int:
        return self.named.shape[1] - 1

    def _finish(self, trace: State, rng: np.random.Generator) -> Draws:
        coordinates, parameters = np.hsplit(trace.flat().position, [self._size])
        traits = self.likelihood.traits(coordinates, parameters) if self.likelihood else {}
        return Draws.by_chain(len(trace.position), coordinates, traits)

    @cached_property
    def _walls(self) -> Floats:
        walls = self.prior.walls(self.names) @ self.named
        spread = np.linalg.norm(walls[:, 1:], axis=1, keepdims=True)
        return walls / np.maximum(_SOFTNESS * spread, 1e-6 * np.abs(walls[:, :1]) + 1e-300)

    def _log_likelihood(self, position: Floats) -> Floats:
        coordinates, parameters = np.hsplit(position, [self._size])
        total = -0.5 * np.square(np.minimum(_affine(coordinates) @ self._walls.T, 0)).sum(axis=1)
        if self.prior.parts:
            density = self.prior.log_density(self.weights(coordinates), self.names)
            total += np.where(density > -np.inf, density, _RULED_OUT)
        if self.likelihood:
            total += self.likelihood.log_likelihood(_affine(coordinates), parameters)
        return total

    def _gradient(self, position: Floats) -> Floats:
        """It leaves out the prior's smooth part, which only makes moves less apt."""
        coordinates, parameters = np.hsplit(position, [self._size])
        affine = _affine(coordinates)
        gradient = np.zeros((len(position), position.shape[1] + 1))
        if self.likelihood:
            gradient = self.likelihood.gradient(affine, parameters)
        gradient[:, : affine.shape[1]] -= np.minimum(affine @ self._walls.T, 0) @ self._walls
        return gradient[:, 1:]


def _affine(coordinates: Floats) -> Floats:
    return np.column_stack([np.ones(len(coordinates)), coordinates])


def _independent(chains: int, first: int, size: int, seed: int) -> Stream:
    """A stream of standard normal coordinates, which grows by half at each stage as others do."""

    def drawn(stage: int, count: int) -> Draws:
        return Draws(
            np.random.default_rng([seed, 1, stage]).standard_normal((chains, count, size)), {}
        )

    def grow(stage: int) -> Draws | None:
        held = stream.stages[stage - 1].weights.shape[1]
        room = 1.5 * chains * held * (size + 8) <= MOST_NUMBERS  # A task adds about 8 extras.
        return drawn(stage, held // 2) if room else None

    stream = Stream([drawn(0, first)], grow)
    return stream
