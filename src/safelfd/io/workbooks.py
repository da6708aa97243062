"""The table in a workbook: Excel's formats and OpenDocument's, through Calamine."""

from collections.abc import Sequence
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io.delimited import TITLE_LINES, Header, RawTable, check_size, stripped
from safelfd.io.files import read_bytes


def workbook_cells(name: str, wanted: Sequence[str]) -> RawTable:
    """The cells of the one visible sheet whose header has the most wanted columns."""
    try:
        book = fastexcel.read_excel(read_bytes(name))
        sheets = {title: _load(book, title, "string") for title in book.sheet_names}
        texts = {
            t: _texts(name, s) for t, s in sheets.items() if s.visible == "visible" and s.width
        }
        if not texts:
            raise InputError(f"{name} is empty: give a header ({', '.join(wanted)}) and some rows")
        headers = {title: _header(frame, wanted) for title, frame in texts.items()}
        found = {title: header.fit(wanted)[0] for title, header in headers.items()}
        title, *rivals = (title for title in found if found[title] == max(found.values()))
        if rivals and found[title]:
            raise InputError(
                f"{name} has such a table on both {title!r} and {rivals[0]!r}: join them on one "
                "sheet, or save the one that you mean as a file of its own"
            )
        # Only a cell that holds a number, and not text that spells one, can be read as a flag.
        numbers, flags = (pl.DataFrame(_load(book, title, kind)) for kind in ("float", "boolean"))
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{name} is not a workbook ({reason}): save it again") from None
    if others := [other for other, sheet in sheets.items() if other != title and sheet.width]:
        warn(f"{name}: sheet {title!r} was read, and not {', '.join(map(repr, others))}")
    cells, line, _ = headers[title]
    columns = list(map(_column, texts[title][line:], numbers[line:], flags[line:]))
    return RawTable(cells, columns, np.arange(line, numbers.height) + 1)


def _column(text: pl.Series, number: pl.Series, flag: pl.Series) -> pl.Series:
    """Numbers if all its cells are, otherwise text. Calamine's own text keeps nine decimals."""
    numeric = flag.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    whole = (number == (integer := number.cast(pl.Int64, strict=False))).fill_null(False)
    if numeric.any() and (numeric | text.is_null()).all():
        return integer if (whole | ~numeric).all() else number
    return number.cast(pl.String).zip_with(numeric & ~whole, stripped(text))


def _load(book: Any, title: str, kind: str) -> Any:
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)


def _texts(name: str, sheet: Any) -> pl.DataFrame:
    """Every cell as text. A failed formula would otherwise look like an empty cell."""
    check_size(name, sheet.height, sheet.width)
    batch, failed = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    for error in failed.errors if failed else ():
        row, column = error.offset_position
        columns[column][row] = "#N/A" if "(NA)" in error.detail else "#ERROR!"
    return pl.DataFrame(columns)


def _header(texts: pl.DataFrame, wanted: Sequence[str]) -> Header:
    rows = enumerate(texts.head(TITLE_LINES).fill_null("").rows(), 1)
    return max((Header([*row], line) for line, row in rows), key=lambda row: row.fit(wanted))
