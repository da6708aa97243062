"""Rewards in a tabular problem, where a policy's loss is its regret against the best one.

Each draw keeps its weights w and V*(w). The loss of any policy is then V*(w) − w · μ(π): one
occupancy solve and one matrix product. When the problem is estimated, each draw also has a problem
P of its own, and the loss is V*(w, P) − V^π(w, P).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from safelfd.evidence.demonstrators import Softmax, planned_discount
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.goals import one_task
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey
from safelfd.planning.task import Task
from safelfd.planning.uncertain import PolicyValues, cautious_policy, draw_problems
from safelfd.posterior.catastrophe import WARY_FACTOR, wary_policy
from safelfd.posterior.check import ModelCheck, acted_weights, medians
from safelfd.posterior.rewards import Rewards, pairs_chosen
from safelfd.posterior.transfer import transferred
from safelfd.sampler.stream import Draws, Stream

#: A loss below this share of the reward's unit, or of a hundredth of V*, is rounding error.
_NO_LOSS = 1e-9
Loss = Callable[[Draws], Floats]


@dataclass(frozen=True, eq=False)
class TabularTask:
    """The problem of `demos`, which may hold no episode.

    Its draws are weights on the problem's scaled features. Their extras are the rewards' own, and
    `optimal_value` and `unit`. In an estimated problem `optimal_value` belongs to the estimate:
    only `loss_function` allows for its error.

    Attributes:
        known: whether the rewards' space already covers this problem.
        wary: whether the normalised loss allows for a catastrophe that only random actions meet.
        solved: the `stream`, if it is already at hand.
    """

    rewards: Rewards
    demos: Demos
    known: bool
    wary: bool = True
    solved: Stream | None = None
    _values: WeakKeyDictionary[Policy, PolicyValues] = field(default_factory=WeakKeyDictionary)

    @property
    def mdp(self) -> MDP:
        return self.demos.mdp

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.mdp.feature_names

    @property
    def feature_scale(self) -> Floats:
        return self.mdp.feature_scale

    @property
    def space(self) -> RewardSpace:
        """The rewards' space, with the features that are new in this problem."""
        return self._carried[0]

    @cached_property
    def stream(self) -> Stream:
        return self.solved or self._carried[1].mapped(self._solved, self.rewards.seed)

    @property
    def weights(self) -> Floats:
        return self.stream.first.flat()

    @cached_property
    def check(self) -> ModelCheck:
        check, new = self.rewards.check, self.space.names[len(self.rewards.space.names) :]
        return replace(
            check,
            traits=check.traits | medians(self.stream.first, ("rationality", "discount")),
            new=tuple(map(str, new)),
            blind=check.blind or not (self.demos or self.mdp.goals or self.survey.matters.any()),
        )

    @cached_property
    def survey(self) -> Survey:
        data = self.rewards.data
        for index, demos in enumerate(data.by_task if self.known else ()):
            if demos.mdp is self.mdp:
                return data.surveys[index]
        return Survey.of(one_task(self.mdp))

    @cached_property
    def policy(self) -> Policy:
        return cautious_policy(one_task(self.mdp), self.mean_reward, self.chosen)

    @cached_property
    def mean_reward(self) -> Floats:
        """The mean of the weights when random actions lose the same under each draw, scaled to 1.

        Unlike `mean_weights`, it does not depend on the features' offsets, and a few rewards with
        much at stake do not outvote the rest. Under `Softmax` it is the paper's plain mean.
        """
        draws = self.stream.first
        size = _unit(draws)
        if {"unit", "optimal_value"} <= set(draws.extras) and not isinstance(
            self.rewards.data.demonstrator, Softmax
        ):
            at_random = draws.weights @ self._at_random
            stakes = (draws.extras["optimal_value"] - at_random) / size
            size = size * np.maximum(stakes, max(np.quantile(stakes, 0.05), _NO_LOSS))
        mean = (draws.weights / size[..., None]).mean(axis=(0, 1))
        return mean / max(np.abs(mean).sum(), 1e-300)

    @cached_property
    def chosen(self) -> Floats | None:
        """How often each pair was demonstrated, or None if nobody demonstrated here."""
        return pairs_chosen(self.demos) if self.demos else None

    def loss_function(self, policy: Policy, normalised: bool = False) -> Loss:
        """A function from any of the stream's draws to the policy's losses, (chains, draws)."""
        one_task(self.mdp).check_same(policy.mdp, "the policy")
        value = self._value_function(policy)

        def loss(draws: Draws) -> Floats:
            values = self._best(draws) - value(draws)
            return np.where(values <= _rounding(draws), 0, values)

        return (lambda draws: loss(draws) / self.normaliser(draws)) if normalised else loss

    def normaliser(self, draws: Draws) -> Floats:
        """What counts as a normalised loss of 1: the loss of the uniformly random policy.

        Where a catastrophe makes most of that, it is twice that of random actions that avoid it.
        With discount 1 and loops, random actions wander for so long that any detour would look
        small beside them, so it is at most the ideal's own cost.
        """
        losses = [factor * loss(draws) for factor, loss in self._baselines]
        if self.mdp.loops:
            losses.append(np.abs(self._best(draws)))
        return np.maximum(np.min(losses, axis=0), _rounding(draws))

    @cached_property
    def catastrophe(self) -> Policy | None:
        """Random actions that avoid a catastrophe, if one would hide every lesser fault."""
        if not self.wary or (wary := wary_policy(self.survey, self.mean_reward)) is None:
            return None
        # The baseline changes only if the evidence shows that the lesser faults matter.
        learned, careless = (self.loss_function(p)(self.stream.first) for p in (self.policy, wary))
        return wary if np.mean(learned < 0.1 * careless) > 0.5 else None

    @cached_property
    def _baselines(self) -> list[tuple[float, Loss]]:
        policies = (1.0, self._uniform), (WARY_FACTOR, self.catastrophe)
        return [(factor, self.loss_function(policy)) for factor, policy in policies if policy]

    def _best(self, draws: Draws) -> Floats:
        return draws.extras["drawn_optimal_value" if self.mdp.estimated else "optimal_value"]

    def _value_function(self, policy: Policy) -> Loss:
        if not self.mdp.estimated:
            counts = self._at_random if policy is self._uniform else feature_counts(policy)
            return lambda draws: draws.weights @ counts
        if policy not in self._values:
            self._values[policy] = PolicyValues(policy, self.chosen)
        values = self._values[policy]
        return lambda draws: values(draws.flat(), draws.flat_extras()).reshape(
            len(draws.weights), -1
        )

    @cached_property
    def _carried(self) -> tuple[RewardSpace, Stream]:
        if self.known:
            return self.rewards.space, self.rewards.stream
        return transferred(self.rewards, self.mdp, None if self.mdp.goals else self.survey)

    @cached_property
    def _task(self) -> Task:
        prepared = self.rewards.tasks if self.space is self.rewards.space else ()
        return next((t for t in prepared if t.mdp is self.mdp), None) or Task.of(
            self.survey, self.space
        )

    @cached_property
    def _uniform(self) -> Policy:
        return Policy.uniform(self.mdp)

    @cached_property
    def _at_random(self) -> Floats:
        """The uniformly random policy's feature counts."""
        mdp = self.mdp
        return self._task.random_visits @ mdp.features + mdp.start @ mdp.arrival_features

    def _solved(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """From the space's coordinates to weights on this problem's features, each one solved."""
        mdp, extras, matrix = self.mdp, draws.flat_extras(), self.space.onto(self.mdp)

        def scaled(coordinates: Floats) -> tuple[Floats, Floats]:
            weights = coordinates @ matrix.T
            size = np.maximum(np.abs(weights).sum(axis=1), 1e-300)
            return np.ascontiguousarray(weights / size[:, None]), size

        (weights, size), (acted, acted_size) = scaled(draws.flat()), scaled(acted_weights(draws))
        extras["unit"] = 1 / size
        if "acted_weights" in extras:
            extras["acted_weights"] = acted
        if "rationality" in extras:
            extras["rationality"] = extras["rationality"] * acted_size
        if not mdp.goals:
            if "foresight" in extras:
                known = getattr(self.rewards.data.demonstrator, "discount", None)
                extras["discount"] = planned_discount(extras["foresight"], known, self._task.solver)
            lead = self._task.random_losses(draws.flat()) / size
            extras["optimal_value"] = weights @ self._at_random + lead
            if mdp.estimated:
                extras |= draw_problems(mdp, weights, rng, self.chosen)
        return Draws.by_chain(len(draws.weights), weights, extras)

    def __str__(self) -> str:
        shown = self.rewards.data.demos
        source = shown[0] if len(shown) == 1 else f"{len(shown)} problems" if shown else "runs"
        return f"{source}{', in a problem that is estimated from counts' * self.mdp.estimated}"


def _unit(draws: Draws) -> Floats:
    """What a step can earn, under each draw, beyond what every policy earns."""
    return draws.extras.get("unit", np.ones(draws.weights.shape[:2]))


def _rounding(draws: Draws) -> Floats:
    return _NO_LOSS * np.maximum(_unit(draws), np.abs(draws.extras["optimal_value"]) / 100)
