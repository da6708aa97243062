"""Plots of bounds and weights. Each draws on the given axes, or on new ones, and returns them."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from safelfd.bounds.bound import Bound
from safelfd.posterior.posterior import Posterior
from safelfd.report.style import BLUE, GREY, INK, ORANGE, PALE, SKY, VERMILION, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from safelfd.assessment.assess import Assessment
    from safelfd.teaching.sufficiency import Sufficiency

#: Inches. At this width the text is legible when a phone shows the whole plot.
WIDTH = 4.8
SIZE = WIDTH, 3.1
#: The most features or policies in one plot.
MOST_ROWS = 60
_LONGEST = 22
_BINS = 40
#: A mark this many times beyond the losses would squeeze them into a line, so it is left off.
_FAR = 5
_BOUND: dict[str, Any] = {"color": INK, "linestyle": "-"}
_TOLERANCE: dict[str, Any] = {"color": VERMILION, "linestyle": "--"}
_BASELINE: dict[str, Any] = {"color": GREY, "linestyle": ":"}


def plot_loss(
    bound: Bound,
    ax: "Axes | None" = None,
    *,
    tolerance: float | None = None,
    baseline: float | None = None,
    quantity: str = "loss",
) -> "Axes":
    """The histogram of the loss over the plausible rewards, with the bound marked.

    Args:
        bound: from `bound`, or any result's own.
        ax: where to draw.
        tolerance: another mark.
        baseline: another, such as a `feature_count_bound`, which is on the absolute scale.
        quantity: what the axis calls the loss.

    Returns:
        The axes: `ax`, or else new ones.

    Raises:
        InputError: if the `report` extra is missing.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 2, 5, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> sl.plot_loss(sl.bound(posterior.policy, posterior), tolerance=0.1).get_xlabel()
        'Loss'
    """
    ax, losses = axes(ax, SIZE), bound.losses.ravel()
    low, usual, largest = np.quantile(losses, [0.001, 0.998, 1])
    low = min(low, 0)
    high = max(min(largest, 2 * usual - low), bound.value, 0)
    reach = low + _FAR * (high - low) if high > low else np.inf
    marks = [
        (name, value, line)
        for name, value, line in (
            ("Bound", bound.value, _BOUND),
            ("Tolerance", tolerance, _TOLERANCE),
            ("Baseline", baseline, _BASELINE),
        )
        if value is not None
    ]
    right = max(high, *(value for _, value, _ in marks if value <= reach))
    span = right - low or 1.0
    edges = np.linspace(low, low + max(high - low, span / 4), _BINS + 1)
    # Rounding can leave the last edge just under the largest loss.
    edges[-1], beyond = max(edges[-1], high), losses > bound.value
    under, over = (
        100 * np.histogram(losses[part], edges)[0] / losses.size for part in (~beyond, beyond)
    )
    ax.stairs(under, edges, fill=True, color=SKY)
    ax.stairs(under + over, edges, baseline=under, fill=True, color=ORANGE)
    _cut_tallest(ax, under + over, edges)
    if largest > edges[-1]:
        marks.append(("Largest", largest, {"color": ORANGE}))
    for place, (name, value, line) in enumerate(marks):
        if value <= low + 1.001 * span:
            ax.axvline(value, label=f"{name} {value:.3g}", **line)
        else:
            label = f"{name} {value:.3g}, off the scale"
            ax.plot(
                1,
                0.05 + 0.08 * place,
                ">",
                color=line["color"],
                label=label,
                transform=ax.transAxes,
                clip_on=False,
            )
    ax.set_xlim(low - 0.02 * span, low + 1.04 * span)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel=_measure(bound, quantity), ylabel="Plausible rewards (%)")
    legend_above(ax)
    return ax


def plot_weights(posterior: Posterior, ax: "Axes | None" = None) -> "Axes":
    """Each feature's mean weight, with 50% and 90% intervals. Of very many, the 60 largest.

    Args:
        posterior: from `sample_rewards`, or an assessment's.
        ax: where to draw.

    Returns:
        The axes: `ax`, or else new ones.

    Raises:
        InputError: if the `report` extra is missing.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 2, 5, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> len(sl.plot_weights(posterior).get_yticklabels())
        2
    """
    names, mean = posterior.feature_names, posterior.mean_weights
    shown = np.argsort(-np.abs(mean), kind="stable")[:MOST_ROWS]
    shown = shown[np.argsort(-mean[shown], kind="stable")]
    ax, rows = axes(ax, rows_size(len(shown))), np.arange(len(shown))
    ends = np.quantile(posterior.weights[:, shown], [0.05, 0.25, 0.75, 0.95], axis=0)
    loose = np.isin(names, posterior.check.undetermined)[shown]
    colours = np.where(loose, GREY, BLUE).tolist()
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, ends[0], ends[3], colours, linewidth=1.2)
    ax.hlines(rows, ends[1], ends[2], colours, linewidth=4)
    for part, face, label in ((~loose, INK, "Mean"), (loose, "white", "Undetermined")):
        if part.any():
            ax.plot(mean[shown][part], rows[part], "o", ms=5.5, mec=INK, mfc=face, label=label)
    _name_rows(ax, [names[i] for i in shown])
    ax.set_xlabel("Weight (below 0: avoided)")
    legend_above(ax)
    return ax


def plot_ranking(
    bounds: "Mapping[str, Bound] | Assessment",
    ax: "Axes | None" = None,
    *,
    tolerance: float | None = None,
) -> "Axes":
    """The bounds of several policies on one scale; the first 60.

    Args:
        bounds: from `compare` or `assess`.
        ax: where to draw.
        tolerance: a line to mark.

    Returns:
        The axes: `ax`, or else new ones.

    Raises:
        InputError: if the `report` extra is missing.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 2, 5, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> policies = {"learned": posterior.policy, "random": sl.Policy.uniform(mdp)}
        >>> sl.plot_ranking(sl.compare(policies, posterior)).get_yticklabels()[0].get_text()
        'learned'
    """
    quantity = "loss"
    if not isinstance(bounds, Mapping):
        bounds, quantity = {name: c.bound for name, c in bounds.candidates.items()}, "shortfall"
    names, found = list(map(str, bounds))[:MOST_ROWS], list(bounds.values())[:MOST_ROWS]
    ax, rows = axes(ax, rows_size(len(names))), np.arange(len(names))
    values, medians = [b.value for b in found], [np.median(b.losses) for b in found]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, medians, values, SKY, linewidth=4)
    ax.plot(medians, rows, "o", color=BLUE, label="Median")
    ax.plot(values, rows, "|", color=INK, markersize=13, markeredgewidth=2.5, label="Bound")
    if tolerance is not None:
        ax.axvline(tolerance, label=f"Tolerance {tolerance:g}", **_TOLERANCE)
    files = [PurePath(name).name for name in names]  # A policy's name is often a long path.
    _name_rows(
        ax, files if max(map(len, names)) > _LONGEST and len({*files}) == len(names) else names
    )
    ax.set_xlabel(_measure(found[0], quantity))
    legend_above(ax)
    return ax


def plot_history(verdict: "Sufficiency", ax: "Axes | None" = None) -> "Axes":
    """The bound at each look, against the tolerance and, on the absolute scale, the baseline.

    Args:
        verdict: from `sufficiency` or `until_enough`.
        ax: where to draw.

    Returns:
        The axes: `ax`, or else new ones.

    Raises:
        InputError: if the `report` extra is missing.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 2, 5, rng=0)
        >>> posterior = sl.sample_rewards(mdp, demos, rng=0)
        >>> sl.plot_history(sl.sufficiency(None, posterior, 0.1, looks=2)).get_xlabel()
        'Demonstrations'
    """
    ax, looks = axes(ax, SIZE), verdict.history
    counts = [look.demonstrations for look in looks]
    ax.plot(counts, [look.bound.value for look in looks], "o-", color=BLUE, ms=4, label="Bound")
    baseline = np.array([look.feature_count_bound for look in looks], dtype=float)
    if not (verdict.bound.normalised or np.isnan(baseline).all()):
        ax.plot(counts, baseline, marker="s", ms=3, label="Baseline", **_BASELINE)
    ax.axhline(verdict.tolerance, label=f"Tolerance {verdict.tolerance:g}", **_TOLERANCE)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set_ylim(bottom=0)
    ax.set(xlabel="Demonstrations", ylabel=_measure(verdict.bound, "loss"))
    legend_above(ax)
    return ax


def rows_size(count: int) -> tuple[float, float]:
    """The inches for a plot with one row for each of this many names."""
    return WIDTH, 1.3 + 0.2 * min(count, MOST_ROWS)


def legend_above(ax: "Axes") -> None:
    """Put the legend where it hides no data."""
    longest = max(map(len, ax.get_legend_handles_labels()[1]), default=0)
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=2 if longest <= _LONGEST else 1,
        frameon=False,
        borderaxespad=0.2,
        borderpad=0.1,
        columnspacing=1,
        handlelength=1.5,
        handletextpad=0.5,
    )


def _measure(bound: Bound, quantity: str) -> str:
    return f"{'normalised ' * bound.normalised}{plain(quantity)}".capitalize()


def _name_rows(ax: "Axes", names: list[str]) -> None:
    ax.set_yticks(range(len(names)), [plain(name, _LONGEST) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", color=PALE, linewidth=0.6)
    ax.set_axisbelow(True)


def _cut_tallest(ax: "Axes", heights: np.ndarray, edges: np.ndarray) -> None:
    """Most rewards often give no loss at all, and that one bar would flatten the tail."""
    second, first = np.sort(heights)[-2:]
    if first > 4 * second > 0:
        ax.set_ylim(0, 2 * second)
        ax.annotate(
            f"← {first:.0f}%, off the scale",
            (edges[heights.argmax() + 1], 1.85 * second),
            (4, 0),
            textcoords="offset points",
            va="center",
            zorder=5,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
