"""CMA-ES (Hansen's `cma`) over a user's own parametric policy.

The bound is often flat in the parameters, as it is for thresholds. So the search restarts with
twice the population and a wider spread whenever it stalls, until its evaluations are spent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safelfd.bounds.bound import DEFAULT_RISK
from safelfd.errors import InputError, require
from safelfd.improvement.search import NEGLIGIBLE, Objective, Search
from safelfd.model.arrays import Floats, floats
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import Seed, progress, resolve_seed, serial_blas


@dataclass(frozen=True, eq=False)
class Family:
    """Policies that depend on a vector of parameters.

    Attributes:
        build: from parameters to a `Policy`, or to probabilities (S, A) or (horizon, S, A). For
            tuning on rollouts, to a function of the observation.
        start: the first guess.
        spread: how far from it good parameters may lie.
        limits: the lowest and highest parameters, as numbers or one for each.
        evaluations: how many policies to try, rounded up to a whole generation.

    Raises:
        InputError: without the `cma` extra, or if the start is outside the limits.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> family = sl.Family(lambda x: sl.soft_policy(mdp, x), [0, 0, 0], limits=(-5, 5))
        >>> family.build(family.first_guess).deterministic
        False
    """

    build: Callable[[Floats], Any]
    start: ArrayLike
    spread: float = 1.0
    limits: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf)
    evaluations: int = 2000

    def __post_init__(self) -> None:
        require("cma", "cma")
        start = self.first_guess
        if start.ndim != 1 or not len(start):
            raise InputError(f"start has shape {start.shape}: give a list of parameters")
        if not 0 < self.spread < np.inf or self.evaluations < 1:
            raise InputError(
                f"spread is {self.spread} and evaluations is {self.evaluations}: give both above 0"
            )
        if len(self.limits) != 2 or {np.shape(end) for end in self.limits} - {(), start.shape}:
            raise InputError("give limits as (low, high): numbers, or one for each parameter")
        low, high = self.box
        if not ((low <= start) & (start <= high) & (low < high)).all():
            raise InputError("start is outside the limits, or they leave no room: widen them")

    @property
    def first_guess(self) -> Floats:
        """`start` as an array."""
        return np.atleast_1d(floats(self.start, "start"))

    @property
    def box(self) -> Floats:
        """The limits, (2, parameters)."""
        return np.array(
            [np.broadcast_to(end, self.first_guess.shape) for end in self.limits], float
        )


@dataclass(frozen=True, eq=False)
class Tuned:
    """The best parameters. `value` is the objective on the draws that chose them, not a bound."""

    policy: Policy
    parameters: Floats
    value: float
    evaluations: int
    risk: Risk
    seed: int

    def __str__(self) -> str:
        return (
            f"Parameters {np.array2string(self.parameters, precision=3)} bring {self.risk} to "
            f"about {self.value:.3g}, after {self.evaluations:,} evaluations with seed {self.seed}"
        )


def tune(
    family: Family,
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = False,
    rng: Seed = None,
) -> Tuned:
    """The family's safest policy on fresh draws. `bound` or `confirm` then judges it.

    The seed is by default the posterior's.
    """
    objective = Objective.of_bound(risk, confidence, posterior.effective_draws)
    seed = posterior.seed if rng is None else resolve_seed(rng)
    with serial_blas():
        search = Search.on(posterior, normalised=normalised)
        return Tuned(*evolve(search, objective, family, seed), risk, seed)


def cma_strategy(family: Family, rng: np.random.Generator, restarts: int = 0) -> Any:
    """A search from the first guess, wider for each restart. Points may have an unused entry."""
    import cma

    # The library does not support one dimension, so a lone parameter is listed twice.
    size = len(family.first_guess)
    columns = np.arange(max(size, 2)) % size
    options = {
        "bounds": family.box[:, columns].tolist(),
        "popsize": (4 + int(3 * np.log(len(columns)))) * 2**restarts,
        "randn": lambda *shape: rng.standard_normal(shape),
        "seed": np.nan,
        "signals_filename": "",
        "tolfun": NEGLIGIBLE,
        "verbose": -9,
    }
    spread = family.spread * 1.5**restarts
    return cma.CMAEvolutionStrategy(family.first_guess[columns], spread, options)


def evolve(
    search: Search, objective: Objective, family: Family, seed: int
) -> tuple[Policy, Floats, float, int]:
    """The best policy, its parameters and value, and the number of evaluations."""

    def judged(parameters: Floats) -> tuple[Policy, Floats, float]:
        built = family.build(parameters.copy())
        policy = built if isinstance(built, Policy) else Policy.from_table(search.mdp, built)
        return policy, parameters, search.value(policy, objective)

    rng, size = np.random.default_rng(seed), len(family.first_guess)
    best, used, restarts = judged(family.first_guess), 1, 0
    while used < family.evaluations and best[2] > NEGLIGIBLE:
        strategy = cma_strategy(family, rng, restarts)
        while True:
            progress("Tuning parameters", used / family.evaluations)
            points = strategy.ask()
            values = []
            for point in points:
                values.append((tried := judged(np.array(point[:size])))[2])
                best = tried if tried[2] < best[2] else best
            strategy.tell(points, values)
            used += len(points)
            if strategy.stop() or used >= family.evaluations:
                break
        restarts += 1
    return (*best, used)
