"""Exact evaluation of a given policy.

With P_π the state-to-state matrix of the policy, the discounted visits d solve
(I − γ P_π)ᵀ d = start, and the successor features Ψ solve (I − γ P_π) Ψ = φ_π. With a horizon,
both are sums over its steps.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from safelfd.errors import InputError
from safelfd.model.arrays import Floats, floats
from safelfd.model.goals import one_task
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.krylov import solve_chain

Weights = Mapping[str, float] | ArrayLike
_DENSE_STATES = 200


def weight_vector(mdp: MDP, weights: Weights) -> Floats:
    """Weights on the MDP's scaled features, from an array or by name (the rest are 0)."""
    if isinstance(weights, Mapping):
        names = Labels(mdp.feature_names + mdp.dropped_features)
        vector = np.zeros(len(names))
        for name, weight in weights.items():
            vector[names.position(name, "feature")] = weight
        weights = vector[: mdp.n_features]
    vector = floats(weights, "weights")
    if vector.shape != (mdp.n_features,):
        raise InputError(f"give one weight for each feature: {', '.join(mdp.feature_names)}")
    return vector


def planning_discount(mdp: MDP) -> float:
    """The discount, kept just below 1 where a policy may never end, so that its cost is finite."""
    return 1 - 1e-10 if mdp.loops else mdp.discount


def discounted_sum(moves: sparse.sparray, discount: float, right: Floats) -> Floats:
    """Solve (I − γ · moves) x = right, for a vector or for each column."""
    if (size := moves.shape[0]) <= _DENSE_STATES:
        return np.linalg.solve(np.eye(size) - discount * moves.toarray(), right)
    rows = moves.T if (transposed := moves.format == "csc") else moves.tocsr()
    return solve_chain((discount * rows.data, rows.indices, rows.indptr), right, transposed)


def step_occupancies(policy: Policy, start: Floats | None = None) -> Iterator[Floats]:
    """The discounted probability of each pair at each step of the horizon, or else their sum."""
    mdp = one_task(policy.mdp)
    visits = mdp.start if start is None else start
    if mdp.horizon is None:
        visits = discounted_sum(
            (policy.choices() @ mdp.transitions).T, planning_discount(mdp), visits
        )
        yield np.maximum(visits, 0)[mdp.pair_state] * policy.at(0)
    else:
        yield from (taken for taken, _ in forward_pass(policy, visits, mdp.horizon, mdp.discount))


def forward_pass(
    policy: Policy, visits: Floats, steps: int, discount: float = 1.0
) -> Iterator[tuple[Floats, Floats]]:
    """For each step from these visits to states: the pairs taken, and the states that follow."""
    mdp, arrive = policy.mdp, policy.mdp.transitions.T
    for step in range(steps):
        taken = visits[mdp.pair_state] * policy.at(step)
        visits = discount * (arrive @ taken)
        yield taken, visits


def occupancy(policy: Policy, start: Floats | None = None) -> Floats:
    """The expected discounted number of times that each pair is taken.

    Args:
        policy: the one to evaluate.
        start: the probability of starting in each state; by default the problem's own.

    Returns:
        One number for each pair, in the order of `mdp.pair_state` and `mdp.pair_action`.

    Raises:
        InputError: for a map with many goals; choose one with `mdp.goal(name)`.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> policy = sl.Policy.from_actions(mdp, {0: "right", 1: "right"})
        >>> float(sl.occupancy(policy).sum())
        1.5
    """
    return sum(step_occupancies(policy, start), np.zeros(policy.mdp.n_pairs))


def feature_counts(policy: Policy, start: Floats | None = None) -> Floats:
    """μ(π), the expected discounted sum of the scaled features.

    Args:
        policy: the one to evaluate.
        start: the probability of starting in each state; by default the problem's own.

    Returns:
        One number for each of `mdp.feature_names`.

    Raises:
        InputError: for a map with many goals; choose one with `mdp.goal(name)`.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> policy = sl.Policy.from_actions(mdp, {0: "right", 1: "right"})
        >>> sl.feature_counts(policy).tolist()
        [1.5, 0.25]
    """
    mdp = policy.mdp
    start = mdp.start if start is None else start
    return occupancy(policy, start) @ mdp.features + start @ mdp.arrival_features


def evaluate(policy: Policy, weights: Weights) -> float:
    """V^π(w), the policy's exact expected return under a known reward.

    Args:
        policy: the one to evaluate.
        weights: one for each scaled feature, or a mapping by name, in which the rest are 0.

    Returns:
        The expected discounted return from the start distribution.

    Raises:
        InputError: if the weights do not match the features.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "time", "G": "goal"}, 0.5, starts=[0], terminal="G")
        >>> policy = sl.Policy.from_actions(mdp, {0: "right", 1: "right"})
        >>> sl.evaluate(policy, {"time": -1})
        -1.5
    """
    return float(feature_counts(policy) @ weight_vector(policy.mdp, weights))


def state_sums(policy: Policy, per_pair: Floats) -> Floats:
    """The expected discounted sum of `per_pair` (pairs, ...) from each state, at step 0.

    With the MDP's features these are the successor features; with a reward, the state values.
    """
    mdp = policy.mdp
    if mdp.horizon is None:
        choices = policy.choices()
        return discounted_sum(choices @ mdp.transitions, planning_discount(mdp), choices @ per_pair)
    total = np.zeros((mdp.n_states, *per_pair.shape[1:]))
    for step in reversed(range(mdp.horizon)):
        total = policy.choices(step) @ (per_pair + mdp.discount * (mdp.transitions @ total))
    return total
