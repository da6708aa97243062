"""Where a policy's risk lies, and the drawn reward under which it does worst.

By Kakade and Langford's performance difference lemma the loss is a sum over decisions,

    V*(w) − V^π(w) = Σ_t Σ_(s, a) d_t^π(s, a) · (V*_t(s; w) − Q*_t(s, a; w)),

where d is the policy's discounted occupancy. A state's part is averaged over rewards from the tail.
"""

from dataclasses import dataclass

import numpy as np

from safelfd.improvement.search import NEGLIGIBLE, pair_visits
from safelfd.model.arrays import Floats
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan, state_maxima
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import serial_blas

#: Each reward takes one exact plan, so a problem of many decisions gets fewer of them.
_FEWEST, _MOST, _DECISIONS = 12, 64, 1_300_000


@dataclass(frozen=True, eq=False)
class Attribution:
    """A policy's mean loss over `rewards` draws from the tail, on the MDP's own dynamics.

    Attributes:
        loss: each state's part of it.
        visits: the discounted number of times that the policy takes each pair.
        regret: what each pair would add to the loss, if taken on every visit to its state.
    """

    policy: Policy
    rewards: int
    loss: Floats
    visits: Floats
    regret: Floats

    @property
    def shares(self) -> Floats:
        """Each state's share of the loss; all 0 if there is none."""
        return self.loss / max(self.loss.sum(), NEGLIGIBLE)

    @property
    def choices(self) -> Floats:
        """Each pair's share of its state's visits, or without any, its chance at the first step."""
        mdp = self.policy.mdp
        here = (mdp.by_state @ self.visits)[mdp.pair_state]
        return np.divide(self.visits, here, out=self.policy.at(0).copy(), where=here > NEGLIGIBLE)


@dataclass(frozen=True, eq=False)
class WorstReward:
    """The draw with the largest loss, and the feature counts of the policy and of its best one."""

    weights: Floats
    loss: float
    counts: Floats
    best_counts: Floats


def attribute_loss(
    policy: Policy, posterior: Posterior, level: float = 0.95, normalised: bool = False
) -> Attribution:
    """Split the loss under the worst `1 − level` of the rewards among the states."""
    mdp, visits, losses = posterior.mdp, pair_visits(policy), posterior.losses(policy)
    ranked = posterior.losses(policy, normalised)
    tail = np.argsort(ranked, kind="stable")[int(level * len(ranked)) :]
    tail = tail[ranked[tail] > 0]
    count = min(int(np.clip(_DECISIONS // visits.size, _FEWEST, _MOST)), len(tail))
    chosen = tail[((np.arange(count) + 0.5) * len(tail) / max(count, 1)).astype(int)]
    gaps = np.zeros_like(visits)
    with serial_blas():
        for draw in chosen:
            unit = ranked[draw] / losses[draw] / count
            for step, values in enumerate(plan(mdp, posterior.weights[draw]).action_values):
                gaps[step] += unit * (state_maxima(mdp, values)[mdp.pair_state] - values)
    here = mdp.sum_by_state(visits)[:, mdp.pair_state]
    loss = mdp.by_state @ (visits * gaps).sum(axis=0)
    loss[loss < NEGLIGIBLE] = 0
    return Attribution(policy, count, loss, visits.sum(axis=0), (here * gaps).sum(axis=0))


def worst_reward(policy: Policy, posterior: Posterior, normalised: bool = False) -> WorstReward:
    """The row of the posterior's `weights` under which the policy loses most."""
    losses = posterior.losses(policy, normalised)
    weights = posterior.weights[losses.argmax()]
    best = plan(posterior.mdp, weights).policy
    return WorstReward(weights, float(losses.max()), feature_counts(policy), feature_counts(best))
