"""The causal likelihood of demonstrated decisions under a soft-optimal policy.

    loss(w) = Σ_i share_i · (V_w(s_i) − Q_w(s_i, a_i)) = −Σ_i share_i · log π_w(a_i | s_i)

Along a whole episode, with shares in proportion to γ^t, the values cancel in expectation and leave
Ziebart's dual, V_w(start) − w · (the episode's feature counts). Where an episode is cut short, the
value of what would have followed stays in the sum, so a cut is never read as an end. Only choices
are scored, so lucky transitions are not read as intended.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from safelfd.model.arrays import Floats, Ints
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.planning.soft import SoftPlan, SoftPlanner


@dataclass(frozen=True, eq=False)
class Target:
    """All that the loss needs of the data: it is `sum(mass * V) − taken · r`.

    Attributes:
        taken: each pair's share of the decisions. The shares sum to 1.
        mass: shaped like the plan's values; the share that decides in each state, less the
            discounted share that earlier decisions are expected to bring there.
        decisions: the weighted number of decisions.
    """

    taken: Floats
    mass: Floats
    decisions: float

    @classmethod
    def from_counts(cls, mdp: MDP, decision: Ints, count: Floats) -> "Target":
        """From weighted decisions, numbered as in `Demos.decision`."""
        shape = mdp.horizon or 1, mdp.n_pairs
        share = sparse.csr_array((count / count.sum(), np.divmod(decision, mdp.n_pairs)), shape)
        mass = (share @ mdp.by_state.T).toarray()
        brought = mdp.discount * (share @ mdp.transitions).toarray()
        if mdp.horizon:
            mass, brought = np.pad(mass, [(0, 1), (0, 0)]), np.pad(brought, [(1, 0), (0, 0)])
        return cls(share.sum(axis=0), mass - brought, float(count.sum()))

    @classmethod
    def from_demos(cls, demos: Demos) -> "Target":
        return cls.from_counts(demos.mdp, demos.decision, step_weights(demos))


def step_weights(demos: Demos) -> Floats:
    """γ^t + (1 − γ^t) / episodes for step t of an episode, and 1 for a loose pair.

    Any weights that depend only on the step leave the fit unbiased. With many episodes these tend
    to γ^t, which matches discounted feature counts whatever the demonstrator's policy. With few,
    γ^t alone would throw away most of a long episode.
    """
    if demos.loose:
        return np.ones(demos.n_steps)
    decay = demos.mdp.discount ** (demos.step - demos.step[demos.offsets[:-1]][demos.episode])
    return decay + (1 - decay) / len(demos)


class SoftModel:
    """Soft-optimal policies by parameter: the features' weights, then a reward for every step.

    Entropy pays an agent for staying alive. Where episodes can end, the last parameter offsets
    that, so the features need not. Elsewhere it has no effect and stays at 0.
    """

    def __init__(self, mdp: MDP) -> None:
        self.mdp, self._planner = mdp, SoftPlanner(mdp)
        self._last: SoftPlan | None = None
        outcomes = mdp.outcomes
        self._ends = bool((outcomes.terminated | mdp.terminal[outcomes.next_state]).any())

    def plan(self, parameters: Floats) -> SoftPlan:
        return self._planner.solve(self._rewards(parameters))

    def loss(self, parameters: Floats, target: Target) -> tuple[float, Floats]:
        """The mean loss of a decision, and its gradient: expected less demonstrated features."""
        rewards = self._rewards(parameters)
        if not self._ends:  # A constant changes no choice, and small values round less.
            rewards -= target.taken @ rewards
        plan = self._planner.solve(rewards, self._last)
        self._last = None if self.mdp.horizon else plan
        excess = self._planner.gradient(plan, target.mass) - target.taken
        loss = np.vdot(target.mass, plan.state_values) - target.taken @ rewards
        return float(loss), np.append(excess @ self.mdp.features, excess.sum() * self._ends)

    def _rewards(self, parameters: Floats) -> Floats:
        return self.mdp.features @ parameters[:-1] + parameters[-1]
