"""A reproduction as a picture: our means with their standard errors, and the published values."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from safelfd.experiments.papers.study import Mean, Place, Reproduction, Study
from safelfd.model.policy import Policy
from safelfd.report import style
from safelfd.worlds.grid import MOVES

_WIDTH, _PANEL_HEIGHT, _MAP_HEIGHT = 8.0, 2.9, 2.1


def draw(found: Reproduction, path: Path) -> None:
    """Save the study's panels, two to a row, below its maps."""
    study = found.study
    maps = study.maps(found.seed) if study.maps else {}
    rows = len(study.panels) // 2
    heights = [_MAP_HEIGHT] * bool(maps) + [rows * _PANEL_HEIGHT]
    with style.styled():
        figure = style.figure(_WIDTH, sum(heights) + 0.8)
        parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for number, (name, policy) in enumerate(maps.items(), 1):
            _map(parts[0].add_subplot(1, len(maps), number, title=name), policy)
        legend: dict[str, Line2D] = {}
        panels = parts[-1].subplots(rows, 2, squeeze=False).ravel()
        for axes, measure in zip(panels, study.panels, strict=True):
            axes.set_title(measure)
            points = {at: point for at, point in found.points.items() if at.measure == measure}
            if all(at.x is None for at in points):
                _bars(axes, points)
            else:
                _lines(axes, points, study, legend)
        if legend and study.published:
            legend["Published"] = Line2D(
                [], [], color=style.GREY, ls="", marker="o", mfc="none", ms=9
            )
        if legend:
            figure.legend(legend.values(), list(legend), loc="outside lower center", ncols=5)
        figure.suptitle(f"{study.title} ({study.replicates} replicates, ± 1 standard error)")
        figure.savefig(path, dpi=100)


def _lines(
    axes: Axes, points: Mapping[Place, Mean], study: Study, legend: dict[str, Line2D]
) -> None:
    """A series keeps its look from panel to panel, through `legend`."""
    for series in dict.fromkeys(at.series for at in points):
        number = [*legend, series].index(series)
        colour, marker = style.COLOURS[number], style.MARKERS[number]
        legend[series] = Line2D([], [], color=colour, marker=marker)
        line = [(at.x, *point) for at, point in points.items() if at.series == series]
        x, mean, error, _, published = np.array(line, dtype=float).T
        axes.errorbar(x, mean, error, color=colour, marker=marker, ms=4, lw=1.3, capsize=2)
        axes.plot(x, published, color=colour, marker=marker, ls="", ms=9, mfc="none", mew=0.8)
    if study.logarithmic == "x":
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    if study.logarithmic == "y":
        axes.set_yscale("log")
    axes.set_xticks(x, [f"{value:g}" for value in x])
    axes.set_xlabel(study.x_label)
    axes.grid(axis="y")


def _bars(axes: Axes, points: Mapping[Place, Mean]) -> None:
    mean, error, *_ = np.array(list(points.values()), dtype=float).T
    bars = axes.barh([at.series for at in points], mean, xerr=error)
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.margins(x=0.15)
    axes.invert_yaxis()


def _map(axes: Axes, policy: Policy) -> None:
    """Red cells are shaded, starts are ringed, and an arrow's length is its probability."""
    mdp = policy.mdp
    assert mdp.grid
    red = [[letter == "r" for letter in row] for row in mdp.grid.rows]
    axes.imshow(red, cmap=ListedColormap([style.PALE, style.VERMILION]))
    cells = np.array(mdp.grid.cells)
    taken = policy.at(0) > 0.01
    moves = np.array(list(MOVES.values()))[mdp.pair_action] * (0.2 + 0.4 * policy.at(0)[:, None])
    (y, x), (down, right) = cells[mdp.pair_state[taken]].T, moves[taken].T
    axes.quiver(x, y, right, down, angles="xy", scale_units="xy", scale=1, width=0.018)
    for row, column in cells[mdp.start > 0]:
        axes.add_patch(Circle((column, row), 0.4, fill=False, color=style.BLUE, lw=1.5))
    axes.plot(*cells[mdp.terminal].T[::-1], "*", color=style.INK, ms=11)
    axes.set_axis_off()
