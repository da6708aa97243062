"""The one reader and writer of tables: text, workbooks, Parquet, Arrow, JSON, and frames."""

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io import files, spelling
from safelfd.io.columns import InputTable
from safelfd.io.delimited import RawTable, check_size, split
from safelfd.io.files import ARROW, JSON_LINES, PARQUET, WORKBOOKS, PathLike
from safelfd.io.forks import check_polars
from safelfd.io.frames import frame_cells
from safelfd.io.numerals import decimal_marks
from safelfd.model.arrays import Ints, Label

__all__ = ["InputTable", "Source", "label_column", "read_table", "write_table"]

#: A path, a pandas, Polars or Arrow frame, or a mapping from column names to arrays.
Source = Any

_ROW_NUMBERS = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__)?")
_FORMATS = {
    **dict.fromkeys(PARQUET, "a Parquet"),
    **dict.fromkeys(ARROW, "an Arrow"),
    **dict.fromkeys(JSON_LINES, "a JSON Lines"),
    ".json": "a JSON",
}

# Times are only ever subtracted, so their zone plays no part. Polars panics at one such as +05:30.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    name: str = "the table",
    *,
    hints: Sequence[str] = (),
) -> InputTable:
    """Read a table that has the `required` columns and at least one row.

    Titles, empty rows, repeats of the header and a column of row numbers are left out. A column
    that is nearly one of the `optional` ones is refused rather than ignored. `name` stands for a
    frame in errors, and `hints` are further columns that help to find the header.
    """
    check_polars()
    if isinstance(source, InputTable):
        source.check_columns(required, optional)
        return source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        cells = _file_cells(name, [*required, *hints])
    else:
        cells = frame_cells(name, source)
    frame = pl.DataFrame(_named(name, cells, [*required, *hints]))
    table = InputTable(name, frame, cells.lines, cells.separator, decimal_marks(frame.head(100)))
    table.check_columns(required, optional)
    if not table.frame.width:
        raise InputError(f"{name} has no header: name its columns in the first line")
    skipped = (
        table.frame.select(pl.all_horizontal(pl.all().is_null()))
        .to_series()
        .to_numpy(writable=True)
    )
    if len(again := _repeats_of_header(table.frame)):
        warn(f"{table.locate(again[0])}: the header is repeated; every such row was left out")
        skipped[again] = True
    if skipped.all():
        raise InputError(f"{name} has a header but no rows: add at least one")
    return table.take(np.flatnonzero(~skipped)) if skipped.any() else table


def label_column(labels: Sequence[Label], index: Ints) -> pl.Series:
    """The labels at these positions, for `write_table`. Position −1 is an empty cell."""
    check_polars()
    if all(label is None or (type(label) is int and abs(label) < 10**15) for label in labels):
        return pl.Series([*labels, None], dtype=pl.Int64).gather(index)
    texts = [None if label is None else str(label) for label in labels]
    return pl.Series([*texts, None], dtype=pl.String).gather(index)


def write_table(columns: Mapping[str, Any], path: PathLike) -> None:
    """Write in the format of the path's suffixes, or CSV. Text stays text in a spreadsheet."""
    files.check_table_name(path)
    check_polars()
    frame, (kind, compression) = pl.DataFrame(dict(columns)), files.format_of(path)
    opener = files.COMPRESSED.get(compression, open)
    with files.atomic(path) as temporary, opener(temporary, "wb") as file:
        # Given a compressing file, Polars would write past it, straight to its descriptor.
        sink = io.BytesIO() if compression else file
        if kind in PARQUET:
            frame.write_parquet(sink)
        elif kind in ARROW:
            (frame.write_ipc_stream if kind == ".arrows" else frame.write_ipc)(sink)
        elif kind in _FORMATS:
            (frame.write_json if kind == ".json" else frame.write_ndjson)(sink)
        else:
            frame = pl.DataFrame({spelling.guarded(c.name): _guarded(c) for c in frame})
            frame.write_csv(sink, separator="\t" if kind == ".tsv" else ",")
        if compression:
            file.write(sink.getvalue())


def _guarded(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    texts = column.drop_nulls().unique().to_list()
    changed = {text: safe for text in texts if (safe := spelling.guarded(text)) != text}
    return column.replace(changed) if changed else column


def _file_cells(name: str, wanted: Sequence[str]) -> RawTable:
    kind = files.format_of(name)[0]
    if kind in WORKBOOKS:
        from safelfd.io.workbooks import workbook_cells

        return workbook_cells(name, wanted)
    if kind not in _FORMATS:
        return split(name, files.read_lines(name), wanted)
    content = files.read_bytes(name) if kind in PARQUET + ARROW else files.read_lines(name)
    if not content or content.isspace():
        raise InputError(f"{name} is empty: give it at least one row")
    try:
        scan = _scan(kind, content)
        check_size(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return frame_cells(name, scan)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if kind not in PARQUET + ARROW:
            _check_json(name, files.decoded(name, content))
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is not {_FORMATS[kind]} file ({reason}): save it again") from None


def _check_json(name: str, text: str) -> None:
    """Name the line of a syntax error, which Polars does not."""
    decoder, token, end = json.JSONDecoder(object_hook=len), re.compile(r"\S"), 0  # Keeps no rows.
    try:
        while found := token.search(text, end):
            end = decoder.raw_decode(text, found.start())[1]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None


def _scan(kind: str, content: bytes) -> pl.LazyFrame:
    if kind in PARQUET:
        return pl.scan_parquet(content)
    if kind in ARROW:  # Arrow's streams, as Hugging Face saves them, are named like its files.
        is_file = content.startswith(b"ARROW1")
        return pl.scan_ipc(content) if is_file else pl.read_ipc_stream(content).lazy()
    # Python writes NaN and Infinity, which JSON lacks.
    if b"NaN" in content or b"Infinity" in content:
        content = re.sub(rb'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda m: m[1] or b"null", content)
    read = pl.read_json if content[:99].lstrip().startswith(b"[") else pl.read_ndjson
    return read(content, infer_schema_length=None).lazy()


def _named(name: str, cells: RawTable, required: Sequence[str]) -> dict[str, pl.Series]:
    """The columns by their titles, without those that only number the rows."""
    named: dict[str, pl.Series] = {}
    for number, (text, column) in enumerate(zip(cells.header, cells.columns, strict=True), 1):
        title = re.sub(r"\s*\n\s*", " ", spelling.tidy(text))
        if title in named:
            raise InputError(f"{name} has two columns named {title!r}: rename or remove one")
        if not title and named and column.null_count() < len(column):
            raise InputError(
                f"{name}: column {number} has values but no name in the header: add it"
            )
        if not (_ROW_NUMBERS.fullmatch(title) or (title == "index" and number == 1)) or (
            title in required
        ):
            named[title] = column
    return named


def _repeats_of_header(frame: pl.DataFrame) -> Ints:
    """Rows that repeat the header, as where files were joined end to end."""
    if frame.width < 2 or set(frame.dtypes) != {pl.String}:
        return np.zeros(0, dtype=np.int64)
    plain = [c for c in frame if c.name.isascii() and " " not in c.name] or frame.get_columns()
    rows = (plain[-1] == plain[-1].name).arg_true()
    for column in frame if len(rows) else ():
        texts = column.gather(rows)
        key = spelling.column_key(column.name)
        alike = [text for text in texts.drop_nulls().unique() if spelling.column_key(text) == key]
        rows = rows.filter(texts.is_in(alike).fill_null(False))
    return rows.to_numpy().astype(np.int64)
