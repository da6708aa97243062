"""A prior on the unit L1 sphere times any terms of evidence, as a density for the sampler.

A position is a vector x of k numbers and then the terms' parameters z, which are standard normal
before the data. The weights are w = x / |x|₁. The length of x means nothing and is given a narrow
log-normal law, so that no move has to stay on the sphere:

    log base = −(log |y|₂)² / 2σ² − k log |x|₁ − |z|² / 2 + log prior(w)

y is x without its part along any `idle` directions, which change no choice. Fixing the length of y,
and not that of x, turns the cone of rewards that fit into a cylinder, which is easier to explore.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import is_
from typing import Self

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.base import Evidence
from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.labels import Labels
from safelfd.numerics.jit import kernel
from safelfd.numerics.sphere import on_sphere
from safelfd.posterior.priors import Order, Prior, Signs
from safelfd.sampler.target import Gradient, Target
from safelfd.sampler.tempering import temper


@dataclass(frozen=True, eq=False)
class RewardTarget(Target):
    """The posterior of the weights that are `names`, and of the parameters of the `terms`."""

    names: Labels
    prior: Prior
    terms: tuple[Evidence, ...]
    idle: Floats | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            dimension=len(self.names) + len(self._keys),
            n_normal=len(self._keys),
            cuts=tuple(cut for term in self.terms for cut in term.cuts.values()),
            cost=sum(term.cost for term in self.terms) + 1e-7,
            differentiable=True,
            # Each weight that changes sign passes a kink of |x|₁, and their errors add up.
            cheap_step=0.5 / len(self.names) ** 0.5,
        )

    @cached_property
    def _keys(self) -> list[tuple[int, str]]:
        """Each parameter's term and name, in the order of the coordinates: the switches last."""
        terms = list(enumerate(self.terms))
        plain = [
            (i, name) for i, term in terms for name in term.parameters if name not in term.cuts
        ]
        return plain + [(i, name) for i, term in terms for name in term.cuts]

    @cached_property
    def _columns(self) -> list[Ints]:
        place = {key: len(self.names) + column for column, key in enumerate(self._keys)}
        return [
            np.array([place[i, name] for name in term.parameters], int)
            for i, term in enumerate(self.terms)
        ]

    @cached_property
    def _idle(self) -> Floats:
        """One row for each idle direction. With only one other direction, there is no cone."""
        if self.idle is None or self.idle.shape[1] >= len(self.names) - 1:
            return np.zeros((0, len(self.names)))
        return np.array(self.idle.T, order="C")

    def weights(self, position: Floats) -> Floats:
        return on_sphere(position[..., : len(self.names)])

    def parameters(self, position: Floats) -> list[Floats]:
        """Each term's own."""
        return [position[..., columns] for columns in self._columns]

    def shared_with(self, earlier: "RewardTarget") -> Bools:
        """The coordinates that a target with only the first few of these terms has too."""
        known = [key in earlier._keys for key in self._keys]
        return np.array([True] * len(self.names) + known)

    def evaluate(self, position: Floats) -> tuple[Floats, Floats]:
        """Rewards that the prior rules out are not solved."""
        weights, base = _on_sphere(np.array(position, order="C"), self._idle, self._length_sd)
        total, allowed = np.zeros(len(base)), np.s_[:]
        if self.prior.parts:
            base += self.prior.log_density(weights, self.names)
            if not (allowed := base > -np.inf).any():
                return base, total
        for term, own in zip(self.terms, self.parameters(position[allowed]), strict=True):
            total[allowed] += term.log_likelihood(weights[allowed], own)
        if not np.isfinite(total).all():
            raise InputError("a log-likelihood must be a finite number for every reward")
        return base, total

    def traits(self, position: Floats) -> dict[str, Floats]:
        """Every term's traits. A later term's get a number if their names are taken."""
        found: dict[str, Floats] = {}
        weights = self.weights(position)
        for i, (term, own) in enumerate(zip(self.terms, self.parameters(position), strict=True)):
            traits = term.traits(weights, own)
            found |= {f"{n}_{i}" if n in found else n: values for n, values in traits.items()}
        return found

    def gradient(self, beta: float, count: int) -> Gradient:
        size, terms = len(self.names), [term.tracking(count) for term in self.terms]

        def gradient(position: Floats) -> Floats:
            length = np.abs(position[:, :size]).sum(axis=1, keepdims=True)
            weights, result = position[:, :size] / length, np.zeros_like(position)
            by_weight = self.prior.gradient(weights, self.names)
            for term, own in zip(terms, self._columns, strict=True):
                found = beta * term.gradient(weights, position[:, own])
                by_weight += found[:, :size]
                result[:, own] = found[:, size:]
            by_weight -= np.sign(weights) * np.vecdot(by_weight, weights)[:, None]
            result[:, :size] = by_weight / length
            return result

        return gradient

    def cheap_gradient(self, position: Floats) -> Floats:
        return _base_gradient(position, self._idle, self._length_sd)

    def walls(self) -> Floats:
        return np.pad(self.prior.walls(self.names), ((0, 0), (0, self.n_normal)))

    def near(self, position: Floats, beta: float = 1.0) -> Self:
        weights, pairs = (
            self.weights(position),
            zip(self.terms, self.parameters(position), strict=True),
        )
        return replace(self, terms=tuple(term.near(weights, own, beta) for term, own in pairs))

    def exact(self) -> Self:
        terms = tuple(term.exact() for term in self.terms)
        return self if all(map(is_, terms, self.terms)) else replace(self, terms=terms)

    def tracked(self, position: Floats) -> Floats:
        return np.concatenate([self.weights(position), position[..., len(self.names) :]], axis=-1)

    def initial(self, count: int, rng: np.random.Generator) -> Floats:
        weights = prior_draws(self.prior, self.names, count, rng)
        length = np.exp(self._length_sd * rng.standard_normal(count))
        weights *= (length / np.linalg.norm(self._active(weights), axis=1))[:, None]
        return np.hstack([weights, rng.standard_normal((count, self.n_normal))])

    def _active(self, x: Floats) -> Floats:
        return x - x @ self._idle.T @ self._idle

    @property
    def _length_sd(self) -> float:
        return min(0.1, 0.4 / len(self.names) ** 0.5)


def prior_draws(prior: Prior, names: Labels, count: int, rng: np.random.Generator) -> Floats:
    """Weights from the prior. Unless it only rules rewards out, `count` is a multiple of 64."""
    if not all(isinstance(part, Signs | Order | _Support) for part in prior.parts):
        target = RewardTarget(names, _Support(prior), (_Density(prior, names),))
        return target.weights(temper(target, count, rng)[0].chains.advance(1, 8, rng)[0].state[0])
    found, walls = list[Floats](), prior.walls(names)
    while sum(map(len, found)) < count:
        if len(found) == 2000:
            raise InputError(
                f"the prior ({prior}) rules out nearly every reward: check that its parts do not "
                "contradict each other"
            )
        laplace = prior.arrange(rng.laplace(size=(count, len(names))), names)
        laplace = laplace[(laplace @ walls.T >= 0).all(axis=1)]
        weights = on_sphere(_between_walls(laplace, walls, rng)) if len(laplace) else laplace
        found.append(
            weights[prior.log_density(weights, names) > -np.inf] if len(weights) else weights
        )
    return np.concatenate(found)[:count]


def undetermined_features(weights: Floats, prior: Prior, names: Labels) -> tuple[str, ...]:
    """The features whose drawn weights have much the same place and spread as under the prior."""
    before = prior_draws(prior, names, 1024, np.random.default_rng(0))
    sd = before.std(axis=0)
    spread = weights.std(axis=0) > 0.75 * sd
    same = spread & (np.abs(weights.mean(axis=0) - before.mean(axis=0)) <= 0.5 * sd)
    return tuple(str(names[i]) for i in np.flatnonzero(same))


def _between_walls(laplace: Floats, walls: Floats, rng: np.random.Generator) -> Floats:
    """Gibbs sweeps that turn any points within the walls into Laplace draws within them.

    A wall gives one weight's sign or orders two, so it is as simple on their quantiles.
    """
    ordered = np.flatnonzero(walls[np.count_nonzero(walls, axis=1) > 1].any(axis=0))
    signed = np.sign(laplace) * -np.expm1(-np.abs(laplace))  # On (−1, 1).
    for _ in range(min(20 + 4 * len(ordered) ** 2, 300)):
        for j in ordered:
            own = walls[walls[:, j] != 0]
            limits = signed[:, [j]] - signed @ own.T * own[:, j]
            low = limits[:, own[:, j] > 0].max(axis=1, initial=-1)
            high = limits[:, own[:, j] < 0].min(axis=1, initial=1)
            signed[:, j] = low + (high - low) * rng.random(len(low))
    return -np.sign(signed) * np.log1p(-np.abs(signed))


@dataclass(frozen=True)
class _Support(Prior):
    """Uniform wherever a prior is positive."""

    prior: Prior

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        return np.where(self.prior.log_density(weights, names) > -np.inf, 0, -np.inf)

    def walls(self, names: Labels) -> Floats:
        return self.prior.walls(names)

    def arrange(self, weights: Floats, names: Labels) -> Floats:
        return self.prior.arrange(weights, names)

    def __str__(self) -> str:
        return str(self.prior)


@dataclass(frozen=True)
class _Density(Evidence):
    """A prior's density as a likelihood, to temper towards."""

    prior: Prior
    names: Labels

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        return self.prior.log_density(weights, self.names)

    def gradient(self, weights: Floats, parameters: Floats) -> Floats:
        return self.prior.gradient(weights, self.names)


@kernel
def _on_sphere(position: Floats, idle: Floats, length_sd: float) -> tuple[Floats, Floats]:
    """The weights, and the log of the base under the uniform prior."""
    size = idle.shape[1]
    weights, density = np.empty((len(position), size)), np.empty(len(position))
    for row in range(len(position)):
        length = square = rest = 0.0
        for value in position[row, :size]:
            length += abs(value)
            square += value * value
        for direction in idle:
            along = 0.0
            for column in range(size):
                along += direction[column] * position[row, column]
            square -= along * along
        for value in position[row, size:]:
            rest += value * value
        for column in range(size):
            weights[row, column] = position[row, column] / length
        stretch = 0.5 * np.log(max(square, 1e-300)) / length_sd
        density[row] = -0.5 * (stretch * stretch + rest) - size * np.log(length)
    return weights, density


@partial(kernel, fastmath=True)
def _base_gradient(position: Floats, idle: Floats, length_sd: float) -> Floats:
    """The gradient of the log of the base under the uniform prior."""
    size, result = idle.shape[1], np.empty_like(position)
    for row in range(len(position)):
        x, y = position[row], result[row]
        length = square = 0.0
        for column in range(len(x)):
            y[column] = -x[column]
        for direction in idle:
            along = 0.0
            for column in range(size):
                along += direction[column] * x[column]
            for column in range(size):
                y[column] += along * direction[column]
        for column in range(size):
            length += abs(x[column])
            square += y[column] * y[column]
        pull, push = np.log(square) / (2 * length_sd**2 * square), size / length
        for column in range(size):
            y[column] = pull * y[column] - (push if x[column] > 0 else -push)
    return result
