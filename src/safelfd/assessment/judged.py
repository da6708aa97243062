"""Drawing a law's coordinates under labels, preferences and a prior on the named features.

In absolute units the coordinates are the weights, on the unit L1 sphere. Otherwise they are
standard normal before this evidence, and are drawn directly where there is none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from safelfd.assessment.gaussian import GaussianLaw
from safelfd.assessment.space import Space
from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.arrays import Bools, Floats
from safelfd.model.labels import Labels
from safelfd.model.runs import Runs
from safelfd.numerics.sphere import on_sphere
from safelfd.posterior.priors import Prior
from safelfd.posterior.target import RewardTarget, prior_draws, undetermined_features
from safelfd.posterior.whitening import retempered
from safelfd.sampler.chains import State
from safelfd.sampler.stream import MOST_NUMBERS, Draws, Stream, chain_count
from safelfd.sampler.target import NormalTarget
from safelfd.sampler.tempering import temper, unite

Extras = Callable[[Floats, Floats, np.random.Generator], dict[str, Floats]]
#: Signs and orders are walls this soft, as a share of the spread across them, so that tempering can
#: bring draws to their side from wherever the demonstrations put them.
_SOFTNESS = 0.03
#: What stands for the log-density of a reward that a prior rules out by other means.
_RULED_OUT = -50.0


@dataclass(frozen=True, eq=False)
class Judged:
    """Affine maps of the coordinates z, as matrices that act on (1, z).

    Attributes:
        table: gives each run's return.
        named: gives the named features' weights, for features over their largest magnitudes.
        likelihood: of the labels and preferences, as a function of (1, z); None without any.
    """

    normalised: bool
    names: Labels
    prior: Prior
    succeeded: Bools
    table: Floats
    named: Floats
    likelihood: OutcomeLikelihood | None

    @classmethod
    def of(
        cls, runs: Runs, vectors: Floats, space: Space, law: GaussianLaw, prior: Prior
    ) -> "Judged":
        affine, size = np.column_stack([law.mean, law.factor]), len(runs.feature_names)
        table, named, likelihood = vectors @ affine, affine[:size], None
        if space.normalised:
            scale = np.where(
                space.units, runs.magnitudes() / np.where(space.units, space.units, 1), 1
            )
            named = named * np.maximum(scale, 1e-9)[:, None]
        if runs.failed.any() or len(runs.preferences):
            totals = table if space.normalised else vectors
            likelihood = OutcomeLikelihood.of(totals, ~runs.failed, runs.preferences)
        names = Labels(runs.feature_names)
        return cls(space.normalised, names, prior, ~runs.failed, table, named, likelihood)

    def returns(self, coordinates: Floats) -> Floats:
        return _affine(coordinates) @ self.table.T

    def weights(self, coordinates: Floats) -> Floats:
        """The named features' weights on the unit L1 sphere, within the prior's walls."""
        if not self.normalised:
            return coordinates
        return self.prior.arrange(on_sphere(_affine(coordinates) @ self.named.T), self.names)

    def truly_succeeded(self, coordinates: Floats, parameters: Floats) -> Floats:
        """(rows, runs): each run's chance of having succeeded, given its return and its label."""
        if not self.likelihood:
            return np.ones((len(coordinates), len(self.table)))
        return self.likelihood.truly_succeeded(self._own(coordinates), parameters)

    def traits(self, coordinates: Floats, parameters: Floats) -> dict[str, float]:
        """The medians of the judgements' slopes, threshold and error rates."""
        found = self.likelihood.traits(coordinates, parameters) if self.likelihood else {}
        return {name: float(np.median(values)) for name, values in found.items()}

    def agreement(self, coordinates: Floats, threshold: float | None) -> float | None:
        """The share of the labels that a threshold on the mean reward's standard returns gives."""
        if threshold is None or not self.likelihood:
            return None
        standard = self.likelihood.standard_returns(self._own(coordinates.mean(0, keepdims=True)))
        return float(np.mean((standard[0] > threshold) == self.succeeded))

    def undetermined(self, weights: Floats) -> tuple[str, ...]:
        return undetermined_features(weights, self.prior, self.names) if self.names else ()

    def stream(self, extras: Extras, effective_draws: int, seed: int) -> Stream:
        """Draws, with the `extras` of their coordinates and the judgements' parameters."""
        size, rng = self.table.shape[1] - 1, np.random.default_rng([seed, 0])
        count = chain_count(effective_draws, size)

        def finished(position: Floats, rng: np.random.Generator) -> Draws:
            coordinates, parameters = np.hsplit(position.reshape(-1, position.shape[-1]), [size])
            coordinates = coordinates if self.normalised else on_sphere(coordinates)
            return Draws.by_chain(len(position), coordinates, extras(coordinates, parameters, rng))

        def finish(trace: State, rng: np.random.Generator) -> Draws:
            return finished(trace.position, rng)

        if not (self.likelihood or self.prior.parts):
            return _independent(finished, (count, max(4 * effective_draws // count, 8), size), seed)
        if self.normalised:
            prior_draws(self.prior, self.names, 64, rng)  # It refuses a prior that is impossible.
            cost = 3e-7 + (self.likelihood.cost if self.likelihood else 0)
            dimension = size + (len(self.likelihood.parameters) if self.likelihood else 0)
            target = NormalTarget(dimension, self._log_likelihood, self._gradient, cost)
            chains = unite(temper(target, count, rng), count, rng)
        else:
            assert self.likelihood
            sphere = RewardTarget(self.names, self.prior, (self.likelihood,))
            chains = retempered(temper(sphere, count, rng), sphere, rng)[0].chains
        return Stream.begin(chains, finish, effective_draws, seed)

    def _own(self, coordinates: Floats) -> Floats:
        """What the likelihood takes for weights."""
        return _affine(coordinates) if self.normalised else coordinates

    @cached_property
    def _walls(self) -> Floats:
        walls = self.prior.walls(self.names) @ self.named
        spread = np.linalg.norm(walls[:, 1:], axis=1, keepdims=True)
        return walls / np.maximum(_SOFTNESS * spread, 1e-6 * np.abs(walls[:, :1]) + 1e-300)

    def _log_likelihood(self, position: Floats) -> Floats:
        coordinates, parameters = np.hsplit(position, [self.table.shape[1] - 1])
        total = -0.5 * np.square(np.minimum(_affine(coordinates) @ self._walls.T, 0)).sum(axis=1)
        if self.prior.parts:
            density = self.prior.log_density(self.weights(coordinates), self.names)
            total += np.where(density > -np.inf, density, _RULED_OUT)
        if self.likelihood:
            total += self.likelihood.log_likelihood(_affine(coordinates), parameters)
        return total

    def _gradient(self, position: Floats) -> Floats:
        """It leaves out the prior's smooth part, which only makes moves less apt."""
        coordinates, parameters = np.hsplit(position, [self.table.shape[1] - 1])
        affine = _affine(coordinates)
        gradient = np.zeros((len(position), position.shape[1] + 1))
        if self.likelihood:
            gradient = self.likelihood.gradient(affine, parameters)
        gradient[:, : affine.shape[1]] -= np.minimum(affine @ self._walls.T, 0) @ self._walls
        return gradient[:, 1:]


def _affine(coordinates: Floats) -> Floats:
    return np.column_stack([np.ones(len(coordinates)), coordinates])


def _independent(
    finished: Callable[[Floats, np.random.Generator], Draws], shape: tuple[int, int, int], seed: int
) -> Stream:
    """A stream of standard normal coordinates, which grows by half at each stage as others do."""

    def stage(index: int) -> Draws | None:
        chains, held, size = shape
        added = held
        for _ in range(index):
            added = held // 2
            held += added
        if index and chains * held * (size + 8) > MOST_NUMBERS:
            return None
        rng = np.random.default_rng([seed, 1, index])
        return finished(rng.standard_normal((chains, added, size)), rng)

    first = stage(0)
    assert first
    return Stream([first], stage)
