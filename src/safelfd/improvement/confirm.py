"""Accepting a new policy only when draws that did not choose it confirm that it is safer."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from safelfd.bounds.bound import DEFAULT_RISK, Bound, bound_loss
from safelfd.bounds.gain import Gain, paired_gain
from safelfd.bounds.grounds import objection
from safelfd.improvement.search import NEGLIGIBLE, pair_visits
from safelfd.model.arrays import Label
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.planning.solver import solver_for
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import progress
from safelfd.sampler.stream import Draws, Stream

#: A gain below this share of the risk is not worth a change of policy.
LEAST_GAIN = 0.005
#: For a small gain, confirm on up to this many times the draws that a bound starts with.
_MOST_GROWTH = 4
#: Rough seconds to solve one reward, above which more draws are not worth the wait.
_COSTLY = 1.5e-4
_NO_GAIN = Gain(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Change:
    """The probability of each action in a state, before and after.

    `step` is None unless a policy depends on it. `visits` are the new policy's, discounted.
    """

    state: Label
    step: int | None
    before: dict[Label, float]
    after: dict[Label, float]
    visits: float


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """A safer policy if `improved`, and otherwise the given one.

    Attributes:
        policy: the one to use.
        improved: whether fresh draws confirmed a safer one.
        before: the given policy's bound.
        after: the bound of `policy`.
        gain: how far the best candidate's risk is below the given policy's, accepted or not: its
            `estimate`, standard `error` and `lower` confidence bound.
        changes: where `policy` acts differently, the most visited first. Each has the `state`, the
            `step` if that matters, the actions `before` and `after`, and the `visits`.
        method: what found the best candidate.
        seed: repeats the test.
        reason: why no improvement may be claimed, with the remedy.
    """

    policy: Policy
    improved: bool
    before: Bound
    after: Bound
    gain: Gain
    changes: tuple[Change, ...]
    method: str | None
    seed: int
    reason: str | None = None

    @property
    def changed(self) -> tuple[Label, ...]:
        """The states whose action changed."""
        return tuple(dict.fromkeys(change.state for change in self.changes))

    @property
    def verdict(self) -> str:
        """One or two sentences."""
        if self.reason:
            return f"Not improved: the policy is unchanged. {self.reason}"
        before, count = self.before, len(self.changed)
        measure = f"{before.risk} of the {'normalised ' * before.normalised}loss"
        sure = f"with {100 * before.confidence:.4g}% confidence"
        if self.improved:
            return (
                f"Improved: the bound on {measure} falls from {before.value:.3g} to "
                f"{self.after.value:.3g}, by changing {count:,} state{'s' * (count > 1)}. "
                f"The risk is lower by at least {self.gain.lower:.3g}, {sure}."
            )
        reason = (
            f"fresh draws did not confirm {sure} that the best candidate is safer"
            if self.method
            else "the search found no safer one"
        )
        return (
            f"Not improved: the policy is unchanged, because {reason}. "
            f"The bound on {measure} is {before.value:.3g}."
        )

    def __repr__(self) -> str:
        return self.verdict


@dataclass(frozen=True, eq=False)
class Confirmation:
    """A candidate's two samples: draws to choose it on, and a stream to confirm it on."""

    posterior: Posterior
    risk: Risk
    confidence: float
    normalised: bool
    choosing: Draws
    confirming: Stream

    @classmethod
    def of(
        cls, posterior: Posterior, risk: Risk, confidence: float, normalised: bool
    ) -> "Confirmation":
        return cls(posterior, risk, confidence, normalised, *posterior.stream.split())

    def judge(self, given: Policy, candidate: Policy, method: str | None) -> Improvement:
        """Test the candidate once. How many draws that takes is settled on the choosing draws."""
        posterior, seed = self.posterior, self.posterior.seed
        old, new = (posterior.loss_function(p, self.normalised) for p in (given, candidate))
        settings = self.risk, self.confidence, posterior.effective_draws, self.normalised
        before = bound_loss(old, self.confirming, *settings)
        before = replace(before, objection=partial(objection, given, posterior))
        if (reason := posterior.check.objection) or not (changes := _changes(given, candidate)):
            return Improvement(given, False, before, before, _NO_GAIN, (), None, seed, reason)
        after = bound_loss(new, self.confirming, *settings)
        progress("Confirming")
        margin = max(LEAST_GAIN * before.estimate, 100 * NEGLIGIBLE)
        pilot = paired_gain(
            old(self.choosing), new(self.choosing), self.risk, self.confidence, seed
        )
        wanted = max(before.losses.size, after.losses.size, self._size_for(pilot))
        for draws in self.confirming:
            if draws.count >= wanted:
                break
        progress("Confirming")
        gain = paired_gain(old(draws), new(draws), self.risk, self.confidence, seed)
        safer = gain.lower > margin and after.value < before.value
        if safer and not (reason := objection(candidate, posterior, old=given)):
            after = replace(after, objection=partial(objection, candidate, posterior))
            return Improvement(candidate, True, before, after, gain, changes, method, seed)
        return Improvement(given, False, before, before, gain, (), method, seed, reason)

    def _size_for(self, pilot: Gain) -> float:
        """The draws that would very likely confirm such a gain, if hopeful and affordable."""
        if pilot.estimate <= pilot.error or solver_for(self.posterior.mdp).cost > _COSTLY:
            return 0
        growth = ((special.ndtri(self.confidence) + 3) * pilot.error / pilot.estimate) ** 2
        return min(growth * self.choosing.count, _MOST_GROWTH * self.confirming.first.count)


def confirm(
    policy: Policy,
    candidate: Policy,
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    normalised: bool = False,
) -> Improvement:
    """Take the candidate if its risk is lower than the policy's, with this confidence.

    It must not have been chosen on the posterior's own draws. The searches here never do that.

    Args:
        policy: the one in use.
        candidate: the one to test.
        posterior: from `sample_rewards`.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: for both bounds, and for the gain.
        normalised: measure the loss as a share of the uniformly random policy's.

    Returns:
        The candidate or the policy, with both bounds and the gain.

    Raises:
        InputError: if a policy is for another problem.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> sl.confirm(sl.Policy.uniform(mdp), best, posterior).improved
        True
    """
    return Confirmation.of(posterior, risk, confidence, normalised).judge(
        policy, candidate, "given"
    )


def _changes(old: Policy, new: Policy) -> tuple[Change, ...]:
    """Every difference, but for states that one policy leaves out and the new one never visits."""
    mdp, timed = old.mdp, not (old.stationary and new.stationary)
    visits = mdp.sum_by_state(pair_visits(new))
    visits = visits if timed else visits.sum(axis=0, keepdims=True)
    in_both = mdp.sum_by_state(old.probabilities) * mdp.sum_by_state(new.probabilities) > 0
    differs = mdp.sum_by_state(np.abs(new.probabilities - old.probabilities)) > NEGLIGIBLE
    steps, states = np.nonzero(differs & (in_both | (visits > NEGLIGIBLE)))
    changes = (
        Change(
            mdp.states[state],
            step if timed else None,
            old.action_probabilities(mdp.states[state], step),
            new.action_probabilities(mdp.states[state], step),
            float(visits[step, state]),
        )
        for step, state in zip(steps.tolist(), states.tolist(), strict=True)
    )
    return tuple(sorted(changes, key=lambda change: -change.visits))
