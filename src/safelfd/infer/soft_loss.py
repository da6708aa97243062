"""The causal likelihood of demonstrated decisions under a soft-optimal policy.

    loss(w) = Σ_i share_i · (V_w(s_i) − Q_w(s_i, a_i)) = −Σ_i share_i · log π_w(a_i | s_i)

Along a whole episode, with shares in proportion to γ^t, the values cancel in expectation and leave
Ziebart's dual, V_w(start) − w · (the episode's feature counts). Where an episode is cut short, the
value of what would have followed stays in the sum, so a cut is never read as an end. Only choices
are scored, so lucky transitions are not read as intended.
"""

from dataclasses import dataclass

import numpy as np

from safelfd.model.arrays import Floats, Ints, ranges
from safelfd.model.demos import Demos
from safelfd.model.loops import can_end
from safelfd.model.mdp import MDP
from safelfd.planning.soft import SoftPlanner


@dataclass(frozen=True, eq=False)
class ChoiceShares:
    """All that the loss needs of the data: it is `sum(mass * V) − taken · r`.

    Attributes:
        taken: each pair's share of the decisions. The shares sum to 1.
        mass: the `net_mass` of those shares.
        decisions: the weighted number of decisions.
    """

    taken: Floats
    mass: Floats
    decisions: float

    @classmethod
    def from_counts(cls, mdp: MDP, decision: Ints, count: Floats) -> "ChoiceShares":
        """From weighted decisions, numbered as in `Demos.decision`."""
        share = count / count.sum()
        taken = np.bincount(decision % mdp.n_pairs, share, mdp.n_pairs).astype(float)
        return cls(taken, net_mass(mdp, decision, share, mdp.discount), float(count.sum()))

    @classmethod
    def from_demos(cls, demos: Demos, discounted: bool = False) -> "ChoiceShares":
        decision, which = np.unique(demos.decision, return_inverse=True)
        count = np.bincount(which, step_weights(demos, discounted)).astype(float)
        return cls.from_counts(demos.mdp, decision, count)


def net_mass(mdp: MDP, decision: Ints, count: Floats, discount: float) -> Floats:
    """The count that decides in each state, less the discounted count that those bring there.

    It is shaped like a plan's values.
    """
    moves, (step, pair) = mdp.transitions, np.divmod(decision, mdp.n_pairs)
    cells = (mdp.horizon + 1 if mdp.horizon else 1) * mdp.n_states
    begin, end = moves.indptr[pair], moves.indptr[pair + 1]
    entry, later = ranges(begin, end), (step + bool(mdp.horizon)) * mdp.n_states
    arriving = np.repeat(later, end - begin) + moves.indices[entry]
    brought = np.bincount(arriving, np.repeat(count, end - begin) * moves.data[entry], cells)
    deciding = np.bincount(step * mdp.n_states + mdp.pair_state[pair], count, cells)
    return (deciding - discount * brought).reshape(-1, mdp.n_states)


def step_weights(demos: Demos, discounted: bool = False) -> Floats:
    """1 for every step; or if `discounted`, γ^t + (1 − γ^t) / episodes for step t of an episode.

    Equal weights give the maximum-likelihood estimate. The others tend to γ^t with many episodes,
    which matches discounted feature counts, as the papers do, whatever the demonstrator's policy.
    """
    if demos.loose or not discounted:
        return np.ones(demos.n_steps)
    decay = demos.mdp.discount ** (demos.step - demos.step[demos.offsets[:-1]][demos.episode])
    return decay + (1 - decay) / len(demos)


class SoftModel:
    """Soft-optimal policies by parameter: the features' weights, then a reward for every step.

    Entropy pays an agent for staying alive. Where episodes can end, the last parameter offsets
    that, so the features need not. Elsewhere it has no effect and stays at 0. A parameter
    times its `ratio` is the weight of a scaled feature.
    """

    def __init__(self, mdp: MDP, ratio: Floats | float = 1.0) -> None:
        self.mdp, self._planner, self._ends = mdp, SoftPlanner(mdp), can_end(mdp)
        self._ratio = ratio
        self._last: Floats | None = None

    def loss(self, parameters: Floats, target: ChoiceShares) -> tuple[float, Floats]:
        """The mean loss of a decision, and its gradient: expected less demonstrated features."""
        weights = parameters * self._ratio
        rewards = self.mdp.features @ weights[:-1] + weights[-1]
        if not self._ends:  # A constant changes no choice, and small values round less.
            rewards -= target.taken @ rewards
        plan = self._planner.solve(rewards, self._last)
        self._last = None if self.mdp.horizon else plan.state_values[0]
        excess = self._planner.visits(plan, target.mass)[1] - target.taken
        loss = np.vdot(target.mass, plan.state_values) - target.taken @ rewards
        gradient = np.append(excess @ self.mdp.features, excess.sum() * self._ends)
        return float(loss), gradient * self._ratio
