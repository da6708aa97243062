import io
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot

from safelfd.bounds.bound import bound, compare
from safelfd.errors import InputError
from safelfd.report.maps import plot_map
from safelfd.report.plots import plot_history, plot_loss, plot_ranking, plot_weights
from safelfd.report.style import figure
from safelfd.teaching.sufficiency import sufficiency


@pytest.fixture
def ax():
    return figure().add_subplot()


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def test_the_loss_plot_marks_the_bound_and_shows_every_draw(grid, ax):
    found = replace(
        bound(grid.policy, grid.posterior), value=0.9, losses=np.linspace([0], [1], 1000)
    )
    assert plot_loss(found, ax, tolerance=0.25, baseline=1000) is ax
    assert lines(ax)["Bound 0.9"].get_xdata()[0] == 0.9
    assert lines(ax)["Tolerance 0.25"].get_xdata()[0] == 0.25
    assert "Baseline 1e+03, off the scale" in lines(ax)
    assert ax.get_xlim()[1] < 1.1
    under, whole = (bars.get_data().values.sum() for bars in ax.patches)
    assert (under, whole) == pytest.approx((90, 100))


def test_a_loss_too_large_to_draw_is_named(grid, ax):
    losses = np.append(np.linspace(0, 1, 999), 500)[None]
    plot_loss(replace(bound(grid.policy, grid.posterior), losses=losses), ax)
    assert "Largest 500, off the scale" in lines(ax)


def test_weights_are_drawn_beside_their_own_names(toy, ax):
    posterior = toy.posterior
    plot_weights(posterior, ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    dots = [line.get_xydata() for line in ax.lines if not line.get_label().startswith("_")]
    drawn = {names[int(y)]: x for x, y in np.vstack(dots)}
    assert drawn == dict(zip(posterior.mdp.feature_names, posterior.mean_weights, strict=True))


def test_the_ranking_and_the_history_draw_the_bounds(toy, ax):
    ranked = compare(toy.policies, toy.posterior)
    assert list(lines(plot_ranking(ranked, ax))["Bound"].get_xdata()) == [
        found.value for found in ranked.values()
    ]
    verdict = sufficiency(None, toy.posterior, 0.1)
    drawn = lines(plot_history(verdict, figure().add_subplot()))["Bound"]
    assert drawn.get_xydata().tolist() == [[1, verdict.bound.value]]


def test_the_map_shows_walls_the_policy_and_both_kinds_of_run(grid, ax):
    assert plot_map(grid.policy, grid.posterior, ax) is ax
    shade, arrows = ax.images[0].get_array(), ax.collections[0]
    assert np.argwhere(shade.mask).tolist() == [[2, 0]]
    assert shade.argmax() == 0
    assert (arrows.X.tolist(), arrows.Y.tolist()) == ([0, 1], [0, 0])
    assert (arrows.U > 0).all() and not arrows.V.any()
    for label, cells in (("Demonstrated", {0, 3, 4, 5, 2}), ("Failed run", {0, 1, 2})):
        points = lines(ax)[label].get_xydata()
        assert {x + 3 * y for x, y in points if not np.isnan(x)} == cells


def test_only_a_grid_has_a_map(toy, ax):
    with pytest.raises(InputError, match="no grid"):
        plot_map(toy.posterior.policy, toy.posterior, ax)


def test_new_axes_hold_the_whole_plot_and_leave_the_settings_alone(grid):
    pyplot.switch_backend("agg")
    before = dict(mpl.rcParams)
    for ax in (plot_weights(grid.posterior), plot_map(grid.policy, grid.posterior)):
        ax.figure.savefig(io.BytesIO())  # A name that was read as maths would not parse.
        drawn, whole = ax.figure.get_tightbbox(), ax.figure.bbox_inches
        assert whole.contains(*drawn.min) and whole.contains(*drawn.max)
        pyplot.close(ax.figure)
    assert dict(mpl.rcParams) == before
