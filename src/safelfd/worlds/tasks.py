"""Random tasks like those that users bring, each with a true reward that inference is not told."""

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.numerics.sphere import on_sphere, uniform_weights
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan
from safelfd.worlds.demonstrators import detouring, route
from safelfd.worlds.grid import grid_world

World = tuple[MDP, Floats]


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
