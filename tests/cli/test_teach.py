import io
import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from prompt_toolkit.input import create_pipe_input

from safelfd.cli.keyboard import Control, Keyboard
from safelfd.io.demos import read_demos
from safelfd.io.policies import read_policy
from safelfd.io.problems import read_problem

#: A corridor from cell 0 to the end in cell 3, with a way round the red cell.
GRID = """
discount = 0.9
[grid]
map = "wrwg\\nwwww"
starts = [0]
terminal = ["g"]
legend = {w = "white", r = "red", g = "goal"}
"""
#: As version 0.1 wrote it.
UNFINISHED = """\
episode,step,state,action,next_state,outcome
0,0,0,down,4,success
0,1,4,right,5,success
"""
ROUND = "down right r up right\n"


@pytest.fixture
def problem(tmp_path):
    (tmp_path / "problem.toml").write_text(GRID)
    return tmp_path / "problem.toml"


@pytest.fixture
def teach(cli, problem, tmp_path, monkeypatch):
    def run(typed, *options, tolerance=0, problem=problem):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        settings = "--rationality", 10, "--starts-only", "--tolerance", tolerance
        return cli("teach", problem, tmp_path / "demos.csv", *settings, *options)

    return run


@pytest.fixture
def saved(problem, tmp_path):
    return partial(read_demos, tmp_path / "demos.csv", read_problem(problem))


def test_it_stops_when_the_bound_is_low_enough(teach, saved, tmp_path):
    run = teach(ROUND + "right\nfail\n", "--out", tmp_path / "policy.csv", tolerance=1)
    assert run.status == 0
    assert "[w] r  w (g)" in run.out
    assert "Enough: after 1 demonstration " in run.out
    assert (saved().state.tolist(), len(saved().failures)) == ([0, 4, 5, 6, 2], 0)
    assert read_policy(tmp_path / "policy.csv", saved().mdp).action_probabilities(0) == {"down": 1}
    assert "Demonstration" not in teach("", tolerance=1).out


@pytest.mark.parametrize("order", ["fail", "undo"])
def test_the_run_that_made_it_enough_can_be_taken_back(teach, order, tmp_path):
    assert teach(ROUND + order, "--out", tmp_path / "policy.csv", tolerance=1).status == 3
    assert (tmp_path / "demos.csv").exists() == (order == "fail")
    assert not (tmp_path / "policy.csv").exists()


def test_moves_and_runs_can_be_changed(teach, saved):
    typed = "right back back down done\nright fail\nup undo\nleft left left\nup up\nundo\nfail\n"
    assert teach(typed, "--steps", 2).status == 3
    demos = saved()
    assert [demos.mdp.actions[a] for a in demos.action] == ["down", "right", "left", "left"]
    assert demos.failed.tolist() == [False, True, True, True]


def test_an_interrupted_run_resumes_where_it_was(teach, saved, tmp_path):
    teach("down done\ndown right\n")
    assert len(saved()) == 1
    assert "Demonstration 2, resumed" in teach("right up right\n").out
    assert saved()[1].state.tolist() == [0, 4, 5, 6, 2]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["demos.csv", "problem.toml"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_signal_ends_the_wait_and_loses_no_move(teach, saved, problem, tmp_path, name):
    command = sys.executable, "-m", "safelfd", "teach", problem, "demos.csv", "--tolerance", "0"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
        print("down right", file=child.stdin, flush=True)
        assert any("in state 5" in line for line in child.stdout)
        child.send_signal(getattr(signal, name))
        assert child.wait(30) in (130, -9)
    teach("done\n")
    assert saved().state.tolist() == [0, 4]


def test_a_script_stops_at_a_word_that_means_nothing(teach, saved):
    run = teach("down done\njump\ndown done\n")
    assert run.status == 2
    assert "line 2: 'jump' is no action" in run.err
    assert len(saved()) == 1


def test_a_problem_that_is_no_grid_shows_labels(teach, cases):
    run = teach("down\n", problem=cases / "sufficiency/problem.toml")
    assert "State 3 (white)\nActions: down, left, right, up" in run.out


def test_bad_settings_are_refused_before_any_move(teach, problem, tmp_path):
    for option, value in (
        ("--steps", 0),
        ("--rationality", -1),
        ("--draws", 1),
        ("--seed", -1),
        ("--out", problem),
        ("--out", tmp_path / "demos.csv"),
    ):
        assert teach(ROUND, option, value)[:2] == (2, "")


def test_words_prefer_actions_and_a_colon_forces_a_command(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("undo :undo\n\nGo on\ng 10 done\n"))
    keyboard, actions = Keyboard(grid=False), {"undo": 0, "go on": 1, "10": 2}
    read = [keyboard.read(actions) for _ in range(7)]
    assert read == [0, Control.UNDO, 1, 1, 2, Control.DONE, Control.QUIT]


def test_keys_that_arrive_together_are_told_apart():
    keyboard, actions = Keyboard(grid=True), {"up": 0, "down": 1}
    with create_pipe_input() as keyboard.keys:
        keyboard.keys.send_text("\x1b[A\x1bOBW\x7f\r")
        read = [keyboard.read(actions) for _ in range(5)]
        assert read == [0, 1, 0, Control.BACK, Control.DONE]
        keyboard.keys.send_text("\x03")
        with pytest.raises(KeyboardInterrupt):
            keyboard.read(actions)
        keyboard.keys.close()
        assert keyboard.read(actions) == Control.QUIT


def test_both_of_windows_sets_of_arrow_keys_move():
    """The console marks the separate arrows as enhanced keys, and the keypad's as plain ones."""
    script = """
import ctypes, sys
from unittest.mock import MagicMock, patch
from safelfd.cli.keyboard import pressed_keys
from prompt_toolkit.win32_types import KEY_EVENT_RECORD
sys.modules["msvcrt"] = ctypes.windll = MagicMock()
with patch("sys.platform", "win32"):
    from prompt_toolkit.input.win32 import ConsoleInputReader
reader, console = object.__new__(ConsoleInputReader), MagicMock(closed=False)
console.attach.side_effect = lambda ready: ready() or MagicMock()
for enhanced in 0x100, 0:
    for code in range(37, 41):
        event = KEY_EVENT_RECORD(KeyDown=1, VirtualKeyCode=code, ControlKeyState=enhanced)
        console.read_keys.return_value = reader._event_to_key_presses(event)
        print(*pressed_keys(console))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.split() == ["left", "up", "right", "down"] * 2, run.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_single_keys_move_in_a_terminal(saved, problem, tmp_path):
    command = sys.executable, "-m", "safelfd", "teach", problem, "demos.csv", "--tolerance", "0"
    keys, terminal = os.openpty()
    with subprocess.Popen(command, cwd=tmp_path, stdin=terminal, stdout=terminal) as child:
        os.close(terminal)
        for moves, key in enumerate([b"\x1b[B", b"d", b"q"]):
            screen = b""
            while b"Moves: %d" % moves not in screen:
                screen += os.read(keys, 1000)
            os.write(keys, key)
        assert child.wait(30) == 3
    os.close(keys)
    run = read_demos(tmp_path / "demos.csv.unfinished", read_problem(problem))
    assert run.next_state.tolist() == [4, 5]


def test_an_unfinished_run_of_version_0_1_resumes(teach, saved, tmp_path):
    (tmp_path / "demos.csv.unfinished").write_text(UNFINISHED)
    assert "Demonstration 1, resumed" in teach("right up right\n").out
    assert saved().state.tolist() == [0, 4, 5, 6, 2]
