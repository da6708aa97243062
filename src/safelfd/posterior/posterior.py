"""The posterior over rewards: draws in a reward space, put on one task."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.demonstrators import Demonstrator
from safelfd.model.arrays import Floats, Label
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.diagnostics import effective_size, r_hat
from safelfd.planning.optimal import plan
from safelfd.posterior.check import ModelCheck, Skill, acted_weights
from safelfd.posterior.estimates import Interval
from safelfd.posterior.failures import FailureReading
from safelfd.posterior.priors import Prior
from safelfd.posterior.rewards import Rewards
from safelfd.posterior.tabular import Loss, TabularTask
from safelfd.sampler.stream import Draws, Stream


class AnyTask(Protocol):
    """Where rewards are used to judge policies: a `TabularTask` or a `RolloutTask`."""

    @property
    def rewards(self) -> Rewards: ...
    @property
    def feature_names(self) -> tuple[str, ...]: ...
    @property
    def feature_scale(self) -> Floats: ...
    @property
    def stream(self) -> Stream:
        """The rewards' draws, each with the value that policies are measured against here."""

    @property
    def weights(self) -> Floats:
        """The first stage of draws, as weights on the scaled features."""

    @property
    def check(self) -> ModelCheck:
        """The rewards' check, with what only this task can show."""


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Rewards in proportion to how well they explain the evidence.

    `sample_rewards` gives one on a problem, and `sample_outcomes` one on recorded runs. What needs
    a model, such as `policy`, raises `InputError` on runs.

    Attributes:
        task: what the rewards are put on.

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

    task: AnyTask

    @classmethod
    def of(cls, rewards: Rewards, mdp: MDP) -> "Posterior":
        """These rewards in a problem."""
        shown = [*rewards.data.demos, *rewards.data.by_task]
        demos = next((d for d in shown if mdp.same_as(d.mdp)), None)
        known = demos is not None and (rewards.whole or len(demos) > 0)
        demos = no_demos(mdp) if demos is None else replace(demos, mdp=mdp)
        task = TabularTask(rewards, demos, known)
        task.stream.stage(0)  # Solve now, so that an unsuitable problem is refused here.
        return cls(task)

    def on(self, problem: MDP) -> "Posterior":
        """The same rewards in another problem, whose features match by name and in their units.

        A feature that is new there keeps its prior, and is named in `new_features`.

        Raises:
            InputError: if no feature is shared, or the rewards are from runs in normalised units.
        """
        here = isinstance(self.task, TabularTask) and problem is self.mdp
        return self if here else self.of(self.rewards, problem)

    @property
    def rewards(self) -> Rewards:
        """The space, the evidence and the draws, apart from any task."""
        return self.task.rewards

    @property
    def stream(self) -> Stream:
        """The draws, and more of them when a bound needs it."""
        return self.task.stream

    @property
    def draws(self) -> Draws:
        return self.stream.first

    @property
    def weights(self) -> Floats:
        """One row a draw, on the unit L1 sphere, for the features divided by `feature_scale`."""
        return self.task.weights

    @cached_property
    def mean_weights(self) -> Floats:
        return self.weights.mean(axis=0)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.task.feature_names

    @property
    def feature_scale(self) -> Floats:
        """Each feature's largest magnitude. It is 0 for one that no run shows."""
        return self.task.feature_scale

    @property
    def new_features(self) -> tuple[str, ...]:
        """The features that matter in this task, and on which the evidence is silent."""
        return self.check.new

    @property
    def check(self) -> ModelCheck:
        """How noisy the evidence looks, what is unexplained, and what is undetermined."""
        return self.task.check

    @property
    def skills(self) -> dict[Label, Skill]:
        """Each named demonstrator's skill, the best first."""
        return {skill.demonstrator: skill for skill in self.check.skills}

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        """The number of draws, and the least effective size and largest R-hat of any weight."""
        columns = np.moveaxis(self.draws.weights, -1, 0)
        return {
            "draws": self.draws.count,
            "effective_size": min(map(effective_size, columns)),
            "r_hat": max(map(r_hat, columns)),
        }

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

    def estimates(self, per: str | None = None, level: float = 0.9) -> dict[str, Interval]:
        """The weights in the user's own units, or their ratios to the weight of the feature `per`.

        Choices fix weights only up to a common factor, so the ratios are what can be compared.
        """
        names, scale = self.feature_names, self.feature_scale
        values = self.weights / np.where(scale, scale, 1)
        if per in self.check.set_aside and per not in self.new_features:
            raise InputError(f"{per!r} cannot change any choice, so it has no weight: use another")
        if per is not None:
            values = values / values[:, [Labels(names).position(per, "feature")]]
        return {name: Interval.of(own, level) for name, own in zip(names, values.T, strict=True)}

    @property
    def tabular(self) -> TabularTask:
        """The task, for what needs a model."""
        if not isinstance(self.task, TabularTask):
            raise InputError(
                "this posterior is on recorded runs, with no model: give it to assess, or put it "
                "on a problem with posterior.on(problem)"
            )
        return self.task

    @property
    def mdp(self) -> MDP:
        return self.tabular.mdp

    @property
    def demos(self) -> Demos:
        """Those that were given in this problem; there may be none."""
        return self.tabular.demos

    @property
    def policy(self) -> Policy:
        """The optimal policy for the mean reward, which has the least expected normalised loss.

        In an estimated problem it is wary of pairs that were seldom seen.
        """
        return self.tabular.policy

    @property
    def mean_reward(self) -> Floats:
        """The weights that `policy` is optimal for."""
        return self.tabular.mean_reward

    @property
    def chosen(self) -> Floats | None:
        return self.tabular.chosen

    def normaliser(self, draws: Draws) -> Floats:
        return self.tabular.normaliser(draws)

    @cached_property
    def map_weights(self) -> Floats:
        """The draw of highest posterior density."""
        draws = self.tabular.stream.first
        return acted_weights(draws)[draws.flat("log_density").argmax()]

    @cached_property
    def map_policy(self) -> Policy:
        """The optimal policy for the most probable reward, which Brown and Niekum judge."""
        return plan(self.mdp, self.map_weights).policy

    def losses(self, policy: Policy, normalised: bool = False) -> Floats:
        """The policy's loss under each row of `weights`."""
        return self.loss_function(policy, normalised)(self.draws).ravel()

    def loss_function(self, policy: Policy, normalised: bool = False) -> Loss:
        """A function from any of the stream's draws to the policy's losses, (chains, draws)."""
        return self.tabular.loss_function(policy, normalised)

    def __repr__(self) -> str:
        names, (low, high) = self.feature_names, np.quantile(self.weights, [0.05, 0.95], axis=0)
        width = max(map(len, names), default=0)
        lines = [f"Posterior from {self.task}: {self.draws.count} draws, seed {self.seed}"]
        lines += [
            f"  {name:<{width}}  {mean:+.3f}  (90% within {a:+.3f} to {b:+.3f})"
            for name, mean, a, b in zip(names, self.mean_weights, low, high, strict=True)
        ]
        return "\n".join(
            [*lines, str(self.check), *[str(self.failures)] * bool(self.failures.runs)]
        )


def no_demos(mdp: MDP) -> Demos:
    """An empty set of demonstrations."""
    none, flags = np.zeros(0, np.int64), np.zeros(0, bool)
    return Demos(mdp, none, none, none, none, flags, flags, ())
