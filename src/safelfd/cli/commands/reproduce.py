"""`safelfd reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import safelfd as sl
from safelfd.cli import options as o
from safelfd.cli.console import progress_bar, say
from safelfd.errors import require
from safelfd.report.document import Table


def command(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="Brown and Niekum's figure1, figure1-terminal, figure2, figure3, figure4 or "
            "hoeffding; Shiarlis et al.'s failures; or all.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the tables, figures and finished replicates.")
    ],
    quick: Annotated[bool, Option("--quick", help="Two replicates, to see that it runs.")] = False,
    replicates: Annotated[
        int | None, Option(metavar="N", help="In place of the papers' numbers.")
    ] = None,
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    workers: o.Workers = None,
) -> None:
    """Run the papers' experiments again. An interrupted run resumes."""
    from safelfd.experiments.papers import reproduction as papers

    if quick and replicates is None:
        replicates = 2
    names = list(papers.STUDIES) if name == "all" else [name]
    papers.check_name(names[0])
    require("matplotlib", "report")
    with sl.Runner(scheduler, workers, out).session() as runner:
        for each in names:
            with progress_bar():
                found = papers.reproduce(each, replicates=replicates, runner=runner, rng=seed)
                papers.write_reproduction(found, out, each)
            header, *rows = found.table()
            say(f"{found.study.title} ({found.study.replicates} replicates)", style="bold")
            say(Table(header, rows))
            say(*(f"Left out, as it did not converge: {trial}" for trial in found.unconverged))
            say(f"Wrote {', '.join(map(str, papers.output_files(out, each)))}", "")
