"""Demonstrations, rollouts and preferences for `assess`: named features, or raw episodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io.columns import InputTable
from safelfd.io.episodes.options import open_log
from safelfd.io.episodes.read import read_episodes
from safelfd.io.episodes.recording import Recording
from safelfd.io.episodes.selection import Selection
from safelfd.io.files import PathLike
from safelfd.io.forks import fork_safe
from safelfd.io.logs.steps import LogColumns
from safelfd.io.preferences import read_preferences
from safelfd.io.settings import Settings
from safelfd.io.tables import Source, label_column, read_table, write_table
from safelfd.model.arrays import offsets_of
from safelfd.model.episodes import Episodes
from safelfd.model.labels import Labels
from safelfd.model.runs import RESERVED, Runs

_ROLE = re.compile(r"(state|action)(?=_| \d|$)", re.IGNORECASE)


@fork_safe
def read_runs(source: Source, preferences: Source | None = None) -> Runs:
    """Read a table of `episode, step`, optionally `outcome`, and one column a named feature.

    Args:
        source: a table's file, or a data frame. `read_episodes` reads states and actions.
        preferences: a table of `better, worse`, which name episodes of the runs.

    Returns:
        The runs. Without an `outcome` column they all count as successes.

    Raises:
        InputError: naming the file, the row and the remedy.

    Examples:
        >>> import safelfd as sl
        >>> sl.read_runs({"episode": [0, 0, 1], "fuel": [1, 2, 4], "outcome": ["success"] * 3})
        2 runs of 1 features (2 successful)
    """
    table = read_table(source, ("episode",), ("step", "outcome"), "the runs")
    return with_preferences(_named_runs(table, LogColumns(), True), preferences)


@fork_safe
def read_rollouts(source: Source) -> Runs:
    """Read a candidate's rollouts, laid out as for `read_runs`.

    Args:
        source: a table's file, or a data frame.

    Returns:
        The rollouts. An episode whose `outcome` is empty or absent is unlabelled.

    Raises:
        InputError: naming the file, the row and the remedy.

    Examples:
        >>> import safelfd as sl
        >>> sl.read_rollouts({"episode": [0, 0, 1], "fuel": [1, 2, 4]}).totals().tolist()
        [[3.0], [4.0]]
    """
    table = read_table(source, ("episode",), ("step", "outcome"), "the rollouts")
    return _named_runs(table, LogColumns(), False)


def open_runs(
    source: Any,
    columns: LogColumns,
    selection: Selection,
    *,
    like: Runs | None = None,
    raw: bool = True,
    wanted: Sequence[str] = (),
) -> Runs:
    """Raw episodes where the source has states and actions, and otherwise named features.

    Args:
        like: the demonstrations, if these are rollouts. They decide what is read.
        raw: whether a plain table may be read as raw episodes without being asked.
        wanted: further columns of raw episodes to read as named features.
    """
    if isinstance(source, Runs):
        return source
    if isinstance(source, Episodes):
        return Runs.from_episodes(source)
    if like is not None:
        raw, wanted = like.raw is not None, [name.partition("=")[0] for name in like.feature_names]
    name = "the runs" if like is None else "the rollouts"

    def opened(chosen: Selection) -> tuple[InputTable, LogColumns]:
        log, own = open_log(source, columns, chosen)
        return read_table(
            log, (), name=name, hints=(own.episode or "episode", "state", "action")
        ), own

    # A task is chosen among rollouts only if they have several: they seldom name theirs.
    table, found = opened(selection if like is None else Selection())
    if like is not None and selection and _several_tasks(table):
        table, found = opened(selection)
    columns = found
    # The demonstrations and the rollouts share the options, and only one may have these columns.
    for role in "outcome", "terminated", "truncated":
        if (column := getattr(columns, role)) and column not in table:
            warn(f"{table.name} has no column {column!r}, so nothing there says {role}")
            columns = replace(columns, **{role: None})  # type: ignore[arg-type]
    roles = {match[0].lower() for column in table.others() if (match := _ROLE.match(column))}
    recorded = isinstance(table, Recording) and table.format != "table"
    if not (recorded or columns.state or columns.action or (raw and len(roles) == 2)):
        table.check_columns([columns.episode or "episode"], ("step", "outcome"))
        if _several_tasks(table) and np.isnan(table.parsed("task")).all() and not selection.pooled:
            raise InputError(f"{table.name} has several tasks: choose one, or all, with --task")
        return _named_runs(table, columns, like is None)
    features = columns.by_role()["features"]
    more = [n for n in wanted if n in table and n not in (*features, *columns.indicators)]
    columns = replace(columns, features=list(dict.fromkeys(features + more)))
    task = "all" if selection.pooled else None
    return Runs.from_episodes(read_episodes(table, columns, task=task))


def _several_tasks(table: InputTable) -> bool:
    return "task" in table and table["task"].drop_nulls().n_unique() > 1


def with_preferences(runs: Runs, preferences: Source | None) -> Runs:
    """The runs with a table of `better, worse`."""
    if preferences is None:
        return runs
    return replace(runs, preferences=read_preferences(preferences, runs.names))


def prior_settings(path: PathLike) -> Settings:
    """The `[prior]` table of a TOML file that holds nothing else."""
    settings = Settings.read(path)
    settings.allow("prior")
    if not settings.table("prior").values:
        warn(f"{path} states no prior: put one under [prior]")
    return settings.table("prior")


def mentioned(value: Any) -> list[str]:
    """Every text in nested lists and tables, keys included: the names that a prior may speak of."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        return [text for part in value for text in mentioned(part)]
    return [value] if isinstance(value, str) else []


@fork_safe
def write_runs(runs: Runs, path: PathLike) -> None:
    """Write the named features and outcomes of runs or rollouts, without preferences.

    Args:
        runs: what to write.
        path: a CSV, TSV or Parquet file, by its suffix.

    Raises:
        InputError: if the file cannot be written.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_runs(sl.Runs.of([[[1.5]]], ["fuel"]), f"{folder}/runs.csv")
        ...     sl.read_rollouts(f"{folder}/runs.csv").features.tolist()
        [[1.5]]
    """
    columns = {
        "episode": label_column(runs.names, runs.episode),
        "step": runs.step,
        **dict(zip(runs.feature_names, runs.features.T, strict=True)),
    }
    if runs.succeeded is not None:
        said = np.where(runs.labelled, runs.succeeded, 2)[runs.episode]
        columns["outcome"] = label_column(("failure", "success", ""), said)
    write_table(columns, path)


def _named_runs(table: InputTable, columns: LogColumns, all_labelled: bool) -> Runs:
    """With `all_labelled`, a column of outcomes must give one for every episode."""
    roles = [getattr(columns, role) or role for role in RESERVED]
    chosen = columns.by_role()["features"]
    features = [table[name].name for name in chosen] or table.others(*roles)
    if not chosen:  # A column of remarks holds no number at all.
        numeric = [name for name in features if not np.isnan(table.parsed(name)).all()]
        remarks = [n for n in features if n not in numeric and table[n].dtype == pl.String]
        if numeric and remarks:
            warn(f"{table.name}: these columns of text were left out: {Labels(remarks).preview()}")
            features = [name for name in features if name not in remarks]
    if not features:
        raise InputError(f"{table.name} has no feature columns: add one for each feature")
    episode, names = table.episodes(roles[0])
    if columns.step or "step" in table:
        step = table.integers(roles[1])
        table.refuse(step < 0, roles[1], "count steps from 0")
        rank = np.unique(step, return_inverse=True)[1]
        table.refuse_repeats(episode * len(table) + rank, "episode and step")
        order = np.lexsort((step, episode))
        step = step[order]
    else:
        order, step = np.argsort(episode, kind="stable"), np.arange(len(table))
    values = np.column_stack([table.parsed(name) for name in features])
    remedy = "give a finite number, or remove the column if it is not a feature"
    for name, wrong in zip(features, ~np.isfinite(values.T), strict=True):
        table.refuse(wrong, name, remedy)
    succeeded = unknown = None
    if columns.outcome or "outcome" in table:
        failed = np.bincount(episode, table.failed(roles[2], episode)) > 0
        blank = np.bincount(episode, ~table.blank(roles[2])) == 0
        remedy = "write success or failure in a row of this episode"
        table.refuse(blank[episode] & all_labelled, roles[2], remedy)
        succeeded, unknown = ~(failed | blank), blank if blank.any() else None
    table.note_unused()
    episode = episode[order]
    step = step - step[offsets_of(episode, len(names))[episode]]
    runs = Runs(tuple(features), names, episode, step, values[order], succeeded, source=table.name)
    return replace(runs, unknown=unknown)
