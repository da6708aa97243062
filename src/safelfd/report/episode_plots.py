"""One episode against the rest of its task, and the scores of a whole set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from safelfd.curate.motion import spaced
from safelfd.curate.ranking import RankedEpisode, Ranking
from safelfd.model.episodes import Episodes, Frames
from safelfd.report.plots import legend_above
from safelfd.report.style import BLUE, GREY, INK, VERMILION, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More of the other episodes, or more points on one of them, would add only to the file's size.
_OTHERS, _POINTS = 30, 150


def draw_episode(ranking: Ranking, ranked: RankedEpisode, ax: "Axes") -> None:
    """The column that shows an episode's fault, frame by frame, over kept episodes of its task."""
    data = ranking.data
    column = ranked.column or (*data.state_names, *data.action_names)[0]
    rest = [e for e in ranking.episodes if e.task == ranked.task and not e.outlier and e != ranked]
    for number, position in enumerate(spaced(len(rest), min(len(rest), _OTHERS))):
        values = _trace(data, rest[position], column)
        at = spaced(len(values), min(len(values), _POINTS))
        label = None if number else "Other episodes"
        ax.plot(at, values[at], color=GREY, alpha=0.35, linewidth=0.7, label=label)
    values = _trace(data, ranked, column)
    at = spaced(len(values), min(len(values), 10 * _POINTS))
    ax.plot(
        at, values[at], color=VERMILION, linewidth=1.6, label=plain(f"Episode {ranked.episode}", 30)
    )
    ax.plot(at[-1], values[-1], "o", color=VERMILION, markersize=4)
    if ranked.frame is not None:
        ax.axvline(ranked.frame, color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="Frame", ylabel=plain(column, 36))
    legend_above(ax)


def draw_scores(episodes: Sequence[RankedEpisode], threshold: float | None, ax: "Axes") -> None:
    """Each episode's score, the worst first."""
    place, scores = np.arange(len(episodes)) + 1, np.array([e.score for e in episodes])
    outlier = np.array([e.outlier for e in episodes])
    for chosen, style, colour, label in (
        (outlier, "x", VERMILION, "Outlier"),
        (~outlier, "o", BLUE, "No outlier"),
    ):
        if chosen.any():
            at = np.flatnonzero(chosen)[spaced(chosen.sum(), min(chosen.sum(), 500))]
            ax.plot(place[at], scores[at], style, color=colour, markersize=4, label=label)
    if threshold is not None:
        ax.axhline(threshold, color=INK, linewidth=0.8, linestyle="--", label="Threshold")
    ax.set(xlabel="Place, from the worst", ylabel="Score")
    ax.locator_params(axis="x", integer=True)
    legend_above(ax)


def _trace(data: Episodes, ranked: RankedEpisode, column: str) -> Frames:
    episode = data.episode(data.ids.position(ranked.episode, "episode"))
    if column in data.state_names:
        return episode.states[:, data.state_names.index(column)]
    return episode.actions[:, data.action_names.index(column)]
