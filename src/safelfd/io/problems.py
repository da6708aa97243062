"""The problem file: a discount, and either three tables or a drawn grid."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tomli_w

from safelfd.errors import InputError
from safelfd.io.files import PathLike, atomic, output_folder
from safelfd.io.goals import goal_files, goal_settings, parse_goals
from safelfd.io.priors import parse_prior, prior_table
from safelfd.io.problem_tables import (
    ERRORS,
    TABLES,
    error_settings,
    label_lists,
    mdp_from_tables,
    mdp_tables,
)
from safelfd.io.settings import NUMBER, Settings
from safelfd.io.tables import write_table
from safelfd.model.mdp import MDP, checked_time
from safelfd.worlds.grid import grid_world

_ESTIMATES = ERRORS, "error_correlation", "start_count"


def read_problem(path: PathLike) -> MDP:
    """Read a problem's TOML file. Its `[prior]`, if it has one, becomes the MDP's `prior`."""
    settings = Settings.read(path)
    form = ("grid",) if "grid" in settings else (*TABLES, "states", "actions", *_ESTIMATES)
    settings.allow("discount", "horizon", "prior", "goals", *form)
    given = settings.get("discount", *NUMBER), settings.get("horizon", *NUMBER, default=None)
    try:
        discount, horizon = checked_time(*given)
    except InputError as error:
        raise settings.error(error) from None
    # Whether discount 1 is allowed depends on the prior, which needs the features' names.
    time = min(discount, 0.5), horizon
    if "grid" in settings:
        mdp = _drawn(settings.table("grid"), *time)
    else:
        mdp = mdp_from_tables(settings, _table_paths(settings), *time)
    prior = parse_prior(settings.table("prior"), mdp.feature_names)
    goals = parse_goals(settings, mdp.states)
    try:
        return mdp.replace(discount=discount, prior=prior if prior.parts else None, goals=goals)
    except InputError as error:
        raise settings.error(error) from None


def problem_files(path: PathLike) -> list[Path]:
    """The problem file and the tables that it names: inputs that no output may replace."""
    settings = Settings.read(path)
    tables = [] if "grid" in settings else _table_paths(settings).values()
    return [Path(path), *tables, *goal_files(settings)]


def write_problem(mdp: MDP, folder: PathLike) -> Path:
    """Write `problem.toml` and its three tables, and return the path of `problem.toml`."""
    settings: dict[str, Any] = {"discount": mdp.discount}
    if mdp.horizon:
        settings["horizon"] = mdp.horizon
    tables = mdp_tables(mdp)
    settings |= {name: f"{name}.csv" for name in tables} | label_lists(mdp) | goal_settings(mdp)
    settings |= error_settings(mdp)
    if mdp.prior is not None:
        settings["prior"] = prior_table(mdp.prior)
    with output_folder(folder) as out, ExitStack() as files:
        problem = files.enter_context(atomic(out / "problem.toml"))
        problem.write_text(tomli_w.dumps(settings), encoding="utf-8")
        for name, columns in tables.items():
            write_table(columns, files.enter_context(atomic(out / settings[name])))
    return out / "problem.toml"


def _table_paths(settings: Settings) -> dict[str, Path]:
    names = [*TABLES, *(name for name in (ERRORS,) if name in settings)]
    return {name: settings.path.parent / settings.get(name, str) for name in names}


def _drawn(grid: Settings, discount: float, horizon: int | None) -> MDP:
    grid.allow("map", "legend", "starts", "terminal", "walls", "slip")
    rows = ["".join(line.split()) for line in grid.get("map", str).splitlines() if line.strip()]
    key, legend = grid.table("legend"), {}
    for letter in key.values:
        if len(letter) != 1:
            raise grid.error(f"the legend has {letter!r}: give one letter for each entry")
        legend[letter] = key.get(letter, str, dict)
        if isinstance(legend[letter], dict):
            for feature in legend[letter]:
                key.table(letter).get(feature, *NUMBER)

    def cells(name: str) -> str | list[int]:
        marks = grid.items(name, str, int)
        if len(set(map(type, marks))) > 1:
            raise grid.error(f"grid.{name} mixes letters and cell numbers: give one kind")
        return marks if marks and isinstance(marks[0], int) else "".join(marks)

    starts, terminal = cells("starts") if "starts" in grid else None, cells("terminal")
    walls = "".join(grid.items("walls", str)) if "walls" in grid else "#"
    slip = grid.get("slip", *NUMBER, default=0.0)
    try:
        return grid_world(
            rows,
            legend,
            discount,
            horizon,
            starts=starts,
            terminal=terminal,
            walls=walls,
            slip=slip,
        )
    except InputError as error:
        raise grid.error(error) from None
