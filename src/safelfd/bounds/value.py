"""A policy's value under a reward that is known, with an interval for what a log leaves uncertain.

This is the Bayesian bootstrap (Rubin, 1981) of the counts, features and starts, on the problems
that `planning.drawn_problems` draws, with two changes that give the interval its stated coverage.

- Dirichlet(n) has the variance σ² / (n + 1) around frequencies whose own σ² is too small by
  (n − 1) / n. Counts that sum to n − 2 give σ² / n on average.
- A bound gives every pair its own count for an outcome that was not seen. Over many pairs those add
  up to a bias that outgrows the interval. Here the pairs share one such count, by how often they
  are taken, and it leads to the best place as often as to the worst.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from safelfd.bounds.cells import discrepancy
from safelfd.errors import InputError, check_fraction
from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.dirichlet import UNSEEN, Dynamics, extreme_places
from safelfd.planning.drawn_problems import DrawnProblems
from safelfd.planning.drawn_values import DrawnSolver
from safelfd.planning.evaluation import evaluate, occupancy
from safelfd.runtime import Seed, resolve_seed

#: Draws beyond each end of the interval.
_IN_EACH_TAIL = 50
_MOST_DRAWS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """An expected discounted return in the reward's own units, from `policy_value`.

    Attributes:
        estimate: the value on the counted frequencies, less the baseline's if there is one.
        low: the lower end of the interval, which holds the true value with this `confidence`.
        high: its upper end.
        unseen: the share of the discounted steps that take a pair which the log never shows.
        reason: why the interval does not hold for the real system, and what to do; or None.
        draws: the value on each drawn problem.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.MDP([[[1.0]]], [[2.0]], [1], 0.5, feature_names=["pay"])
        >>> sl.policy_value(sl.Policy.uniform(mdp), "pay")
        The value is 4 (95% interval 4 to 4).
    """

    estimate: float
    low: float
    high: float
    confidence: float
    unseen: float
    reason: str | None
    draws: Floats
    is_difference: bool
    seed: int

    def __repr__(self) -> str:
        what = "gain over the baseline" if self.is_difference else "value"
        return (
            f"The {what} is {self.estimate:.4g} ({100 * self.confidence:.4g}% interval "
            f"{self.low:.4g} to {self.high:.4g}).{f' {self.reason}' * bool(self.reason)}"
        )


def policy_value(
    policy: Policy,
    reward: str | Mapping[str, float],
    confidence: float = 0.95,
    *,
    baseline: Policy | None = None,
    rng: Seed = 0,
) -> Value:
    """Estimate what a policy earns where the reward is known, as when a log has a column of it.

    The interval is for a policy that was fixed without this log. One that was optimised on it looks
    better than it is.

    Args:
        policy: on a problem from `model_from_log`, or with counts. Otherwise the value is exact.
        reward: the name of a feature, or weights by name, in the features' own units.
        confidence: that of the two-sided interval.
        baseline: a policy whose value is subtracted, on the same drawn problems.
        rng: the seed.

    Returns:
        The estimate and its interval.

    Raises:
        InputError: if the reward names no feature, or the baseline is for another problem.

    Examples:
        >>> import safelfd as sl
        >>> log = {"episode": range(40), "state": [0] * 40, "action": ["a", "b"] * 20}
        >>> log |= {"click": [1, 0, 0, 0] * 10}
        >>> model = sl.model_from_log(log, sl.LogColumns(features="click"), terminal=True)
        >>> found = sl.policy_value(sl.Policy.from_actions(model.mdp, {0: "a"}), "click")
        >>> found.estimate, 0.2 < found.low < 0.35
        (0.5, True)
    """
    check_fraction("confidence", confidence)
    mdp, seed, tail = policy.mdp, resolve_seed(rng), (1 - confidence) / 2
    if (count := round(_IN_EACH_TAIL / tail)) > _MOST_DRAWS:
        raise InputError(f"confidence is {confidence}: give at most 0.9999")
    policies, signs = ([policy, baseline], [1, -1]) if baseline else ([policy], [1])
    mdp.check_same(policies[-1].mdp, "the baseline")
    weights = mdp.scaled_weights({reward: 1.0} if isinstance(reward, str) else reward)
    estimate = float(np.dot(signs, [evaluate(own, weights) for own in policies]))
    draws, unseen = np.full(count, estimate), 0.0
    if mdp.estimated and (size := np.abs(weights).sum()):
        taken = np.mean([occupancy(own) for own in policies], axis=0)
        problems = DrawnProblems(mdp, dynamics=_bootstrap(mdp, taken / taken.sum()))
        extremes = extreme_places(mdp, weights[None] / size).repeat(count, axis=1)
        seeds = np.random.default_rng(seed).integers(2**53, size=count)
        rows = np.broadcast_to(weights / size, (count, mdp.n_features))
        draws = size * (signs @ DrawnSolver(problems, policies).solve(rows, seeds, extremes))
        unseen = float(taken[mdp.seen == 0].sum() / taken.sum())
    low, high = np.quantile(draws, [tail, 1 - tail]).tolist()
    reason = discrepancy(policy, weights, (high - low) / 2, baseline)
    return Value(estimate, low, high, confidence, unseen, reason, draws, bool(baseline), seed)


def _bootstrap(mdp: MDP, share: Floats) -> Dynamics:
    def reduced(steps: Any) -> Any:
        return np.maximum(steps - 2, steps / 4)

    dynamics, steps = Dynamics.of(mdp), np.maximum(mdp.seen, 1e-9)
    return replace(
        dynamics,
        count=dynamics.count * np.repeat(reduced(steps) / steps, np.diff(dynamics.begin)),
        unseen=np.where(mdp.seen > 0, np.maximum(2 * UNSEEN * share, 1e-6), UNSEEN),
        starts=mdp.start_count and reduced(mdp.start_count),
    )
