"""`safelfd teach`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.inference import Judging, Sampling
from safelfd.errors import InputError, check_count


def command(
    problem: o.Problem,
    demos: Annotated[
        Path, Argument(metavar="DEMOS", help="The table to add to; it need not exist yet.")
    ],
    tolerance: o.NeededTolerance,
    policy: o.PolicyFile = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the policy once the bound is reached."),
    ] = None,
    steps: Annotated[int, Option(metavar="N", help="The most moves in one run.")] = 20,
    starts_only: Annotated[
        bool, Option("--starts-only", help="Begin runs only in the problem's start states.")
    ] = False,
    *,
    judging: Judging,
    sampling: Sampling,
) -> None:
    """Demonstrate in the terminal, from the most useful states, until that is enough."""
    from safelfd.cli.console import say
    from safelfd.cli.teleoperation import Teleoperation
    from safelfd.io.demo_log import DemoLog
    from safelfd.io.files import check_table_name, check_writable
    from safelfd.io.problems import problem_files, read_problem
    from safelfd.sampler.stream import chain_count
    from safelfd.teaching.active_learning import ActiveLearner

    check_count("steps", steps, 1)
    inputs = [*problem_files(problem), policy]
    check_writable(demos, inputs)
    if out:
        check_writable(out, [*inputs, demos])
        check_table_name(out)
        if out.resolve() == demos.resolve():
            raise InputError(f"{out} is also where the demonstrations go: choose another name")
    if (mdp := read_problem(problem)).goals:
        raise InputError(f"{problem} has many goals: teach in a problem that has one")
    given = sl.read_policy(policy, mdp) if policy else None
    sampling.demonstrator()  # Refuse bad settings now, and not after a person's first run.
    chain_count(sampling.draws, mdp.n_features)
    learner = ActiveLearner(
        mdp, sampling.sample, sampling.distinct, given, tolerance, **judging.arguments()
    )
    verdict = Teleoperation(DemoLog(demos, mdp), learner, steps, starts_only, sampling.seed).run()
    if not (verdict and verdict.enough):
        say("Stopped before there were enough demonstrations. The same command goes on from here.")
        raise Exit(3)
    if out:
        sl.write_policy(verdict.policy, out)
        say(f"The policy is in {out}.")
