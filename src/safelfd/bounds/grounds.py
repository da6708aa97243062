"""No verdict without grounds: why a small bound may still say nothing of the real system."""

from safelfd.bounds import cells
from safelfd.model.policy import Policy
from safelfd.posterior.posterior import Posterior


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
