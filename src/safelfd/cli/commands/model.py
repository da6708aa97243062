"""`safelfd model`: a problem and its demonstrations from a log."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import safelfd as sl
from safelfd.cli import options
from safelfd.cli.episode_options import EpisodeOptions
from safelfd.cli.output import Output
from safelfd.errors import InputError


def command(
    log: Annotated[
        Path,
        Argument(
            metavar="LOG",
            help="A table of logged steps, a LeRobot or Minari folder, a robomimic file, or a "
            "quoted pattern of files.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the problem in.")],
    *,
    reading: EpisodeOptions,
    bins: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]N",
            help="Quantile bins for one column or every state column, edges (speed=0,2.5,5), "
            "or each value as it is (shop=all).",
        ),
    ] = None,
    clusters: Annotated[
        int | None, Option(metavar="N", help="Cluster the state's numbers by k-means.")
    ] = None,
    action_clusters: Annotated[
        int | None, Option(metavar="N", help="Cluster the action's numbers by k-means.")
    ] = None,
    terminal: Annotated[
        list[str] | None, Option(metavar="STATE", help="A state that ends an episode; repeatable.")
    ] = None,
    all_ended: Annotated[
        bool, Option("--all-ended", help="Every episode ended by itself; none was cut short.")
    ] = False,
    only_seen: Annotated[
        bool, Option("--only-seen", help="An action never logged in a state is unavailable there.")
    ] = False,
    increment: Annotated[
        list[str] | None,
        Option(metavar="ACTION", help="It adds to the state, alike in all states; repeatable."),
    ] = None,
    reset: Annotated[
        list[str] | None,
        Option(
            metavar="ACTION[=VALUE]",
            help="What follows it does not depend on the state. With a value it sets the state to "
            "that, and the increment follows, as in Rust's model. Repeatable.",
        ),
    ] = None,
    along: Annotated[
        str,
        Option(metavar="A,B,...", help="The columns that increment or reset; by default all can."),
    ] = "",
    discount: Annotated[float, Option(help="What a step's delay leaves of a reward.")] = 0.95,
    horizon: Annotated[int | None, Option(metavar="N", help="The number of decisions.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier problem.")] = False,
    seed: options.Seed = 0,
    output: Output,
) -> None:
    """Build an editable problem and its demonstrations from a log.

    A column that you do not name is looked for under its option's name: state, action, episode,
    step, next_state, terminated, truncated, outcome.
    """
    from safelfd.io.files import check_writable
    from safelfd.io.logs.folder import FILES, check_unused, demos_name, write_model
    from safelfd.io.logs.model import model_from_log
    from safelfd.report.results.model import model_findings

    output.check()
    if out.is_dir():
        for name in FILES:
            check_writable(out / name, [log])
    if not overwrite:
        check_unused(out)
    if all_ended and terminal:
        raise InputError("--all-ended already makes the last states terminal: leave out --terminal")
    columns = [name.strip() for name in along.split(",") if name.strip()]
    model = model_from_log(
        *reading.open(log),
        discount=discount,
        horizon=horizon,
        bins=_bins(bins or []),
        clusters=clusters,
        action_clusters=action_clusters,
        terminal=all_ended or terminal or (),
        only_seen=only_seen,
        shared=sl.SharedDynamics(increment or (), _resets(reset or []), columns),
        rng=seed,
    )
    problem = write_model(model, out, overwrite=overwrite)
    output.deliver(model_findings(model, problem, out / demos_name(model.demos)))


def _resets(given: list[str]) -> dict[Any, list[float] | None]:
    resets: dict[Any, list[float] | None] = {}
    for text in given:
        action, _, value = text.rpartition("=")
        try:
            resets[action or text] = [float(part) for part in value.split(",")] if action else None
        except ValueError:  # The sign belongs to the action's label.
            resets[text] = None
    return resets


def _bins(given: list[str]) -> int | dict[str, Any] | None:
    def cut(text: str) -> int | str | list[float]:
        if text.isdecimal():
            return int(text)
        return text if text == "all" else [float(edge) for edge in text.rstrip(",").split(",")]

    try:
        if len(given) == 1 and "=" not in given[0]:
            return int(given[0])
        return {name: cut(text) for name, text in (one.rsplit("=", 1) for one in given)} or None
    except ValueError:
        raise InputError(
            f"cannot read --bins {' '.join(given)}: give one number, or repeat the option with "
            "COLUMN=N for quantiles or COLUMN=0,2.5,5 for edges"
        ) from None
