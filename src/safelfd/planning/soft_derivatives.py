"""First and second derivatives of a soft-optimal policy in its reward's weights and its discount.

With successor features Ψ(s, a) = φ(s, a) + γ Σ P(s′ | s, a) Ψ(s′), and Ψ(s) their mean under π,

    ∇ log π(a | s) = Ψ(s, a) − Ψ(s),    ∇² Σ_s mass(s) V(s) = Σ_s visits(s) Cov_π[Ψ(s, ·)]

where `visits` carries the mass through the policy. The discount acts as one more weight, whose
feature is the value of what follows. That feature moves with the weights, which adds cross terms.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from safelfd.model.arrays import Floats, Ints
from safelfd.planning.soft import SoftPlan, SoftPlanner
from safelfd.planning.soft_kernels import advantages


class Reward(NamedTuple):
    """Weights, and their features: (pairs, k) for a step, and (S, k) on arriving at an end."""

    weights: Floats
    step: Floats
    arrival: Floats

    def features(self, planner: SoftPlanner) -> Floats:
        """Each pair's expected features, at the planner's discount."""
        if not self.arrival.any():
            return self.step
        return self.step + planner.discount * (planner.mdp.transitions @ self.arrival)


class Derivatives(NamedTuple):
    """In the weights, and then the discount if it was asked for.

    Attributes:
        scores: the gradient of each decision's log-probability.
        counts: the features that the mass collects, which is the gradient of Σ mass · V.
        hessian: of Σ mass · V − Σ count · (Q, with V held fixed in the weights).
        visits: the discounted visits of the mass to each state.
    """

    scores: Floats
    counts: Floats
    hessian: Floats
    visits: Floats


def differentiate(
    planner: SoftPlanner,
    plan: SoftPlan,
    reward: Reward,
    mass: Floats,
    decisions: tuple[Ints, Floats],
    in_discount: bool = False,
) -> Derivatives:
    """Differentiate a plan. `decisions` are sorted `Demos.decision` numbers, with counts."""
    mdp, moves, features = planner.mdp, planner.mdp.transitions, reward.features(planner)
    (when, pair), count = np.divmod(decisions[0], mdp.n_pairs), decisions[1]
    width = features.shape[1] + in_discount
    scores, (ahead, mean) = np.empty((len(pair), width)), np.zeros((2, mdp.n_states, width))
    own, gains, weighted = np.empty((3, mdp.n_pairs, width))
    own[:, : features.shape[1]] = features
    hessian, cross = np.zeros((width, width)), np.zeros(width)
    visits, taken = planner.visits(plan, mass)
    first = np.searchsorted(when, np.arange(len(plan.probabilities) + 1))
    for step in reversed(range(len(plan.probabilities))):
        policy, now = plan.probabilities[step], slice(first[step], first[step + 1])
        if in_discount:
            later = plan.state_values[step + bool(mdp.horizon)] + reward.arrival @ reward.weights
            own[:, -1] = moves @ later
        if not mdp.horizon:
            ahead[:] = planner.summed(policy, mdp.by_state @ (policy[:, None] * own))
        if in_discount:
            excess = visits[step][mdp.pair_state] * policy
            excess -= np.bincount(pair[now], count[now], mdp.n_pairs)
            cross += (excess @ moves) @ (ahead + np.pad(reward.arrival, [(0, 0), (0, 1)]))
        advantages(*planner.model, policy, visits[step], own, ahead, mean, gains, weighted)
        ahead, mean = mean, ahead
        scores[now] = gains[pair[now]]
        hessian += gains.T @ weighted
    hessian[-1] += cross
    hessian[:, -1] += cross
    return Derivatives(scores, taken @ features, hessian, visits.sum(axis=0))


def carried_forward(
    planner: SoftPlanner, plan: SoftPlan, decisions: Ints, amounts: Floats
) -> Iterator[Floats]:
    """For each step of the plan, the gradient of Σ amount · Q(decision) in the pairs' rewards.

    `amounts` has a row for each decision, and each of its columns gives a column of the result.
    """
    mdp, width = planner.mdp, amounts.shape[1]
    when, pair = np.divmod(decisions, mdp.n_pairs)
    visits, arrive = np.zeros((mdp.n_states, width)), planner.discount * mdp.transitions.T
    for step, policy in enumerate(plan.probabilities):
        taken = np.zeros((mdp.n_pairs, width))
        taken[pair[when == step]] = amounts[when == step]
        if not mdp.horizon:
            visits = planner.summed(policy, arrive @ taken, True)
        taken += visits[mdp.pair_state] * policy[:, None]
        visits = arrive @ taken
        yield taken
