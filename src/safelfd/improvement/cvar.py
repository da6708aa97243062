"""The policy with the least CVaR of the loss, and its trade-off against the mean loss.

    minimise over π:   (1 − mean_weight) · CVaR(L(π)) + mean_weight · E[L(π)]

This is the objective of BROIL (Brown, Niekum and Petrik, 2020). It is convex in the feature counts,
so `column_generation` finds the exact optimum over all stochastic policies.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from safelfd.errors import check_fraction
from safelfd.improvement.column_generation import EXACT, Game, Mix
from safelfd.improvement.hill_climbing import climb_changes
from safelfd.improvement.search import Objective, Search, likeliest
from safelfd.model.policy import Policy
from safelfd.numerics.risk import CVaR
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import serial_blas
from safelfd.sampler.stream import Draws


@dataclass(frozen=True, eq=False)
class Optimum:
    """A policy, with its `cvar` and `mean` loss on the `draws` that chose it. Not bounds."""

    policy: Policy
    cvar: float
    mean: float
    level: float
    mean_weight: float
    draws: Draws = field(repr=False)

    def __str__(self) -> str:
        return (
            f"{CVaR(self.level)} {self.cvar:.3g} and mean loss {self.mean:.3g} at mean weight "
            f"{self.mean_weight:.3g}, on the {self.draws.count:,} draws that chose the policy"
        )


def minimise_cvar(
    posterior: Posterior,
    level: float = 0.95,
    mean_weight: float = 0.0,
    *,
    deterministic: bool = False,
    normalised: bool = False,
    draws: Draws | None = None,
) -> Optimum:
    """The stochastic policy with the least CVaR of the loss, to within 1e-7.

    Args:
        posterior: from `sample_rewards`.
        level: CVaR is the mean loss over the worst `1 − level` of the rewards.
        mean_weight: from 0, for CVaR alone, to 1, for the mean loss alone.
        deterministic: give a deterministic policy instead, which is only a local optimum.
        normalised: measure the loss as a share of the uniformly random policy's.
        draws: what to choose on. The default, fresh draws, keeps a later `bound` valid.

    Returns:
        The `policy`, with its `cvar` and `mean` loss on the `draws` that chose it: not bounds.

    Raises:
        InputError: for a level or a mean weight outside its range.
        ConvergenceError: if the linear program cannot be solved.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> safest = sl.minimise_cvar(posterior, 0.9)
        >>> safest.mean <= safest.cvar
        True
    """
    objective = Objective(CVaR(level), mean_weight)
    draws = draws or posterior.stream.split()[0]
    with serial_blas():
        search = Search.on(posterior, draws, normalised=normalised)
        game = Game(search)
        policy = game.policy(game.minimise(objective))
        if deterministic:
            tops = [
                climb_changes(search, objective, p)[0] for p in roundings(game, policy, objective)
            ]
            policy = min(tops, key=lambda top: search.value(top, objective))
        return _optimum(search, policy, objective, draws)


def cvar_frontier(
    posterior: Posterior,
    level: float = 0.95,
    *,
    resolution: float = 1e-3,
    normalised: bool = False,
    draws: Draws | None = None,
) -> list[Optimum]:
    """The best trade-offs between CVaR and the mean loss.

    Each gap is split at the weight that makes its two ends equally good (Aneja and Nair).

    Args:
        posterior: from `sample_rewards`.
        level: CVaR is the mean loss over the worst `1 − level` of the rewards.
        resolution: for every mean weight, one point is this near the optimum, as a share of the
            frontier's range.
        normalised: measure the loss as a share of the uniformly random policy's.
        draws: what to choose on. The default, fresh draws, keeps a later `bound` valid.

    Returns:
        Results like those of `minimise_cvar`, from the least CVaR to the least mean loss.

    Raises:
        InputError: for a level or a resolution outside (0, 1).
        ConvergenceError: if the linear program cannot be solved.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> points = sl.cvar_frontier(posterior, resolution=0.1)
        >>> points[0].cvar <= points[-1].cvar and points[0].mean >= points[-1].mean
        True
    """
    check_fraction("resolution", resolution)
    risk = CVaR(level)
    draws = draws or posterior.stream.split()[0]

    def at(mean_weight: float) -> Optimum:
        objective = Objective(risk, mean_weight)
        return _optimum(search, game.policy(game.minimise(objective)), objective, draws)

    def between(safe: Optimum, bold: Optimum) -> Iterator[Optimum]:
        rise, fall = bold.cvar - safe.cvar, safe.mean - bold.mean
        if min(rise, fall) <= margin:
            return
        weight = rise / (rise + fall)
        middle = at(weight)
        if (1 - weight) * (safe.cvar - middle.cvar) + weight * (safe.mean - middle.mean) > margin:
            yield from (*between(safe, middle), middle, *between(middle, bold))

    with serial_blas():
        search = Search.on(posterior, draws, normalised=normalised)
        game = Game(search)
        safest, boldest = at(0), at(1)
        extent = min(boldest.cvar - safest.cvar, safest.mean - boldest.mean)
        margin = max(resolution * extent, 2 * EXACT)
        if extent <= EXACT:
            return [min(safest, boldest, key=lambda end: end.cvar + end.mean)]
        return [safest, *between(safest, boldest), boldest]


def roundings(game: Game, mixed: Policy, objective: Objective) -> list[Policy]:
    """Deterministic policies to climb from: the mixture's likeliest actions, and the best found."""
    values = objective(game.search.losses(np.array(game.counts)))
    best = [game.vertex(int(index)) for index in np.argsort(values, kind="stable")[:2]]
    return [*best, likeliest(mixed.mdp, mixed.probabilities)]


def trim(game: Game, mix: Mix, objective: Objective, slack: float) -> Mix:
    """From a mixture to one of lower VaR, in the manner of Larsen, Mausser and Uryasev (2002).

    VaR ignores its tail. So set aside most of the draws that are worst now, minimise the mean of
    those that come next, and repeat while that helps.
    """
    losses = game.search.losses(mix.counts)
    size = len(losses)
    tail = (1 - objective.risk.level) * size
    ignored, band = int(0.75 * tail), min(max(0.5 * tail, 1), size - int(0.75 * tail))
    while True:
        room = np.full(size, size / band)
        room[np.argsort(-losses, kind="stable")[:ignored]] = 0
        trimmed = game.solve(room, slack=slack)
        before, losses = objective(losses), game.search.losses(trimmed.counts)
        if objective(losses) >= before * (1 - 10 * slack) - EXACT:
            return trimmed if objective(losses) < before else mix
        mix = trimmed


def _optimum(search: Search, policy: Policy, objective: Objective, draws: Draws) -> Optimum:
    losses = search.losses(search.counts(policy))
    cvar, mean = float(objective.risk.estimate(losses)), float(losses.mean())
    return Optimum(policy, cvar, mean, objective.risk.level, objective.mean_weight, draws)
