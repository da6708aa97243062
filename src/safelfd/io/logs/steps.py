"""Finding a log's columns, and putting its rows in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.tables import Source, Table, read_table
from safelfd.io.trajectories import steps_source
from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.labels import Labels

Names = str | Sequence[str]
_SINGLE = "episode", "step", "terminated", "truncated", "outcome"
_SEVERAL = "state", "action", "next_state", "features", "indicators"
_ISO = "2024-03-31 14:05:00"


@dataclass(frozen=True)
class LogColumns:
    """Which of the log's columns hold what. A role that is not named uses the column of its name.

    Attributes:
        state, action: one column or several; `*` matches any text, as in "joint_*".
        episode: without it, episodes end where `terminated` or `truncated` is true.
        step: a number or an ISO date that orders an episode's rows; by default the file's order.
        next_state: as many columns as `state`; by default the episode's next row.
        terminated: true where the episode ended by itself, and was not merely cut short.
        outcome: success or failure.
        features: what the reward depends on. Text gives one indicator for each value.
        indicators: columns that give one indicator for each value, even if those are numbers.
    """

    state: Names = ()
    action: Names = ()
    episode: str | None = None
    step: str | None = None
    next_state: Names = ()
    terminated: str | None = None
    truncated: str | None = None
    outcome: str | None = None
    features: Names = ()
    indicators: Names = ()


@dataclass(frozen=True, eq=False)
class Steps:
    """A log sorted by episode and time, with `columns` spelt as in its header.

    `follows[i]` says that row i + 1 is the very next step of the same episode. `names` is None if
    the rows are loose transitions.
    """

    table: Table
    columns: LogColumns
    episode: Ints
    names: Labels | None
    step: Ints
    follows: Bools

    @property
    def last(self) -> Bools:
        """Each episode's last row."""
        return np.append(np.diff(self.episode) > 0, True)


def read_steps(log: Source, columns: LogColumns) -> Steps:
    """Read a log, whatever the order of its rows."""
    given = {role: _listed(value) for role, value in vars(columns).items()}
    named = [name for names in given.values() for name in names if "*" not in name]
    hints = [role for role in ("state", "action", "episode") if not given[role]]
    optional = [role for role in _SINGLE if not given[role]]
    table = read_table(steps_source(log), named, name="the log", hints=hints)
    columns = _resolved(table, given)
    used = [name for value in vars(columns).values() for name in _listed(value)]
    table.check_columns(used, optional)
    table = replace(table, frame=table.frame.select(table[name] for name in dict.fromkeys(used)))
    episode, names = _episodes(table, columns)
    time = _times(table, columns.step) if columns.step and names else None
    order = np.argsort(episode, kind="stable") if time is None else np.lexsort((time, episode))
    if (np.diff(order) != 1).any():
        table, episode = table.take(order), episode[order]
    same = np.diff(episode) == 0
    step = np.arange(len(table)) - np.searchsorted(episode, episode)
    if time is not None and same.any():
        assert columns.step
        wait = np.diff(time := time[order])
        table.refuse(np.append(False, same & (wait == 0)), columns.step, "its episode has it twice")
        unit = wait[same].min()
        # A regular clock shows where rows are missing; an irregular one only gives the order.
        if not (wait[same] % unit).any() and (wait[same] == unit).mean() >= 0.5:
            step = np.rint((time - time[np.searchsorted(episode, episode)]) / unit).astype(np.int64)
    return Steps(
        table, columns, episode, names, step, np.append(same & (np.diff(step) == 1), False)
    )


def _listed(value: Names | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _resolved(table: Table, given: dict[str, list[str]]) -> LogColumns:
    def matching(pattern: str) -> list[str]:
        return [name for name in table.others() if fnmatchcase(name.lower(), pattern.lower())]

    def spelt(name: str) -> list[str]:
        return ("*" in name and name not in table and matching(name)) or [table[name].name]

    found = {role: [c for name in names for c in spelt(name)] for role, names in given.items()}
    for role in (*_SINGLE, "state", "action"):
        found[role] = found[role] or (spelt(role) if role in table else [])
    for role in ("state", "action"):
        found[role] = list(dict.fromkeys(found[role] or matching(f"{role}_*")))
        if not found[role]:
            raise InputError(
                f"{table.name} has no column {role!r}: name the {role}'s columns (--{role}) "
                f"among {Labels(table.others()).preview(20)}"
            )
    following = [f"next_{name}" for name in found["state"]]
    if not found["next_state"] and all(name in table for name in following):
        found["next_state"] = [table[name].name for name in following]
    if not found["next_state"] and len(following) == 1 and "state" not in table:
        found["next_state"] = spelt("next_state") if "next_state" in table else []
    if len(found["next_state"]) not in (0, len(following)):
        raise InputError(f"the state is {found['state']}: name a next-state column for each")
    single = {role: found[role][0] for role in _SINGLE if found[role]}
    return LogColumns(**single, **{role: tuple(found[role]) for role in _SEVERAL})  # type: ignore[arg-type]


def _episodes(table: Table, columns: LogColumns) -> tuple[Ints, Labels | None]:
    if columns.episode:
        return table.episodes(columns.episode)
    if columns.terminated and columns.truncated:
        ends = table.flags(columns.terminated) | table.flags(columns.truncated)
        episode: Ints = np.cumsum(ends) - ends
        return episode, Labels(range(episode[-1] + 1))
    if columns.next_state:
        return np.arange(len(table)), None
    raise InputError(
        f"{table.name} does not say where episodes end: name the column that tells them apart "
        "(--episode), the next state (--next-state), or both --terminated and --truncated"
    )


def _times(table: Table, column: str) -> Floats:
    series = table[column]
    if series.dtype == pl.String and series.str.contains(r"^\d{4}-\d\d-\d\d").any():
        try:
            series = series.str.to_datetime(strict=False, time_zone="UTC")
        except pl.exceptions.PolarsError:
            series = series.clear(len(series)).cast(pl.Date)
    if not series.dtype.is_temporal():
        times = table.parsed(column)
        table.refuse(~np.isfinite(times), column, f"give a finite number, or a time like {_ISO}")
        return times
    table.refuse(series.is_null().to_numpy(), column, f"write every time like {_ISO}")
    ticks = series.to_physical().to_numpy()
    return (ticks - ticks.min()).astype(np.float64)
