"""Finding a table's columns by name, with errors that name the file and the line."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io import spelling, unused
from safelfd.model.arrays import Bools, Ints, first
from safelfd.model.labels import Labels


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns are found whatever their letter case and spacing.

    `separator` is empty unless the table came from text, and `lines` numbers the rows. `marks`
    are the decimal marks of its first rows. `used` gathers the columns that have been read, here
    or in any part taken from this table.
    """

    name: str
    frame: pl.DataFrame
    lines: Ints
    separator: str = ""
    marks: frozenset[str] = frozenset()
    used: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return self.frame.height

    def __contains__(self, column: str) -> bool:
        return bool(self._matches(column))

    def __getitem__(self, column: str) -> pl.Series:
        series = self._peek(column)
        self.used.add(series.name)
        return series

    def note_unused(self, *used: str, evidence: bool = True) -> None:
        """Name the columns that nothing has read, apart from `used`. Every reader ends with this.

        In a table of `evidence`, one that plainly holds outcomes or weights is refused.
        """
        left = self.others(*self.used, *used)
        if evidence and left:
            read = [self._peek(name) for name in self.others(*left)]
            unused.refuse_evidence(self.name, list(map(self._peek, left)), read)
        if left:
            these = "these columns were" if left[1:] else "this column was"
            warn(f"{self.name}: {these} not used: {Labels(map(repr, left)).preview(20)}")

    def _peek(self, column: str) -> pl.Series:
        matches = self._matches(column)
        if not matches:
            raise InputError(
                f"{self.name} has no column {column!r}: its header has "
                f"{Labels(map(repr, self.frame.columns)).preview(20)}; rename or add one"
            )
        if len(matches) > 1 and column not in matches:
            raise InputError(f"{self.name} has columns {matches} for {column!r}: keep one")
        return self.frame.to_series(
            self.frame.get_column_index(column if column in matches else matches[0])
        )

    def others(self, *columns: str) -> list[str]:
        """The header without these columns."""
        known = {self._peek(column).name for column in columns if column in self}
        return [name for name in self.frame.columns if name not in known]

    def check_columns(self, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        """Refuse a missing column, cells that hold lists, and a near miss of an optional column."""
        absent = [column for column in optional if column not in self]
        for column in (*required, *optional):
            if column not in absent:
                self._scalars(self._peek(column))
        for other in self.others(*required, *optional):
            if near := [column for column in absent if spelling.misspells(other, column)]:
                raise InputError(
                    f"{self.name} has a column {other!r}: name it {near[0]!r} to use it, or give "
                    "it a name less like that"
                )

    def refuse_stand_ins(self, column: str, names: Sequence[str], holds: str) -> None:
        """Raise if `column` is absent, and ignoring one of `names` would lose what it says."""
        if column not in self and (found := [name for name in names if name in self]):
            raise InputError(
                f"{self.name} has a column {self[found[0]].name!r}, which would be ignored: give "
                f"a column {column!r} that holds {holds}, or remove it"
            )

    def take(self, rows: Ints) -> Self:
        """These rows, still with their own line numbers."""
        return replace(self, frame=self.frame[rows], lines=self.lines[rows])

    def locate(self, row: int) -> str:
        """The file and line of a row."""
        return f"{self.name}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def error(self, row: int, message: str) -> InputError:
        """An error about a row, to raise."""
        return InputError(f"{self.locate(row)}: {message}")

    def refuse(self, wrong: Bools, column: str, remedy: str) -> None:
        """Raise for the first wrong cell of a column, if there is one."""
        if (row := first(wrong)) is not None:
            raise self._cell_error(row, column, remedy)

    def refuse_repeats(self, keys: Ints, what: str) -> None:
        """Raise if two rows have the same key."""
        _, original, group = np.unique(keys, return_index=True, return_inverse=True)
        if (row := first(original[group] != np.arange(len(keys)))) is not None:
            earlier = self.locate(original[group[row]]).removeprefix(f"{self.name}, ")
            raise self.error(row, f"this repeats the {what} of {earlier}: keep one")

    def _scalars(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise InputError(f"{self.name}: {column.name} must hold one number or label a cell")
        return column

    def _matches(self, column: str) -> list[str]:
        names, key = self.frame.columns, spelling.column_key(column)
        if column in names:
            return [column]
        return [name for name in names if spelling.column_key(name) == key]

    def _cell_error(self, row: int, column: str, remedy: str) -> InputError:
        cell = self[column][row]
        shown = "empty" if cell is None else repr(cell)[:60]
        return self.error(row, f"{self[column].name} is {shown}: {remedy}")
