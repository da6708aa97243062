"""Numbers as people write them: either decimal mark, grouped thousands, percentages, money.

`1.418` and `1,418` can each be read two ways. Other cells of the column settle it, or else those of
the table. Where nothing does, the cell is refused.
"""

from collections.abc import Callable, Set

import polars as pl

from safelfd.io.spelling import Unreadable

_PLAIN = dict(
    zip("０１２３４５６７８９．，－−％’\xa0\u202f\u2009", "0123456789.,--%'   ", strict=True)
)
_TWO_WAYS = r"^[+-]?[1-9]\d{0,2}[%s]\d{3}$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:[%s]\d{2,3})*[%s]\d{3}(?:[%s]\d+)?$"
_OTHER = {".": ",", ",": "."}
_REMEDY = (
    "that could be decimals or thousands; write numbers with no thousands separator and one "
    "decimal mark, or give this one a fourth decimal"
)


def parse(texts: pl.Series, separator: str, table_marks: Callable[[], Set[str]]) -> pl.Series:
    """The cells as numbers, with null for whatever is not one."""
    values = texts.cast(pl.Float64, strict=False)
    doubtful = _may_be_thousands(texts, separator)
    if values.null_count() == texts.null_count() and not doubtful:
        return values
    seen = texts.drop_nulls().unique(maintain_order=True)
    plain = seen.str.replace_many(_PLAIN).str.to_lowercase().replace({"true": "1", "false": "0"})
    percent = plain.str.ends_with("%")
    plain = plain.str.replace_all(r"^(-?)[$€£¥] ?| ?[$€£¥%]$", "$1")
    spaced = plain.str.contains(_GROUPED % ("' ", "' ", ".,"))
    plain = plain.str.replace_all("[' ]", "").zip_with(spaced, plain)
    own = decimal_marks(plain.to_frame())
    for mark, other in _OTHER.items():
        two_ways = plain.str.contains(_TWO_WAYS % mark)
        grouped = plain.str.contains(_GROUPED % (mark, mark, other)) & ~two_ways
        if grouped.any() and mark not in own:
            grouped |= two_ways
        elif two_ways.any() and mark not in own and (mark == "," or own or doubtful):
            marks = own or table_marks() or ({","} if mark == "," and separator == ";" else set())
            if marks == {other} and not own:
                grouped = two_ways
            elif marks != {mark}:
                raise Unreadable(texts.is_in(seen.filter(two_ways).to_list()), _REMEDY)
        plain = plain.str.replace_all(mark, "", literal=True).zip_with(grouped, plain)
    numbers = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    numbers = (numbers / 100).zip_with(percent, numbers)
    return texts.replace_strict(seen, numbers, default=None, return_dtype=pl.Float64)


def decimal_marks(frame: pl.DataFrame) -> frozenset[str]:
    """The marks that some cell uses for decimals beyond doubt, as `0.418` and `1,5` do."""
    columns = [column for column in frame if column.dtype == pl.String]
    texts = pl.concat([pl.Series(dtype=pl.String), *columns], rechunk=False)
    certain = texts.filter(~texts.str.contains(_TWO_WAYS % ".,"))
    return frozenset(
        mark
        for mark, other in _OTHER.items()
        if certain.str.contains(rf"^[+-]?(\d[\d{other}]*)?[{mark}]\d+([eE][+-]?\d+)?$").any()
    )


def _may_be_thousands(texts: pl.Series, separator: str) -> bool:
    """Whether the points of a column could group thousands, as where commas mark decimals.

    Semicolons are the sign of such a place. Otherwise it takes several like `1.418` beside a `990`.
    """
    for part in texts.head(100), texts:  # The first few nearly always rule it out.
        pointed = part.filter(part.str.contains(".", literal=True))
        if not pointed.str.contains(_TWO_WAYS % ".").all():
            return False
    if separator == ";":
        return len(pointed) > 0
    return pointed.n_unique() > 2 and bool(texts.str.contains(r"^-?\d{3}$").any())
