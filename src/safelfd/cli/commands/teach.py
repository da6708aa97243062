"""`safelfd teach`."""

from pathlib import Path
from typing import Annotated

import typer

from safelfd.cli import options as o
from safelfd.cli.inference import Caution, Sampling
from safelfd.errors import InputError


def command(
    problem: o.Problem,
    demos: Annotated[
        Path, typer.Argument(metavar="DEMOS", help="The table to add to; it need not exist yet.")
    ],
    tolerance: Annotated[
        float, typer.Option(metavar="X", help="Stop at this bound; exit 3 if it is not reached.")
    ],
    policy: o.PolicyFile = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the policy once the bound is reached."),
    ] = None,
    steps: Annotated[int, typer.Option(metavar="N", help="The most moves in one run.")] = 20,
    starts_only: Annotated[
        bool, typer.Option("--starts-only", help="Begin runs only in the problem's start states.")
    ] = False,
    *,
    caution: Caution,
    normalised: o.Normalised = False,
    sampling: Sampling,
) -> None:
    """Demonstrate in the terminal, from the most useful states, until that is enough."""
    from safelfd.bounds.bound import check_tolerance
    from safelfd.cli.console import say
    from safelfd.cli.lesson import Lesson
    from safelfd.cli.pupil import Pupil
    from safelfd.io.demo_log import DemoLog
    from safelfd.io.files import check_table_name, check_writable
    from safelfd.io.policies import read_policy, write_policy
    from safelfd.io.problems import problem_files, read_problem
    from safelfd.teaching.sufficiency import check_count

    measure = caution.measure()
    check_tolerance(tolerance)
    check_count("steps", steps, 1)
    inputs = [*problem_files(problem), policy]
    check_writable(demos, inputs)
    if out:
        check_writable(out, [*inputs, demos])
        check_table_name(out)
        if out.resolve() == demos.resolve():
            raise InputError(f"{out} is also where the demonstrations go: choose another name")
    mdp = read_problem(problem)
    given = read_policy(policy, mdp) if policy else None
    pupil = Pupil(mdp, sampling, given, tolerance, measure, caution.confidence, normalised)
    verdict = Lesson(DemoLog(demos, mdp), pupil, steps, starts_only).run()
    if not (verdict and verdict.enough):
        say("Stopped before there were enough demonstrations. The same command goes on from here.")
        raise typer.Exit(3)
    if out:
        write_policy(verdict.policy, out)
        say(f"The policy is in {out}.")
