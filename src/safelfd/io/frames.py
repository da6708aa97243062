"""The cells of a frame in memory: Polars', pandas', Arrow's, or a mapping of columns."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from safelfd.errors import InputError
from safelfd.io.delimited import RawTable, check_size, stripped

_ALIKE = {str}, {bool}, {dict}, {timedelta}
_MISSING = dict.fromkeys(["None", "nan", "<NA>", "NaT"])


def frame_cells(name: str, source: Any) -> RawTable:
    """Flat columns, in which NaN and empty text are null."""
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level and level not in source.columns]
        source = source.reset_index(levels) if levels else source
    if isinstance(source, pl.LazyFrame):
        columns = source.collect().get_columns()
    elif isinstance(source, Mapping) or hasattr(source, "reset_index"):
        columns = [_series(name, str(title), values) for title, values in source.items()]
    elif isinstance(source, pl.DataFrame) or hasattr(source, "__arrow_c_stream__"):
        columns = pl.DataFrame(source).get_columns()
    else:
        raise InputError(f"{name} is a {type(source).__name__}: give a path or a data frame")
    columns = [part for column in columns for part in _flat(name, column)]
    if len(set(map(len, columns))) != 1:
        raise InputError(f"{name} needs columns that all have the same length")
    check_size(name, len(columns[0]), len(columns))
    return RawTable([c.name for c in columns], columns, np.arange(len(columns[0])))


def _series(name: str, title: str, values: Any) -> pl.Series:
    """Polars' own conversion takes a type from the first value, and refuses mixed labels."""
    if isinstance(values, pl.Series):
        return values.alias(title)
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"{name} has {values!r:.60} as its column {title!r}: give a list")
    if getattr(getattr(values, "dtype", None), "tz", None):
        values = getattr(values, "dt", values).tz_convert(None)
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "biufMm":
        array = np.asarray(values)
        if dtype.kind in "Mm" and np.datetime_data(dtype)[0] != "ns":
            array = array.astype(f"{dtype.kind}8[us]")
        elif dtype.kind == "f" and dtype.itemsize not in (4, 8):
            array = array.astype(np.float64)
        return pl.Series(title, array.astype(array.dtype.newbyteorder("="), copy=False))
    vectors = {list, np.ndarray} if hasattr(values, "notna") else {list, np.ndarray, tuple}
    if hasattr(values, "notna"):
        values = values.to_numpy(dtype=object, na_value=None, copy=True)
    kinds = set(map(type, cells := list(values))) - {type(None)}
    if kinds & vectors:
        cells = [np.ravel(cell).tolist() if np.ndim(cell) else None for cell in cells]
    elif _are_doubles(cells, kinds):
        dtype = pl.Int64 if all(issubclass(kind, Integral) for kind in kinds) else pl.Float64
        return pl.Series(title, np.array(cells, dtype=np.float64), nan_to_null=True).cast(dtype)
    elif kinds not in _ALIKE:
        # Text loses nothing, whatever the mixture, and is then read as a file's would be.
        cells = [c if isinstance(c, str) else _MISSING.get(text := str(c), text) for c in cells]
    return pl.Series(title, cells, strict=False)


def _are_doubles(numbers: list[Any], kinds: set[type]) -> bool:
    """Whether doubles would hold these exactly."""
    if not (kinds - {bool} and all(issubclass(kind, Real) for kind in kinds)):
        return False
    return kinds == {float} or max(map(abs, filter(None, numbers)), default=0) <= 2**53


def _flat(name: str, column: pl.Series) -> Iterator[pl.Series]:
    """A column `x` of vectors of one length as `x_0, x_1, ...`, and of records as `x_field`."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.Struct):
        for part in column.struct.unnest():
            yield from _flat(name, part.alias(f"{column.name}_{part.name}"))
    elif (
        column.dtype == pl.List and len(widths := set(column.list.len().unique()) - {0, None}) == 1
    ):
        check_size(name, len(column), width := widths.pop())
        for i in range(width):
            yield from _flat(name, column.list.get(i, null_on_oob=True).alias(f"{column.name}_{i}"))
    elif column.dtype.is_float():
        yield column.fill_nan(None) if column.is_nan().any() else column
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum) or "128" in str(column.dtype)[:7]:
        yield stripped(column.cast(pl.String))  # NumPy has no integers of 128 bits.
    else:
        yield column
