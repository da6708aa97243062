"""Judgements of whole episodes as evidence, beside the choices that were made in them."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from safelfd.errors import InputError
from safelfd.evidence.base import Evidence
from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.arrays import Bools, Floats, Ints, Label
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.runs import preference_rows
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.survey import Survey


@dataclass(frozen=True, eq=False)
class _Judged(Evidence):
    """Episodes whose returns were judged. It becomes a likelihood once it is bound to a space."""

    episodes: Demos

    @abstractmethod
    def judgements(self) -> tuple[Bools, Ints]:
        """Whether each episode succeeded, and pairs of a better and a worse one."""

    def bound_to(self, space: RewardSpace) -> Evidence:
        episodes, mdp = self.episodes, self.episodes.mdp
        if episodes.loose:
            raise InputError("loose pairs have no return to judge: give whole episodes")
        if unknown := Labels(set(mdp.feature_names) - set(space.features)):
            raise InputError(
                f"the judged episodes have features that no sampled problem has "
                f"({unknown.preview()}): add their problem to the list"
            )
        counts = episodes.feature_counts()
        if not mdp.goals:  # An offset that no policy can change must not reward a longer recording.
            begin = episodes.step[episodes.offsets[:-1]][episodes.episode]
            length = np.bincount(episodes.episode, mdp.discount ** (episodes.step - begin))
            counts -= np.outer(length, Survey.of(mdp, episodes.state).idle_offset)
        return OutcomeLikelihood.of(space.standardise(mdp, counts), *self.judgements())

    def log_likelihood(self, weights: Floats, parameters: Floats) -> Floats:
        raise TypeError("bind this evidence to a reward space first")


@dataclass(frozen=True, eq=False)
class OutcomeLabels(_Judged):
    """Successes earned more than failures, but for some wrong labels.

    Args:
        episodes: some successful and some failed. Anyone may have made them.

    Raises:
        InputError: if they all have one outcome.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["a.b"], {"a": "a", ".": "floor", "b": "b"}, 0.9, starts=".")
        >>> left, right = ([1, 0, 0], ["left"] * 3), ([1, 2, 2], ["right"] * 3)
        >>> runs = sl.Demos.from_episodes(mdp, [left, right] * 8, failed=[True, False] * 8)
        >>> posterior = sl.sample_rewards(mdp, evidence=[sl.OutcomeLabels(runs)], rng=0)
        >>> posterior.policy.action_probabilities(1)
        {'right': 1.0}
    """

    def __post_init__(self) -> None:
        if len(set(self.judgements()[0])) < 2:
            raise InputError("labels say nothing unless there are both successes and failures")

    def judgements(self) -> tuple[Bools, Ints]:
        return ~self.episodes.failed[self.episodes.offsets[:-1]], np.zeros((0, 2), int)


@dataclass(frozen=True, eq=False)
class Preferences(_Judged):
    """In each pair the first episode earned more, but for some wrong answers (Bradley–Terry).

    Args:
        episodes: anyone may have made them, and their outcomes are not read.
        pairs: the names of a better and a worse episode.

    Raises:
        InputError: for no pairs, an unknown name, or a pair that is not two different episodes.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["a.b"], {"a": "a", ".": "floor", "b": "b"}, 0.9, starts=".")
        >>> runs = sl.Demos.from_episodes(mdp, [([1, 0], ["left"] * 2), ([1, 2], ["right"] * 2)])
        >>> better = sl.Preferences(runs, [(0, 1)] * 8)
        >>> sl.sample_rewards(mdp, evidence=[better], rng=0).policy.action_probabilities(1)
        {'left': 1.0}
    """

    pairs: Iterable[tuple[Label, Label]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", tuple(map(tuple, self.pairs)))
        self.judgements()

    def judgements(self) -> tuple[Bools, Ints]:
        if not self.pairs:
            raise InputError("give at least one preference")
        names = Labels(self.episodes.names)
        return np.ones(len(names), dtype=bool), preference_rows(names, self.pairs)
