"""The problems that a command learns from, and the one that it judges in."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from safelfd.cli import options as o
from safelfd.cli.inference import Sampling
from safelfd.errors import InputError
from safelfd.io.files import is_posterior

if TYPE_CHECKING:
    from safelfd.model.demos import Demos
    from safelfd.model.mdp import MDP
    from safelfd.model.policy import Policy
    from safelfd.posterior.posterior import Posterior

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


@dataclass
class Tasks:
    """PROBLEM DEMOS [--also PROBLEM DEMOS]... [--on PROBLEM]. Each file is read once."""

    problem: o.Problem
    demos: o.Demonstrations
    also: Also = None
    on: On = None
    goal: Goal = None

    @property
    def whole(self) -> "MDP":
        """The problem to use the reward in, with all its goals."""
        return self._problems[(self.on or self.problem).resolve()]

    @property
    def target(self) -> "MDP":
        """The problem that policies belong to."""
        from safelfd.model.goals import one_task

        return self.whole.goal(self.goal) if self.goal else one_task(self.whole)

    @cached_property
    def shown(self) -> "list[Demos]":
        """The demonstrations of each problem, which is their `mdp`."""
        from safelfd.io.demos import read_demos

        for _, demos in self._pairs:
            if is_posterior(demos):
                raise InputError(f"{demos} is a saved posterior: give the demonstrations instead")
        return [read_demos(demos, self._problems[p.resolve()]) for p, demos in self._pairs]

    def policy(self, path: Path | None) -> "Policy | None":
        from safelfd.io.policies import read_policy

        return read_policy(path, self.target) if path else None

    def posterior(self, sampling: Sampling) -> "Posterior":
        """Sampled from every problem's demonstrations, or opened, and put on the target."""
        if self.also or self.on:
            raise InputError("a posterior belongs to one problem: leave out --also and --on")
        self._sampled = sampling.posterior(self.target, self.demos)
        return self._sampled

    def episodes(self, sampling: Sampling) -> "Demos | None":
        """The whole episodes, if the posterior was given only their distinct pairs."""
        return self.shown[0] if sampling.distinct and not (self.also or self.on) else None

    def save(self, path: Path | None) -> None:
        """Save the posterior, so that it opens with the first problem."""
        if path:
            from safelfd.io.posteriors import write_posterior

            write_posterior(self._sampled, path)

    @property
    def _pairs(self) -> list[tuple[Path, Path]]:
        return [(self.problem, self.demos), *(self.also or ())]

    @cached_property
    def _problems(self) -> "dict[Path, MDP]":
        from safelfd.io.problems import read_problem

        paths = [*(problem for problem, _ in self._pairs), self.on or self.problem]
        return {key: read_problem(path) for key, path in {p.resolve(): p for p in paths}.items()}
