"""Priors over reward weights, as densities relative to the uniform one on the unit L1 sphere.

Priors multiply: `Signs(negative=["collision"]) & Order("goal", "corridor")`. Weights are the
coordinates of the reward space, so they lie in [−1, 1].
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Floats
from safelfd.model.labels import Labels


class Prior(ABC):
    """Knowledge about the reward that does not come from the demonstrations.

    Join priors with `&`, and give them to `sample_rewards` or to an `MDP`.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Signs(negative=["mud"]) & sl.Order("goal", "road"))
        mud is bad; goal ≥ road
    """

    @abstractmethod
    def log_density(self, weights: Floats, names: Labels) -> Floats:
        """Up to a constant, for each row of `weights`; `names` are its columns."""

    def gradient(self, weights: Floats, names: Labels) -> Floats:
        """The log-density's gradient, to guide Hamiltonian moves. Zeros are right, only slower."""
        return np.zeros_like(weights)

    def walls(self, names: Labels) -> Floats:
        """Rows a for which the prior demands a · w ≥ 0. Hamiltonian moves bounce off them."""
        return np.zeros((0, len(names)))

    def arrange(self, weights: Floats, names: Labels) -> Floats:
        """Move weights to within the walls, which chance might not find. They are not draws."""
        return weights

    def mentions(self, names: Labels) -> set[str]:
        """The features that it speaks of."""
        return {str(names[j]) for j in np.flatnonzero(self.walls(names).any(axis=0))}

    @property
    def parts(self) -> tuple["Prior", ...]:
        """The factors of this prior."""
        return (self,)

    def __and__(self, other: "Prior") -> "Prior":
        return Product(self.parts + other.parts)


@dataclass(frozen=True)
class Product(Prior):
    """Several priors at once. With none it is the uniform prior."""

    factors: tuple[Prior, ...] = ()

    @property
    def parts(self) -> tuple[Prior, ...]:
        return self.factors

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        return sum((p.log_density(weights, names) for p in self.factors), np.zeros(len(weights)))

    def gradient(self, weights: Floats, names: Labels) -> Floats:
        return sum((part.gradient(weights, names) for part in self.factors), np.zeros_like(weights))

    def walls(self, names: Labels) -> Floats:
        return np.vstack([super().walls(names), *(part.walls(names) for part in self.factors)])

    def arrange(self, weights: Floats, names: Labels) -> Floats:
        # Orders that share features settle as in a bubble sort.
        for part in self.factors * len(self.factors):
            weights = part.arrange(weights, names)
        return weights

    def mentions(self, names: Labels) -> set[str]:
        return set().union(*(part.mentions(names) for part in self.factors))

    def __str__(self) -> str:
        return (
            "; ".join(map(str, self.factors)) or "every direction of the weights is equally likely"
        )


UNIFORM = Product()


@dataclass(frozen=True)
class Signs(Prior):
    """Features known to be good or bad.

    Attributes:
        positive: the names whose weights are at least 0.
        negative: the names whose weights are at most 0.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Signs(positive=["goal"], negative=["mud"]))
        goal is good, mud is bad
    """

    positive: Sequence[str] = ()
    negative: Sequence[str] = ()

    def __post_init__(self) -> None:
        for side in ("positive", "negative"):
            names = getattr(self, side)
            object.__setattr__(self, side, (names,) if isinstance(names, str) else tuple(names))
        if both := set(self.positive) & set(self.negative):
            raise InputError(f"the prior calls {min(both)!r} both positive and negative: keep one")

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        good, bad = (weights[:, columns(names, side)] for side in (self.positive, self.negative))
        return np.where((good >= 0).all(axis=1) & (bad <= 0).all(axis=1), 0, -np.inf)

    def walls(self, names: Labels) -> Floats:
        axes = np.eye(len(names))
        return np.vstack(
            [axes[columns(names, self.positive)], -axes[columns(names, self.negative)]]
        )

    def arrange(self, weights: Floats, names: Labels) -> Floats:
        sign = np.sign(weights)
        sign[:, columns(names, self.positive)], sign[:, columns(names, self.negative)] = 1, -1
        return sign * np.abs(weights)

    def __str__(self) -> str:
        return ", ".join(
            [f"{n} is good" for n in self.positive] + [f"{n} is bad" for n in self.negative]
        )


@dataclass(frozen=True, init=False)
class Order(Prior):
    """A known order of the weights.

    Attributes:
        names: two or more features, from the largest weight to the smallest.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Order("goal", "road", "mud"))
        goal ≥ road ≥ mud
    """

    names: tuple[str, ...]

    def __init__(self, *names: str) -> None:
        if len(names) < 2 or len(set(names)) < len(names):
            raise InputError(f"an order needs two or more different features, not {list(names)}")
        object.__setattr__(self, "names", names)

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        falls = np.diff(weights[:, columns(names, self.names)], axis=1) <= 0
        return np.where(falls.all(axis=1), 0, -np.inf)

    def walls(self, names: Labels) -> Floats:
        return -np.diff(np.eye(len(names))[columns(names, self.names)], axis=0)

    def arrange(self, weights: Floats, names: Labels) -> Floats:
        arranged, ordered = weights.copy(), columns(names, self.names)
        arranged[:, ordered] = -np.sort(-weights[:, ordered], axis=1)
        return arranged

    def __str__(self) -> str:
        return " ≥ ".join(self.names)


@dataclass(frozen=True)
class Gaussian(Prior):
    """A guess at some of the weights.

    Attributes:
        mean: the guess, in [−1, 1], by feature name.
        sd: its standard deviation: one number, or one for each name.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Gaussian({"goal": 0.5}, sd=0.1))
        goal is 0.5 ± 0.1
    """

    mean: Mapping[str, float]
    sd: float | Mapping[str, float]

    def __post_init__(self) -> None:
        sd = dict(self.sd) if isinstance(self.sd, Mapping) else dict.fromkeys(self.mean, self.sd)
        if set(sd) != set(self.mean) or not all(0 < value < np.inf for value in sd.values()):
            raise InputError(
                "a Gaussian prior needs a positive sd for each feature that has a mean"
            )
        if not all(abs(value) <= 1 for value in self.mean.values()):
            raise InputError("a Gaussian prior's means must lie in [-1, 1], as the weights do")
        object.__setattr__(self, "sd", {name: sd[name] for name in self.mean})

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        assert isinstance(self.sd, Mapping)
        away = weights[:, columns(names, list(self.mean))] - list(self.mean.values())
        return -0.5 * ((away / list(self.sd.values())) ** 2).sum(axis=1)

    def gradient(self, weights: Floats, names: Labels) -> Floats:
        assert isinstance(self.sd, Mapping)
        gradient, named = np.zeros_like(weights), columns(names, list(self.mean))
        gradient[:, named] = (list(self.mean.values()) - weights[:, named]) / np.square(
            list(self.sd.values())
        )
        return gradient

    def mentions(self, names: Labels) -> set[str]:
        return {str(names[j]) for j in columns(names, list(self.mean))}

    def __str__(self) -> str:
        assert isinstance(self.sd, Mapping)
        return ", ".join(f"{name} is {m:g} ± {self.sd[name]:g}" for name, m in self.mean.items())


@dataclass(frozen=True)
class Sparse(Prior):
    """Few features matter: the magnitudes of the weights are Dirichlet.

    The density is levelled off below a hundredth of the mean magnitude, so that it stays finite.

    Attributes:
        concentration: in (0, 1]. Lower is sparser, and 1 is uniform.

    Examples:
        >>> import safelfd as sl
        >>> print(sl.Sparse(0.2))
        few features matter (concentration 0.2)
    """

    concentration: float = 0.3

    def __post_init__(self) -> None:
        if not 0 < self.concentration <= 1:
            raise InputError(f"concentration is {self.concentration}: give a number in (0, 1]")

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        return (self.concentration - 1) * np.log(np.abs(weights) + 0.01 / len(names)).sum(axis=1)

    def gradient(self, weights: Floats, names: Labels) -> Floats:
        # Smoother than the true one, whose spike at 0 a leapfrog step cannot follow.
        return (self.concentration - 1) * weights / (weights**2 + (0.15 / len(names)) ** 2)

    def __str__(self) -> str:
        return f"few features matter (concentration {self.concentration:g})"


@dataclass(frozen=True)
class LogDensity(Prior):
    """Any prior that you can write as a function.

    Attributes:
        function: from weights (draws, k) to log-densities (draws,); −∞ rules a reward out.

    Examples:
        >>> import safelfd as sl
        >>> prior = sl.LogDensity(lambda weights: -10 * weights[:, 0] ** 2)
        >>> print(prior & sl.Signs(negative=["mud"]))
        a log-density given in Python; mud is bad
    """

    function: Callable[[Floats], Floats] = field(repr=False)

    def log_density(self, weights: Floats, names: Labels) -> Floats:
        values = np.asarray(self.function(weights.copy()), dtype=np.float64)
        if values.shape != (len(weights),) or not (values < np.inf).all():
            raise InputError(
                "a prior's function must return one number or -inf for each row of weights"
            )
        return values

    def gradient(self, weights: Floats, names: Labels) -> Floats:
        here, nudges = self.log_density(weights, names), 1e-6 * np.eye(len(names))
        with np.errstate(invalid="ignore"):
            rises = np.array([self.log_density(weights + nudge, names) - here for nudge in nudges])
        return np.nan_to_num(rises.T / 1e-6, posinf=0, neginf=0)

    def mentions(self, names: Labels) -> set[str]:
        return set(names.positions)

    def __str__(self) -> str:
        return "a log-density given in Python"


def columns(names: Labels, wanted: Sequence[str]) -> list[int]:
    """Where the features that a prior speaks of stand."""
    return [names.position(name, "feature in the prior") for name in wanted]
