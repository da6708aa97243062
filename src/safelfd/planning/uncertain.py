"""Problems whose dynamics or features are estimates: each reward draw gets a problem of its own.

Weights are on `mdp.features`, with L1 norm at most 1. `chosen` is how often the demonstrator took
each pair, or None in a problem that nobody demonstrated in.
"""

from collections.abc import Mapping

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning import dirichlet
from safelfd.planning.drawn_values import DrawnValues, dynamics_extras


def draw_problems(
    mdp: MDP, weights: Floats, rng: np.random.Generator, chosen: Floats | None = None
) -> dict[str, np.ndarray]:
    """One number a row under each name: what gives its problem again, and `drawn_optimal_value`."""
    return dynamics_extras(mdp, weights, rng)


class PolicyValues:
    """A policy's value on each draw's problem. A draw is solved once, however often it is asked."""

    def __init__(self, policy: Policy, chosen: Floats | None = None) -> None:
        self._values = DrawnValues(policy.mdp, policy)

    def __call__(self, weights: Floats, extras: Mapping[str, np.ndarray]) -> Floats:
        """The value for each row of weights, with the extras that `draw_problems` gave it."""
        seeds, worst = (extras[name].astype(np.int64) for name in ("dynamics_seed", "worst_place"))
        return self._values.solve(weights, seeds, worst)


def cautious_policy(mdp: MDP, weights: Floats, chosen: Floats | None = None) -> Policy:
    """The optimal policy for a reward, wary of pairs that were seldom seen."""
    return dirichlet.cautious_policy(mdp, weights)


def as_demonstrated(mdp: MDP, chosen: Floats) -> MDP:
    """The problem on which to judge the demonstrator's choices: the same pairs and weights."""
    return mdp
