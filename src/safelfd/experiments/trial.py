"""A policy's true loss under a known reward, to set beside a bound."""

from safelfd.model.arrays import Floats
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan
from safelfd.posterior.catastrophe import WARY_FACTOR
from safelfd.posterior.posterior import Posterior


def true_loss(policy: Policy, weights: Floats) -> float:
    """V*(w) − V^π(w), without rounding error's last digits."""
    return abs(round(plan(policy.mdp, weights).value - evaluate(policy, weights), 10))


def true_normalised_loss(policy: Policy, posterior: Posterior, weights: Floats) -> float:
    """The true loss in the unit of the posterior's normalised bounds: see its `normaliser`."""
    units = [true_loss(Policy.uniform(policy.mdp), weights)]
    if wary := posterior.tabular.catastrophe:
        units.append(WARY_FACTOR * true_loss(wary, weights))
    if policy.mdp.loops:
        units.append(abs(plan(policy.mdp, weights).value))
    return true_loss(policy, weights) / max(min(units), 1e-9)
