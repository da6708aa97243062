"""A grid world's map, with the policy, the demonstrations and where the risk lies."""

from typing import TYPE_CHECKING

import numpy as np

from safelfd.errors import InputError, check_fraction
from safelfd.improvement.loss_attribution import Attribution, attribute_loss
from safelfd.model.arrays import Bools, Floats, Ints, Label
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP, GridMap
from safelfd.model.policy import Policy
from safelfd.posterior.posterior import Posterior
from safelfd.report.plots import WIDTH, legend_above
from safelfd.report.style import BLUE, GREY, INK, PALE, SKY, VERMILION, axes, plain
from safelfd.worlds.grid import MOVES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

#: Letters and arrows are legible on up to this many cells a side.
LEGIBLE = 16
_CLOSE_UP, _MARKED = 11, 10
#: A state with fewer visits than this share of the most visited one's gets a faint arrow.
_SELDOM = 0.02
_WALL = "#555555"


def plot_map(
    policy: Policy,
    posterior: Posterior,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    normalised: bool = False,
    around: Label | None = None,
) -> "Axes":
    """A grid with the policy and the demonstrations, shaded by each cell's share of the loss.

    Args:
        policy: one for the posterior's problem.
        posterior: on a grid.
        ax: where to draw.
        level: the loss is that under the worst `1 − level` of the rewards.
        normalised: whether those are the worst by the normalised loss.
        around: a state to show in close-up. Grids of over 16 cells a side have arrows only then.

    Returns:
        The axes: `ax`, or else new ones.

    Raises:
        InputError: for a problem that is no grid, an unknown state, or a missing `report` extra.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 2, 5, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> sl.plot_map(posterior.policy, posterior).images[0].get_array().shape
        (3, 3)
    """
    check_fraction("level", level)
    mdp = posterior.mdp
    centre = None if around is None else mdp.states.position(around, "state")
    size = map_size(mdp, centre)
    found = attribute_loss(policy, posterior, level, normalised)
    return draw_map(axes(ax, size), found, posterior.demos, centre)


def map_size(mdp: MDP, centre: int | None = None) -> tuple[float, float]:
    """The inches for the whole map, or for the close-up around a state's index."""
    rows, columns = _window(mdp, centre)
    return WIDTH, 1.9 + float(np.clip(0.9 * WIDTH * len(rows) / len(columns), 0.6, WIDTH))


def draw_map(ax: "Axes", found: Attribution, demos: Demos, centre: int | None = None) -> "Axes":
    """What `plot_map` draws, from an attribution that is already worked out."""
    from matplotlib.colors import LinearSegmentedColormap

    mdp, grid = demos.mdp, _grid(demos.mdp)
    (rows, columns), cells = _window(mdp, centre), np.array(grid.cells)
    shade = np.full((len(grid.rows), len(grid.rows[0])), np.nan)
    shade[tuple(cells.T)] = 100 * found.shares
    colours = LinearSegmentedColormap.from_list("risk", ["white", "#f6c177", VERMILION])
    image = ax.imshow(
        shade,
        colours.with_extremes(bad=_WALL),
        vmin=0,
        vmax=100 * found.shares.max() or 100,
        interpolation="none",
    )
    bar = ax.inset_axes((0, 0, 1, 1))
    bar.set_axes_locator(lambda _, renderer: _below(ax))
    label = "Share of the loss under the worst rewards (%)"
    ax.figure.colorbar(image, bar, orientation="horizontal", label=label)
    inside = np.isin(cells[:, 0], rows) & np.isin(cells[:, 1], columns)
    side = max(len(rows), len(columns))
    points = min(72 * 0.9 * WIDTH / side, 45)  # About one cell's width.
    _draw_demos(ax, demos, cells, max(points / 5, 1.5))
    if side <= LEGIBLE:
        _draw_cells(ax, mdp, inside, points)
        _draw_policy(ax, found, cells, inside)
        ax.hlines(np.array(rows) - 0.5, columns[0] - 0.5, columns[-1] + 0.5, PALE, lw=0.5, zorder=1)
        ax.vlines(np.array(columns) - 0.5, rows[0] - 0.5, rows[-1] + 0.5, PALE, lw=0.5, zorder=1)
    elif found.loss.any():
        # One cell of a large map is too small to see.
        top = np.argsort(found.loss, kind="stable")[-_MARKED:]
        top = top[found.loss[top] > 0]
        (y, x), fill = cells[top].T, image.to_rgba(100 * found.shares[top])
        ax.scatter(
            x, y, 60, fill, edgecolors=INK, linewidths=0.7, zorder=3, label="Riskiest states"
        )
    ax.set(xlim=(columns[0] - 0.5, columns[-1] + 0.5), ylim=(rows[-1] + 0.5, rows[0] - 0.5))
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.tick_params(length=0, labelsize="small", labelcolor=GREY)
    ax.spines[:].set_visible(True)
    legend_above(ax)
    return ax


def _below(ax: "Axes") -> "Bbox":
    """The colour bar's place: a strip of fixed size under the map, whatever the map's shape."""
    from matplotlib.transforms import Bbox

    box, dpi = ax.get_window_extent(), ax.figure.dpi
    width = max(0.8 * box.width, 2 * dpi)
    strip = Bbox.from_bounds(box.x0 + (box.width - width) / 2, box.y0 - 0.4 * dpi, width, 0.1 * dpi)
    return strip.transformed(ax.figure.transSubfigure.inverted())


def _grid(mdp: MDP) -> GridMap:
    if mdp.grid is None:
        raise InputError("this problem is no grid, so it has no map: a report ranks its states")
    return mdp.grid


def _window(mdp: MDP, centre: int | None) -> tuple[range, range]:
    """The rows and the columns to show."""
    grid = _grid(mdp)
    height, width = len(grid.rows), len(grid.rows[0])
    if centre is None:
        return range(height), range(width)
    row, column = grid.cells[centre]
    return near(row, height), near(column, width)


def near(middle: int, size: int, room: int = _CLOSE_UP) -> range:
    """As many rows or columns as there is room for, around one."""
    first = max(min(middle - room // 2, size - room), 0)
    return range(first, min(first + room, size))


def _directions(mdp: MDP, pairs: Ints) -> Floats:
    """Each pair's move in rows and columns; none for an action that is not named as a direction."""
    moves = np.array([MOVES.get(str(action), (0, 0)) for action in mdp.actions], dtype=float)
    return moves[mdp.pair_action[pairs]]


def _draw_demos(ax: "Axes", demos: Demos, cells: Ints, width: float) -> None:
    """One line for each different step. Without a next state it goes half a cell."""
    for part, label, line in (
        (demos.successes, "Demonstrated", {"color": SKY, "lw": width, "alpha": 0.7}),
        (demos.failures, "Failed run", {"color": BLUE, "lw": max(width / 3, 1), "ls": ":"}),
    ):
        if not part.n_steps:
            continue
        pairs, after = np.unique([part.pair, part.next_state], axis=1)
        begin = cells[part.mdp.pair_state[pairs]]
        moved = (after >= 0) & (after != part.mdp.pair_state[pairs])
        end = np.where(moved[:, None], cells[after], begin + _directions(part.mdp, pairs) / 2)
        y, x = np.stack([begin, end, np.full_like(end, np.nan)], axis=1).reshape(-1, 2).T
        ax.plot(x, y, solid_capstyle="round", label=label, **line)  # type: ignore[arg-type]


def _draw_cells(ax: "Axes", mdp: MDP, inside: Bools, points: float) -> None:
    """The map's letters, and marks for where episodes start and end."""
    grid = _grid(mdp)
    for state in np.flatnonzero(inside):
        y, x = grid.cells[state]
        letter, size = plain(grid.rows[y][x]), min(0.36 * points, 10)
        ax.text(x - 0.44, y - 0.44, letter, size=size, color=INK, ha="left", va="top")
    starts = mdp.start > 0
    # Where any cell can start, marks would only be clutter.
    starts &= not starts[~mdp.terminal].all()
    for marked, marker, label in ((starts, "o", "Start"), (mdp.terminal, "s", "End")):
        if (marked & inside).any():
            y, x = np.array(grid.cells)[marked & inside].T
            ax.plot(x, y, marker, ms=min(0.5 * points, 13), mfc="none", mec=INK, label=label)


def _draw_policy(ax: "Axes", found: Attribution, cells: Ints, inside: Bools) -> None:
    """An arrow for each action, shorter for a rarer one and faint where the policy seldom comes."""
    mdp, choices = found.policy.mdp, found.choices
    pairs = np.flatnonzero((choices > 0.02) & inside[mdp.pair_state])
    visits = mdp.by_state @ found.visits
    often = visits[mdp.pair_state[pairs]] > _SELDOM * visits.max()
    y, x = cells[mdp.pair_state[pairs]].T
    down, right = 0.44 * np.sqrt(choices[pairs]) * _directions(mdp, pairs).T
    ax.quiver(
        x,
        y,
        right,
        down,
        color=np.where(often, INK, "#b0b0b0").tolist(),
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=0.055,
        headwidth=4,
        headlength=3.5,
        headaxislength=3.2,
        zorder=3,
    )
    ax.plot([], [], marker=r"$\rightarrow$", ms=11, ls="", color=INK, label="Policy")
