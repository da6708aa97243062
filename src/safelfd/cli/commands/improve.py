"""`safelfd improve`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.inference import Caution, Sampling
from safelfd.cli.outputs import Outputs

if TYPE_CHECKING:
    from safelfd.improvement.confirm import Improvement

_MOST_ROWS = 30

Deterministic = Annotated[
    bool, typer.Option("--deterministic", help="Consider only policies with one action a state.")
]
MinCount = Annotated[
    float,
    typer.Option(metavar="N", help="With counted transitions, lean on no pair seen less often."),
]


def command(
    context: typer.Context,
    problem: o.Problem,
    demos: o.Demonstrations,
    out: o.Out,
    policy: o.PolicyFile = None,
    deterministic: Deterministic = False,
    tolerance: o.Tolerance = None,
    *,
    caution: Caution,
    normalised: o.Normalised = False,
    min_count: MinCount = 5,
    sampling: Sampling,
    save: o.Save = None,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Find a policy with a lower bound, or keep the given one if none is confirmed."""
    from safelfd.bounds.bound import check_tolerance
    from safelfd.cli import results
    from safelfd.improvement.improve import improve
    from safelfd.improvement.spibb import check_min_count
    from safelfd.io.policies import read_policy, write_policy
    from safelfd.io.problems import read_problem

    measure = caution.measure()
    check_tolerance(tolerance)
    check_min_count(min_count)
    outputs = Outputs(context, report, save, out)
    with progress_bar():
        mdp = read_problem(problem)
        given = read_policy(policy, mdp) if policy else None
        posterior = sampling.posterior(mdp, demos)
        found = improve(
            given or posterior.policy,
            posterior,
            measure,
            caution.confidence,
            deterministic=deterministic,
            normalised=normalised,
            min_count=min_count,
        )
        write_policy(found.policy, out)
        outputs.save(posterior)
    certified = None if tolerance is None else found.after.certifies(tolerance)
    if json:
        show_json(
            {
                **results.bound_fields(found.after),
                "improved": found.improved,
                "before": results.bound_fields(found.before),
                "after": results.bound_fields(found.after),
                "gain": asdict(found.gain),
                "method": found.method,
                "changed": found.changed,
                "changes": [asdict(change) for change in found.changes],
                "certified": certified,
                "tolerance": tolerance,
                **results.posterior_fields(posterior),
            }
        )
    else:
        _show(found, str(policy or "the one learned from the demonstrations"))
        if mdp.estimated:
            say(f"The search kept off pairs seen fewer than {min_count:g} times (--min-count).")
        if certified is not None:
            word = "Certified" if certified else "Not certified"
            say(f"{word} at the tolerance of {tolerance:g}.", style="bold")
        say(f"Wrote the {'new' if found.improved else 'unchanged'} policy to {out}.")
        results.show_posterior(posterior)
    outputs.report(found, posterior, given)
    raise typer.Exit(3 if certified is False else 0)


def _show(found: "Improvement", policy: str) -> None:
    from safelfd.bounds.certificate import meaning
    from safelfd.model.policy import in_words

    say(f"Policy: {policy}")
    say(found.verdict, style="bold green" if found.improved else "bold")
    say(meaning(found.after))
    if not found.improved:
        return
    show_table(
        ("Policy", "Bound", "Estimate", "Effective draws"),
        [
            (name, b.value, b.estimate, f"{b.effective_draws:,.0f}")
            for name, b in (("Before", found.before), ("After", found.after))
        ],
    )
    timed = found.changes[0].step is not None
    show_table(
        ("State", *["Step"] * timed, "Before", "After", "Visits"),
        [
            (str(c.state), *[c.step] * timed, in_words(c.before), in_words(c.after), c.visits)
            for c in found.changes[:_MOST_ROWS]
        ],
    )
    if (count := len(found.changes)) > _MOST_ROWS:
        say(f"These are the {_MOST_ROWS} most visited of {count:,} changes; --json lists all.")
