"""Raw episodes from any table or data set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from safelfd.errors import InputError, collecting_notes, warn
from safelfd.io.episodes.options import open_log
from safelfd.io.episodes.recording import Recording
from safelfd.io.episodes.selection import Ids, Selection
from safelfd.io.forks import fork_safe
from safelfd.io.logs.steps import LogColumns, Steps, read_steps
from safelfd.io.tables import InputTable, Source, read_table
from safelfd.model.arrays import Bools, Label, first, offsets_of
from safelfd.model.episodes import Episodes, Frames

#: A column of text with more values than this is an id or free text, not a state or an action.
MAX_LEVELS = 100
_LABELS = "task", "demonstrator", "operator"


@fork_safe
def read_episodes(
    source: Source,
    columns: LogColumns | None = None,
    *,
    episodes: Ids | None = None,
    exclude: Ids | None = None,
    task: Label | None = None,
    mask: str | None = None,
) -> Episodes:
    """Read raw episodes from a data set or a table. Images and videos are skipped, with a note.

    Args:
        source: a LeRobot or Minari folder, a robomimic file, a pattern or list of files,
            trajectories, or a table with `episode, step, state_*, action_*` and optionally
            `terminated, outcome, task, demonstrator`. An episode's last row may have no action.
            A table of named features is read as states with no actions.
        columns: which columns hold what. A data set's own keys and joint names may be given.
        episodes: the ids to read, as a list or as text such as "0-9,12".
        exclude: ids to leave out, in the same way.
        task: one task, by its text, some words of it or LeRobot's index. "all" pools the tasks.
        mask: a robomimic mask, a LeRobot split, or a table's column of true and false.

    Returns:
        The episodes, in the order of their ids.

    Raises:
        InputError: naming the file, the row and the remedy.

    Examples:
        >>> import safelfd as sl
        >>> log = {"episode": [7, 7, 8], "state": [0.0, 0.5, 0.9], "action": [1, None, 1]}
        >>> sl.read_episodes(log, exclude=[8])[0].final_state
        array([0.5])
    """
    selection = Selection(episodes, exclude, task, mask)
    with collecting_notes() as notes:
        log, columns = open_log(source, columns or LogColumns(), selection)
        hints = columns.episode or "episode", "state", "action"
        table = read_table(log, (), name="the log", hints=(*hints, *columns.named()))
        found = _from_table(table, columns)
    for note in notes:
        warn(note)
    return replace(
        found,
        tasks=None if selection.pooled else found.tasks,
        format=log.format if isinstance(log, Recording) else "table",
        notes=tuple(notes),
    )


def _from_table(table: InputTable, columns: LogColumns) -> Episodes:
    """A table of named features has them as its state, and no action columns."""
    if columns.action or any(name.lower().startswith("action") for name in table.others()):
        return _from_steps(read_steps(table, columns, _LABELS))
    roles = "episode", "step", "terminated", "truncated", "outcome"
    rest = table.others(*_LABELS, *(getattr(columns, role) or role for role in roles))
    state = columns.state or columns.features
    if not (state or (state := [name for name in rest if np.isfinite(table.parsed(name)).any()])):
        raise InputError(f"{table.name} has no column of numbers: name the state's (--state)")
    warn(f"{table.name} has no action column (--action), so it was read as states alone")
    table = replace(table, frame=table.frame.with_columns(action=pl.lit(0)))
    found = _from_steps(read_steps(table, replace(columns, state=state), _LABELS))
    return replace(found, actions=found.actions[:, :0], action_names=())


def _from_steps(steps: Steps) -> Episodes:
    table, columns, episode, last = steps.table, steps.columns, steps.episode, steps.last
    if steps.names is None:
        raise InputError(
            f"{table.name} does not say where episodes end: name the column that tells them apart "
            "(--episode), or both --terminated and --truncated"
        )
    acts, ends = np.ones(len(table), dtype=bool), np.flatnonzero(last)
    tails = table.take(ends)
    acts[ends] = ~np.all([tails.blank(name) for name in columns.action], axis=0)
    offsets = offsets_of(episode[acts], len(steps.names))
    if (empty := first(np.diff(offsets) == 0)) is not None:
        raise table.error(ends[empty], f"episode {steps.names[empty]} has no action: remove it")
    levels = _levels(table, columns)
    states, state_names = _matrix(table, columns.state, levels, acts)
    actions, action_names = _matrix(table, columns.action, levels, acts)
    final = np.full((len(ends), len(state_names)), np.nan)
    final[~acts[ends]] = _matrix(tails, columns.state, levels, ~acts[ends])[0]
    if columns.next_state:
        stated = acts[ends] & ~np.all([tails.blank(name) for name in columns.next_state], axis=0)
        pairs = zip(columns.state, columns.next_state, strict=True)
        following = {after: levels[name] for name, after in pairs if name in levels}
        final[stated] = _matrix(tails, columns.next_state, following, stated)[0]
    own = [name for name in columns.indicators if name not in (*columns.state, *columns.action)]
    own = list(dict.fromkeys([*columns.features, *own]))
    features, feature_names = _matrix(table, own, levels, acts) if own else (None, ())

    def in_any_row(said: Bools) -> Bools:
        return np.bincount(episode, said) > 0

    failed = labelled = np.zeros(len(ends), dtype=bool)
    if columns.outcome:
        failed = in_any_row(table.failed(columns.outcome, episode))
        labelled = in_any_row(~table.blank(columns.outcome))
    tasks = table.episode_labels("task", episode)
    operators = table.episode_labels("operator" if "operator" in table else "demonstrator", episode)
    return Episodes(
        steps.names,
        offsets,
        states,
        actions,
        state_names,
        action_names,
        final,
        labelled & ~failed,
        failed,
        in_any_row(table.flags(columns.terminated)) if columns.terminated else None,
        tuple(tasks) if tasks else None,
        tuple(operators) if operators else None,
        features=features,
        feature_names=feature_names,
        source=table.name,
    )


def _levels(table: InputTable, columns: LogColumns) -> dict[str, list[str]]:
    """The values of each column that holds labels and not numbers."""
    levels = {}
    for name in dict.fromkeys(
        [*columns.state, *columns.action, *columns.features, *columns.indicators]
    ):
        text = table[name].dtype == pl.String and not np.isfinite(table.parsed(name)).any()
        if text or name in columns.indicators:
            table.refuse_lookalikes(name)
            levels[name] = list(map(str, table.labels(name)))
            if len(levels[name]) > MAX_LEVELS:
                raise InputError(
                    f"{table.name}: {name} has {len(levels[name]):,} different labels, past the "
                    f"limit of {MAX_LEVELS}: give numbers, or leave the column out"
                )
    return levels


def _matrix(
    table: InputTable, names: Sequence[str], levels: dict[str, list[str]], rows: Bools
) -> tuple[Frames, tuple[str, ...]]:
    """These rows of these columns, with an indicator for each label of a column in `levels`."""
    titles = [
        title
        for name in names
        for title in ([f"{name}={level}" for level in levels[name]] if name in levels else [name])
    ]
    single = all(name in levels or table[name].dtype == pl.Float32 for name in names)
    dtype = pl.Float32 if single else pl.Float64
    parts = []
    for name in names:
        if name in levels:
            index = table.indices(name, levels[name], optional=True)
            table.refuse(rows & (index < 0), name, "fill it in")
            parts += [pl.Series(index == level) for level in range(len(levels[name]))]
        elif table[name].dtype.is_numeric():
            finite = table[name].is_finite().fill_null(False).to_numpy()
            table.refuse(rows & ~finite, name, "give a finite number")
            parts.append(table[name])
        else:
            parts.append(pl.Series(table.numbers(name, rows)))
    frame = pl.DataFrame({str(i): part.cast(dtype) for i, part in enumerate(parts)})
    return (frame if rows.all() else frame.filter(rows)).to_numpy(order="c"), tuple(titles)
