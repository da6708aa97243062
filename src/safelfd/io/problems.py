"""The problem file: a discount, and either three tables or a drawn grid."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from safelfd.errors import naming
from safelfd.io.delimited import check_size
from safelfd.io.files import MAX_BYTES, PathLike, atomic, output_folder
from safelfd.io.forks import fork_safe
from safelfd.io.goals import goal_files, goal_settings, parse_goals
from safelfd.io.mappings import write_mapping
from safelfd.io.priors import parse_prior, prior_table
from safelfd.io.problem_columns import error_settings, label_lists, mdp_tables
from safelfd.io.problem_tables import ERRORS, TABLES, mdp_from_tables
from safelfd.io.settings import NUMBER, Settings
from safelfd.io.spelling import lookalikes
from safelfd.io.tables import write_table
from safelfd.model.mdp import MDP, checked_time
from safelfd.worlds.grid import grid_world

_ESTIMATES = ERRORS, "error_correlation", "start_count", "cells"
_CELLS = {"mapping": "mapping.json", "steps": "raw_steps.parquet"}


@fork_safe
def read_problem(path: PathLike) -> MDP:
    """Read a problem's TOML file and the tables that it names.

    Args:
        path: the TOML file.

    Returns:
        The problem. The file's `[prior]`, if it has one, is its `prior`.

    Raises:
        InputError: naming the file, the row and the remedy.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.read_problem(sl.write_problem(sl.random_grid(3, 2, rng=0), folder)).n_states
        9
    """
    settings = Settings.read(path)
    form = ("grid",) if "grid" in settings else (*TABLES, "states", "actions", *_ESTIMATES)
    settings.allow("discount", "horizon", "prior", "goals", *form)
    given = settings.get("discount", *NUMBER), settings.get("horizon", *NUMBER, default=None)
    with naming(settings.path):
        discount, horizon = checked_time(*given)
    # Whether discount 1 is allowed depends on the prior, which needs the features' names.
    time = min(discount, 0.5), horizon
    if "grid" in settings:
        mdp = _drawn(settings.table("grid"), *time)
    else:
        mdp = mdp_from_tables(settings, _table_paths(settings), *time)
        if paths := _cell_paths(settings):
            from safelfd.io.logs.raw_steps import Cells

            mdp.cells = Cells(*paths)
    prior = parse_prior(settings.table("prior"), mdp.feature_names)
    goals = parse_goals(settings, mdp.states)
    with naming(settings.path):
        return mdp.replace(discount=discount, prior=prior if prior.parts else None, goals=goals)


def problem_files(path: PathLike) -> list[Path]:
    """The problem file and the tables that it names: inputs that no output may replace."""
    settings = Settings.read(path)
    tables = [] if "grid" in settings else _table_paths(settings).values()
    return [Path(path), *tables, *_cell_paths(settings), *goal_files(settings)]


@fork_safe
def write_problem(mdp: MDP, folder: PathLike) -> Path:
    """Write `problem.toml` and its tables, all or none. A table too large for CSV is Parquet.

    Args:
        mdp: the problem. Features are written in the units in which they were given.
        folder: it is made if need be, and files of the same names in it are replaced.

    Returns:
        The path of `problem.toml`.

    Raises:
        InputError: if a file cannot be written, or would be too large to read.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_problem(sl.random_grid(3, 2, rng=0), folder).name
        'problem.toml'
    """
    settings: dict[str, Any] = {"discount": mdp.discount}
    if mdp.horizon:
        settings["horizon"] = mdp.horizon
    tables = mdp_tables(mdp)
    settings |= {name: _file_name(name, columns) for name, columns in tables.items()}
    settings |= label_lists(mdp) | goal_settings(mdp) | error_settings(mdp)
    if mdp.cells:
        settings["cells"] = _CELLS
    if mdp.prior is not None:
        settings["prior"] = prior_table(mdp.prior)
    with output_folder(folder) as out, ExitStack() as files:
        problem = files.enter_context(atomic(out / "problem.toml"))
        problem.write_text(tomli_w.dumps(settings), encoding="utf-8")
        for name, columns in tables.items():
            write_table(columns, files.enter_context(atomic(out / settings[name])))
        if mdp.cells:
            mapping, steps = (files.enter_context(atomic(out / name)) for name in _CELLS.values())
            write_mapping(mdp.cells.mapping, mapping)
            write_table(mdp.cells.table.frame.to_dict(), steps)
    return out / "problem.toml"


def readable_name(stem: str, rows: int, columns: int, row_bytes: float) -> str:
    """The name of a file that can be read again: CSV, unless that would be too large."""
    check_size(f"the table of {stem}", rows, columns)
    return f"{stem}.csv" if rows * row_bytes < MAX_BYTES else f"{stem}.parquet"


def _file_name(stem: str, columns: dict[str, Any]) -> str:
    """A number takes at most 25 bytes, and a label at most twice its own in quotes."""
    frame = pl.DataFrame(columns)
    texts = frame.select(pl.col(pl.String).str.len_bytes().max().fill_null(0))
    row_bytes = 25 * frame.width + 2 * sum(column.item() for column in texts)
    return readable_name(stem, *frame.shape, row_bytes)


def _cell_paths(settings: Settings) -> list[Path]:
    if "cells" not in settings:
        return []
    (cells := settings.table("cells")).allow(*_CELLS)
    return [settings.path.parent / cells.get(name, str) for name in _CELLS]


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
    names = [n for entry in legend.values() for n in ([entry] if isinstance(entry, str) else entry)]
    if twins := lookalikes(dict.fromkeys(names)):
        raise grid.error(f"the legend has {twins[0]!r} and {twins[1]!r}: spell a feature one way")
    if not all(name.strip() for name in names):
        raise grid.error("the legend has a feature with no name: name it, or give {} for none")

    def cells(name: str) -> str | list[int]:
        marks = grid.items(name, str, int)
        if len(set(map(type, marks))) > 1:
            raise grid.error(f"grid.{name} mixes letters and cell numbers: give one kind")
        return marks if marks and isinstance(marks[0], int) else "".join(marks)

    options: dict[str, Any] = {n: cells(n) for n in ("starts", "terminal") if n in grid}
    walls = "".join(grid.items("walls", str)) if "walls" in grid else "#"
    slip = grid.get("slip", *NUMBER, default=0.0)
    with naming(grid.path):
        return grid_world(rows, legend, discount, horizon, walls=walls, slip=slip, **options)
