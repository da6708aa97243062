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


@dataclass(frozen=True)
class Tasks:
    """PROBLEM DEMOS [--also PROBLEM DEMOS]... [--on PROBLEM]. Each file is read once."""

    problem: o.Problem
    demos: o.Demonstrations
    also: Also = None
    on: On = None

    @cached_property
    def target(self) -> "MDP":
        """The problem that policies belong to."""
        return self._problems[(self.on or self.problem).resolve()]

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
        return sampling.posterior(self.target, self.demos)

    @property
    def _pairs(self) -> list[tuple[Path, Path]]:
        return [(self.problem, self.demos), *(self.also or ())]

    @cached_property
    def _problems(self) -> "dict[Path, MDP]":
        from safelfd.io.problems import read_problem

        paths = [*(problem for problem, _ in self._pairs), self.on or self.problem]
        return {key: read_problem(path) for key, path in {p.resolve(): p for p in paths}.items()}
