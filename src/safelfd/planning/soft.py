"""The policy of maximum causal entropy for one known reward (Ziebart's soft Bellman equation).

    Q(s, a) = r(s, a) + γ Σ P(s′ | s, a) V(s′),    V(s) = log Σ_a exp Q(s, a),    π = exp(Q − V)

With a horizon this is backward induction. Without one it is soft policy iteration, which is
Newton's method, and stops when the equation holds to rounding error. The gradient of V(s) in the
rewards is the occupancy of π from s.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from safelfd.errors import ConvergenceError
from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import Weights, discounted_sum, weight_vector
from safelfd.planning.soft_kernels import flow_forward, sweep_back

_ROUNDS = 2000
_SWEEPS = 8
_ROUNDING = 2e-15


@dataclass(frozen=True, eq=False)
class SoftPlan:
    """A soft-optimal policy and its values, which include the entropy still to come.

    With a horizon, `state_values` is (horizon + 1, S) and `probabilities` is (horizon, pairs).
    Without one, each has a single row.
    """

    mdp: MDP
    state_values: Floats = field(repr=False)
    probabilities: Floats = field(repr=False)

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.mdp, self.probabilities)


class SoftPlanner:
    """Solves one MDP for many rewards, and differentiates the values."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp, moves = mdp, mdp.transitions
        # Unsigned indices spare the kernels a test for wrapping round on every access.
        indices = (a.astype(np.uint64) for a in (mdp.offsets, moves.indptr, moves.indices))
        self._model = (*indices, mdp.discount * moves.data)

    def solve(self, rewards: Floats, near: SoftPlan | None = None) -> SoftPlan:
        """The plan for a reward of each pair. A plan for a nearby reward speeds it up."""
        mdp = self.mdp
        if mdp.horizon:
            return SoftPlan(mdp, *self._sweep(rewards, np.zeros(mdp.n_states), mdp.horizon))
        values = np.zeros(mdp.n_states) if near is None else near.state_values[0]
        before = np.inf
        for _ in range(_ROUNDS):
            # Sweeps carry news further than a Newton step does, at far less than a solve's cost.
            swept, policy = self._sweep(rewards, values, _SWEEPS)
            values, change = swept[1], swept[0] - swept[1]
            error = np.abs(change).max() / max(1, np.abs(values).max())
            if error <= _ROUNDING or before / 2 <= error <= 1000 * _ROUNDING:
                return SoftPlan(mdp, swept[:1], policy[:1])
            before = error
            values = values + discounted_sum(self._moves(policy[0]), mdp.discount, change)
        raise ConvergenceError(
            f"soft planning did not converge in {_ROUNDS} rounds: lower the discount"
        )

    def gradient(self, plan: SoftPlan, mass: Floats) -> Floats:
        """The gradient of `sum(mass * plan.state_values)` in the reward of each pair."""
        mdp = self.mdp
        if mdp.horizon is None:
            policy = plan.probabilities[0]
            visits = discounted_sum(self._moves(policy).T, mdp.discount, mass[0])
            return visits[mdp.pair_state] * policy
        taken = np.zeros(mdp.n_pairs)
        flow_forward(*self._model, plan.probabilities, mass.copy(), taken)
        return taken

    def _sweep(self, rewards: Floats, last: Floats, steps: int) -> tuple[Floats, Floats]:
        values = np.zeros((steps + 1, self.mdp.n_states))
        values[-1] = last
        policy = np.empty((steps, self.mdp.n_pairs))
        sweep_back(*self._model, rewards, values, policy)
        return values, policy

    def _moves(self, policy: Floats) -> sparse.csr_array:
        mdp, moves = self.mdp, self.mdp.transitions
        chance = np.repeat(policy, np.diff(moves.indptr)) * moves.data
        parts = chance, moves.indices, moves.indptr[mdp.offsets]
        return sparse.csr_array(parts, shape=(mdp.n_states, mdp.n_states), copy=True)


def soft_policy(mdp: MDP, weights: Weights) -> Policy:
    """The policy that maximises return plus causal entropy for the reward `weights · features`."""
    return SoftPlanner(mdp).solve(mdp.features @ weight_vector(mdp, weights)).policy
