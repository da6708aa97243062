"""The posterior over rewards.

Each draw keeps its weights w and V*(w). The loss of any policy is then V*(w) − w · μ(π): one
occupancy solve and one matrix product. When the dynamics are estimated, each draw also has its own
dynamics P, and the loss is V*(w, P) − V^π(w, P).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from safelfd.evidence.demonstrators import Demonstrator
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.dirichlet import cautious_policy
from safelfd.planning.drawn_values import DrawnValues
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.posterior.check import ModelCheck, check_model
from safelfd.posterior.failures import NO_FAILURES, FailureReading
from safelfd.posterior.priors import Prior
from safelfd.sampler.sampled import Sampled
from safelfd.sampler.stream import Draws, Stream

#: A loss below this is rounding error.
_NO_LOSS = 1e-9
_drawn_values: WeakKeyDictionary[Policy, DrawnValues] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Sampled):
    """Rewards in proportion to how well they explain the demonstrations.

    Weights lie on the unit L1 sphere and belong to the MDP's scaled features. Beside them, `draws`
    has the extras `optimal_value` and `log_density`, the demonstrator's inferred traits, and
    `acted_weights` where the demonstrator may act on other weights than they mean. On estimated
    dynamics `optimal_value` belongs to the counted frequencies: only `loss_function` allows for
    their uncertainty.

    Attributes:
        stream: the draws, and more of them when a bound needs it.
        effective_draws: the tail effective size that bounds aim for.
        failures: how the failed runs were read, and how much they changed.
    """

    mdp: MDP
    demos: Demos
    demonstrator: Demonstrator
    prior: Prior
    stream: Stream
    effective_draws: int
    seed: int
    failures: FailureReading = NO_FAILURES

    @cached_property
    def map_weights(self) -> Floats:
        """The draw of highest posterior density."""
        return self.draws.acted_weights[self.draws.flat("log_density").argmax()]

    @cached_property
    def policy(self) -> Policy:
        """The optimal policy for the mean reward, which has the least expected loss.

        On estimated dynamics it is wary of pairs that were seldom seen.
        """
        return cautious_policy(self.mdp, self.mean_weights)

    @cached_property
    def map_policy(self) -> Policy:
        """The optimal policy for the most probable reward, which Brown and Niekum judge."""
        return plan(self.mdp, self.map_weights).policy

    @cached_property
    def check(self) -> ModelCheck:
        """How noisy the demonstrator looks, what is unexplained, and what is undetermined."""
        return check_model(self.demos.successes, self.prior, self.draws)

    def losses(self, policy: Policy, normalised: bool = False) -> Floats:
        """The policy's loss under each row of `weights`."""
        return self.loss_function(policy, normalised)(self.draws).ravel()

    def loss_function(self, policy: Policy, normalised: bool = False) -> Callable[[Draws], Floats]:
        """A function from any of the stream's draws to the policy's losses, (chains, draws).

        The normalised loss is a share of the uniformly random policy's, and 0 where that has none.
        """
        self.mdp.check_same(policy.mdp, "the policy")
        value = self._value_function(policy)
        best = "drawn_optimal_value" if self.mdp.estimated else "optimal_value"

        def loss(draws: Draws) -> Floats:
            values = draws.extras[best] - value(draws)
            return np.where(values <= _NO_LOSS, 0, values)

        if not normalised:
            return loss
        random_loss = self.loss_function(self._random_policy)
        return lambda draws: loss(draws) / np.maximum(random_loss(draws), _NO_LOSS)

    @cached_property
    def _random_policy(self) -> Policy:
        return Policy.uniform(self.mdp)

    def _value_function(self, policy: Policy) -> Callable[[Draws], Floats]:
        if not self.mdp.estimated:
            counts = feature_counts(policy)
            return lambda draws: draws.weights @ counts
        if policy not in _drawn_values:
            _drawn_values[policy] = DrawnValues(self.mdp, policy)
        return _drawn_values[policy]

    def __repr__(self) -> str:
        low, high = np.quantile(self.weights, [0.05, 0.95], axis=0)
        width = max(map(len, self.mdp.feature_names))
        lines = [
            f"  {name:<{width}}  {mean:+.3f}  (90% within {a:+.3f} to {b:+.3f})"
            for name, mean, a, b in zip(
                self.mdp.feature_names, self.mean_weights, low, high, strict=True
            )
        ]
        return "\n".join(
            [
                f"Posterior from {self.demos}: {self.draws.count} draws, seed {self.seed}",
                *lines,
                str(self.check),
                *([str(self.failures)] if self.failures.runs else []),
                *(["The transitions are estimated from counts."] if self.mdp.estimated else []),
            ]
        )
