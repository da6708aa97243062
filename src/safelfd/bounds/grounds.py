"""No verdict without grounds: why a small bound may still say nothing of the real system."""

import numpy as np

from safelfd.bounds import cells
from safelfd.model.labels import Labels
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import occupancy
from safelfd.posterior.posterior import Posterior

#: An action that was demonstrated this often is unlikely to be there by accident alone.
_OFTEN = 20


def objection(
    policy: Policy, posterior: Posterior, margin: float = 0.0, old: Policy | None = None
) -> str | None:
    """Why the policy may not be certified, or be called safer than `old`, with the remedy.

    `margin` is how far its normalised bound is within the tolerance. If that is negative no claim
    is at stake, and the costly test of a binned problem's cells is left out.
    """
    if reason := posterior.check.objection:
        return reason
    if margin < 0:
        return None
    return cells.objection(policy, posterior.mean_reward, margin=margin, old=old)


def omitted_actions(policy: Policy, posterior: Posterior) -> list[str]:
    """A warning, if the policy never takes an action that was demonstrated often.

    Where random actions lose very much, as by replacing an engine every other month, even such a
    policy loses only a small share of that.
    """
    mdp = policy.mdp
    shown = np.bincount(posterior.demos.successes.action, minlength=mdp.n_actions)
    taken = np.bincount(mdp.pair_action, occupancy(policy), mdp.n_actions)
    if not len(omitted := np.flatnonzero((shown >= _OFTEN) & (taken <= 1e-12 * taken.sum()))):
        return []
    listed = Labels(f"{mdp.actions[a]!r} (shown {shown[a]:,} times)" for a in omitted).preview()
    return [
        f"The policy never takes action {listed}. If that matters, the tolerance is too lenient: "
        "a small share of what random actions lose may still be a large loss."
    ]
