"""Adding episodes to a person's own file of demonstrations.

New rows follow the file's columns, separator and line ends, and its own rows keep their bytes. The
result replaces the file only after it has been read back.
"""

import codecs
import csv
import io
import os
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.delimited import split
from safelfd.io.demos import read_demos, write_demos
from safelfd.io.files import PARQUET, atomic, check_table_name, check_writable, read_text, reading
from safelfd.io.spelling import column_key, guarded
from safelfd.model.arrays import Label
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP

Row = dict[str, Label]
_HEADER = "episode,step,state,action,next_state,outcome\n"
_UNDOS = 8


class _Change(NamedTuple):
    before: bytes
    known: Demos | None
    run: Demos
    after: bytes


class _Layout(NamedTuple):
    header: list[str]
    separator: str
    header_line: int
    empty: bool


class DemoLog:
    """A file of demonstrations, which need not exist yet. The run in progress is kept beside it."""

    def __init__(self, path: Path, mdp: MDP) -> None:
        check_table_name(path)
        check_writable(path)
        self.path, self.mdp = path, mdp
        self.draft_path = path.with_name(f"{path.name}.unfinished")
        self._existed = path.exists()
        self._parquet = path.suffix.lower() in PARQUET
        self._changes: deque[_Change] = deque(maxlen=_UNDOS)

    def read(self) -> Demos | None:
        """What the file holds now, or None if it has no rows."""
        if not self._bytes().strip():
            return None
        if not self._parquet and _layout(self.path, read_text(self.path)).empty:
            return None
        return read_demos(self.path, self.mdp)

    def append(self, run: Demos) -> None:
        """Add one episode under a new name."""
        self._changes.append(self._extend(self._bytes(), self.read(), run))

    def amend(self, failed: bool) -> bool:
        """Mark the latest appended episode as failed, or else remove it.

        Returns False, and changes nothing, if there is none or the file was edited since.
        """
        if not self._changes or self._bytes() != self._changes[-1].after:
            return False
        before, known, run, _ = self._changes.pop()
        if failed:
            run = replace(run, failed=np.ones_like(run.failed))
            self._changes.append(self._extend(before, known, run))
        elif before or self._existed:
            with atomic(self.path) as temporary:
                _write(temporary, before)
        else:
            self.path.resolve().unlink()
        return True

    def draft(self) -> Demos | None:
        """The run that was left unfinished."""
        return read_demos(self.draft_path, self.mdp) if self.draft_path.exists() else None

    def keep_draft(self, run: Demos | None) -> None:
        """Record the run in progress, or that there is none."""
        if run:
            write_demos(run, self.draft_path)
        else:
            self.draft_path.unlink(missing_ok=True)

    def _bytes(self) -> bytes:
        if not self.path.exists():
            return b""
        with reading(self.path) as file:
            return file.read_bytes()

    def _extend(self, before: bytes, known: Demos | None, run: Demos) -> _Change:
        rows = _rows(run, _new_name(known))
        after = self._with_frame(before, rows) if self._parquet else self._with_text(before, rows)
        with atomic(self.path) as temporary:
            _write(temporary, after)
            if _content(read_demos(temporary, self.mdp)) != _content(known + run if known else run):
                raise InputError(f"{self.path} would not read back whole: teach into a new file")
        return _Change(before, known, run, after)

    def _with_text(self, before: bytes, rows: list[Row]) -> bytes:
        fresh = _HEADER.replace(",", "\t") if self.path.suffix.lower() == ".tsv" else _HEADER
        text = before.decode("utf-8-sig") if before.strip() else fresh
        header, separator, line, _ = _layout(self.path, io.StringIO(text, newline=None).read())
        lines = io.StringIO(text, newline="").readlines()
        ending = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"
        if not text.endswith(("\r", "\n")):
            lines[-1] += ending
        if _needs_outcome(header, rows):
            _add_column(lines, line - 1, separator, len(header), "outcome")
            header = [*header, "outcome"]
        added = io.StringIO()
        csv.writer(added, delimiter=separator, lineterminator=ending).writerows(
            ["" if cell is None else guarded(str(cell)) for cell in row]
            for row in _arranged(rows, header)
        )
        mark = codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8)
        return mark + "".join([*lines, added.getvalue()]).encode()

    def _with_frame(self, before: bytes, rows: list[Row]) -> bytes:
        frame = pl.read_parquet(before) if before else pl.DataFrame(rows[:1]).clear()
        if _needs_outcome(frame.columns, rows):
            frame = frame.with_columns(outcome=pl.lit("success"))
        columns = []
        for old, cells in zip(
            frame, zip(*_arranged(rows, frame.columns), strict=True), strict=True
        ):
            new = pl.Series(old.name, cells)
            if column_key(old.name) == "outcome" and (
                old.dtype.is_numeric() or old.dtype == pl.Boolean
            ):
                new = new == "success"
            try:
                columns.append(old.append(new.cast(old.dtype)))
            except pl.exceptions.PolarsError:
                raise InputError(
                    f"{self.path}: column {old.name!r} is of type {old.dtype}, which cannot hold "
                    f"{cells[0]!r}: make it a text column"
                ) from None
        pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()


def _layout(path: Path, text: str) -> _Layout:
    # One more row, so that a header alone still shows where the rows begin.
    cells = split(str(path), text + "\n-", ("state", "action"))
    empty = all(column[:-1].is_null().all() for column in cells.columns)
    keys = set(map(column_key, cells.header))
    return _Layout(
        cells.header,
        cells.separator,
        int(cells.lines[0]) - 1,
        empty and keys >= {"state", "action"},
    )


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _content(demos: Demos) -> list[int]:
    return sorted((2 * demos.decision + demos.failed).tolist())


def _new_name(known: Demos | None) -> Label:
    names = known.names if known else ()
    if all(isinstance(name, int) for name in names):
        return max((int(str(name)) for name in names), default=-1) + 1
    number = len(names) + 1
    while f"taught {number}" in names:
        number += 1
    return f"taught {number}"


def _rows(run: Demos, name: Label) -> list[Row]:
    mdp = run.mdp
    return [
        {
            "episode": name,
            "step": step,
            "state": mdp.states[run.state[step]],
            "action": mdp.actions[run.action[step]],
            "next_state": mdp.states[run.next_state[step]],
            "outcome": "failure" if run.failed[step] else "success",
        }
        for step in range(run.n_steps)
    ]


def _arranged(rows: list[Row], header: list[str]) -> list[list[Label]]:
    """The rows under this header. With no column for next states, a last row holds the last one."""
    keys = list(map(column_key, header))
    if "episode" in keys and column_key("next_state") not in keys:
        rows = [
            *rows,
            rows[-1] | {"step": len(rows), "state": rows[-1]["next_state"], "action": None},
        ]
    keyed = [{column_key(name): cell for name, cell in row.items()} for row in rows]
    return [[row.get(key) for key in keys] for row in keyed]


def _needs_outcome(header: list[str], rows: list[Row]) -> bool:
    return rows[0]["outcome"] == "failure" and "outcome" not in map(column_key, header)


def _add_column(lines: list[str], header: int, separator: str, width: int, title: str) -> None:
    """Give the header one more column, and each row below it an empty cell."""
    reader = csv.reader(lines[header:], delimiter=separator, skipinitialspace=True)
    for number, cells in enumerate(reader):
        if cells:
            last = header + reader.line_num - 1
            body = lines[last].rstrip("\r\n")
            added = separator * (width + 1 - len(cells)) + ("" if number else title)
            lines[last] = body + added + lines[last][len(body) :]
