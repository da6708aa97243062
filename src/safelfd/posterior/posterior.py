"""The posterior over rewards, in one problem.

Each draw keeps its weights w and V*(w). The loss of any policy is then V*(w) − w · μ(π): one
occupancy solve and one matrix product. When the problem is estimated, each draw also has a problem
P of its own, and the loss is V*(w, P) − V^π(w, P).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from safelfd.evidence.demonstrators import Demonstrator, Softmax, planned_discount
from safelfd.model.arrays import Floats, Label
from safelfd.model.demos import Demos
from safelfd.model.goals import one_task
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.uncertain import PolicyValues, cautious_policy, draw_problems
from safelfd.posterior.catastrophe import WARY_FACTOR, wary_policy
from safelfd.posterior.check import ModelCheck, Skill, acted_weights
from safelfd.posterior.estimates import Interval
from safelfd.posterior.failures import FailureReading
from safelfd.posterior.priors import Prior
from safelfd.posterior.rewards import Rewards, pairs_chosen
from safelfd.posterior.sampled import Sampled
from safelfd.posterior.solving import Solving
from safelfd.sampler.stream import Draws, Stream

#: A loss below this share of the reward's unit, or of a hundredth of V*, is rounding error.
_NO_LOSS = 1e-9
Loss = Callable[[Draws], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Sampled):
    """Rewards in proportion to how well they explain the evidence. `sample_rewards` makes one.

    Weights lie on the unit L1 sphere and belong to the scaled features of `mdp`. Beside them,
    `draws` has the extras `optimal_value` and `log_density`, the inferred traits, and
    `acted_weights` where the demonstrator may act on other weights than they mean. In an estimated
    problem `optimal_value` belongs to the estimate: only `loss_function` allows for its error.

    Attributes:
        rewards: the draws apart from any problem.
        space: theirs, with the features that are new in this problem.
        demos: those that were given in this problem; there may be none.
        stream: the draws, and more of them when a bound needs it.
        wary: whether the normalised loss allows for a catastrophe that only random actions meet.

    Examples:
        >>> import safelfd as sl
        >>> legend = {".": "floor", "m": "mud", "G": "goal"}
        >>> mdp = sl.grid_world(["...", ".mG"], legend, 0.9, starts=[3], terminal="G")
        >>> demos = sl.Demos.from_episodes(mdp, [([3, 0, 1, 2], ["up", "right", "right", "down"])])
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> other = sl.grid_world([".m.", "..G"], legend, 0.9, starts=[0], terminal="G")
        >>> posterior.on(other).policy.action_probabilities(0)
        {'down': 1.0}
    """

    rewards: Rewards
    space: RewardSpace
    demos: Demos
    stream: Stream
    solving: Solving
    wary: bool = True
    _values: WeakKeyDictionary[Policy, PolicyValues] = field(default_factory=WeakKeyDictionary)

    @classmethod
    def of(cls, rewards: Rewards, mdp: MDP) -> "Posterior":
        """These rewards in a problem."""
        shown = [*rewards.data.demos, *rewards.data.by_task]
        demos = next((d for d in shown if mdp.same_as(d.mdp)), None)
        known = demos is not None and (rewards.whole or len(demos))
        solving = Solving(rewards, mdp, bool(known))
        space, stream = solving.carried
        demos = no_demos(mdp) if demos is None else replace(demos, mdp=mdp)
        solve = partial(_solved, space.onto(mdp), solving, demos, rewards.data.demonstrator)
        return cls(rewards, space, demos, stream.mapped(solve, rewards.seed), solving)

    def on(self, problem: MDP) -> "Posterior":
        """The same rewards in another problem, whose features match by name and in their units.

        A feature that is new there keeps its prior, and is named in `new_features`.

        Raises:
            InputError: if the problems share no feature.
        """
        return self if problem is self.mdp else self.of(self.rewards, problem)

    @property
    def mdp(self) -> MDP:
        return self.demos.mdp

    @property
    def demonstrator(self) -> Demonstrator:
        return self.rewards.data.demonstrator

    @property
    def prior(self) -> Prior:
        return self.rewards.data.prior

    @property
    def effective_draws(self) -> int:
        """The tail effective size that bounds aim for."""
        return self.rewards.data.effective_draws

    @property
    def seed(self) -> int:
        return self.rewards.seed

    @property
    def failures(self) -> FailureReading:
        """How the failed runs were read, and how much they changed."""
        return self.rewards.failures

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.mdp.feature_names

    @property
    def feature_scale(self) -> Floats:
        return self.mdp.feature_scale

    @property
    def new_features(self) -> tuple[str, ...]:
        """The features that matter in this problem, and on which the evidence is silent."""
        return tuple(map(str, self.space.names[len(self.rewards.space.names) :]))

    @cached_property
    def check(self) -> ModelCheck:
        """How noisy the demonstrator looks, what is unexplained, and what is undetermined."""
        traits = self.rewards.check.traits | {
            name: float(np.median(self.draws.extras[name]))
            for name in ("rationality", "discount")
            if name in self.draws.extras
        }
        check = replace(self.rewards.check, traits=traits, new=self.new_features)
        if self.demos or self.mdp.goals or self.solving.survey.matters.any():
            return check
        return replace(check, blind=True)

    @property
    def skills(self) -> dict[Label, Skill]:
        """Each named demonstrator's skill, the best first."""
        return {skill.demonstrator: skill for skill in self.check.skills}

    def estimates(self, per: str | None = None, level: float = 0.9) -> dict[str, Interval]:
        """The weights in the user's own units, or their ratios to the weight of the feature `per`.

        Choices fix weights only up to a common factor, so the ratios are what can be compared.
        """
        names, values = self.feature_names, self.weights / self.feature_scale
        if per is not None:
            values = values / values[:, [self.space.column(self.mdp, per)]]
        return {name: Interval.of(own, level) for name, own in zip(names, values.T, strict=True)}

    @cached_property
    def map_weights(self) -> Floats:
        """The draw of highest posterior density."""
        return acted_weights(self.draws)[self.draws.flat("log_density").argmax()]

    @cached_property
    def policy(self) -> Policy:
        """The optimal policy for the mean reward, which has the least expected normalised loss.

        In an estimated problem it is wary of pairs that were seldom seen.
        """
        return cautious_policy(one_task(self.mdp), self.mean_reward, self.chosen)

    @cached_property
    def mean_reward(self) -> Floats:
        """The mean of the weights when random actions lose the same under each draw, scaled to 1.

        Unlike `mean_weights`, it does not depend on the features' offsets, and a few rewards with
        much at stake do not outvote the rest. Under `Softmax` it is the paper's plain mean.
        """
        draws, size = self.draws, _unit(self.draws)
        if {"unit", "optimal_value"} <= set(draws.extras) and not isinstance(
            self.demonstrator, Softmax
        ):
            at_random = draws.weights @ self.solving.at_random
            stakes = (draws.extras["optimal_value"] - at_random) / size
            size = size * np.maximum(stakes, max(np.quantile(stakes, 0.05), _NO_LOSS))
        mean = (draws.weights / size[..., None]).mean(axis=(0, 1))
        return mean / max(np.abs(mean).sum(), 1e-300)

    @cached_property
    def map_policy(self) -> Policy:
        """The optimal policy for the most probable reward, which Brown and Niekum judge."""
        return plan(self.mdp, self.map_weights).policy

    @cached_property
    def chosen(self) -> Floats | None:
        """How often each pair was demonstrated, or None if nobody demonstrated here."""
        return pairs_chosen(self.demos) if self.demos else None

    def losses(self, policy: Policy, normalised: bool = False) -> Floats:
        """The policy's loss under each row of `weights`."""
        return self.loss_function(policy, normalised)(self.draws).ravel()

    def loss_function(self, policy: Policy, normalised: bool = False) -> Loss:
        """A function from any of the stream's draws to the policy's losses, (chains, draws)."""
        one_task(self.mdp).check_same(policy.mdp, "the policy")
        value = self._value_function(policy)
        best = "drawn_optimal_value" if self.mdp.estimated else "optimal_value"

        def loss(draws: Draws) -> Floats:
            values = draws.extras[best] - value(draws)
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
            best = "drawn_optimal_value" if self.mdp.estimated else "optimal_value"
            losses.append(np.abs(draws.extras[best]))
        return np.maximum(np.min(losses, axis=0), _rounding(draws))

    @cached_property
    def catastrophe(self) -> Policy | None:
        """Random actions that avoid a catastrophe, if one would hide every lesser fault."""
        if not self.wary or (wary := wary_policy(self.solving.survey, self.mean_reward)) is None:
            return None
        # If the evidence is silent on the lesser things, nobody is known to care for them.
        learned, careless = self.losses(self.policy), self.losses(wary)
        return wary if np.mean(learned < 0.1 * careless) > 0.5 else None

    @cached_property
    def _baselines(self) -> list[tuple[float, Loss]]:
        policies = (1.0, self.solving.uniform), (WARY_FACTOR, self.catastrophe)
        return [(factor, self.loss_function(policy)) for factor, policy in policies if policy]

    def _value_function(self, policy: Policy) -> Loss:
        if not self.mdp.estimated:
            solving = self.solving
            counts = solving.at_random if policy is solving.uniform else feature_counts(policy)
            return lambda draws: draws.weights @ counts
        if policy not in self._values:
            self._values[policy] = PolicyValues(policy, self.chosen)
        values = self._values[policy]
        return lambda draws: values(draws.flat(), draws.flat_extras()).reshape(
            len(draws.weights), -1
        )

    def __repr__(self) -> str:
        low, high = np.quantile(self.weights, [0.05, 0.95], axis=0)
        width, shown = max(map(len, self.feature_names)), self.rewards.data.demos
        lines = [
            f"  {name:<{width}}  {mean:+.3f}  (90% within {a:+.3f} to {b:+.3f})"
            for name, mean, a, b in zip(
                self.feature_names, self.mean_weights, low, high, strict=True
            )
        ]
        source = shown[0] if len(shown) == 1 else f"{len(shown)} problems"
        return "\n".join(
            [
                f"Posterior from {source}: {self.draws.count} draws, seed {self.seed}",
                *lines,
                str(self.check),
                *([str(self.failures)] if self.failures.runs else []),
                *(["The problem is estimated from counts."] if self.mdp.estimated else []),
            ]
        )


def no_demos(mdp: MDP) -> Demos:
    """An empty set of demonstrations."""
    none, flags = np.zeros(0, np.int64), np.zeros(0, bool)
    return Demos(mdp, none, none, none, none, flags, flags, ())


def _unit(draws: Draws) -> Floats:
    """What a step can earn, under each draw, beyond what every policy earns."""
    return draws.extras.get("unit", np.ones(draws.weights.shape[:2]))


def _rounding(draws: Draws) -> Floats:
    return _NO_LOSS * np.maximum(_unit(draws), np.abs(draws.extras["optimal_value"]) / 100)


def _solved(
    matrix: sparse.csr_array,
    solving: Solving,
    demos: Demos,
    demonstrator: Demonstrator,
    draws: Draws,
    rng: np.random.Generator,
) -> Draws:
    """From a space's coordinates to weights on one problem's features, each solved exactly."""

    def scaled(coordinates: Floats) -> tuple[Floats, Floats]:
        weights = coordinates @ matrix.T
        size = np.maximum(np.abs(weights).sum(axis=1), 1e-300)
        return np.ascontiguousarray(weights / size[:, None]), size

    extras, mdp = draws.flat_extras(), demos.mdp
    (weights, size), (acted, acted_size) = scaled(draws.flat()), scaled(acted_weights(draws))
    extras["unit"] = 1 / size
    if "acted_weights" in extras:
        extras["acted_weights"] = acted
    if "rationality" in extras:
        extras["rationality"] = extras["rationality"] * acted_size
    if not mdp.goals:
        task, at_random = solving.task, solving.at_random
        if "foresight" in extras:
            known = getattr(demonstrator, "discount", None)
            extras["discount"] = planned_discount(extras["foresight"], known, task.solver)
        extras["optimal_value"] = weights @ at_random + task.random_losses(draws.flat()) / size
        if mdp.estimated:
            extras |= draw_problems(mdp, weights, rng, pairs_chosen(demos) if demos else None)
    return Draws.by_chain(len(draws.weights), weights, extras)
