"""Splitting comma-, semicolon- or tab-separated text into cells, keeping each row's line number."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.files import decoded
from safelfd.io.spelling import column_key, unguarded
from safelfd.model.arrays import Ints, first

MAX_COLUMNS = 10_000
MAX_TABLE_CELLS = 100_000_000
#: The header is looked for in this many lines.
TITLE_LINES = 50


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table before its header is checked. `lines` numbers the rows as the user would."""

    header: list[str]
    columns: list[pl.Series]
    lines: Ints
    separator: str = ""


class Header(NamedTuple):
    """A row that may be the header. It ends on `line`, counted from 1."""

    cells: list[str]
    line: int
    separator: str = ""

    def fit(self, wanted: Sequence[str]) -> tuple[int, int, int]:
        """Greatest for the first row with the most wanted columns, or else for the fullest."""
        found = len(set(map(column_key, wanted)).intersection(map(column_key, self.cells)))
        if found:
            return found, -self.line, len(self.cells)
        return 0, sum(map(bool, self.cells)), -self.line


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table past the limits."""
    if columns > MAX_COLUMNS or rows * columns > MAX_TABLE_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns, past the limit of "
            f"{MAX_COLUMNS:,} columns or {MAX_TABLE_CELLS:,} cells: keep only those that you need"
        )


def find_header(name: str, text: bytes, wanted: Sequence[str]) -> Header:
    """The header, and with it the separator."""
    top = decoded(name, b"".join(islice(io.BytesIO(text), TITLE_LINES))).split("\n")

    def candidates() -> Iterator[Header]:
        for start, line in enumerate(top):
            for separator in (mark for mark in ",;\t|" if mark == "," or mark in line):
                rest = (f"{later}\n" for later in top[start:])
                reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
                yield Header(next(reader), start + reader.line_num, separator)

    try:
        return max(candidates(), key=lambda header: header.fit(wanted))
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}): save it as CSV or Parquet") from None


def split(name: str, text: bytes, wanted: Sequence[str]) -> RawTable:
    """The cells under the header. Lines of `text` end in a newline alone."""
    if not text or text.isspace():
        raise InputError(f"{name} is empty: give a header ({', '.join(wanted)}) and some rows")
    header, line, separator = find_header(name, text, wanted)
    check_size(name, text.count(b"\n"), len(header))
    if not text.isascii():
        decoded(name, text)
    spare = separator.join(map(str, range(len(header) + 1)))  # For a separator that ends each row.
    begin = sum(map(len, islice(io.BytesIO(text), line)))
    end = len(text) - len(fence[0]) if (fence := re.search(rb"\n```\s*$", text[-99:])) else None
    text = b"\n".join([spare.encode(), memoryview(text)[begin:end]])
    quoted = b'"' in text
    if quoted and f'{separator} "'.encode() in text:
        text = re.sub(rf'("[^"]*")|(?<=[{separator}]) +(?=")'.encode(), rb"\1", text)
    try:
        columns = pl.read_csv(text, separator=separator, infer_schema=False).get_columns()
    except pl.exceptions.PolarsError:
        raise _malformed(name, text.decode(), line, separator, len(header)) from None
    lines = np.arange(len(columns[0])) + line + 1
    if quoted:
        breaks = sum(c.str.count_matches("\n", literal=True).fill_null(0) for c in columns)
        lines[1:] += np.cumsum(np.asarray(breaks), dtype=np.int64)[:-1]
    if quoted or b" " in text or (separator != "\t" and b"\t" in text) or not text.isascii():
        for number, column in enumerate(columns):  # In place, so that only one is held twice.
            columns[number] = stripped(column)
    if (row := first(columns.pop().is_not_null().to_numpy())) is not None:
        raise _too_wide(name, lines[row], separator, len(header))
    return RawTable([unguarded(cell) for cell in header], columns, lines, separator)


def stripped(texts: pl.Series) -> pl.Series:
    """Without the spaces around each cell, and with null for an empty one."""
    return texts.str.strip_chars().replace("", None)


def _too_wide(name: str, line: int, separator: str, width: int) -> InputError:
    return InputError(
        f"{name}, line {line}: there are more cells than the header's {width}: remove the extra "
        f"ones, or put quotes around a value that holds {separator!r}, such as a decimal comma"
    )


def _malformed(name: str, body: str, header_line: int, separator: str, width: int) -> InputError:
    """Polars does not say where it stopped, so look for the line."""
    reader, line = csv.reader(io.StringIO(body), delimiter=separator, strict=True), header_line
    suspect = None
    try:
        for cells in reader:
            if len(cells) > width + 1:
                return _too_wide(name, line, separator, width)
            if suspect is None and any('"' in cell for cell in cells):
                suspect = line
            line = header_line + reader.line_num
    except csv.Error:
        suspect = line
    return InputError(
        f"{name}, line {suspect or header_line}: a quotation mark is not closed: remove it, or "
        'write it as "" inside a quoted cell'
    )
