"""A bound together with its verdict and baselines, in plain words."""

from dataclasses import dataclass

from safelfd.bounds.baselines import feature_count_bound, hoeffding_bound
from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound
from safelfd.bounds.grounds import omitted_actions
from safelfd.model.demos import Demos
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk, VaR
from safelfd.posterior.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Everything that `safelfd certify` prints. `certified` is None without a tolerance.

    `bound` is the one that the verdict rests on, and `other` is on the other scale: normalised if
    `bound` is not. The baselines are None where they do not apply. `reason` says why a verdict
    is withheld, and what to do; `certified` is then False, with or without a tolerance.
    `warnings` are reasons to look twice at a policy that was not refused.
    """

    bound: Bound
    other: Bound
    tolerance: float | None
    certified: bool | None
    feature_count_bound: float | None
    hoeffding_bound: float | None
    reason: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        """One sentence, or the reason why there is no verdict."""
        if self.reason:
            return withheld(self.reason)
        if self.certified is None:
            return f"The {standing(self.bound)}."
        start = "Certified" if self.certified else "Not certified"
        return f"{start}: the {standing(self.bound, self.tolerance)}."

    def __repr__(self) -> str:
        return "\n".join([self.verdict, meaning(self.bound), *self.warnings])


def certify(
    policy: Policy,
    posterior: Posterior,
    tolerance: float | None = None,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = True,
    episodes: Demos | None = None,
) -> Certificate:
    """Bound the loss on both scales, and judge one of them against the tolerance.

    Args:
        policy: one for the posterior's problem.
        posterior: from `sample_rewards`.
        tolerance: the largest acceptable loss, where 0 is the ideal and 1 is no better than random.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: the chance, over the sampler's randomness, that the risk is within the bound.
        normalised: False puts the tolerance in the paper's units.
        episodes: for the baselines, if the posterior was sampled from their distinct pairs.

    Returns:
        The verdict with its bounds, or the reason why it is withheld.

    Raises:
        InputError: for a negative tolerance, or a policy for another problem.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.6, -0.3, 0.1]).policy, 9, 20, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> sl.certify(posterior.policy, posterior, 0.1).certified
        True
    """
    episodes = episodes or posterior.demos
    main, other = (
        bound(policy, posterior, risk, confidence, normalised=scale)
        for scale in (normalised, not normalised)
    )
    certified = None if tolerance is None else main.certifies(tolerance)
    reason = main.reason(tolerance)
    return Certificate(
        main,
        other,
        tolerance,
        False if reason else certified,
        feature_count_bound(policy, episodes),
        hoeffding_bound(episodes, confidence),
        reason,
        () if reason or certified is False else tuple(omitted_actions(policy, posterior)),
    )


def withheld(reason: str) -> str:
    """The verdict where there is a reason to give none."""
    return f"Not certified. {reason}"


def standing(found: Bound, tolerance: float | None = None) -> str:
    """The words for a bound, and for the side of any tolerance that it is on."""
    words = f"bound on the {'normalised ' * found.normalised}loss is {found.value:.3g}"
    if tolerance is None:
        return words
    side = "within" if found.certifies(tolerance) else "above"
    return f"{words}, {side} the tolerance of {tolerance:g}"


def scope(risk: Risk) -> str:
    """The words that open a statement about a share of the plausible rewards."""
    if isinstance(risk, VaR):
        return f"Under {100 * risk.level:g}%"
    return f"On average over the worst {100 - 100 * risk.level:.6g}%"


def meaning(found: Bound) -> str:
    """What a bound says."""
    unit = (
        "of what a random policy would lose"
        if found.normalised
        else "less than the best policy would, in units where one step earns at most 1"
    )
    return (
        f"{scope(found.risk)} of the rewards that fit the demonstrations, the policy "
        f"{'loses' if found.normalised else 'earns'} at most {found.value:.3g} {unit}. "
        f"This holds with {100 * found.confidence:.4g}% confidence."
    )
