"""The problems that a command learns from, and the one that it judges in."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from typer import Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.inference import Sampling
from safelfd.errors import InputError
from safelfd.io.files import is_posterior

Also = Annotated[
    list[tuple[Path, Path]] | None,
    Option(metavar="PROBLEM DEMOS", help="Demonstrations in another problem; repeatable."),
]
On = Annotated[
    Path | None,
    Option(metavar="PROBLEM", help="Use the reward in this problem; by default the first."),
]
Goal = Annotated[
    str | None, Option(metavar="NAME", help="Which of the problem's goals the policy is for.")
]
PreferenceFile = Annotated[
    Path | None, Option(metavar="FILE", help="Pairs of episodes of DEMOS: better, worse.")
]
IgnoreChoices = Annotated[
    bool,
    Option("--ignore-choices", help="Learn only from the preferences and the episodes' outcomes."),
]


@dataclass
class Tasks:
    """PROBLEM DEMOS and the options that add to them. Each file is read once."""

    problem: o.Problem
    demos: o.Demonstrations
    also: Also = None
    on: On = None
    goal: Goal = None
    preferences: PreferenceFile = None
    ignore_choices: IgnoreChoices = False

    @property
    def whole(self) -> "sl.MDP":
        """The problem to use the reward in, with all its goals."""
        return self._problems[(self.on or self.problem).resolve()]

    @property
    def target(self) -> "sl.MDP":
        """The problem that policies belong to."""
        from safelfd.model.goals import one_task

        return self.whole.goal(self.goal) if self.goal else one_task(self.whole)

    @cached_property
    def shown(self) -> "list[sl.Demos]":
        """The demonstrations of each problem, which is their `mdp`."""
        for _, demos in self._pairs:
            if is_posterior(demos):
                raise InputError(f"{demos} is a saved posterior: give the demonstrations instead")
        return [sl.read_demos(demos, self._problems[p.resolve()]) for p, demos in self._pairs]

    def policy(self, path: Path | None) -> "sl.Policy | None":
        return sl.read_policy(path, self.target) if path else None

    def posterior(self, sampling: Sampling, target: "sl.MDP | None" = None) -> "sl.Posterior":
        """Sampled from every problem's demonstrations, or opened, and put on the target."""
        from safelfd.posterior.posterior import no_demos

        target = target or self.target
        if is_posterior(self.demos):
            if self.also or self.preferences or self.ignore_choices:
                raise InputError(
                    f"{self.demos}: this posterior is already sampled, so no evidence can be "
                    "added or ignored: give the demonstrations instead"
                )
            source = sampling.reopen(self._problems[self.problem.resolve()], self.demos)
        else:
            evidence = self._judgements() if self.preferences or self.ignore_choices else []
            sets = [no_demos(demos.mdp) if self.ignore_choices else demos for demos in self.shown]
            if not (evidence or any(demos.successes for demos in sets)):
                raise InputError(
                    f"{self.demos}: --ignore-choices needs --preferences, or both outcomes"
                    if self.ignore_choices
                    else f"{self.demos}: every demonstration is a failure: add at least one success"
                )
            source = sampling.sample(*sets, evidence=evidence)
        self._source = source
        return source.on(target)

    def episodes(self, sampling: Sampling) -> "sl.Demos | None":
        """The target's whole episodes, if the posterior was given only their distinct pairs."""
        if not sampling.distinct or self.ignore_choices:
            return None
        here = [demos for demos in self.shown if demos.mdp is self.target]
        return sum(here[1:], here[0]) if here else None

    def save(self, path: Path | None) -> None:
        """Save the posterior in the first problem."""
        if path:
            sl.write_posterior(self._source, path)

    def _judgements(self) -> "list[sl.Evidence]":
        from safelfd.io.preferences import read_preferences

        labelled = [demos for demos in self.shown if demos.successes and demos.failures]
        found: list[sl.Evidence] = [*map(sl.OutcomeLabels, labelled if self.ignore_choices else ())]
        if self.preferences:
            names = self.shown[0].names
            pairs = read_preferences(self.preferences, names)
            found.append(sl.Preferences(self.shown[0], [(names[a], names[b]) for a, b in pairs]))
        return found

    @property
    def _pairs(self) -> list[tuple[Path, Path]]:
        return [(self.problem, self.demos), *(self.also or ())]

    @cached_property
    def _problems(self) -> "dict[Path, sl.MDP]":
        paths = [*(problem for problem, _ in self._pairs), self.on or self.problem]
        return {key: sl.read_problem(path) for key, path in {p.resolve(): p for p in paths}.items()}
