"""What every search for a safer policy works on.

On fixed draws (wᵢ, V*ᵢ) the loss is linear in the policy's feature counts,

    Lᵢ(π) = V*ᵢ − wᵢ · μ(π),

and so is the normalised loss, whose divisor does not depend on π.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from safelfd.errors import InputError, check_fraction
from safelfd.improvement.spibb import MIN_COUNT, Constraints, constraints_of
from safelfd.model.arrays import Floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk, VaR
from safelfd.planning.evaluation import occupancy, step_occupancies
from safelfd.planning.optimal import best_pairs, plan_rewards
from safelfd.posterior.posterior import Posterior
from safelfd.sampler.stream import Draws

#: Differences in loss or in visits below this are rounding error.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Objective:
    """What a search minimises: (1 − mean_weight) · risk + mean_weight · mean loss."""

    risk: Risk
    mean_weight: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.mean_weight <= 1:
            raise InputError(f"mean_weight is {self.mean_weight}: give a number from 0 to 1")

    @classmethod
    def of_bound(cls, risk: Risk, confidence: float, effective_draws: float) -> "Objective":
        """The VaR bound is itself a quantile, at a higher level. For CVaR, take the estimate."""
        check_fraction("confidence", confidence)
        if not isinstance(risk, VaR):
            return cls(risk)
        size = max(effective_draws, risk.least_size(confidence))
        shares = np.arange(1, int(size) + 1) / int(size)
        return cls(VaR(risk.upper(shares, size, confidence)))

    def __call__(self, losses: Floats) -> Floats:
        """The objective for the draws along the last axis."""
        return self.blend(self.risk.estimate(losses), losses.mean(axis=-1))

    def blend(self, risk: Floats, mean: Floats) -> Floats:
        return (1 - self.mean_weight) * risk + self.mean_weight * mean


@dataclass(frozen=True, eq=False)
class Search:
    """Losses on the draws that a policy is chosen on: `targets − weights @ counts(policy)`.

    With estimated dynamics, `features` has a last column for the penalty, which all draws dislike.
    `given` is the policy to improve, if there is one.
    """

    mdp: MDP
    features: Floats
    weights: Floats
    targets: Floats
    constraints: Constraints
    given: Policy | None

    @classmethod
    def on(
        cls,
        posterior: Posterior,
        draws: Draws | None = None,
        given: Policy | None = None,
        normalised: bool = False,
        min_count: float = MIN_COUNT,
    ) -> "Search":
        """By default on fresh draws, which leaves the posterior's own to certify the result."""
        mdp = posterior.mdp
        if given:
            mdp.check_same(given.mdp, "the policy")
        constraints = constraints_of(
            mdp, posterior.mean_reward, given, min_count, posterior.tabular.chosen
        )
        draws = draws or posterior.stream.split()[0]
        features, weights, optimal = mdp.features, draws.flat(), draws.flat("optimal_value")
        targets = optimal - weights @ (mdp.start @ mdp.arrival_features)
        scale = np.ones(draws.count)
        if normalised:
            normaliser = posterior.tabular.normaliser(draws).ravel()
            scale = (normaliser > 1e-6 * np.median(normaliser)) / normaliser
        if mdp.estimated:
            features = np.column_stack([features, constraints.penalty])
            weights = np.column_stack([weights, -np.ones(draws.count)])
        return cls(mdp, features, weights * scale[:, None], targets * scale, constraints, given)

    def thinned(self, most: float) -> "Search":
        """The same search on at most this many of the draws."""
        every = int(np.ceil(len(self.targets) / most))
        return replace(self, weights=self.weights[::every], targets=self.targets[::every])

    def counts(self, policy: Policy) -> Floats:
        self.mdp.check_same(policy.mdp, "the policy")
        return occupancy(policy) @ self.features

    def losses(self, counts: Floats) -> Floats:
        """The loss under each draw, for one vector of counts or for each row."""
        return self.targets - counts @ self.weights.T

    def value(self, policy: Policy, objective: Objective) -> float:
        return float(objective(self.losses(self.counts(policy))))

    def respond(self, weights: Floats) -> Policy:
        """The best allowed policy for one reward. Ties go to the given policy's actions."""
        found = plan_rewards(
            self.mdp, np.where(self.constraints.allowed, self.features @ weights, -np.inf)
        )
        if not self.given:
            return found.policy
        nudge = NEGLIGIBLE * np.abs(found.state_values).max() * self.given.probabilities
        return likeliest(self.mdp, found.action_values + nudge)

    @cached_property
    def start(self) -> Policy:
        """The given policy, with the mean reward's best actions where it has none."""
        if self.given and self.given.completed() is self.given:
            return self.given
        best = self.respond(self.weights.mean(axis=0))
        return overlay(self.given.probabilities, best) if self.given else best

    def permits(self, policy: Policy) -> bool:
        """Whether the policy leans on thin pairs no more than the start does."""
        extra = (policy.probabilities - self.start.probabilities)[:, self.constraints.thin]
        return not (extra > NEGLIGIBLE).any()

    def settled(self, policy: Policy, home: Policy) -> Policy:
        """The policy, but acting as `home` does where it never goes or has only thin pairs."""
        mdp, probabilities = self.mdp, policy.probabilities
        visits = mdp.sum_by_state(pair_visits(policy))
        if policy.stationary:
            visits = visits.sum(axis=0, keepdims=True)
        free = (visits > NEGLIGIBLE) & (mdp.by_state @ ~self.constraints.thin > 0)
        return overlay(probabilities * free[:, mdp.pair_state], home)


def pair_visits(policy: Policy) -> Floats:
    """Discounted visits to each pair: one row, or one for each step of a horizon."""
    return np.array(list(step_occupancies(policy)))


def likeliest(mdp: MDP, table: Floats) -> Policy:
    """The deterministic policy that takes each state's largest entry, in each row of the table."""
    return Policy.from_pairs(mdp, np.array([best_pairs(mdp, row) for row in table]))


def overlay(table: Floats, otherwise: Policy) -> Policy:
    """The policy that acts in proportion to `table`, and as `otherwise` where that is all 0."""
    mdp = otherwise.mdp
    total = mdp.sum_by_state(table)[:, mdp.pair_state]
    shares = table / np.where(total > 0, total, 1)
    merged = np.where(total > 0, shares, otherwise.probabilities)
    return Policy(mdp, merged[:1] if (merged == merged[0]).all() else merged)
