"""A candidate's trajectories against the band of the demonstrations'."""

from typing import TYPE_CHECKING

import numpy as np

from safelfd.assessment.assess import Assessment
from safelfd.assessment.basis import column_names
from safelfd.errors import InputError
from safelfd.model.labels import Labels
from safelfd.report.plots import SIZE, legend_above
from safelfd.report.style import BLUE, SKY, VERMILION, axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES = 20


def plot_trajectories(
    assessment: Assessment,
    ax: "Axes | None" = None,
    *,
    candidate: str | None = None,
    column: str | None = None,
) -> "Axes":
    """One column of a candidate's rollouts, over the middle 90% of the demonstrations.

    Args:
        assessment: of raw episodes.
        ax: by default a new figure's.
        candidate: by default the best.
        column: a state or action column; by default the one that adds most to the risk.

    Returns:
        The axes.

    Raises:
        InputError: if the episodes are only named features, or a name is unknown.

    Examples:
        >>> import safelfd as sl
        >>> pump = lambda observation: [0.6 if observation[1] >= 0 else -0.6]
        >>> demos = sl.record("MountainCarContinuous-v0", pump, 6, rng=0)
        >>> sl.plot_trajectories(sl.assess(demos, demos, rng=0), column="state_0").get_ylabel()
        'state_0'
    """
    raw, theirs = assessment.task.runs.raw, assessment.task.sketch
    every = list(assessment.candidates.values())
    found = every[Labels(assessment.candidates).position(candidate or every[0].name, "candidate")]
    if raw is None or theirs is None or found.sketch is None:
        raise InputError("these episodes have no states or actions to plot")
    names = Labels(column_names(raw))
    column = column or max(column_names(raw), key=found.contributions.__getitem__)
    ax, index = axes(ax, SIZE), names.position(column, "column")
    phase = np.linspace(0, 100, theirs.shape[1])
    low, middle, high = np.quantile(theirs[..., index], [0.05, 0.5, 0.95], axis=0)
    ax.fill_between(phase, low, high, color=SKY, alpha=0.45, linewidth=0, label="Demonstrations")
    lines = ax.plot(
        phase, found.sketch[:_MOST_LINES, :, index].T, color=VERMILION, lw=0.7, alpha=0.6
    )
    lines[0].set_label("Rollouts")
    ax.plot(phase, middle, color=BLUE, linewidth=2)
    ax.set(xlabel="Share of the episode (%)", ylabel=plain(column, 40), xlim=(0, 100))
    legend_above(ax)
    return ax
