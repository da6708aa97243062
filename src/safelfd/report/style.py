"""The look of every plot. Nothing here changes Matplotlib's settings for the user's own figures.

The colours are Okabe and Ito's, which readers with any common colour blindness can tell apart.
"""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from safelfd.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
VERMILION = "#d55e00"
SKY = "#56b4e9"
PURPLE = "#cc79a7"
INK = "#1a1a1a"
GREY = "#6b6b6b"
PALE = "#e4e4e4"

#: For the series of one plot, in order. Vary `MARKERS` too, so that they survive grey print.
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "grid.color": PALE,
    "image.cmap": "cividis",
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",  # Text stays text, so the reader's fonts supply any script.
    "svg.hashsalt": "safelfd",  # The same figure gives the same file.
}


def styled() -> AbstractContextManager[None]:
    """Draw and save inside this block, where the user's own settings have no effect."""
    from matplotlib import style

    return style.context(["default", _SETTINGS])


def figure(width: float = 6.0, height: float = 3.5) -> "Figure":
    """A figure of this many inches that pyplot does not know, so it needs no screen or closing."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def axes(ax: "Axes | None", size: tuple[float, float]) -> "Axes":
    """The given axes, or those of a new pyplot figure of this size, which a notebook shows."""
    if ax is not None:
        return ax
    require("matplotlib", "report")
    from matplotlib import pyplot

    ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object, longest: int = 60) -> str:
    """A user's label as Matplotlib must be given it: on one line, and with no `$` read as maths."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    if len(line) > longest:
        half = (longest - 1) // 2
        line = f"{line[:half]}…{line[-half:]}"
    return line.replace("$", r"\$")
