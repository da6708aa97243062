"""The density that the sampler explores: a prior on the unit L1 sphere, times any likelihood.

A position is a vector x of k numbers and then the likelihood's own parameters z, which are standard
normal before the data. The weights are w = x / |x|₁. The length of x means nothing and is given a
narrow log-normal law, so that no move has to stay on the sphere:

    log p(x, z) = −(log |x|₂)² / 2σ² − k log |x|₁ − |z|² / 2 + β · (log prior(w) + log L(w, z))

At β = 0 the weights are uniform on the sphere. The bracket is a position's *score*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels
from safelfd.numerics.lanes import kernel
from safelfd.posterior.priors import Prior


class Likelihood(Protocol):
    """The probability of the data, for many weight vectors at once. It is called from threads.

    With many features it should also have `gradient(weights, parameters)`, the derivatives in both
    side by side. It may then offer `tracking(rows)`, a copy that is quicker along one trajectory.
    """

    @property
    def n_parameters(self) -> int:
        """How many standard normal parameters it has besides the weights.

        The sampler looks hardest at low values of the last, where other rewards may begin to fit.
        """

    @property
    def cost(self) -> float:
        """Roughly the seconds that one row takes; it sizes the jobs."""

    def __call__(self, weights: Floats, parameters: Floats) -> Floats:
        """The log-likelihood of each row."""

    def near(self, weights: Floats) -> Self:
        """The same function, made quicker for weights like these if it can be."""


def on_sphere(vectors: Floats) -> Floats:
    """Divide by the L1 norm along the last axis."""
    return vectors / (np.abs(vectors) @ np.ones(vectors.shape[-1]))[..., None]


def uniform_weights(count: int, features: int, rng: np.random.Generator) -> Floats:
    """Draws from the uniform distribution on the unit L1 sphere."""
    return on_sphere(rng.laplace(size=(count, features)))


@dataclass(frozen=True, eq=False)
class Target:
    """A posterior to sample. `names` are the features.

    With `held`, β = 0 is instead the posterior under that likelihood, which has the same
    parameters, and the score is the log of the ratio of the two likelihoods.
    """

    names: Labels
    prior: Prior
    likelihood: Likelihood
    held: Likelihood | None = None

    @property
    def dimension(self) -> int:
        return len(self.names) + self.likelihood.n_parameters

    def split(self, position: Floats) -> tuple[Floats, Floats]:
        """The weights and the likelihood's parameters."""
        return on_sphere(position[..., : len(self.names)]), position[..., len(self.names) :]

    def base(self, position: Floats) -> Floats:
        """The log-density at β = 0."""
        base = _uniform_density(np.ascontiguousarray(position), len(self.names), self._length_sd)
        if self.held:
            base += replace(self, likelihood=self.held, held=None).score(position)
        return base

    def score(self, position: Floats) -> Floats:
        """log prior + log-likelihood. Rewards that the prior rules out are not solved."""
        weights, parameters = self.split(position)
        if self.held:
            return self.likelihood(weights, parameters) - self.held(weights, parameters)
        if not self.prior.parts:
            return self.likelihood(weights, parameters)
        score = self.prior.log_density(weights, self.names)
        allowed = score > -np.inf
        if allowed.any():
            score[allowed] += self.likelihood(weights[allowed], parameters[allowed])
        return score

    @property
    def differentiable(self) -> bool:
        return all(hasattr(part, "gradient") for part in (self.likelihood, self.held) if part)

    def gradient(self, power: float, count: int) -> Callable[[Floats], Floats]:
        """The log-density's gradient at β = `power`, for one trajectory of `count` rows."""
        size = len(self.names)
        parts: list[tuple[Any, float]] = [(self.likelihood, power)] + [
            (self.held, 1 - power)
        ] * bool(self.held)
        parts = [
            (part.tracking(count) if hasattr(part, "tracking") else part, share)
            for part, share in parts
        ]

        def gradient(position: Floats) -> Floats:
            x, z = position[:, :size], position[:, size:]
            sign, square = np.sign(x), np.einsum("ij,ij->i", x, x)[:, None]
            length = np.einsum("ij,ij->i", x, sign)[:, None]
            weights = x / length
            result: Any = sum(share * part.gradient(weights, z) for part, share in parts)
            by_weight = result[:, :size]
            if self.prior.parts:
                by_weight += (1 if self.held else power) * self.prior.slope(weights, self.names)
            by_weight -= sign * (np.einsum("ij,ij->i", by_weight, weights)[:, None] + size)
            by_weight /= length
            by_weight -= x * (np.log(square) / (2 * self._length_sd**2 * square))
            result[:, size:] -= z
            return result

        return gradient

    def near(self, position: Floats) -> "Target":
        return replace(self, likelihood=self.likelihood.near(self.split(position)[0]))

    def initial(self, count: int, rng: np.random.Generator) -> Floats:
        """Positions at β = 0, among the rewards that the prior allows."""
        found: list[Floats] = []
        while sum(map(len, found)) < count:
            if len(found) == 2000:
                raise InputError(
                    f"the prior ({self.prior}) rules out nearly every reward: check that its "
                    "parts do not contradict each other"
                )
            weights = self.prior.arrange(uniform_weights(count, len(self.names), rng), self.names)
            found.append(weights[self.prior.log_density(weights, self.names) > -np.inf])
        weights = np.concatenate(found)[:count]
        length = np.exp(self._length_sd * rng.standard_normal(count)) / np.linalg.norm(
            weights, axis=1
        )
        parameters = rng.standard_normal((count, self.likelihood.n_parameters))
        return np.hstack([weights * length[:, None], parameters])

    @property
    def _length_sd(self) -> float:
        return min(0.1, 0.4 / len(self.names) ** 0.5)


@kernel
def _uniform_density(position: Floats, size: int, length_sd: float) -> Floats:
    """log p(x, z) at β = 0."""
    density = np.empty(len(position))
    for row in range(len(position)):
        length = square = rest = 0.0
        for value in position[row, :size]:
            length += abs(value)
            square += value * value
        for value in position[row, size:]:
            rest += value * value
        stretch = 0.5 * np.log(square) / length_sd
        density[row] = -0.5 * (stretch * stretch + rest) - size * np.log(length)
    return density


def undetermined_features(weights: Floats, prior: Prior, names: Labels) -> tuple[str, ...]:
    """The features whose drawn weights have much the same place and spread as before the data.

    "Before" is the uniform distribution, arranged to meet the prior's signs and orders.
    """
    before = prior.arrange(uniform_weights(2000, len(names), np.random.default_rng(0)), names)
    sd = before.std(axis=0)
    same = (weights.std(axis=0) > 0.75 * sd) & (
        np.abs(weights.mean(axis=0) - before.mean(axis=0)) <= 0.5 * sd
    )
    return tuple(str(names[i]) for i in np.flatnonzero(same))
