"""A bound together with its verdict, baselines and assumptions, in plain words."""

from dataclasses import dataclass

from safelfd.bounds.baselines import feature_count_bound, hoeffding_bound
from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk, VaR
from safelfd.planning.dirichlet import pair_counts
from safelfd.posterior.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Everything that `safelfd certify` prints. `certified` is None without a tolerance.

    `bound` is the one that the verdict rests on, and `other` is on the other scale: normalised if
    `bound` is not. The baselines are None where they do not apply.
    """

    bound: Bound
    other: Bound
    tolerance: float | None
    certified: bool | None
    feature_count_bound: float | None
    hoeffding_bound: float | None

    @property
    def verdict(self) -> str:
        """One sentence."""
        loss = f"the {'normalised ' * self.bound.normalised}loss"
        if self.certified is None:
            return f"The bound on {loss} is {self.bound.value:.3g}."
        start, side = ("Certified", "within") if self.certified else ("Not certified", "above")
        return (
            f"{start}: the bound on {loss} is {self.bound.value:.3g}, {side} the tolerance of "
            f"{self.tolerance:g}."
        )

    def __repr__(self) -> str:
        return f"{self.verdict}\n{meaning(self.bound)}"


def certify(
    policy: Policy,
    posterior: Posterior,
    tolerance: float | None = None,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = False,
    episodes: Demos | None = None,
) -> Certificate:
    """Bound the loss on both scales, and judge one of them against the tolerance.

    The baselines use `episodes`, if the posterior was sampled from their distinct pairs.
    """
    episodes = episodes or posterior.demos
    main, other = (
        bound(policy, posterior, risk, confidence, normalised=scale)
        for scale in (normalised, not normalised)
    )
    return Certificate(
        main,
        other,
        tolerance,
        None if tolerance is None else main.certifies(tolerance),
        feature_count_bound(policy, episodes),
        hoeffding_bound(episodes, confidence),
    )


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


def assumptions(posterior: Posterior) -> list[str]:
    """What every bound from this posterior takes for granted."""
    mdp = posterior.mdp
    lines = [
        f"The reward is a weighted sum of the {mdp.n_features} features, each scaled to at most 1.",
        f"The demonstrator {posterior.demonstrator}.",
        f"Before the demonstrations, {posterior.prior}.",
        *(_counted(mdp) if mdp.estimated else ["The transitions and starts are right as given."]),
    ]
    if posterior.failures.runs and posterior.failures.used:
        lines.append(
            "The failed runs share one cause: they sought the opposite of the reward, or they say "
            "nothing about it."
        )
    if mdp.horizon and posterior.demos.step.min() == 1:
        lines.append(
            "Steps count from 0, so no demonstration shows the first decision. If yours count "
            "from 1, subtract 1: the best action depends on how many steps are left."
        )
    if mdp.dropped_features:
        lines.append(
            f"Features that are 0 everywhere are left out: {', '.join(mdp.dropped_features)}."
        )
    return lines


def _counted(mdp: MDP) -> list[str]:
    """What a bound on estimated dynamics allows for, and what it does not."""
    lines = [
        "The transitions are estimated from counts, and their uncertainty is part of the bound. "
        "The starts are right as given."
    ]
    if unseen := int((pair_counts(mdp) == 0).sum()):
        lines.append(
            f"The counts never show {unseen:,} of the {mdp.n_pairs:,} available pairs. These may "
            "lead anywhere, which widens the bound even for a policy that avoids them."
        )
    if absent := int((~mdp.terminal).sum()) * mdp.n_actions - mdp.n_pairs:
        lines.append(
            f"{absent:,} pairs have no row in the counts, so no policy can take them, not even the "
            "best. If one is possible but was never seen, give it a row with count 0."
        )
    return lines
