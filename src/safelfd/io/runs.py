"""Labelled runs, rollouts and preferences as tables."""

from dataclasses import replace

import numpy as np

from safelfd.errors import InputError
from safelfd.io.files import PathLike
from safelfd.io.priors import parse_prior
from safelfd.io.settings import Settings
from safelfd.io.tables import Source, Table, label_column, read_table, write_table
from safelfd.model.arrays import offsets_of
from safelfd.model.runs import RESERVED, Runs
from safelfd.posterior.priors import Prior


def read_runs(source: Source, preferences: Source | None = None) -> Runs:
    """Read `episode, step, outcome` and one column a feature.

    Each source is a CSV, TSV or Parquet file, or a pandas or Polars frame. `preferences` has the
    columns `better, worse`, which name episodes of the runs.
    """
    table = read_table(source, ("episode", "outcome"), ("step",), "the runs")
    runs = _episodes(table)
    episode = table.indices("episode", runs.names)
    failed = np.bincount(episode, table.failed("outcome", episode)) > 0
    labelled = np.bincount(episode, ~table.blank("outcome")) > 0
    table.refuse(~labelled[episode], "outcome", "write success or failure in a row of this episode")
    runs = replace(runs, succeeded=~failed)
    if preferences is None:
        return runs
    table = read_table(preferences, ("better", "worse"), name="the preferences")
    better, worse = (table.indices(column, runs.names) for column in ("better", "worse"))
    table.refuse(better == worse, "worse", "that is also the better episode; name two")
    return replace(runs, preferences=np.column_stack([better, worse]))


def read_rollouts(source: Source) -> Runs:
    """Read `episode, step` and one column a feature. An `outcome` column is ignored."""
    return _episodes(read_table(source, ("episode",), ("step",), "the rollouts"))


def read_runs_prior(path: PathLike, runs: Runs) -> Prior:
    """The prior about these runs' features in a TOML file that holds only a `[prior]` table."""
    settings = Settings.read(path)
    settings.allow("prior")
    return parse_prior(settings.table("prior"), runs.feature_names)


def write_runs(runs: Runs, path: PathLike) -> None:
    """Write runs or rollouts, without preferences, as CSV, TSV or Parquet by the path's suffix."""
    columns = {
        "episode": label_column(runs.names, runs.episode),
        "step": runs.step,
        **dict(zip(runs.feature_names, runs.features.T, strict=True)),
    }
    if runs.succeeded is not None:
        said = runs.succeeded[runs.episode].astype(np.int64)
        columns["outcome"] = label_column(("failure", "success"), said)
    write_table(columns, path)


def _episodes(table: Table) -> Runs:
    features = table.others(*RESERVED)
    if not features:
        raise InputError(f"{table.name} has no feature columns: add one for each feature")
    episode, names = table.episodes()
    if "step" in table:
        step = table.integers("step")
        table.refuse(step < 0, "step", "count steps from 0")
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
    episode = episode[order]
    step = step - step[offsets_of(episode, len(names))[episode]]
    return Runs(tuple(features), names, episode, step, values[order], source=table.name)
