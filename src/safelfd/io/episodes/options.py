"""Opening a source under the user's options: which episodes, and which columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from safelfd.errors import warn
from safelfd.io.episodes.recording import Recording
from safelfd.io.episodes.selection import Selection
from safelfd.io.episodes.sources import Request, open_source
from safelfd.io.logs.steps import LogColumns
from safelfd.io.tables import Source

_OBSERVATION = re.compile(r"(obs|observations?)[./]")


def open_log(
    source: Source, columns: LogColumns, selection: Selection
) -> tuple[Source, LogColumns]:
    """The selected episodes and their columns, both as `read_steps` takes them."""
    given = columns.by_role()

    def wanted(key: str, own: Sequence[str]) -> bool:
        """A wide observation that the user did not name is never loaded."""
        named = (n == key or _matching(n, r, own) for r, names in given.items() for n in names)
        return not (given["state"] and own[0].startswith("state_")) or any(named)

    hints = (*columns.named(), "state", "action")
    log = open_source(source, Request(selection, columns.episode or "episode", hints, wanted))
    if not isinstance(log, Recording):
        return log, columns
    header = log.frame.columns
    found = {
        role: [c for n in names for c in log.groups.get(n) or _matching(n, role, header) or [n]]
        for role, names in given.items()
    }
    if log.format != "table" and not (found["state"] or _matching("state*", "", header)):
        warn(f"{log.name} has no observation that is not an image: its actions stand for the state")
        found["state"] = _matching("action*", "", header)
    own = {
        r: n[0] if isinstance(vars(columns)[r], str) and len(n) == 1 else n
        for r, n in found.items()
    }
    return log, replace(columns, **{role: own[role] for role in found if found[role]})  # type: ignore[arg-type]


def _matching(name: str, role: str, header: Sequence[str]) -> list[str]:
    """The columns meant by the name of a column, joint or observation, or by a pattern."""
    bare = _OBSERVATION.sub("", name, count=1).lower().replace("[", "[[]")
    prefix = "action_" if role == "action" else "state_"
    for pattern in bare, prefix + bare, f"{bare}_[0-9]*", f"{prefix}{bare}_[0-9]*":
        found = [column for column in header if fnmatchcase(column.lower(), pattern)]
        if found := [column for column in found if column.startswith(role + "_")] or found:
            return found
    return []
