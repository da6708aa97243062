"""Splitting comma-, semicolon- or tab-separated text into cells, keeping each row's line number."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.spelling import column_key, unguarded
from safelfd.model.arrays import Ints, first

MAX_COLUMNS = 10_000
MAX_TABLE_CELLS = 100_000_000
_TITLE_LINES = 50


@dataclass(frozen=True, eq=False)
class Cells:
    """A table before its header is checked. `lines` numbers the rows as the user would."""

    header: list[str]
    columns: list[pl.Series]
    lines: Ints
    separator: str = ""
    decimal_comma: bool = False


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table past the limits."""
    if columns > MAX_COLUMNS or rows * columns > MAX_TABLE_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns, past the limit of "
            f"{MAX_COLUMNS:,} columns or {MAX_TABLE_CELLS:,} cells: keep only those that you need"
        )


def split(name: str, text: str, wanted: Sequence[str]) -> Cells:
    """The cells under the header, which is the first line that has the most wanted columns."""
    if not text or text.isspace():
        raise InputError(f"{name} is empty: give a header ({', '.join(wanted)}) and some rows")
    *top, rest = text.split("\n", _TITLE_LINES)
    top, rest = (top, rest) if len(top) == _TITLE_LINES else ([*top, rest], "")
    line, separator, header = _header(name, top, wanted)
    check_size(name, text.count("\n"), len(header))
    spare = separator.join(map(str, range(len(header) + 1)))  # For a separator that ends each row.
    body = "\n".join([spare, *top[line:], rest])
    quoted = '"' in body
    if quoted and f'{separator} "' in body:
        body = re.sub(rf'("[^"]*")|(?<={separator}) +(?=")', r"\1", body)
    try:
        frame = pl.read_csv(body.encode(), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        raise _malformed(name, body, line, separator, len(header)) from None
    lines = np.arange(frame.height) + line + 1
    if quoted:
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
        lines[1:] += breaks.to_series().cum_sum().to_numpy()[:-1]
    *columns, beyond = frame.select(pl.all().str.strip_chars().replace("", None))
    if (row := first(beyond.is_not_null().to_numpy())) is not None:
        raise _too_wide(name, lines[row], separator, len(header))
    decimal_comma = separator == ";" and any(c.str.contains(r"^-?\d+,\d+$").any() for c in columns)
    return Cells([unguarded(cell) for cell in header], columns, lines, separator, decimal_comma)


def _header(name: str, top: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    keys = set(map(column_key, wanted))

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        line, _, cells = candidate
        found = len(keys.intersection(map(column_key, cells)))
        return (found, -line, len(cells)) if found else (0, sum(map(bool, cells)), -line)

    try:
        candidates = [
            (line, separator, next(csv.reader([text], delimiter=separator, skipinitialspace=True)))
            for line, text in enumerate(top, 1)
            for separator in ",;\t"
            if separator == "," or separator in text
        ]
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}): save it as CSV or Parquet") from None
    return max(candidates, key=fit)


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
