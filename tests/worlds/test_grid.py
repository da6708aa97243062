import numpy as np
import pytest

from safelfd.errors import InputError
from safelfd.planning.optimal import plan
from safelfd.worlds.grid import grid_world, random_grid

LEGEND = {".": "floor", "G": {"goal": 1}}


def test_slips_walls_and_edges():
    mdp = grid_world([".#", ".G"], LEGEND, 0.9, terminal="G", slip=0.1)
    assert mdp.states == (0, 2, 3) and mdp.start.tolist() == [0.5, 0.5, 0]
    up, down, left, right = mdp.transitions.toarray()[4:]
    assert up == pytest.approx([0.8, 0.1, 0.1]) and down == pytest.approx([0, 0.9, 0.1])
    assert left == pytest.approx([0.1, 0.9, 0]) and right == pytest.approx([0.1, 0.1, 0.8])


def test_the_goal_counts_once_on_arrival():
    mdp = grid_world(["...G"], LEGEND, 0.5, starts=[0], terminal="G")
    assert plan(mdp, {"floor": -1, "goal": 1}).value == pytest.approx(-1.75 + 0.125)


def test_the_random_grid_is_the_papers():
    mdp = random_grid(rng=0)
    assert np.flatnonzero(mdp.start).tolist() == [10, 13, 16, 37, 40, 43, 64, 67, 70]
    assert (mdp.features.sum(axis=1) == 1).all() and mdp.transitions[160, 31] == pytest.approx(0.7)
    assert random_grid(rng=0).fingerprint == mdp.fingerprint != random_grid(rng=1).fingerprint


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slip": 0.6}, "slip"),
        ({"starts": "S"}, "no open cell"),
        ({"terminal": [7]}, "no open cell"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        grid_world([".G"], LEGEND, 0.9, **settings)
