"""Whether the demonstrations are enough (Brown and Niekum's stopping rule): bound ≤ tolerance.

Looking again after each demonstration can go wrong in two ways.

- Each bound has a small chance of sampling error, and these add up. The online form spends
  1 − confidence over its looks, so that all of its bounds hold together.
- Stopping favours data that flatter the policy. A posterior does not depend on why they stopped,
  so under the model at most 1 − level of the verdicts of "enough" are wrong, for any stopping rule.
  That needs no correction, but it does need a demonstrator model that fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from safelfd.bounds.baselines import feature_count_bound
from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound, check_tolerance
from safelfd.bounds.certificate import standing
from safelfd.errors import InputError, check_count, check_fraction
from safelfd.model.demos import Demos
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.update import revised_posterior
from safelfd.runtime import progress, watching

#: The number of looks that half of the sampling error is spent on.
_EARLY_LOOKS = 10
#: A policy that passes under less than this share of the rewards is `out_of_reach`.
_LITTLE_HOPE = 0.02


@dataclass(frozen=True, eq=False)
class Look:
    """The bound from the first few `demonstrations`, and the baseline where it applies."""

    demonstrations: int
    bound: Bound
    feature_count_bound: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Sufficiency:
    """Whether the demonstrations are enough.

    Attributes:
        enough: whether the bound is within the tolerance, and nothing speaks against it.
        bound: that of the last look.
        tolerance: the largest acceptable loss.
        history: each look's `demonstrations`, `bound` and `feature_count_bound`.
        policy: the one that was judged last.
        posterior: from all the demonstrations.
    """

    enough: bool
    bound: Bound
    tolerance: float
    history: tuple[Look, ...]
    policy: Policy
    posterior: Posterior

    @property
    def reason(self) -> str | None:
        """Why the verdict is withheld, with the remedy."""
        return self.bound.reason(self.tolerance)

    @property
    def demonstrations(self) -> int:
        """How many the last look saw."""
        return self.history[-1].demonstrations

    @property
    def enough_from(self) -> int | None:
        """The number of demonstrations from which every look is within the tolerance.

        This needs no more confidence than one look: it is wrong only if the bound failed at the
        last look whose risk is above the tolerance.
        """
        within = takewhile(lambda look: look.bound.certifies(self.tolerance), self.history[::-1])
        return min((look.demonstrations for look in within), default=None)

    @property
    def out_of_reach(self) -> bool:
        """Whether a kept policy is so likely to lose too much that asking on is of little use.

        The posterior probability p that the loss is within the tolerance is a martingale, so it
        ever reaches `level` with a chance of at most p / level.
        """
        within = np.mean(self.bound.losses <= self.tolerance)
        return bool(within < _LITTLE_HOPE) and self.policy is not self.posterior.policy

    def sentences(self) -> list[str]:
        """The verdict in plain words."""
        if self.reason:
            return [f"Not enough. {self.reason}"]
        start = "Enough" if self.enough else "Not enough"
        lines = [
            f"{start}: after {self.demonstrations} demonstration{'s' * (self.demonstrations != 1)} "
            f"the {standing(self.bound, self.tolerance)}."
        ]
        if not self.enough and self.out_of_reach:
            lines.append(
                "The policy loses more than that under nearly every plausible reward, so more "
                "demonstrations are unlikely to help: improve the policy."
            )
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.sentences())


def sufficiency(
    policy: Policy | None,
    posterior: Posterior,
    tolerance: float,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = True,
    looks: int = 1,
    episodes: Demos | None = None,
) -> Sufficiency:
    """Judge whether the posterior's demonstrations bound the policy's loss within the tolerance.

    Args:
        policy: None judges the policy that is learned from the demonstrations at each look.
        posterior: from `sample_rewards`.
        tolerance: the largest acceptable loss, where 0 is the ideal and 1 is no better than random.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: the chance, over the sampler's randomness, that the risk is within a bound.
        normalised: False puts the tolerance in the paper's units.
        looks: the most bounds in the `history`. There is one after each demonstration if this
            allows it; otherwise they thin out towards the end. A saved posterior that lacks some of
            its evidence has only the last.
        episodes: if the posterior was given `episodes.distinct()`, the episodes themselves.

    Returns:
        The verdict, with its bound and the history of bounds.

    Raises:
        InputError: for a negative tolerance, or a policy for another problem.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> sl.sufficiency(sl.Policy.uniform(mdp), posterior, 0.1).enough
        False
    """
    check_tolerance(tolerance)
    check_count("looks", looks, 1)
    shown = posterior.demos if episodes is None else episodes
    elsewhere = sum(map(len, posterior.rewards.data.demos)) - len(posterior.demos)

    def look(source: Posterior, demos: Demos) -> Look:
        judged = policy or source.policy
        found = bound(judged, source, risk, confidence, normalised=normalised)
        return Look(elsewhere + len(demos), found, feature_count_bound(judged, demos))

    last, earlier, history = look(posterior, shown), posterior, []
    counts = _earlier_counts(shown, looks) if posterior.rewards.whole else []
    for done, count in enumerate(counts):
        progress("Bounding after each demonstration", done / len(counts))
        with watching(lambda stage, fraction: None):
            demos = shown[:count]
            earlier = revised_posterior(earlier, demos if episodes is None else demos.distinct())
            history.append(look(earlier, demos))
    enough, judged = last.bound.certifies(tolerance), policy or posterior.policy
    return Sufficiency(enough, last.bound, tolerance, (*history, last), judged, posterior)


def until_enough(
    demonstrate: Callable[[Sufficiency], Demos | None],
    posterior: Posterior,
    tolerance: float,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    most: int = 50,
    policy: Policy | None = None,
    normalised: bool = True,
    distinct: bool = False,
) -> Sufficiency:
    """Ask for demonstrations until they are enough. All the bounds hold together with `confidence`.

    Args:
        demonstrate: from the verdict so far to the next demonstration, or None to give up.
        posterior: from the first demonstrations; it is updated with each further one.
        tolerance: the largest acceptable loss, where 0 is the ideal and 1 is no better than random.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: the chance, over the sampler's randomness, that every bound holds.
        most: how many times to ask.
        policy: the policy to keep; by default it is learned again at each look.
        normalised: False puts the tolerance in the paper's units.
        distinct: count a repeated decision once, as the paper does.

    Returns:
        The last verdict, with every look in its history.

    Raises:
        InputError: for a negative tolerance, or if `demonstrate` returns anything else.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> def demonstrate(now):
        ...     return sl.simulate(best, 1, 20, rng=now.demonstrations)
        >>> sl.until_enough(demonstrate, posterior, tolerance=0.1).enough
        True
    """
    check_count("most", most, 0)
    demos, history = posterior.demos, list[Look]()
    while True:
        posterior = revised_posterior(posterior, demos.distinct() if distinct else demos)
        each = look_confidence(confidence, len(history))
        verdict = sufficiency(
            policy,
            posterior,
            tolerance,
            risk,
            each,
            normalised=normalised,
            episodes=demos if distinct else None,
        )
        history += verdict.history
        verdict = replace(verdict, history=tuple(history))
        if verdict.enough or len(history) > most or (more := demonstrate(verdict)) is None:
            return verdict
        if not isinstance(more, Demos):
            raise InputError(f"demonstrate returned a {type(more).__name__}: return Demos or None")
        demos += more


def look_confidence(confidence: float, earlier: int) -> float:
    """The confidence for a look after `earlier` others, so that any number of them hold together.

    The shares c / ((c + i)(c + i + 1)) of 1 − confidence sum to 1 over i = 0, 1, 2, ...
    """
    check_fraction("confidence", confidence)
    later = _EARLY_LOOKS + earlier
    return 1 - (1 - confidence) * _EARLY_LOOKS / (later * (later + 1))


def _earlier_counts(demos: Demos, looks: int) -> list[int]:
    """How many demonstrations each look before the last sees. The first needs a success."""
    if not demos.successes:
        return []
    count, total = int(demos.episode[~demos.failed][0]) + 1, len(demos)
    counts = []
    for left in range(min(looks - 1, total - count), 0, -1):
        counts.append(count)
        grown = np.rint(count * (total / count) ** (1 / left))
        count = int(np.clip(grown, count + 1, total - left + 1))
    return counts
