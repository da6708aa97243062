"""Demonstrations as a table."""

import numpy as np

from safelfd.errors import InputError
from safelfd.io.files import PathLike
from safelfd.io.tables import Source, label_column, read_table, write_table
from safelfd.io.trajectories import steps_source
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.steps import StepRows

_OUTCOME_NAMES = "success", "succeeded", "successful", "is_success", "failed", "failure", "result"


def read_demos(source: Source, mdp: MDP) -> Demos:
    """Read `state, action` and optionally `episode, step, next_state, outcome`.

    `source` is a CSV, TSV or Parquet file, a pandas or Polars frame, a Minari dataset or its
    folder, or imitation's trajectories.
    """
    optional = "episode", "step", "next_state", "outcome"
    table = read_table(steps_source(source), ("state", "action"), optional, "the demonstrations")
    table.refuse_stand_ins("outcome", _OUTCOME_NAMES, "success or failure")
    episode, names = table.episodes() if "episode" in table else (None, None)
    rows = StepRows(
        state=table.indices("state", mdp.states),
        action=table.indices("action", mdp.actions, optional=True),
        episode=episode,
        step=table.integers("step") if "step" in table else None,
        next_state=table.indices("next_state", mdp.states, True) if "next_state" in table else None,
        failed=table.failed("outcome", episode) if "outcome" in table else None,
        names=names,
        demonstrator=table.episode_labels("demonstrator", episode),
        task=table.episode_labels("task", episode),
    )
    counts = table.counts(episode)
    table.note_unused()
    try:
        demos = Demos.from_rows(mdp, rows, table.locate)
        if counts is None:
            return demos
        return demos.repeated(
            counts if episode is None else counts[np.unique(episode[rows.action >= 0])]
        )
    except InputError as error:
        if str(error).startswith(table.name):
            raise
        raise InputError(f"{table.name}: {error}") from None


def write_demos(demos: Demos, path: PathLike) -> None:
    """Write demonstrations as CSV, TSV or Parquet, by the path's suffix."""
    mdp = demos.mdp
    columns = {
        "episode": label_column(demos.names, demos.episode),
        "step": demos.step,
        "state": label_column(mdp.states, demos.state),
        "action": label_column(mdp.actions, demos.action),
        "next_state": label_column(mdp.states, demos.next_state),
        "outcome": label_column(("success", "failure"), demos.failed.astype(np.int64)),
    }
    for name, labels in ("demonstrator", demos.demonstrator), ("task", demos.task):
        if labels:
            columns[name] = label_column(labels, demos.episode)
    if demos.loose:
        del columns["episode"]
        if not mdp.horizon:
            del columns["step"]
    write_table(columns, path)
