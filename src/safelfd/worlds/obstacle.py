"""The moving-obstacle task of Shiarlis et al., "Inverse Reinforcement Learning from Failure".

A robot on a 5 × 5 grid makes for the far corner in 15 steps. An obstacle keeps its heading, moves a
cell a step and wraps round. The features are four one-hot blocks: the distance along each axis to
the target and to the obstacle. The paper gives no weights; those here are this package's.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.rows import TransitionRows
from safelfd.planning.evaluation import weight_vector
from safelfd.worlds.grid import MOVES

_SIZE, _HORIZON = 5, 15
_MOVES = {"stay": (0, 0), **MOVES}
_CAREFUL = {("target", 0): 7, ("obstacle", 0): -3}
_CHASING = {("obstacle", 0): 8, ("obstacle", 1): 7}

#: The expert's and the taboo agent's reward for a distance along either axis.
SCENARIOS = {
    "contrasting": (_CAREFUL, _CHASING),
    "overlapping": (_CAREFUL, {("target", 0): 8, ("obstacle", 0): 6}),
    "complementary": ({("target", 0): 4}, _CHASING),
}


@dataclass(frozen=True, eq=False)
class ObstacleTask:
    """The task, with the weights behind its successes (`expert`) and its failures (`taboo`)."""

    mdp: MDP
    expert: Floats
    taboo: Floats


def obstacle_scenario(name: str = "contrasting") -> ObstacleTask:
    """Shiarlis et al.'s task: reach a corner of a grid past a moving obstacle.

    Args:
        name: how the failures relate to the successes: contrasting, overlapping or complementary.

    Returns:
        The `mdp`, and the weights `expert` and `taboo`. Each agent follows their `soft_policy`.

    Raises:
        InputError: for any other name.

    Examples:
        >>> import safelfd as sl
        >>> sl.obstacle_scenario("overlapping").mdp.horizon
        15
    """
    if name not in SCENARIOS:
        raise InputError(f"unknown scenario {name!r}: use one of {', '.join(SCENARIOS)}")
    mdp = _obstacle_world()
    expert, taboo = (
        {f"{thing}_d{axis}_{gap}": value for (thing, gap), value in agent.items() for axis in "xy"}
        for agent in SCENARIOS[name]
    )
    return ObstacleTask(mdp, weight_vector(mdp, expert), weight_vector(mdp, taboo))


@cache
def _obstacle_world() -> MDP:
    shape, moves = (_SIZE,) * 4 + (len(_MOVES),), np.array(list(_MOVES.values()))
    parts = np.indices(shape).reshape(len(shape), -1).T
    robot, obstacle, heading, size = parts[:, :2], parts[:, 2:4], parts[:, 4], len(parts)
    state, action = np.divmod(np.arange(size * len(moves)), len(moves))
    walked = np.clip(robot[state] + moves[action], 0, _SIZE - 1)
    drifted = (obstacle + moves[heading])[state] % _SIZE
    next_state = np.ravel_multi_index((*walked.T, *drifted.T, heading[state]), shape)
    sure, ended = np.ones(len(state)), np.zeros(len(state), dtype=bool)
    gaps = np.hstack([_SIZE - 1 - robot, np.abs(robot - obstacle)])
    headings = list(_MOVES)
    return MDP(
        TransitionRows(state, action, np.asarray(next_state), sure, ended, size, len(moves)),
        np.eye(_SIZE)[gaps].reshape(size, -1),
        np.full(size, 1 / size),
        discount=1,
        horizon=_HORIZON,
        states=[f"robot{a}{b}-obstacle{c}{d}-{headings[e]}" for a, b, c, d, e in parts.tolist()],
        actions=_MOVES,
        feature_names=[
            f"{thing}_d{axis}_{gap}"
            for thing in ("target", "obstacle")
            for axis in "yx"
            for gap in range(_SIZE)
        ],
    )
