"""A baseline for problems in which random actions meet a catastrophe.

The normalised loss is a share of the random policy's. If that policy falls off a cliff, every
lesser fault looks small, even never arriving. A *catastrophe* is a step that costs at least ten
times what any ordinary step costs or earns, and that the best policy all but avoids.
"""

import numpy as np

from safelfd.model.arrays import Floats
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import occupancy
from safelfd.planning.optimal import plan_rewards, state_maxima
from safelfd.planning.survey import Survey

_RUINOUS = 10
#: The baseline changes only once the catastrophe is over half of the random policy's loss.
WARY_FACTOR = 2.0


def wary_policy(survey: Survey, weights: Floats) -> Policy | None:
    """Random actions that avoid the catastrophe under these weights, if there is one."""
    mdp, rewards = survey.mdp, survey.values @ weights
    level = float(np.median(rewards[: survey.steps])) if survey.free[1] else 0.0
    ranked = np.unique(rewards - level)
    ordinary = np.maximum(np.abs(ranked[1:]), abs(ranked[-1]))
    splits = (-ranked[:-1] >= _RUINOUS * ordinary) & (ordinary > 1e-7 * -ranked[0])
    if not splits.any():
        return None
    usual = ordinary[splits][-1]
    step, arrival = (part @ weights - level for part in (mdp.step_features, mdp.arrival_features))
    step, arrival = (
        np.where(part < -2 * usual, part, 0) for part in (step, arrival * mdp.terminal)
    )
    ruin = step + mdp.discount * (mdp.transitions @ arrival)
    exposure = plan_rewards(mdp, ruin).action_values
    least = np.array([state_maxima(mdp, row) for row in exposure])[:, mdp.pair_state]
    safe = (exposure >= least - usual).astype(float)
    wary = Policy.proportional(mdp, safe)
    best = occupancy(plan_rewards(mdp, mdp.features @ weights).policy)
    lost = (best - occupancy(wary)) @ mdp.features @ weights
    return wary if -(best @ ruin) < 0.1 * lost else None
