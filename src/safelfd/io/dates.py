"""Dates and times as people write them, with day, month and year in any one order."""

import re
from contextlib import suppress
from datetime import date

import polars as pl

from safelfd.io.spelling import Unreadable

EXAMPLE = "2024-03-31 14:05:00"
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_DATED = rf"(?i)^\d{{4}}[-/]\d|\d[-/.]\d+[-/.]\d|\d:\d\d|\d\s*年|\b({'|'.join(_MONTHS)})"
_PARTS = (
    r"(?i)^(?<day>.*?)(?:[T\s,_]*(?<h>\d\d?):(?<m>\d\d)(?::(?<s>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zh>\d\d):?(?<zm>\d\d)?)?)?$"
)
_NOISE = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b"
_DAY = 86_400_000_000


def has_dates(texts: pl.Series) -> bool:
    """Whether a column begins with dates or times, and not with numbers."""
    top = texts.drop_nulls().head(100)
    return bool((top.str.contains(_DATED) & ~top.str.contains(r"^\d+(\.\d{3})+$")).any())


def microseconds(texts: pl.Series) -> pl.Series:
    """Each cell's time since a fixed moment, or null if it is not a time."""
    if texts.str.contains(r"^\d{4}-\d\d-\d\d").all():
        with suppress(pl.exceptions.PolarsError):  # Polars is quickest, where all are of one form.
            return texts.str.to_datetime(time_unit="us", time_zone="UTC").to_physical()
    parts = texts.str.extract_groups(_PARTS).struct.unnest()
    h, m, s, zh, zm = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("h", "m", "s", "zh", "zm")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(h).otherwise(h % 12 + 12 * (half == "p"))
    offset = pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (60 * zh + zm)
    seconds = pl.when((m < 60) & (s < 61)).then((60 * hour + m - offset) * 60 + s)
    clock = parts.select((1e6 * seconds).round().cast(pl.Int64)).to_series()
    if not (parts["day"] == "").all():
        return _days(parts["day"]) * _DAY + clock
    if (late := clock - clock.min() > _DAY // 2).any():
        raise Unreadable(late, f"the times may run past midnight; add the date, as in {EXAMPLE}")
    return clock


def _days(texts: pl.Series) -> pl.Series:
    seen = texts.drop_nulls().unique(maintain_order=True).to_list()
    readings = {order: [_day(text, order) for text in seen] for order in ("dmy", "mdy", "ymd")}
    fewest = min(days.count(None) for days in readings.values())
    fitting = {order: days for order, days in readings.items() if days.count(None) == fewest}
    if "dmy" in fitting and any("." in text for text in seen):  # Points never put the month first.
        fitting = {"dmy": fitting["dmy"]}
    if not fewest and "ymd" in fitting and len(fitting) > 1:
        # A year of two digits comes first only if that brings the dates closer together.
        spans = {order: max(days) - min(days) for order, days in fitting.items()}  # type: ignore[type-var,operator]
        if spans.pop("ymd") >= min(spans.values()):
            del fitting["ymd"]
    days, *others = (
        texts.replace_strict(seen, days, default=None, return_dtype=pl.Int64)
        for days in fitting.values()
    )
    for other in others if not fewest else ():
        if (days != other).any():
            remedy = f"the column does not show which number is the day; write it like {EXAMPLE}"
            raise Unreadable(days != other, remedy)
    return days


def _day(text: str, order: str) -> int | None:
    words = re.findall(r"\d+|[a-z]+", re.sub(_NOISE, "", text.lower()))
    if len(words) == 2 and len(words[order.index("y") // 2]) == 4:  # A month, as in 2025-03.
        words.insert(order.index("d"), "1")
    with suppress(ValueError, OverflowError):
        day, month, year = (dict(zip(order, words, strict=True))[part] for part in "dmy")
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        if len(year) in (2, 4):
            century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
            return date(century + int(year), number, int(day)).toordinal()
    return None
