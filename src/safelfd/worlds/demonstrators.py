"""Simulated demonstrators, each wrong in its own way, for testing whether a bound holds.

The amounts are those of the paper's grid, where eight weights have L1 norm 1 and the discount is
0.9. The rationalities are absolute; hidden rewards and myopia follow the problem.
"""

from collections.abc import Callable

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.optimal import plan, plan_rewards, state_maxima
from safelfd.planning.solver import episode_length

#: From a problem and its true weights to the policy that is demonstrated.
Behaviour = Callable[[MDP, Floats, np.random.Generator], Policy]


def optimal(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Always the best action."""
    return plan(mdp, weights).policy


def slipping(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """A random action 20% of the time."""
    best = plan(mdp, weights).policy.probabilities
    return Policy(mdp, 0.8 * best + 0.2 * Policy.uniform(mdp).probabilities)


def softmax(rationality: float) -> Behaviour:
    """The paper's noisy demonstrator."""

    def behave(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
        return softmax_policy(mdp, rationality * plan(mdp, weights).action_values)

    return behave


def softmax_policy(mdp: MDP, logits: Floats) -> Policy:
    """Probabilities in proportion to exp(logits), which are (steps, pairs)."""
    best = np.array([state_maxima(mdp, row) for row in logits])
    odds = np.exp(logits - best[:, mdp.pair_state])
    return Policy(mdp, odds / mdp.sum_by_state(odds)[:, mdp.pair_state])


def habitual(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """One fixed random action in 15% of the states."""
    habit = mdp.offsets[:-1] + (rng.random(mdp.n_states) * np.diff(mdp.offsets)).astype(int)
    has_habit = (rng.random(mdp.n_states) < 0.15)[mdp.pair_state]
    fixed = np.arange(mdp.n_pairs) == habit[mdp.pair_state]
    return Policy(mdp, np.where(has_habit, fixed, plan(mdp, weights).policy.probabilities))


def hidden(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Optimal for the reward plus N(0, 0.05²) in each state, which no feature shows."""
    extra = rng.normal(0, 0.05, mdp.n_states)
    return plan_rewards(mdp, mdp.features @ weights + extra[mdp.pair_state]).policy


def myopic(mdp: MDP, weights: Floats, rng: np.random.Generator) -> Policy:
    """Optimal for a discount of 0.7, or for a third of the problem's look-ahead if that is less."""
    discount = min(0.7, max(1 - 3 / episode_length(mdp), 0.5 * mdp.discount))
    return plan_rewards(mdp, mdp.features @ weights, discount=discount).policy


BEHAVIOURS: dict[str, Behaviour] = {
    "optimal": optimal,
    "slips": slipping,
    "softmax-5": softmax(5),
    "softmax-30": softmax(30),
    "habits": habitual,
    "hidden": hidden,
    "myopic": myopic,
}
