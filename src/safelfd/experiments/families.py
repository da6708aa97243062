"""Families of random worlds, on which the default model's coverage is set beside the paper's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from safelfd.bounds.bound import bound
from safelfd.evidence.demonstrators import Softmax
from safelfd.experiments.runner import Record
from safelfd.experiments.trial import from_distinct_starts, true_loss
from safelfd.model.policy import Policy
from safelfd.numerics.sphere import uniform_weights
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds import demonstrators as who
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import random_grid
from safelfd.worlds.tasks import World, goal_world, home_world, machine_world

MODELS = ("default", "paper")
TOLERANCE = 0.1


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


@dataclass(frozen=True)
class Family:
    """How worlds are drawn, who demonstrates in them, how many times, and for how many steps."""

    draw: Callable[[np.random.Generator], World]
    behaviours: Mapping[str, who.Behaviour]
    counts: tuple[int, ...]
    steps: int = 100


_AT_GOALS: dict[str, who.Behaviour] = {
    "optimal": who.optimal,
    "random-ties": who.tie_breaking,
    "slips": who.slipping,
}
_STEADY: dict[str, who.Behaviour] = {"optimal": who.optimal, "careful": who.careful}
FAMILIES = {
    "grid": Family(paper_world, who.BEHAVIOURS, (1, 9)),
    "grid-0.999": Family(partial(paper_world, discount=0.999), who.BEHAVIOURS, (1, 9)),
    "graph": Family(graph_world, who.BEHAVIOURS, (1, 9)),
    "goal": Family(goal_world, _AT_GOALS | {"detour": who.detouring}, (1, 3)),
    "goal-sparse": Family(partial(goal_world, free=3), _AT_GOALS, (1, 3)),
    "goal-free-steps": Family(partial(goal_world, free=1), _AT_GOALS, (1, 3)),
    "waiting": Family(home_world, _STEADY | {"slips": who.slipping}, (1, 9)),
    "rare-repairs": Family(machine_world, _STEADY, (1, 9), 150),
}


def family_trial(family: str, kind: str, count: int, model: str, seed: int, world: int) -> Record:
    """The learned policy's normalised bound, true loss and verdict, on the same data for all."""
    rng, drawn = np.random.default_rng([seed, world]), FAMILIES[family]
    mdp, weights = drawn.draw(rng)
    demos = from_distinct_starts(drawn.behaviours[kind](mdp, weights, rng), count, drawn.steps, rng)
    if model == "paper":
        posterior = sample_rewards(mdp, demos.distinct(), Softmax(100), rng=rng)
    else:
        posterior = sample_rewards(mdp, demos, rng=rng)
    found = bound(posterior.policy, posterior, normalised=True)
    return {
        "bound": found.value,
        "loss": true_loss(posterior.policy, weights) / true_loss(Policy.uniform(mdp), weights),
        "certified": found.certifies(TOLERANCE),
        "withheld": bool(found.reason()),
    }
