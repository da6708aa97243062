"""What the sampler explores: the densities  base(x) · likelihood(x)^β  for β from 0 to 1.

The last `n_normal` coordinates are standard normal at β = 0. The very last of those may be
*switches*: coordinates whose range is cut into intervals, each of which may hold a mode of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from safelfd.numerics.diagnostics import Draws as Floats

Gradient = Callable[[Floats], Floats]


class Target(ABC):
    """A density to sample. Its methods take one position in each row, and run on many threads."""

    dimension: int
    n_normal: int
    #: Roughly the seconds that one row takes. It sizes the jobs.
    cost: float
    #: The points at which each switch's range is cut.
    cuts: tuple[tuple[float, ...], ...] = ()
    differentiable: bool = False
    #: The longest leapfrog step, in standard deviations, that suits `cheap_gradient`.
    cheap_step: float = 1.0

    @abstractmethod
    def evaluate(self, position: Floats) -> tuple[Floats, Floats]:
        """The log of the base, which may be −∞, and the log-likelihood, which is finite."""

    def initial(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws from the base."""
        return rng.standard_normal((count, self.dimension))

    def gradient(self, beta: float, count: int) -> Gradient:
        """The log-density's gradient along one trajectory of `count` rows, less `cheap_gradient`.

        It need not be exact.
        """
        raise NotImplementedError

    def cheap_gradient(self, position: Floats) -> Floats:
        """The part of the gradient that costs so little that it can be followed more closely."""
        return -position

    def walls(self) -> Floats:
        """Rows a for which the base demands a · x ≥ 0. Hamiltonian moves bounce off them."""
        return np.zeros((0, self.dimension))

    def near(self, position: Floats, beta: float = 1.0) -> Self:
        """Nearly the same density, quicker for such positions at this β. The first matter most."""
        return self

    def exact(self) -> Self:
        """The density that `near` stands in for, which may be this very one."""
        return self

    def tracked(self, position: Floats) -> Floats:
        """The quantities whose mixing matters, along the last axis."""
        return position


@dataclass(frozen=True, eq=False)
class NormalTarget(Target):
    """A standard normal base, and any log-likelihood with an optional gradient."""

    size: int
    log_likelihood: Callable[[Floats], Floats]
    likelihood_gradient: Gradient | None = None
    cost: float = 1e-6

    def __post_init__(self) -> None:
        vars(self).update(
            dimension=self.size,
            n_normal=self.size,
            differentiable=self.likelihood_gradient is not None,
        )

    def evaluate(self, position: Floats) -> tuple[Floats, Floats]:
        return -0.5 * np.vecdot(position, position), self.log_likelihood(position)

    def gradient(self, beta: float, count: int) -> Gradient:
        gradient = self.likelihood_gradient
        assert gradient
        return lambda position: beta * gradient(position)


@dataclass(frozen=True, eq=False)
class Bridge(Target):
    """The path from one posterior at β = 0 to another at β = 1 (Chopin, 2002).

    `new` has the coordinates of `old`, with further standard normal ones wherever `kept` is false.
    """

    old: Target
    new: Target
    kept: np.ndarray

    def __post_init__(self) -> None:
        old, new = self.old, self.new
        vars(self).update(
            dimension=new.dimension,
            n_normal=new.n_normal,
            cuts=new.cuts,
            cost=old.cost + new.cost,
            cheap_step=new.cheap_step,
            differentiable=old.differentiable and new.differentiable,
        )

    def evaluate(self, position: Floats) -> tuple[Floats, Floats]:
        base, after = self.new.evaluate(position)
        before = self.old.evaluate(position[:, self.kept])[1]
        return base + before, after - before

    def gradient(self, beta: float, count: int) -> Gradient:
        old, new = self.old.gradient(1, count), self.new.gradient(1, count)

        def gradient(position: Floats) -> Floats:
            before = np.zeros_like(position)
            before[:, self.kept] = old(position[:, self.kept])
            return beta * new(position) + (1 - beta) * before

        return gradient

    def cheap_gradient(self, position: Floats) -> Floats:
        return self.new.cheap_gradient(position)

    def walls(self) -> Floats:
        return self.new.walls()

    def near(self, position: Floats, beta: float = 1.0) -> Self:
        return replace(self, new=self.new.near(position, beta))

    def tracked(self, position: Floats) -> Floats:
        return self.new.tracked(position)
