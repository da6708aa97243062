"""The document that every command prints and every report shows. It loads no library."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

#: Characters that move a terminal's cursor, break a line or reorder the text around them.
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMERIC = re.compile(r"[+-]?\d|$")


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers or None, the most important first. A `folded` title hides it."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded: str = ""

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[object]], folded: str = "") -> "Table":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), folded)

    def cells(self) -> list[list[str]]:
        return [[number(c) if isinstance(c, Real | None) else str(c) for c in r] for r in self.rows]

    def numeric(self) -> list[int]:
        """The columns to set to the right. The first holds names."""
        columns = enumerate(zip(*self.cells(), strict=True))
        return [i for i, column in columns if i and all(map(_NUMERIC.match, column))]


@dataclass(frozen=True)
class Figure:
    """A plot of `size` inches, after a `key` to reading it. Only a page calls `draw(axes)`."""

    caption: str
    draw: Callable[[Any], object]
    size: tuple[float, float] = 4.8, 3.1
    key: str = ""


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Terms:
    """Names, each with its value."""

    entries: Mapping[str, str]
    fixed_width: bool = False


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Command:
    """A line to copy, which is never wrapped."""

    text: str


#: A string is a paragraph.
Block = str | Table | Figure | Bullets | Terms | Heading | Command


@dataclass(frozen=True)
class Section:
    """`blocks` is called only if they are shown. Without --details, only a `brief` one prints."""

    title: str
    blocks: Callable[[], Iterable[Block]]
    brief: bool = False


@dataclass(frozen=True, eq=False)
class Findings:
    """What a command found, in the order in which it is shown.

    Attributes:
        title: heads the page.
        verdict: the result in a sentence or two, with the `reason` if there is one.
        passed: None where nothing was to be passed.
        reason: why the verdict is withheld, and what to do.
        fields: the JSON object. Arrays and dataclasses may be among its values.
        notes: on the input, such as columns that were not used. The command adds them.
    """

    title: str
    verdict: str
    passed: bool | None = None
    reason: str | None = None
    summary: Sequence[Block] = ()
    warnings: Sequence[str] = ()
    next_step: Sequence[Block] = ()
    sections: Sequence[Section] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def failed(self) -> bool:
        return self.passed is False or self.reason is not None


def number(value: Any) -> str:
    """Three significant digits, or every digit of a whole or large number. None is blank."""
    if value is None:
        return ""
    rounded = round(float(value), 9) + 0.0
    return (
        f"{value:,.0f}" if isinstance(value, Integral) or abs(value) >= 999.5 else f"{rounded:.3g}"
    )


def counted(count: int, noun: str) -> str:
    """A number with its noun: "1 state", "2,000 states"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: object) -> str:
    """Text with each control character spelt out as Python writes it."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))
