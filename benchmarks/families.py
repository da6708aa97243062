"""Families of random worlds, on which the default model's coverage is set beside the paper's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from safelfd.bounds.bound import bound
from safelfd.evidence.demonstrators import Softmax
from safelfd.experiments.papers.grids import paper_world
from safelfd.experiments.runner import Record
from safelfd.experiments.trial import true_normalised_loss
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.sphere import on_sphere, uniform_weights
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan, plan_rewards, state_maxima
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds import demonstrators as who
from safelfd.worlds.demonstrators import softmax_policy
from safelfd.worlds.graph import random_graph
from safelfd.worlds.grid import grid_world

World = tuple[MDP, Floats]
MODELS = ("default", "paper")
TOLERANCE = 0.1


def from_distinct_starts(policy: Policy, count: int, steps: int, rng: np.random.Generator) -> Demos:
    """Episodes from the start states in a random order, which repeats when they run out."""
    mdp = policy.mdp
    starts = np.resize(rng.permutation(np.flatnonzero(mdp.start)), count)
    return simulate(policy, [mdp.states[start] for start in starts], steps, rng=rng)


def careful(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Softmax, in which an action that is worse by the mean gap is e⁸ times less likely."""
    values = plan(mdp, weights).action_values
    gap = np.mean(state_maxima(mdp, values[0])[mdp.pair_state] - values[0])
    return softmax_policy(mdp, 8 / gap * values)


def tie_breaking(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Any of the best actions, at random."""
    values = plan(mdp, weights).action_values[0]
    best = (values >= state_maxima(mdp, values)[mdp.pair_state] - 1e-9).astype(float)
    return Policy(mdp, best / (mdp.by_state @ best)[mdp.pair_state])


def detouring(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Goes round the middle cell of the best route, for a reason that no feature shows."""
    way = route(plan(mdp, weights).policy)
    shunned = mdp.pair_state == way.state[way.n_steps // 2]
    return plan_rewards(mdp, mdp.features @ weights - 1000 * shunned).policy


def route(policy: Policy) -> Demos:
    """The one episode of a deterministic policy in a deterministic problem."""
    return simulate(policy, 1, policy.mdp.n_states, rng=0)


def goal_world(rng: np.random.Generator, free: int = 0) -> World:
    """A deterministic grid of side 4 to 6, with one start, three terrains and a goal.

    The first `free` terrains cost nothing, and the others are costly. Worlds are redrawn until the
    best route reaches the goal in four steps or more, and so does a strictly worse detour.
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
        signs *= ~np.isin(mdp.feature_names, list(legend.values())[:free])
        weights = on_sphere(signs * np.abs(uniform_weights(1, mdp.n_features, rng)[0]))
        best = plan(mdp, weights)
        if (way := route(best.policy)).terminated[-1] and way.n_steps >= 4:
            longer = detouring(mdp, weights, rng)
            if route(longer).terminated[-1] and best.value - evaluate(longer, weights) > 1e-6:
                return mdp, weights


def home_world(rng: np.random.Generator) -> World:
    """Someone who mostly waits at one end of a street, and is now and then called out along it.

    Being at home is good and moving is costly. The weights of the street's two kinds of place are
    anything less than that of home.
    """
    size = int(rng.integers(6, 13))
    here, moves = np.arange(size), np.zeros((size, 3, size))
    for action, step in enumerate((0, 1, -1)):
        moves[here, action, np.clip(here + step, 0, size - 1)] = 1
    called = rng.uniform(0.005, 0.03)
    moves[0] = (1 - called) * moves[0] + called / size
    place = np.eye(3)[np.append(0, rng.permutation(np.arange(size - 1) % 2) + 1)]
    features = np.dstack([np.repeat(place[:, None], 3, 1), np.tile([0, 1, 1], (size, 1))])
    names, actions = ["home", "park", "shops", "moving"], ["stay", "out", "back"]
    mdp = MDP(
        moves, features, np.eye(size)[0], 0.95, layout="SAS", actions=actions, feature_names=names
    )
    return mdp, on_sphere(np.array([1, *rng.uniform(-1, 0.5, 2), -rng.uniform(0.02, 0.5)]))


def machine_world(rng: np.random.Generator) -> World:
    """A machine that wears, at discount 0.999. The best policy repairs it every 20 to 60 steps."""
    size = int(rng.integers(30, 61))
    wear, moves = np.arange(size), np.zeros((size, 2, size))
    for step, chance in enumerate(rng.dirichlet([7, 12, 1])):
        moves[wear, 0, np.minimum(wear + step, size - 1)] += chance
    moves[:, 1] = moves[0, 0]
    features = np.zeros((size, 2, 2))
    features[:, 0, 0], features[:, 1, 1] = wear, 1
    names, actions = ["wear", "repair"], ["run", "repair"]
    mdp = MDP(
        moves, features, np.eye(size)[0], 0.999, layout="SAS", actions=actions, feature_names=names
    )
    return mdp, on_sphere(np.array([-1, -rng.uniform(0.08, 0.25) * size**2]))


def graph_world(rng: np.random.Generator) -> World:
    """A random graph of 60 states, with weights from the uniform prior."""
    mdp = random_graph(rng=rng)
    return mdp, uniform_weights(1, mdp.n_features, rng)[0]


@dataclass(frozen=True)
class WorldFamily:
    """How worlds are drawn, who demonstrates in them, how many times, and for how many steps."""

    draw: Callable[[np.random.Generator], World]
    behaviours: Mapping[str, who.Behaviour]
    counts: tuple[int, ...]
    steps: int = 100


_AT_GOALS: dict[str, who.Behaviour] = {
    "optimal": who.optimal,
    "random-ties": tie_breaking,
    "slips": who.slipping,
}
_STEADY: dict[str, who.Behaviour] = {"optimal": who.optimal, "careful": careful}
FAMILIES = {
    "grid": WorldFamily(paper_world, who.BEHAVIOURS, (1, 9)),
    "grid-0.999": WorldFamily(partial(paper_world, discount=0.999), who.BEHAVIOURS, (1, 9)),
    "graph": WorldFamily(graph_world, who.BEHAVIOURS, (1, 9)),
    "goal": WorldFamily(goal_world, _AT_GOALS | {"detour": detouring}, (1, 3)),
    "goal-sparse": WorldFamily(partial(goal_world, free=3), _AT_GOALS, (1, 3)),
    "goal-free-steps": WorldFamily(partial(goal_world, free=1), _AT_GOALS, (1, 3)),
    "waiting": WorldFamily(home_world, _STEADY | {"slips": who.slipping}, (1, 9)),
    "rare-repairs": WorldFamily(machine_world, _STEADY, (1, 9), 150),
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
        "loss": true_normalised_loss(posterior.policy, posterior, weights),
        "certified": found.certifies(TOLERANCE),
        "withheld": bool(found.reason()),
    }
