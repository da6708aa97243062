"""What a posterior computes once about the problem that it is put on."""

from dataclasses import dataclass
from functools import cached_property

from safelfd.model.arrays import Floats
from safelfd.model.goals import one_task
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey
from safelfd.planning.task import Task
from safelfd.posterior.rewards import Rewards
from safelfd.posterior.transfer import transferred
from safelfd.sampler.stream import Stream


@dataclass(frozen=True, eq=False)
class Solving:
    """A problem under these rewards. It is `known` if their evidence comes from it."""

    rewards: Rewards
    mdp: MDP
    known: bool

    @cached_property
    def survey(self) -> Survey:
        data = self.rewards.data
        if self.known:
            for index, demos in enumerate(data.by_task):
                if demos.mdp is self.mdp:
                    return data.surveys[index]
        return Survey.of(one_task(self.mdp))

    @cached_property
    def carried(self) -> tuple[RewardSpace, Stream]:
        """The space and the draws, with any features that are new here."""
        if self.known:
            return self.rewards.space, self.rewards.stream
        return transferred(self.rewards, self.mdp, None if self.mdp.goals else self.survey)

    @cached_property
    def task(self) -> Task:
        space = self.carried[0]
        for task in self.rewards.tasks if space is self.rewards.space else ():
            if task.mdp is self.mdp:
                return task
        return Task.of(self.survey, space)

    @cached_property
    def uniform(self) -> Policy:
        return Policy.uniform(self.mdp)

    @cached_property
    def at_random(self) -> Floats:
        """The uniformly random policy's feature counts."""
        mdp = self.mdp
        return self.task.random_visits @ mdp.features + mdp.start @ mdp.arrival_features
