import numpy as np
import pytest

import safelfd as sl


@pytest.fixture
def episodes():
    states, actions = [[0, 1, 2], [5], [7, 8]], [[1, 1], [0], [3, 4]]
    return sl.Episodes.from_arrays(states, actions, ids="abc", succeeded=[True, None, False])


def test_an_extra_state_is_the_final_one(episodes):
    assert episodes.states.ravel().tolist() == [0, 1, 5, 7, 8]
    assert episodes.last_states.ravel().tolist() == [2, 5, 8]
    assert [episode.final_state is None for episode in episodes] == [False, True, True]
    assert episodes.labelled.tolist() == [True, False, True]


def test_indexing_keeps_everything_in_step(episodes):
    for part in episodes[[2, 0]], episodes[::-2], episodes.select("ca"):
        assert (part.ids, part.failed.tolist()) == (("c", "a"), [True, False])
        assert part.actions.ravel().tolist() == [3, 4, 1, 1]
    assert episodes[-1].id == "c" and len(episodes[episodes.labelled]) == 2
    with pytest.raises(ValueError, match="read-only"):
        episodes.states[0] = 1


@pytest.mark.parametrize(
    "states, actions, message",
    [
        ([[0, 1, 2]], [[1]], "episode 0 has 3 states and 1 actions"),
        ([[0], [0, np.nan]], [[1], [1, 1]], "state_0 is nan at frame 1 of episode 1"),
        ([[[0, 0], [0, np.nan]]], [[1]], "final state is not finite"),
        ([[0], [[0, 1]]], [[1], [1]], "episodes 0 and 1 differ in width"),
        ([["left"]], [[1]], "must be numbers"),
        ([], [], "no episodes"),
    ],
)
def test_bad_arrays(states, actions, message):
    with pytest.raises(sl.InputError, match=message):
        sl.Episodes.from_arrays(states, actions)
