"""`safelfd enough`."""

from typing import TYPE_CHECKING, Annotated

import typer

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say, show_json, show_table
from safelfd.cli.inference import Caution, Sampling
from safelfd.cli.outputs import Outputs

if TYPE_CHECKING:
    from safelfd.teaching.query import Query
    from safelfd.teaching.sufficiency import Sufficiency

Looks = Annotated[
    int, typer.Option(metavar="N", help="The most bounds to list; 1 gives the verdict alone.")
]


def command(
    context: typer.Context,
    problem: o.Problem,
    demos: o.Demonstrations,
    tolerance: Annotated[
        float, typer.Option(metavar="X", help="The largest acceptable loss; exit 3 above it.")
    ],
    policy: o.PolicyFile = None,
    *,
    caution: Caution,
    normalised: o.Normalised = False,
    sampling: Sampling,
    looks: Looks = 50,
    json: o.Json = False,
    report: o.Report = None,
) -> None:
    """Say whether the demonstrations are enough, and where to give the next if not."""
    from safelfd.bounds.bound import check_tolerance
    from safelfd.cli import results
    from safelfd.io.policies import read_policy
    from safelfd.io.problems import read_problem
    from safelfd.teaching.query import next_query
    from safelfd.teaching.sufficiency import check_count, sufficiency

    measure = caution.measure()
    check_tolerance(tolerance)
    check_count("looks", looks, 1)
    outputs = Outputs(context, report)
    with progress_bar():
        mdp = read_problem(problem)
        given = read_policy(policy, mdp) if policy else None
        posterior, episodes = sampling.read(mdp, demos)
        found = sufficiency(
            given,
            posterior,
            tolerance,
            measure,
            caution.confidence,
            normalised=normalised,
            looks=looks,
            episodes=episodes,
        )
        query = None
        if not found.enough:
            query = next_query(
                found.policy, posterior, measure, relearn=not given, normalised=normalised
            )
    if json:
        show_json(
            {
                **results.bound_fields(found.bound),
                "enough": found.enough,
                "tolerance": tolerance,
                "demonstrations": found.demonstrations,
                "enough_from": found.enough_from,
                "out_of_reach": found.out_of_reach,
                "next_state": query.state if query else None,
                "feature_count_bound": found.history[-1].feature_count_bound,
                "history": [
                    {
                        "demonstrations": look.demonstrations,
                        "bound": look.bound.value,
                        "estimate": look.bound.estimate,
                        "feature_count_bound": look.feature_count_bound,
                    }
                    for look in found.history
                ],
                **results.posterior_fields(posterior),
            }
        )
    else:
        _show(found, query, str(policy or "the one learned from the demonstrations"))
        results.show_posterior(posterior)
    outputs.report(found, query=query)
    raise typer.Exit(0 if found.enough else 3)


def _show(found: "Sufficiency", query: "Query | None", policy: str) -> None:
    from safelfd.bounds.certificate import meaning

    say(f"Policy: {policy}")
    say(*found.sentences(), style="bold green" if found.enough else "bold red")
    say(meaning(found.bound))
    header = ["Demonstrations", "Bound", "Estimate", "Enough", "Feature-count bound"]
    rows = [
        (
            look.demonstrations,
            look.bound.value,
            look.bound.estimate,
            "yes" if look.bound.certifies(found.tolerance) else "no",
            "" if look.feature_count_bound is None else look.feature_count_bound,
        )
        for look in found.history
    ]
    width = len(header) - all(row[-1] == "" for row in rows)
    show_table(header[:width], [row[:width] for row in rows])
    if query:
        say(str(query))
    elif found.enough_from != found.demonstrations:
        say(f"The bound has been within the tolerance since demonstration {found.enough_from}.")
