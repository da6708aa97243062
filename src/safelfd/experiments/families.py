"""Families of random worlds, on which the default model's coverage is set beside the paper's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from safelfd.bounds.bound import bound
from safelfd.evidence.demonstrators import Softmax
from safelfd.experiments.runner import Record
from safelfd.experiments.trial import from_distinct_starts, true_loss
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.optimal import plan, plan_rewards, state_maxima
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.demonstrators import BEHAVIOURS, Behaviour, optimal
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world, random_grid

World = tuple[MDP, Floats]
MODELS = ("default", "paper")
_STEPS = 100


def paper_world(
    rng: np.random.Generator, terminal: tuple[int, ...] = (), discount: float = 0.9
) -> World:
    """Brown and Niekum's 9 × 9 grid, with weights from the uniform prior."""
    mdp = random_grid(discount=discount, terminal=terminal, rng=rng)
    return mdp, uniform_weights(1, mdp.n_features, rng)[0]


def graph_world(rng: np.random.Generator) -> World:
    """A random graph of 60 states, with weights from the uniform prior."""
    mdp = random_graph(rng=rng)
    return mdp, uniform_weights(1, mdp.n_features, rng)[0]


def goal_world(rng: np.random.Generator) -> World:
    """A deterministic grid of side 4 to 6, with one start, three costly terrains and a goal.

    Inference is not told the signs. Worlds are redrawn until the best route reaches the goal in
    four steps or more, and so does a strictly worse detour.
    """
    legend = {"a": "floor", "b": "grass", "c": "mud", "G": "goal"}
    while True:
        size = int(rng.integers(4, 7))
        cells = rng.choice(list("abc"), size * size, p=[0.6, 0.2, 0.2])
        start, goal = rng.choice(size * size, 2, replace=False).tolist()
        cells[goal] = "G"
        rows = list(map("".join, cells.reshape(size, size)))
        mdp = grid_world(rows, legend, 0.95, starts=[start], terminal="G")
        signs = np.where(np.array(mdp.feature_names) == "goal", 1, -1)
        weights = signs * np.abs(uniform_weights(1, mdp.n_features, rng)[0])
        route = _route(plan(mdp, weights).policy)
        if route.terminated[-1] and route.n_steps >= 4:
            longer = detouring(mdp, weights, rng)
            if _route(longer).terminated[-1] and true_loss(longer, weights) > 1e-6:
                return mdp, weights


def tie_breaking(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Any of the best actions, at random."""
    values = plan(mdp, weights).action_values[0]
    best = (values >= state_maxima(mdp, values)[mdp.pair_state] - 1e-9).astype(float)
    return Policy(mdp, best / (mdp.by_state @ best)[mdp.pair_state])


def detouring(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Goes round the middle cell of the best route, for a reason that no feature shows."""
    route = _route(plan(mdp, weights).policy)
    shunned = mdp.pair_state == route.state[route.n_steps // 2]
    return plan_rewards(mdp, mdp.features @ weights - 1000 * shunned).policy


def _route(policy: Policy) -> Demos:
    return simulate(policy, 1, policy.mdp.n_states, rng=0)


@dataclass(frozen=True)
class Family:
    """How worlds are drawn, who demonstrates in them, and how many times."""

    draw: Callable[[np.random.Generator], World]
    behaviours: dict[str, Behaviour]
    counts: tuple[int, ...]


FAMILIES = {
    "grid": Family(paper_world, BEHAVIOURS, (1, 9)),
    "grid-0.999": Family(partial(paper_world, discount=0.999), BEHAVIOURS, (1, 9)),
    "graph": Family(graph_world, BEHAVIOURS, (1, 9)),
    "goal": Family(
        goal_world, {"optimal": optimal, "random-ties": tie_breaking, "detour": detouring}, (1,)
    ),
}


def family_trial(family: str, kind: str, count: int, model: str, seed: int, world: int) -> Record:
    """The default bound and true loss of the learned policy. All `MODELS` see the same data."""
    rng = np.random.default_rng([seed, world])
    mdp, weights = FAMILIES[family].draw(rng)
    behaviour = FAMILIES[family].behaviours[kind](mdp, weights, rng)
    demos = from_distinct_starts(behaviour, count, _STEPS, rng)
    if model == "paper":
        posterior = sample_rewards(mdp, demos.distinct(), Softmax(100), rng=rng)
    else:
        posterior = sample_rewards(mdp, demos, rng=rng)
    policy = posterior.policy
    return {"bound": bound(policy, posterior).value, "loss": true_loss(policy, weights)}
