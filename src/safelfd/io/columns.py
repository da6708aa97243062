"""A table's columns as numbers, flags or labels, for each row or for each episode."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from safelfd.errors import InputError, warn
from safelfd.io import dates, numerals, spelling
from safelfd.io.header import Columns
from safelfd.model.arrays import Bools, Floats, Ints, Label
from safelfd.model.labels import Labels

#: The names under which frequency weights are read.
COUNTS = "count", "counts", "frequency_weight", "fweight"
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


class InputTable(Columns):
    """What `read_table` returns. A cell that cannot be read is refused, with its line."""

    def refuse_lookalikes(self, column: str) -> None:
        """Raise if a column has `up` and `Up`, which would count as two labels."""
        codes, texts = self.distinct(column)
        if twins := spelling.lookalikes(texts):
            remedy = f"other rows have {twins[0]!r}; spell it one way, or make the two differ more"
            self.refuse(codes == texts.index(twins[1]), column, remedy)

    def blank(self, column: str) -> Bools:
        """Where a column is empty or says that it has no value."""
        series = self[column]
        if series.dtype == pl.String:
            return series.is_in(list(spelling.MISSING)).fill_null(True).to_numpy()
        return series.is_null().to_numpy()

    def parsed(self, column: str) -> Floats:
        """A column as numbers, with NaN for whatever is not one. True is 1 and false is 0."""
        series = self._scalars(self[column])
        if series.dtype == pl.Duration:
            return series.dt.total_microseconds().to_numpy() / 1e6
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return series.cast(pl.Float64).to_numpy(writable=True)
        series = series.cast(pl.String)
        try:
            values = numerals.parse(series, self.separator, lambda: self._decimal_marks)
        except spelling.Unreadable as cell:
            raise self._cell_error(cell.row, column, str(cell)) from None
        if values.null_count() > series.null_count():
            self._refuse_error_cells(column)
        return values.to_numpy(writable=True)

    def times(self, column: str) -> Floats:
        """A column of numbers, dates or times, as the distance from its earliest."""
        series = self[column]
        if series.dtype.is_temporal():
            series = series.to_physical()
        elif series.dtype == pl.String and dates.has_dates(series):
            try:
                series = dates.microseconds(series)
            except spelling.Unreadable as cell:
                raise self._cell_error(cell.row, column, str(cell)) from None
        elif series.dtype == pl.String and not series.cast(pl.Int64, strict=False).has_nulls():
            series = series.cast(pl.Int64)  # Doubles would round a count of nanoseconds.
        elif not series.dtype.is_integer():
            series = pl.Series(self.parsed(column))
        wrong = ~series.is_finite().fill_null(False).to_numpy()
        self.refuse(wrong, column, f"give a finite number, or a time like {dates.EXAMPLE}")
        ticks = series.to_numpy()
        return (ticks - ticks.min()).astype(np.float64)

    def numbers(self, column: str, needed: Bools | bool = True) -> Floats:
        """A column of finite numbers. Rows that are not `needed` may be blank, and give NaN."""
        values = self.parsed(column)
        if (wrong := ~np.isfinite(values)).any():
            self.refuse(wrong & (needed | ~self.blank(column)), column, "give a finite number")
        return values

    def integers(self, column: str) -> Ints:
        """A column of whole numbers."""
        values = self.numbers(column)
        self.refuse((values % 1 != 0) | (np.abs(values) > 2**53), column, "give a whole number")
        return values.astype(np.int64)

    def flags(self, column: str) -> Bools:
        """A column of true or false, 1 or 0, yes or no. Empty is false."""
        return self._choices(column, spelling.FLAGS, "write true or false") == 1

    def failed(self, column: str = "outcome", episode: Ints | None = None) -> Bools:
        """Which rows failed: success or failure, good or bad, true or false, yes or no, 1 or 0.

        An empty cell takes the outcome of its `episode` (numbered from 0), and by default success.
        """
        said = self._choices(column, spelling.SUCCEEDED, "write success or failure")
        if episode is None:
            return said == 0
        failed = (np.bincount(episode, said == 0) > 0)[episode]
        self.refuse(
            failed & (said == 1), column, "other rows of this episode say that it failed: agree"
        )
        return failed

    def distinct(self, column: str) -> tuple[Ints, list[str]]:
        """A column's distinct texts in order of appearance, and each row's among them or −1."""
        series = self._scalars(self[column])
        series = series.dt.to_string() if series.dtype == pl.Duration else series.cast(pl.String)
        seen = series.drop_nulls().unique(maintain_order=True)
        if seen.str.contains(spelling.ERROR_CELL).any():
            self._refuse_error_cells(column)
        codes = series.cast(pl.Enum(seen)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        texts = seen.to_list()
        if self.separator:
            texts = list(map(spelling.unguarded, texts))
        return codes, list(map(spelling.tidy, texts))

    def labels(self, *columns: str) -> Labels:
        """The labels in these columns, in an order that does not depend on the rows'."""
        return Labels(spelling.vocabulary(t for name in columns for t in self.distinct(name)[1]))

    def episodes(self, column: str = "episode") -> tuple[Ints, Labels]:
        """Each row's episode, and the episodes' labels in sorted order."""
        series = self[column]
        whole = series.cast(pl.Int64, strict=False) if series.dtype == pl.String else series
        if (
            whole.dtype.is_integer()
            and not whole.has_nulls()
            and whole.cast(series.dtype).equals(series)
        ):
            numbers, episode = np.unique(whole.to_numpy(), return_inverse=True)
            return episode, Labels(numbers.tolist())
        if series.dtype == pl.String:
            stray = series.is_in(list(spelling.MISSING)) | series.str.contains(
                "(?i)^(#.*[!?]|-?inf(inity)?)$"
            )
            if (whole.is_not_null() | stray).all():
                self.refuse(stray.fill_null(False).to_numpy(), column, "give the episode's number")
            if series[-1] and _SUMMARY.fullmatch(series[-1]) and (series == series[-1]).sum() == 1:
                raise self.error(len(self) - 1, f"{series[-1]!r} is no episode: remove that row")
            if whole.null_count() == 1 < whole.n_unique() < len(whole) / 2:
                row = whole.is_null().arg_true()[0]
                warn(
                    f"{self.locate(row)}: {series[row]!r}, among numbers, is an episode of one row"
                )
        names = self.labels(column)
        return self.indices(column, names), names

    def shared(self, column: str, values: Floats, episode: Ints | None) -> Floats:
        """Each episode's one value, which any of its rows may give. NaN stands for none."""
        if episode is None:
            return values
        result = np.full(episode.max() + 1, np.nan)
        given = np.flatnonzero(~np.isnan(values))[::-1]
        result[episode[given]] = values[given]
        differs = ~np.isnan(values) & (values != result[episode])
        self.refuse(
            differs,
            column,
            "an earlier row of its episode differs; make them agree, or rename the column",
        )
        return result

    def episode_labels(self, column: str, episode: Ints | None) -> list[Label] | None:
        """Each episode's label in a column, None where it has none, or None for no such column."""
        if column not in self or not (labels := self.labels(column)):
            return None
        index = self.indices(column, labels, optional=True)
        shared = self.shared(column, np.where(index < 0, np.nan, index), episode)
        return [None if np.isnan(i) else labels[int(i)] for i in shared.tolist()]

    def counts(self, episode: Ints | None = None) -> Ints | None:
        """Frequency weights, of each episode or else of each row, if there is a column of them."""
        columns = [name for name in COUNTS if name in self]
        if not columns:
            return None
        if len(columns) > 1:
            raise InputError(f"{self.name} has counts in each of {columns}: keep one")
        values = self.numbers(columns[0], needed=False)
        remedy = "give how many times this was seen, as a whole number from 0"
        self.refuse((values < 0) | (values % 1 > 0) | (values > 2**53), columns[0], remedy)
        values = self.shared(columns[0], values, episode)
        self.refuse(np.isnan(values if episode is None else values[episode]), columns[0], remedy)
        each = "row" if episode is None else "episode"
        warn(f"{self.name}: each {each} counts as often as its {self[columns[0]].name!r} says")
        return values.astype(np.int64)

    def indices(self, column: str, labels: Sequence[Label], optional: bool = False) -> Ints:
        """Each row's position among known labels; −1 for a blank cell, if those are allowed."""
        codes, texts = self.distinct(column)
        known = labels if isinstance(labels, Labels) else Labels(labels)
        found = [known.positions.get(text, -2) for text in texts]
        if -2 in found:
            loosely = dict.fromkeys(spelling.MISSING, -1) if optional else {}
            loosely |= {spelling.label_key(text): i for text, i in known.positions.items()}
            if set(known.positions) <= {"True", "False"}:
                loosely |= {text.lower(): i for text, i in known.positions.items()}
            found = [
                loosely.get(spelling.label_key(text), -2) if position < 0 else position
                for text, position in zip(texts, found, strict=True)
            ]
        index = np.array([*found, -1])[codes]
        self.refuse(index == -2, column, f"that label is unknown; use one of {known.preview()}")
        self.refuse((index == -1) & (not optional), column, "fill it in or remove the row")
        return index

    def _choices(self, column: str, words: Mapping[str, bool], remedy: str) -> Ints:
        codes, texts = self.distinct(column)
        meaning = [words.get(spelling.word_key(spelling.label_key(text)), -2) for text in texts]
        choice = np.array([*meaning, -1])[codes]
        self.refuse(choice == -2, column, remedy)
        return choice

    @cached_property
    def _decimal_marks(self) -> frozenset[str]:
        return self.marks or numerals.decimal_marks(self.frame)

    def _refuse_error_cells(self, column: str) -> None:
        wrong = self[column].cast(pl.String).str.contains(spelling.ERROR_CELL).fill_null(False)
        self.refuse(
            wrong.to_numpy(), column, "a formula failed there; give a finite number or a label"
        )
