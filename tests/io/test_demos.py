import numpy as np
import pytest

from safelfd.errors import InputError, InputWarning, collecting_notes
from safelfd.io.demos import read_demos, write_demos
from safelfd.io.policies import read_policy
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.rows import TransitionRows
from safelfd.worlds.grid import grid_world

RUN = {"episode": [0, 0, 1], "state": [0, 1, 1], "action": ["right", "right", "up"]}


def corridor(slip=0.0):
    return grid_world(["..G"], {".": "floor", "G": "goal"}, 0.5, slip=slip, terminal="G")


def noted(source, mdp=None):
    with collecting_notes() as notes:
        return read_demos(source, mdp or corridor()), "\n".join(notes)


def test_unused_columns_are_named_and_are_no_misspelt_step():
    extra = {"temp": [1, 2, 3], "site": [*"abc"], "n": [1, 2, 3], "road": ["good", "bad", "bad"]}
    with pytest.warns(InputWarning, match="not used: 'temp', 'site', 'n', 'road'"):
        read_demos(RUN | extra, corridor())
    with pytest.warns(InputWarning, match="not used: 'why'"):
        read_policy({"state": [0, 1], "action": ["right"] * 2, "why": ["a", "b"]}, corridor())
    assert noted(RUN)[1] == ""


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("status", ["success", "success", "failure"]),
        ("how it went", ["Pass", None, "aborted"]),
        ("is_success", [True, True, False]),
        ("weight", [2, 2, 0.5]),
        ("Freq", [9, 9, 1]),
        ("step_no", [0, 1, 0]),
    ],
)
def test_a_column_that_would_change_the_result_is_refused(name, cells):
    with pytest.raises(InputError, match=f"has a column '{name}'"):
        read_demos(RUN | {name: cells}, corridor())


def test_lists_are_refused_only_in_a_column_that_is_read():
    assert "'freq'" in noted(RUN | {"freq": [[1], [1, 2], [3]]})[1]
    with pytest.raises(InputError, match="task must hold one number or label"):
        noted(RUN | {"task": [[1], [1, 2], [3]]})


def test_beside_an_outcome_a_status_is_only_named():
    demos, notes = noted(RUN | {"outcome": [1, 1, 0], "status": ["passed", "passed", "failed"]})
    assert demos.failed.tolist() == [False, False, True] and "'status'" in notes


def test_one_word_among_the_numbers_of_episodes_is_pointed_out():
    log = {"episode": ["1"] * 4 + ["ca. 1", "1"], "state": [0] * 6, "action": ["up"] * 6}
    assert "row 4: 'ca. 1', among numbers" in noted(log)[1]


def test_counts_are_frequency_weights():
    pairs = {"state": [0, 0, 1], "action": ["right", "up", "up"], "Count": [900, 100, 0]}
    demos, notes = noted(pairs)
    assert np.bincount(demos.action).tolist() == [100, 0, 0, 900] and "'Count'" in notes
    assert noted(RUN | {"count": [2, None, 1]})[0].state.tolist() == [0, 1, 0, 1, 1]
    for counts, message in ([2, 3, 1], "row 1: count is 3"), ([1, 1, 0.5], "row 2: count is"):
        with pytest.raises(InputError, match=message):
            noted(RUN | {"count": counts})


def test_demonstrators_and_tasks_survive_a_file(tmp_path):
    demos = noted(RUN | {"demonstrator": ["a", None, None], "task": [7, 7, 8]})[0][[0, 0, 1]]
    write_demos(demos, path := tmp_path / "demos.csv")
    again = read_demos(path, corridor())
    assert (again.demonstrator, again.task) == (("a", "a", None), (7, 7, 8))


def test_demonstrators_may_number_their_own_episodes_or_hand_one_over():
    log = RUN | {"episode": [0] * 3, "demonstrator": [*"aab"], "outcome": [None, None, "failure"]}
    apart, notes = noted(log | {"step": [0, 1, 0]})
    assert apart.names == ("a/0", "b/0") and apart.failed.sum() == 1 and "split" in notes
    handed = noted(log | {"step": [0, 1, 2], "action": ["right", "up", "up"]})[0]
    assert handed.failed.all() and handed.step.tolist() == [0, 1, 2]


def test_terminated_says_what_the_next_state_cannot(tmp_path):
    zeros = np.zeros(2, int)
    rows = TransitionRows(zeros, zeros, zeros, np.full(2, 0.5), np.array([False, True]), 1, 1)
    coin = MDP(rows, [[1.0]], [1], 0.9)
    log = {"episode": [0, 0, 1, 2, 2], "state": [0] * 5, "action": [0, 0, 0, 0, None]}
    demos = read_demos(log | {"terminated": [0, 1, 0, 0, 1]}, coin)
    assert demos.terminated.tolist() == [False, True, False, True]
    write_demos(demos, path := tmp_path / "demos.csv")
    assert read_demos(path, coin).terminated.tolist() == demos.terminated.tolist()
    with pytest.raises(InputError, match="row 0: terminated is true but the episode goes on"):
        read_demos(log | {"terminated": [1, 0, 0, 0, 0]}, coin)
    demos, notes = noted(RUN | {"terminated": [False, True, True]})
    assert demos.terminated.tolist() == [False, True, False]
    assert "row 2: terminated is true where the problem goes on" in notes


def test_paths_of_states_get_their_actions_from_the_dynamics():
    path = {"episode": [0] * 5, "state": [1, 0, 0, 1, 2]}
    for demos in read_demos(path, corridor()), Demos.from_paths(corridor(), [path["state"]]):
        assert [demos.mdp.actions[a] for a in demos.action] == ["left", "up", "right", "right"]
    gap = read_demos(path | {"step": [0, 1, 5, 6, 7]}, corridor())
    assert gap.step.tolist() == [0, 5, 6]
    with pytest.raises(InputError, match="row 0: several actions can lead from state 1 to 0"):
        read_demos(path, corridor(slip=0.1))
    with pytest.raises(InputError, match="step 0: no action leads from state 0 to 2"):
        Demos.from_paths(corridor(), [[0, 2]])
