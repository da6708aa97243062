"""What a page is made of, and how it becomes one HTML file. The template escapes every string."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from safelfd.report.style import figure, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Table:
    """Rows of text. `numeric` columns are set to the right; a `folded` title hides the table."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    folded: str = ""
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Pictures:
    """Plots side by side, each as a data address with its caption."""

    plots: Sequence[tuple[str, str]]
    kind: ClassVar[str] = "pictures"


@dataclass(frozen=True)
class Points:
    """A list of sentences."""

    lines: Sequence[str]
    kind: ClassVar[str] = "points"


@dataclass(frozen=True)
class Heading:
    text: str
    kind: ClassVar[str] = "heading"


@dataclass(frozen=True)
class Command:
    text: str
    kind: ClassVar[str] = "command"


@dataclass(frozen=True)
class Terms:
    """Names, each with its value."""

    entries: Sequence[tuple[str, str]]
    fixed_width: bool = False
    kind: ClassVar[str] = "terms"


#: A string is a paragraph.
Block = str | Table | Pictures | Points | Heading | Command | Terms


def number(value: float | None) -> str:
    """Three significant digits, with no exponent for a large number."""
    if value is None:
        return ""
    value = round(float(value), 9) + 0.0
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    """A number with its noun: "1 state", "2,000 states"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def picture(draw: Callable[["Axes"], object], size: tuple[float, float]) -> str:
    """Draw on new axes, and give the SVG as a data address."""
    image = io.BytesIO()
    with styled(), warnings.catch_warnings():
        # The browser sets the text, with fonts that Matplotlib does not have.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        sheet = figure(*size)
        draw(sheet.add_subplot())
        sheet.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def render(
    title: str,
    verdict: str,
    passed: bool | None,
    summary: Iterable[Block],
    sections: dict[str, list[Block]],
) -> str:
    """The whole page: the verdict, what explains it, and the sections by their titles."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("safelfd.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html.jinja").render(
        title=title, verdict=verdict, passed=passed, summary=summary, sections=sections
    )
