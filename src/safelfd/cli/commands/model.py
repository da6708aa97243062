"""`safelfd model`: a problem and its demonstrations from a log."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from safelfd.cli import options
from safelfd.cli.console import say, show_json
from safelfd.errors import InputError


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


def _columns(text: str, *names: str) -> Any:
    return Option(*names, metavar="A,B,...", help=text)


def command(
    log: Annotated[
        Path, Argument(metavar="LOG", help="A table of logged steps, or a Minari dataset's folder.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the problem in.")],
    state: Annotated[list[str] | None, _columns("The state's columns; * matches any text.")] = None,
    action: Annotated[list[str] | None, _columns("The action's columns.")] = None,
    episode: Annotated[str | None, _column("Tells episodes apart.")] = None,
    step: Annotated[str | None, _column("Orders an episode's rows: a number or a date.")] = None,
    next_state: Annotated[list[str] | None, _columns("By default the episode's next row.")] = None,
    terminated: Annotated[str | None, _column("True where an episode ended by itself.")] = None,
    truncated: Annotated[str | None, _column("True where an episode was cut short.")] = None,
    outcome: Annotated[str | None, _column("Success or failure.")] = None,
    features: Annotated[
        list[str] | None,
        _columns(
            "What the reward depends on; by default the state and the action.",
            "--features",
            "--feature",
        ),
    ] = None,
    indicators: Annotated[list[str] | None, _columns("Features: one for each value.")] = None,
    bins: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]N",
            help="Quantile bins for one column or every state column, or edges: speed=0,2.5,5.",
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
        list[str] | None, _columns("The columns that increment or reset; by default all numbers.")
    ] = None,
    discount: Annotated[float, Option(help="What a step's delay leaves of a reward.")] = 0.95,
    horizon: Annotated[int | None, Option(metavar="N", help="The number of decisions.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier problem.")] = False,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Build an editable problem and its demonstrations from a log.

    A column that you do not name is looked for under its option's name: state, action, episode,
    step, next_state, terminated, truncated, outcome.
    """
    from safelfd.io.files import check_writable
    from safelfd.io.logs.model import FILES, check_unused, model_from_log, write_model
    from safelfd.io.logs.sharing import SharedDynamics
    from safelfd.io.logs.steps import LogColumns

    if out.is_dir():
        for name in FILES:
            check_writable(out / name, [log])
    if not overwrite:
        check_unused(out)
    if all_ended and terminal:
        raise InputError("--all-ended already makes the last states terminal: leave out --terminal")
    columns = LogColumns(
        state=_split(state),
        action=_split(action),
        episode=episode,
        step=step,
        next_state=_split(next_state),
        terminated=terminated,
        truncated=truncated,
        outcome=outcome,
        features=_split(features),
        indicators=_split(indicators),
    )
    model = model_from_log(
        log,
        columns,
        discount=discount,
        horizon=horizon,
        bins=_bins(bins or []),
        clusters=clusters,
        action_clusters=action_clusters,
        terminal=all_ended or terminal or (),
        only_seen=only_seen,
        shared=SharedDynamics(increment or (), _resets(reset or []), _split(along)),
        rng=seed,
    )
    problem, demos = write_model(model, out, overwrite=overwrite), out / "demos.csv"
    if json:
        mdp = model.mdp
        files = {"problem": str(problem), "demos": str(demos), "mapping": str(out / "mapping.json")}
        sizes = {"states": mdp.n_states, "actions": mdp.n_actions, "features": mdp.feature_names}
        show_json(files | sizes | {"coverage": dataclasses.asdict(model.coverage)})
    else:
        say(*repr(model).splitlines(), "", f"Wrote the problem in {out}. Next:")
        print("  " + shlex.join(["safelfd", "certify", str(problem), str(demos)]))


def _split(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",") if name.strip()]


def _resets(given: list[str]) -> dict[Any, list[float] | None]:
    resets: dict[Any, list[float] | None] = {}
    for text in given:
        action, _, value = text.rpartition("=")
        try:
            resets[action or text] = [float(part) for part in value.split(",")] if action else None
        except ValueError:  # The sign belongs to the action's label.
            resets[text] = None
    return resets


def _bins(given: list[str]) -> int | dict[str, int | list[float]] | None:
    try:
        if len(given) == 1 and "=" not in given[0]:
            return int(given[0])
        pairs = [text.rsplit("=", 1) for text in given]
        return {
            name: int(cut) if cut.isdecimal() else [float(e) for e in cut.rstrip(",").split(",")]
            for name, cut in pairs
        } or None
    except ValueError:
        raise InputError(
            f"cannot read --bins {' '.join(given)}: give one number, or repeat the option with "
            "COLUMN=N for quantiles or COLUMN=0,2.5,5 for edges"
        ) from None
