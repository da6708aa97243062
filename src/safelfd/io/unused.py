"""Telling, among the columns that a reader did not use, those that would change the result."""

from collections.abc import Sequence

import polars as pl

from safelfd.errors import InputError
from safelfd.io.spelling import SUCCEEDED, column_key, label_key, word_key

_OUTCOME_NAMES = {
    *("outcome", "success", "succeeded", "successful", "issuccess", "nextsuccess", "passed"),
    *("failed", "failure", "fail", "isfailure", "isfailed", "result"),
}
_OUTCOME_WORDS = {
    *("success", "succeeded", "successful", "pass", "passed"),
    *("failure", "failed", "fail", "unsuccessful"),
}
_WEIGHT_NAMES = {
    *("count", "counts", "n", "nobs", "frequency", "freq", "repeats", "repetitions"),
    *("occurrences", "multiplicity", "weight", "weights", "fweight", "frequencyweight"),
    *("sampleweight", "sampleweights", "samplingweight", "caseweight", "surveyweight"),
}
_MOST_OUTCOMES = 10


def refuse_evidence(table: str, unused: Sequence[pl.Series], used: Sequence[pl.Series]) -> None:
    """Raise for an unused column of weights, or of outcomes unless others were read."""
    for column in unused:
        if _holds_weights(column):
            raise InputError(
                f"{table} has a column {column.name!r}, which would be ignored: if it says how "
                "often each was seen, name it 'count' or repeat the rows; otherwise remove it, or "
                "give it a name that says what it measures"
            )
        if _holds_outcomes(column) and not any(
            column_key(c.name) in _OUTCOME_NAMES or _holds_outcomes(c) for c in used
        ):
            raise InputError(
                f"{table} has a column {column.name!r}, which would be ignored, so that failures "
                "would count as successes: give a column 'outcome' that holds success or failure, "
                "or remove it"
            )


def _holds_weights(column: pl.Series) -> bool:
    countable = column.dtype.is_numeric() or column.dtype == pl.String
    if column_key(column.name) not in _WEIGHT_NAMES or not countable:
        return False
    values = column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    numbers_rows = column_key(column.name) == "n" and len(values) > 2 and (values.diff() == 1).all()
    return bool((values != 1).any()) and not numbers_rows


def _holds_outcomes(column: pl.Series) -> bool:
    key = column_key(column.name)
    if key in _OUTCOME_NAMES:
        return 0 < column.drop_nulls().n_unique() <= _MOST_OUTCOMES  # More are a measurement.
    if column.dtype != pl.String or column.head(1000).n_unique() > _MOST_OUTCOMES + 1:
        return False
    texts = column.drop_nulls().unique()
    words = {word_key(label_key(text)) for text in texts} if len(texts) <= _MOST_OUTCOMES else set()
    if key in ("status", "label", "quality") and words & {"bad", "error", "crash", "crashed"}:
        return True
    return bool(words & _OUTCOME_WORDS) and not all(map(SUCCEEDED.get, words))
