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

from safelfd.errors import InputError, collecting_notes
from safelfd.io import files
from safelfd.io.columns import COUNTS
from safelfd.io.delimited import Header, find_header
from safelfd.io.demos import read_demos, write_demos
from safelfd.io.files import atomic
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


class DemoLog:
    """A file of demonstrations, which need not exist yet. The run in progress is kept beside it."""

    def __init__(self, path: Path, mdp: MDP) -> None:
        files.check_table_name(path)
        files.check_writable(path)
        kind, compression = files.format_of(path)
        if compression or kind in (*files.ARROW, *files.JSON_LINES, ".json"):
            raise InputError(f"{path}: runs are added only to CSV, TSV or Parquet: end it in .csv")
        self.path, self.mdp = path, mdp
        self.draft_path = path.with_name(f"{path.name}.unfinished")
        self._existed = path.exists()
        self._parquet = kind in files.PARQUET
        self._changes: deque[_Change] = deque(maxlen=_UNDOS)

    def read(self) -> Demos | None:
        """What the file holds now, or None if it has no rows."""
        content = self._bytes()
        if not content.strip() or (not self._parquet and _is_header(self.path, content)):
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
        return files.read_bytes(self.path) if self.path.exists() else b""

    def _extend(self, before: bytes, known: Demos | None, run: Demos) -> _Change:
        rows = _rows(run, _new_name(known))
        after = self._with_frame(before, rows) if self._parquet else self._with_text(before, rows)
        with atomic(self.path) as temporary, collecting_notes():  # `read` has given the notes.
            _write(temporary, after)
            if _content(read_demos(temporary, self.mdp)) != _content(known + run if known else run):
                raise InputError(f"{self.path} would not read back whole: teach into a new file")
        return _Change(before, known, run, after)

    def _with_text(self, before: bytes, rows: list[Row]) -> bytes:
        fresh = _HEADER.replace(",", "\t") if self.path.suffix.lower() == ".tsv" else _HEADER
        text = before.decode("utf-8-sig") if before.strip() else fresh
        header, line, separator = _header(self.path, text.encode())
        lines = io.StringIO(text, newline="").readlines()
        ending = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"
        if not text.endswith(("\r", "\n")):
            lines[-1] += ending
        if _needs_outcome(header, rows):
            _add_column(
                lines, line - 1 - "".join(header).count("\n"), separator, len(header), "outcome"
            )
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


def _header(path: Path, content: bytes) -> Header:
    return find_header(str(path), files.newlines(content), ("state", "action"))


def _is_header(path: Path, content: bytes) -> bool:
    """Whether the file is a header of demonstrations with no rows."""
    cells, line, _ = _header(path, content)
    rest = b"".join(files.newlines(content).split(b"\n", line)[line:])
    return {"state", "action"} <= set(map(column_key, cells)) and not rest.strip(b' \t\n,;|"')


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
    once = dict.fromkeys(COUNTS, 1)
    keyed = [{column_key(name): cell for name, cell in (row | once).items()} for row in rows]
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
