"""Finding a log's columns, and putting its rows in the order of time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from safelfd.errors import InputError
from safelfd.io.episodes.sources import steps_source
from safelfd.io.tables import InputTable, Source, read_table
from safelfd.model.arrays import Bools, Floats, Ints
from safelfd.model.labels import Labels

Names = str | Sequence[str]
_SINGLE = "episode", "step", "terminated", "truncated", "outcome"
_SEVERAL = "state", "action", "next_state", "features", "indicators"
_JITTER = 0.1


@dataclass(frozen=True)
class LogColumns:
    """Which of the log's columns hold what. A role that is not named uses the column of its name.

    Attributes:
        state, action: one column or several; `*` matches any text, as in "joint_*".
        episode: without it, episodes end where `terminated` or `truncated` is true.
        step: a number, date or time that orders an episode's rows; by default the file's order.
        next_state: as many columns as `state`; by default the episode's next row.
        terminated: true where the episode ended by itself, and was not merely cut short.
        truncated: true where the episode was cut short.
        outcome: success or failure.
        features: what the reward depends on. Text gives one indicator for each value.
        indicators: columns that give one indicator for each value, even if those are numbers.

    Examples:
        >>> import safelfd as sl
        >>> sl.LogColumns(state="joint_*", action="command", episode="run").state
        'joint_*'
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

    def by_role(self) -> dict[str, list[str]]:
        """Each role's columns or patterns, as a list."""
        return {r: [v] if isinstance(v, str) else list(v or ()) for r, v in vars(self).items()}

    def named(self) -> list[str]:
        """The columns of every role, without patterns."""
        return [name for names in self.by_role().values() for name in names if "*" not in name]


@dataclass(frozen=True, eq=False)
class Steps:
    """A log sorted by episode and time, with `columns` spelt as in its header.

    `follows[i]` says that row i + 1 is the very next step of the same episode. `names` is None if
    the rows are loose transitions.
    """

    table: InputTable
    columns: LogColumns
    episode: Ints
    names: Labels | None
    step: Ints
    follows: Bools

    @property
    def last(self) -> Bools:
        """Each episode's last row."""
        return np.append(np.diff(self.episode) > 0, True)


def read_steps(log: Source, columns: LogColumns, keep: Sequence[str] = ()) -> Steps:
    """Read a log, whatever the order of its rows.

    The caller will read those of the `keep` columns that the log has. Any other that has no role
    is left out, and named to the user.
    """
    given = columns.by_role()
    hints = [role for role in ("state", "action", "episode") if not given[role]]
    optional = [role for role in _SINGLE if not given[role]]
    table = read_table(steps_source(log), (), name="the log", hints=columns.named() + hints)
    columns = _resolved(table, given)
    used = [name for names in columns.by_role().values() for name in names]
    table.check_columns(used, optional)
    used += [table[name].name for name in keep if name in table]
    table.note_unused(*used, "reward")  # `record` writes it, and it is a feature only if named.
    table = replace(table, frame=table.frame.select(table[name] for name in dict.fromkeys(used)))
    episode, names = _episodes(table, columns)
    time = table.times(columns.step) if columns.step and names else None
    same = np.diff(episode) == 0
    if (np.diff(episode) < 0).any() or (time is not None and (same & (np.diff(time) < 0)).any()):
        order = np.lexsort((episode,) if time is None else (time, episode))
        table, episode = table.take(order), episode[order]
        time, same = None if time is None else time[order], np.diff(episode) == 0
    step = np.arange(len(table)) - np.searchsorted(episode, episode)
    if time is not None and same.any():
        assert columns.step
        twice = np.append(False, same & (np.diff(time) == 0))
        table.refuse(twice, columns.step, "its episode has it twice")
        if (ticks := _ticks(time, episode)) is not None:
            step = ticks
    return Steps(
        table, columns, episode, names, step, np.append(same & (np.diff(step) == 1), False)
    )


def _resolved(table: InputTable, given: dict[str, list[str]]) -> LogColumns:
    def matching(pattern: str) -> list[str]:
        return [name for name in table.others() if fnmatchcase(name.lower(), pattern.lower())]

    def spelt(name: str) -> list[str]:
        if name in table:
            return [table[name].name]
        return matching(name if "*" in name else f"{name}_[0-9]*") or [table[name].name]

    found = {role: [c for name in names for c in spelt(name)] for role, names in given.items()}
    for role in (*_SINGLE, "state", "action"):
        found[role] = found[role] or (spelt(role) if role in table else [])
    for role in ("state", "action"):
        own = matching(f"{role}_*") or matching(f"{role} [0-9]*")
        # A writer may put state_10 before state_2. Named next states pair up by the file's order.
        if not given["next_state"] and all(re.fullmatch(r"\d+", n[len(role) + 1 :]) for n in own):
            own.sort(key=lambda name: int(name[len(role) + 1 :]))
        found[role] = list(dict.fromkeys(found[role] or own))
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


def _episodes(table: InputTable, columns: LogColumns) -> tuple[Ints, Labels | None]:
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


def _ticks(time: Floats, episode: Ints) -> Ints | None:
    """Each row's step on a regular clock, which shows where rows are missing; otherwise None.

    The tick is the median wait. A clock is regular if every wait is within a tenth of a whole
    number of ticks, which allows for rounded decimals, jitter, months and summer time.
    """
    same = np.diff(episode) == 0
    wait = np.diff(time)[same]
    wait /= np.quantile(wait, 0.5, method="lower")
    ticks = np.rint(wait)
    if (np.abs(wait - ticks) > _JITTER * ticks).any() or ticks.sum() > 2**53:
        return None
    total = np.zeros(len(time), dtype=np.int64)
    total[1:][same] = ticks
    return (total := total.cumsum()) - total[np.searchsorted(episode, episode)]
