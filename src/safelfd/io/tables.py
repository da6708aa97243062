"""The one reader and writer of tables: CSV, TSV, Parquet, and pandas or Polars frames."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io import spelling
from safelfd.io.columns import Table
from safelfd.io.delimited import Cells, check_size, split
from safelfd.io.files import (
    PARQUET,
    WORKBOOKS,
    PathLike,
    atomic,
    check_table_name,
    read_text,
    reading,
)
from safelfd.model.arrays import Ints, Label

__all__ = ["Source", "Table", "label_column", "read_table", "write_table"]

#: A path, a pandas or Polars frame, or a mapping from column names to arrays.
Source = Any

_ROW_NUMBERS = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__)?")


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    name: str = "the table",
    *,
    hints: Sequence[str] = (),
) -> Table:
    """Read a table that has the `required` columns and at least one row.

    Titles, empty rows and a column of row numbers are left out. A column that is nearly one of
    the `optional` ones is refused rather than ignored. `name` stands for a frame in errors,
    and `hints` are further columns that help to find the header.
    """
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        cells = _file_cells(name, [*required, *hints])
    else:
        cells = _frame_cells(name, source)
    frame = pl.DataFrame(_named(name, cells, required))
    table = Table(name, frame, cells.lines, cells.separator, cells.decimal_comma)
    table.check_columns(required, optional)
    if not frame.width:
        raise InputError(f"{name} has no header: name its columns in the first line")
    empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
    if empty.all():
        raise InputError(f"{name} has a header but no rows: add at least one")
    return table.take(np.flatnonzero(~empty)) if empty.any() else table


def label_column(labels: Sequence[Label], index: Ints) -> pl.Series:
    """The labels at these positions, for `write_table`. Position −1 is an empty cell."""
    if all(label is None or (type(label) is int and abs(label) < 10**15) for label in labels):
        return pl.Series([*labels, None], dtype=pl.Int64).gather(index)
    texts = [None if label is None else str(label) for label in labels]
    return pl.Series([*texts, None], dtype=pl.String).gather(index)


def write_table(columns: Mapping[str, Any], path: PathLike) -> None:
    """Write Parquet, TSV or CSV, by the suffix. Text stays text in a spreadsheet."""
    check_table_name(path)
    frame, suffix = pl.DataFrame(dict(columns)), Path(path).suffix.lower()
    with atomic(path) as temporary, temporary.open("wb") as file:
        if suffix in PARQUET:
            frame.write_parquet(file)
        else:
            frame = pl.DataFrame({spelling.guarded(c.name): _guarded(c) for c in frame})
            frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",")


def _guarded(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    texts = column.drop_nulls().unique().to_list()
    changed = {text: safe for text in texts if (safe := spelling.guarded(text)) != text}
    return column.replace(changed) if changed else column


def _file_cells(name: str, required: Sequence[str]) -> Cells:
    suffix = Path(name).suffix.lower()
    if suffix in WORKBOOKS:
        raise InputError(f'{name} is a workbook: save its sheet as "CSV UTF-8"')
    if suffix not in PARQUET:
        return split(name, read_text(name), required)
    with reading(name) as path:
        try:
            scan = pl.scan_parquet(path.resolve(), glob=False)
            check_size(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
            return _frame_cells(name, scan.collect())
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{name} is not a Parquet file ({reason}): save it again") from None


def _frame_cells(name: str, source: Any) -> Cells:
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        columns = source.get_columns()
    elif hasattr(source, "reset_index") and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level and level not in source.columns]
        source = source.reset_index(levels) if levels else source
        columns = [_from_pandas(str(title), column) for title, column in source.items()]
    elif isinstance(source, Mapping):
        columns = [pl.Series(str(title), values, strict=False) for title, values in source.items()]
    else:
        raise InputError(f"{name} is a {type(source).__name__}: give a path or a data frame")
    columns = [part for column in columns for part in _unpacked(name, column)]
    if len(set(map(len, columns))) != 1:
        raise InputError(f"{name} needs columns that all have the same length")
    check_size(name, len(columns[0]), len(columns))
    return Cells([c.name for c in columns], list(map(_plain, columns)), np.arange(len(columns[0])))


def _from_pandas(title: str, column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow, and refuses columns of mixed labels."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        return pl.Series(title, column.to_numpy())
    if len(column) and isinstance(column.iloc[0], list | np.ndarray):
        rows = [np.ravel(cell).tolist() if np.ndim(cell) else None for cell in column]
        return pl.Series(title, rows, strict=False)
    codes, values = column.astype(str).where(column.notna()).factorize()
    return pl.Series(title, [*values, None], dtype=pl.String).gather(codes)


def _unpacked(name: str, column: pl.Series) -> list[pl.Series]:
    """A column `x` of vectors of one length as `x_0, x_1, ...`."""
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if not isinstance(column.dtype, pl.List):
        return [column]
    widths = column.list.len().drop_nulls().unique()
    if len(widths) != 1:
        return [column]
    check_size(name, len(column), widths[0])
    return [column.list.get(i).alias(f"{column.name}_{i}") for i in range(widths[0])]


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String).str.strip_chars().replace("", None)
    return column


def _named(name: str, cells: Cells, required: Sequence[str]) -> dict[str, pl.Series]:
    """The columns by their titles, without those that only number the rows."""
    named: dict[str, pl.Series] = {}
    for number, (text, column) in enumerate(zip(cells.header, cells.columns, strict=True), 1):
        title = spelling.tidy(text)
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
