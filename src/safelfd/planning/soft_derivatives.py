"""First and second derivatives of a soft-optimal policy in its reward's weights and its discount.

With successor features Ψ(s, a) = φ(s, a) + γ Σ P(s′ | s, a) Ψ(s′), and Ψ(s) their mean under π,

    ∇ log π(a | s) = Ψ(s, a) − Ψ(s),    ∇² Σ_s mass(s) V(s) = Σ_s visits(s) Cov_π[Ψ(s, ·)]

where `visits` carries the mass through the policy. The discount acts as one more weight, whose
feature is the value of what follows. That feature moves with the weights, which adds cross terms.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints
from safelfd.planning.soft import SoftPlan, SoftPlanner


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
        gradient, hessian: of Σ mass · V − Σ count · (Q, with V held fixed in the weights).
        visits: the discounted visits of the mass to each state.
    """

    scores: Floats
    gradient: Floats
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
    scores, ahead = np.empty((len(pair), width)), np.zeros((mdp.n_states, width))
    gradient, hessian, cross = np.zeros(width), np.zeros((width, width)), np.zeros(width)
    if mdp.horizon:
        visits = planner.visits(plan, mass)[0]
    else:
        summing = planner.summing(plan.probabilities[0], width)
        visits = summing(mass[0], True)[None]
    for step in reversed(range(mdp.horizon or 1)):
        policy, own = plan.probabilities[step], features
        parts = policy, np.arange(mdp.n_pairs), mdp.offsets
        mean = sparse.csr_array(parts, (mdp.n_states, mdp.n_pairs))
        if in_discount:
            later = plan.state_values[step + bool(mdp.horizon)] + reward.arrival @ reward.weights
            own = np.column_stack([features, moves @ later])
        if not mdp.horizon:
            ahead = summing(mean @ own, False)
        now = slice(*np.searchsorted(when, [step, step + 1]))
        taken = visits[step][mdp.pair_state] * policy
        excess = taken - np.bincount(pair[now], count[now], mdp.n_pairs)
        gradient += excess @ own
        if in_discount:
            cross += (excess @ moves) @ (ahead + np.pad(reward.arrival, [(0, 0), (0, 1)]))
        gains = moves @ (planner.discount * ahead)
        gains += own
        ahead = mean @ gains
        gains -= np.repeat(ahead, np.diff(mdp.offsets), axis=0)
        scores[now] = gains[pair[now]]
        hessian += gains.T @ (gains * taken[:, None])
    hessian[-1] += cross
    hessian[:, -1] += cross
    return Derivatives(scores, gradient, hessian, visits.sum(axis=0))
