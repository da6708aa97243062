"""Demonstrations as a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from safelfd.errors import naming, warn
from safelfd.io.episodes.sources import steps_source
from safelfd.io.files import PathLike
from safelfd.io.forks import fork_safe
from safelfd.io.tables import InputTable, Source, label_column, read_table, write_table
from safelfd.model.arrays import Ints, Label
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.steps import StepRows

_OPTIONAL = "action", "episode", "step", "next_state", "outcome", "terminated"
_GROUPINGS = "demonstrator", "task"


@fork_safe
def read_demos(source: Source, mdp: MDP) -> Demos:
    """Read demonstrations.

    Args:
        source: a table's file, a frame, a mapping of columns, a data set or its folder, or
            imitation's trajectories. It has `state, action` and optionally `episode, step,
            next_state, outcome, terminated, demonstrator, task, count`. `action` may be left out
            where the dynamics tell it.
        mdp: the problem, whose labels the table uses.

    Returns:
        The demonstrations. Columns that were not used are named in an `InputWarning`.

    Raises:
        InputError: naming the file, the row and the remedy.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
        >>> sl.read_demos({"episode": [0, 0, 0], "state": [0, 1, 2]}, mdp)
        Demos(1 episodes, 0 failed, 2 steps)
    """
    table = read_table(
        steps_source(source), ("state",), _OPTIONAL, "the demonstrations", hints=_OPTIONAL
    )
    paths = "action" not in table and ("episode" in table or "next_state" in table)
    step = table.integers("step") if "step" in table else None
    whole, episode, names = _episodes(table, step)
    rows = StepRows(
        state=table.indices("state", mdp.states),
        action=None if paths else table.indices("action", mdp.actions, optional=True),
        episode=episode,
        step=step,
        next_state=table.indices("next_state", mdp.states, True) if "next_state" in table else None,
        failed=table.failed("outcome", whole) if "outcome" in table else None,
        demonstrator=table.episode_labels("demonstrator", episode),
        task=table.episode_labels("task", episode),
        terminated=table.flags("terminated") if "terminated" in table else None,
    )
    counts = table.counts(episode)
    table.note_unused("reward")  # `record` writes it, and demonstrations never need one.
    with naming(table.name):
        demos = Demos.from_rows(mdp, rows, table.locate)
        kept = np.array(demos.names)
        if names:
            demos = replace(demos, names=tuple(names[i] for i in kept))
        return demos if counts is None else demos.repeated(counts[kept])


def _episodes(
    table: InputTable, step: Ints | None
) -> tuple[Ints | None, Ints | None, Sequence[Label]]:
    """Each row's run, its episode, and the episodes' names.

    An episode has one demonstrator and one task. Where several share an id, either each numbered
    their own runs, or one run was handed over and its steps count on.
    """
    if "episode" not in table:
        return None, None, ()
    run, names = table.episodes()
    episode = run
    for column in filter(table.__contains__, _GROUPINGS):
        codes, texts = table.distinct(column)
        keys, split = np.unique(episode * len(texts) + codes, return_inverse=True)
        if (codes >= 0).all() and len(keys) > len(names):
            warn(f"{table.name}: episodes with more than one {column} were split, one for each")
            names = Labels(f"{texts[k % len(texts)]}/{names[k // len(texts)]}" for k in keys)
            episode = split
    if episode is run or (step is not None and np.unique([run, step], axis=1).shape[1] == len(run)):
        return run, episode, names
    return episode, episode, names


@fork_safe
def write_demos(demos: Demos, path: PathLike) -> None:
    """Write demonstrations, so that `read_demos` gives them back.

    Args:
        demos: what to write.
        path: its suffixes choose the format, such as `.csv`, `.csv.gz`, `.parquet` or `.jsonl`.

    Raises:
        InputError: if the file cannot be written. Any earlier one is then unchanged.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> mdp = sl.random_grid(size=3, features=2, rng=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_demos(sl.Demos.from_pairs(mdp, [(0, "up")]), f"{folder}/demos.csv")
        ...     sl.read_demos(f"{folder}/demos.csv", mdp)
        Demos(1 loose pairs, 0 failed)
    """
    mdp = demos.mdp
    columns = {
        "episode": label_column(demos.names, demos.episode),
        "step": demos.step,
        "state": label_column(mdp.states, demos.state),
        "action": label_column(mdp.actions, demos.action),
        "next_state": label_column(mdp.states, demos.next_state),
        "outcome": label_column(("success", "failure"), demos.failed.astype(np.int64)),
    }
    if mdp.outcomes.terminated.any():  # The next state may not show whether the episode ended.
        columns["terminated"] = demos.terminated
    for name in _GROUPINGS:
        if labels := getattr(demos, name):
            columns[name] = label_column(labels, demos.episode)
    if demos.loose:
        del columns["episode"]
        if not mdp.horizon:
            del columns["step"]
    write_table(columns, path)
