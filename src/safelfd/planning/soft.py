"""The policy of maximum causal entropy for one known reward (Ziebart's soft Bellman equation).

    Q(s, a) = r(s, a) + γ Σ P(s′ | s, a) V(s′),    V(s) = log Σ_a exp Q(s, a),    π = exp(Q − V)

With a horizon this is backward induction. Without one it is soft policy iteration, which is
Newton's method, and stops when the equation holds to rounding error. The gradient of V(s) in the
rewards is the occupancy of π from s.

With discount 1 and loops, the values are finite only if loops cost more than their entropy. Policy
iteration then starts from a policy that ends, and its values rise to the solution if there is one.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from safelfd.errors import ConvergenceError, InputError
from safelfd.model.arrays import Floats
from safelfd.model.goals import one_task
from safelfd.model.loops import ending_pairs
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import Weights, weight_vector
from safelfd.planning.krylov import EXACT, solve_chain, solve_directly
from safelfd.planning.soft_kernels import flow_forward, sweep_back

_ROUNDS = 2000
_SWEEPS = 8
_ROUNDING = 2e-15
#: The residual of a Newton step, as a share of the error that it removes.
_FORCING = 1e-2
#: Past this many columns, one factorisation beats iterating for each.
_FACTORISED_COLUMNS = 20
#: With discount 1, a policy whose episodes are longer than this is taken never to end.
_LONGEST = 1e7


class CheapLoops(InputError):
    """With discount 1, the soft-optimal policy would never end, so there is none."""

    def __init__(self) -> None:
        super().__init__(
            "under these weights loops are so cheap that a soft-optimal policy never ends, and "
            "with discount 1 its value is infinite: make steps cost more, or lower the discount"
        )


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
    """Solves one MDP for many rewards, at its own discount or another."""

    def __init__(self, mdp: MDP, discount: float | None = None) -> None:
        self.mdp, moves = one_task(mdp), mdp.transitions
        self.discount = mdp.discount if discount is None else discount
        self._loops = mdp.loops and self.discount == 1
        # Unsigned indices spare the kernels a test for wrapping round on every access.
        indices = (a.astype(np.uint64) for a in (mdp.offsets, moves.indptr, moves.indices))
        self.model = (*indices, self.discount * moves.data)

    def solve(self, rewards: Floats, near: Floats | None = None) -> SoftPlan:
        """The plan for a reward of each pair. The values of a nearby reward speed it up."""
        mdp = self.mdp
        if mdp.horizon:
            return SoftPlan(mdp, *self._sweep(rewards, np.zeros(mdp.n_states), mdp.horizon))
        if near is not None:
            with suppress(CheapLoops):  # The policy that those values give may not end.
                return self._iterate(rewards, near)
        values = np.zeros(mdp.n_states)
        if self._loops:
            proper = np.bincount(ending_pairs(mdp), minlength=mdp.n_pairs).astype(float)
            values = self.summed(proper, mdp.by_state @ (proper * rewards))
        return self._iterate(rewards, values)

    def visits(self, plan: SoftPlan, mass: Floats) -> tuple[Floats, Floats]:
        """The discounted visits to each state and pair, of signed `mass` shaped like the values.

        Those of the pairs are the gradient of `sum(mass * plan.state_values)` in their rewards.
        """
        if self.mdp.horizon is None:
            policy = plan.probabilities[0]
            visits = self.summed(policy, mass[0], True)
            return visits[None], visits[self.mdp.pair_state] * policy
        visits, taken = mass.copy(), np.zeros(self.mdp.n_pairs)
        flow_forward(*self.model, plan.probabilities, visits, taken)
        return visits, taken

    def summed(
        self, policy: Floats, right: Floats, transposed: bool = False, tolerance: float = EXACT
    ) -> Floats:
        """Solve (I − γ P_π) x = right, or its transpose, for a vector or for each column."""
        moves = self.mdp.transitions
        chance = policy.repeat(moves.indptr[1:] - moves.indptr[:-1]) * self.model[-1]
        chain = chance, moves.indices, moves.indptr[self.mdp.offsets]
        try:
            if right.size > _FACTORISED_COLUMNS * len(right):
                return solve_directly(chain, right, transposed)
            return solve_chain(chain, right, transposed, tolerance)
        except RuntimeError:
            raise CheapLoops from None

    def _check_ends(self, policy: Floats) -> None:
        steps = self.summed(policy, np.ones(self.mdp.n_states), False, _FORCING)
        if not (np.abs(steps) < _LONGEST).all():
            raise CheapLoops

    def _iterate(self, rewards: Floats, values: Floats) -> SoftPlan:
        before = np.inf
        for _ in range(_ROUNDS):
            # Sweeps carry news further than a Newton step does, at far less than a solve's cost.
            swept, policy = self._sweep(rewards, values, _SWEEPS)
            values, change = swept[1], swept[0] - swept[1]
            error = np.abs(change).max() / max(1, np.abs(values).max())
            if self._loops:
                self._check_ends(policy[0])
            if error <= _ROUNDING or before / 2 <= error <= 1000 * _ROUNDING:
                return SoftPlan(self.mdp, swept[:1], policy[:1])
            before = error
            values = values + self.summed(policy[0], change, False, _FORCING)
        raise ConvergenceError(
            f"soft planning did not converge in {_ROUNDS} rounds: lower the discount"
        )

    def _sweep(self, rewards: Floats, last: Floats, steps: int) -> tuple[Floats, Floats]:
        values = np.zeros((steps + 1, self.mdp.n_states))
        values[-1] = last
        policy = np.empty((steps, self.mdp.n_pairs))
        sweep_back(*self.model, rewards, values, policy)
        return values, policy


def soft_policy(mdp: MDP, weights: Weights) -> Policy:
    """The policy that maximises return plus causal entropy for the reward `weights · features`.

    Args:
        mdp: the problem; of a map with goals, `mdp.goal(name)`.
        weights: on the scaled features, as an array or by name. `mdp.scaled_weights` converts
            weights that are in your own units.

    Returns:
        The stochastic policy, which depends on the step if there is a horizon.

    Raises:
        InputError: if the discount is 1 and loops are so cheap that the policy would never end.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
        >>> round(sl.soft_policy(mdp, {"floor": -4}).action_probabilities(1)["right"], 2)
        0.94
    """
    return SoftPlanner(mdp).solve(mdp.features @ weight_vector(mdp, weights)).policy
