"""The optimal policy for one known reward.

    Q*(s, a) = r(s, a) + γ Σ P(s′ | s, a) V*(s′),    V*(s) = max_a Q*(s, a)

With a horizon this is backward induction. Without one it is policy iteration, which stops only when
no action gains more than rounding error, so the policy is optimal and the values are its own.
"""

from dataclasses import dataclass, field

import numpy as np

from safelfd.errors import ConvergenceError
from safelfd.model.arrays import Floats, Ints
from safelfd.model.goals import one_task
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.jit import kernel
from safelfd.planning.evaluation import Weights, discounted_sum, planning_discount, weight_vector

_ROUNDS = 2000
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal policy and its values, from `plan`.

    Attributes:
        policy: deterministic, and time-dependent under a horizon.
        value: V* from the start distribution.
        state_values: V* of each state at step 0, with 0 in terminal states.
        action_values: Q*, shaped like the policy's probabilities.
    """

    policy: Policy
    value: float
    state_values: Floats = field(repr=False)
    action_values: Floats = field(repr=False)


def plan(mdp: MDP, weights: Weights) -> Plan:
    """Solve the MDP for the reward `weights · features`. Ties go to the first action.

    Args:
        mdp: the problem.
        weights: one for each scaled feature, or a mapping by name, in which the rest are 0.

    Returns:
        The optimal policy and its values.

    Raises:
        InputError: if the weights do not match the features.
        ConvergenceError: if policy iteration does not settle.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> sl.plan(mdp, {"goal": 1}).policy.action_probabilities(0)
        {'right': 1.0}
    """
    vector = weight_vector(mdp, weights)
    return plan_rewards(
        mdp, mdp.features @ vector, float(mdp.start @ mdp.arrival_features @ vector)
    )


def plan_rewards(
    mdp: MDP, rewards: Floats, constant: float = 0.0, discount: float | None = None
) -> Plan:
    """Solve for any reward of each pair (−∞ forbids one), optionally at another discount."""
    one_task(mdp)
    discount = planning_discount(mdp) if discount is None else discount
    if mdp.horizon is None:
        action_values = _policy_iteration(mdp, rewards, discount)[None]
    else:
        action_values, values = np.empty((mdp.horizon, mdp.n_pairs)), np.zeros(mdp.n_states)
        for step in reversed(range(mdp.horizon)):
            action_values[step] = rewards + discount * (mdp.transitions @ values)
            values = state_maxima(mdp, action_values[step])
    policy = Policy.from_pairs(mdp, np.array([best_pairs(mdp, row) for row in action_values]))
    values = state_maxima(mdp, action_values[0])
    return Plan(policy, float(mdp.start @ values + constant), values, action_values)


def state_maxima(mdp: MDP, per_pair: Floats) -> Floats:
    """The largest of each state's entries, and 0 for a terminal state."""
    maxima = np.zeros(mdp.n_states)
    maxima[~mdp.terminal] = np.maximum.reduceat(per_pair, mdp.offsets[:-1][~mdp.terminal])
    return maxima


def best_pairs(mdp: MDP, per_pair: Floats) -> Ints:
    """The first pair that is best to within rounding, for each state that has one."""
    maxima = state_maxima(mdp, per_pair)
    best = np.flatnonzero(per_pair >= (maxima - _slack(maxima))[mdp.pair_state])
    return best[np.searchsorted(best, mdp.offsets[:-1][~mdp.terminal])]


def _slack(values: Floats) -> float:
    return _ROUNDING * float(np.abs(values).max())


def _policy_iteration(mdp: MDP, rewards: Floats, discount: float) -> Floats:
    live = ~mdp.terminal
    moves = mdp.transitions[:, live] if mdp.terminal.any() else mdp.transitions
    offsets, values = np.append(mdp.offsets[:-1][live], mdp.n_pairs), np.zeros(live.sum())
    model = *(a.astype(np.uint64) for a in (offsets, moves.indptr, moves.indices)), moves.data
    for attempt in range(_ROUNDS):
        # Sweeps carry news further than an improvement step does, at far less than a solve's cost.
        _sweep(*model, discount, np.array(rewards, dtype=float), values, min(8 << attempt, 128))
        chosen = best_pairs(mdp, rewards + discount * (moves @ values))
        values = discounted_sum(moves[chosen], discount, rewards[chosen])
        action_values = rewards + discount * (moves @ values)
        if (np.maximum.reduceat(action_values, offsets[:-1]) - values).max() <= 4 * _slack(values):
            return action_values
    raise ConvergenceError(f"planning did not converge in {_ROUNDS} rounds: lower the discount")


@kernel
def _sweep(
    offsets: Ints,
    begin: Ints,
    target: Ints,
    chance: Floats,
    discount: float,
    rewards: Floats,
    values: Floats,
    sweeps: int,
) -> None:
    """Gauss–Seidel value iteration, through the states forwards and backwards in turn."""
    for sweep in range(sweeps):
        for turn in range(len(values)):
            state, best = len(values) - 1 - turn if sweep % 2 else turn, -np.inf
            for pair in range(offsets[state], offsets[state + 1]):
                onward = 0.0
                for entry in range(begin[pair], begin[pair + 1]):
                    onward += chance[entry] * values[target[entry]]
                best = max(best, rewards[pair] + discount * onward)
            values[state] = best
