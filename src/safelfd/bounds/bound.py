"""High-confidence bounds on a policy's loss (Brown and Niekum's Algorithm 1).

    P( risk of V*(w) − V^π(w) under the posterior ≤ bound ) ≥ confidence

The probability is over the sampler's randomness.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from safelfd.bounds.grounds import objection
from safelfd.errors import ConvergenceError, InputError, check_fraction
from safelfd.model.arrays import Floats
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk, VaR
from safelfd.posterior.posterior import Posterior
from safelfd.sampler.stream import Draws, Stream

DEFAULT_RISK = VaR(0.95)
#: The budget: give up when this many draws have been made for each effective one wanted.
_MOST_DRAWS_EACH = 100


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """An upper confidence bound (`value`) and a point `estimate` of a risk measure of the loss.

    `effective_draws` is what the `losses`, (chains, draws), are worth for the tail. `objection`
    gives, for a margin to the tolerance, any reason why no verdict may rest on the bound.
    """

    value: float
    estimate: float
    effective_draws: float
    risk: Risk
    confidence: float
    normalised: bool
    losses: Floats
    objection: Callable[[float], str | None] | None = None

    def certifies(self, tolerance: float) -> bool:
        """Whether the loss is within the tolerance, and nothing speaks against the bound."""
        check_tolerance(tolerance)
        return self.value <= tolerance and not self.reason(tolerance)

    def reason(self, tolerance: float | None = None) -> str | None:
        """Why a verdict at this tolerance is withheld, with the remedy."""
        margin = 0.0 if tolerance is None else tolerance - self.value
        margin = margin if self.normalised else min(margin, 0)
        return self.objection(margin) if self.objection else None

    def __repr__(self) -> str:
        return (
            f"{self.risk} of the {'normalised ' * self.normalised}loss is at most {self.value:.3g} "
            f"with {100 * self.confidence:.4g}% confidence (estimate {self.estimate:.3g}, "
            f"{self.effective_draws:,.0f} effective draws)"
        )


def check_tolerance(tolerance: float | None) -> None:
    """Refuse a tolerance that no loss can be measured against."""
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance is {tolerance}: give a finite number, 0 or more")


def bound(
    policy: Policy,
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = False,
) -> Bound:
    """Bound the policy's loss, drawing more rewards if this policy or level needs them.

    Args:
        policy: one for the posterior's problem.
        posterior: from `sample_rewards`.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: the chance, over the sampler's randomness, that the risk is within the bound.
        normalised: measure the loss as a share of the uniformly random policy's, and not in the
            paper's units.

    Returns:
        The bound, its estimate and the losses that it rests on. `certify` gives a verdict.

    Raises:
        InputError: if the policy is for another problem.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.6, -0.3, 0.1]).policy, 3, 20, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> sl.bound(sl.Policy.uniform(mdp), posterior, normalised=True).value
        1.0
    """
    loss = posterior.loss_function(policy, normalised)
    found = bound_loss(
        loss, posterior.stream, risk, confidence, posterior.effective_draws, normalised
    )
    return replace(found, objection=partial(objection, policy, posterior))


def compare(
    policies: Mapping[str, Policy],
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = False,
) -> dict[str, Bound]:
    """Bound several policies, so that all the bounds hold together.

    Args:
        policies: by name.
        posterior: from `sample_rewards`.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: the chance, over the sampler's randomness, that every bound holds.
        normalised: measure the loss as a share of the uniformly random policy's.

    Returns:
        The bounds by name, the safest first.

    Raises:
        InputError: if there is no policy, or one is for another problem.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> list(sl.compare({"random": sl.Policy.uniform(mdp), "best": best}, posterior))
        ['best', 'random']
    """
    each = shared_confidence(confidence, len(policies))
    bounds = {
        name: bound(p, posterior, risk, each, normalised=normalised) for name, p in policies.items()
    }
    return dict(sorted(bounds.items(), key=lambda item: item[1].value))


def shared_confidence(confidence: float, statements: int) -> float:
    """The confidence that each statement needs for all to hold together (Bonferroni)."""
    check_fraction("confidence", confidence)
    if not statements:
        raise InputError("there is nothing to compare: give at least one policy")
    return 1 - (1 - confidence) / statements


def bound_loss(
    loss: Callable[[Draws], Floats],
    stream: Stream,
    risk: Risk,
    confidence: float,
    effective_draws: float,
    normalised: bool = False,
) -> Bound:
    """Bound any function of a stream's draws. A stream that cannot grow gives what it has."""
    check_fraction("confidence", confidence)
    least = risk.least_size(confidence)
    wanted = max(least, effective_draws)
    stream.check_room(wanted, f"{risk} at {100 * confidence:.6g}% confidence")
    for draws in stream:
        losses = loss(draws)
        if not np.isfinite(losses).all():
            raise ConvergenceError("some losses are not finite numbers, so there is no bound")
        size = risk.tail_size(losses, draws.weights[..., 0])
        if size >= wanted or (not stream.grow and draws is stream.largest and size >= least / 4):
            estimate = float(risk.estimate(losses.ravel()))
            cautious = replace(risk, level=risk.level + (1 - risk.level) * stream.missed)
            value = max(cautious.upper(losses, size, confidence), estimate)
            if value < np.inf:
                return Bound(value, estimate, size, risk, confidence, normalised, losses)
        if draws.count > _MOST_DRAWS_EACH * wanted:
            break
    raise ConvergenceError(
        f"{risk} needs {wanted:,.0f} effective draws, but {draws.count:,} draws are worth only "
        f"{size:,.0f}: lower the level, or sample again with more effective draws"
    )
