import json
import math
import runpy
import shutil
from pathlib import Path

import pytest

from safelfd.io.policies import read_policy
from safelfd.io.problems import read_problem
from safelfd.planning.evaluation import evaluate

EXAMPLE = Path(__file__).parents[2] / "examples" / "failures"
PROBLEM, DEMOS = EXAMPLE / "problem.toml", EXAMPLE / "demos.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "policy.csv"


@pytest.mark.parametrize("method", [(), ("--method", "entropy"), ("--method", "failure")])
def test_every_method_writes_a_policy_that_follows_the_success(cli, out, method):
    run = cli("learn", PROBLEM, DEMOS, "--out", out, "--json", *method)
    result = json.loads(run.out)
    assert (run.status, result["method"]) == (0, method[1] if method else "bayes")
    assert set(result["weights"]) == {"floor", "spill", "mat", "dock"}
    assert read_policy(out, read_problem(PROBLEM)).action_probabilities(2)["right"] > 0.9


def test_the_failures_keep_the_robot_out_of_the_spill(cli, out):
    steps = {}
    for method, words in ("entropy", "were ignored"), ("failure", "Push from failures"):
        assert words in cli("learn", PROBLEM, DEMOS, "--out", out, "--method", method).out
        steps[method] = evaluate(read_policy(out, read_problem(PROBLEM)), {"spill": 1})
    assert steps["failure"] < steps["entropy"] / 5


@pytest.mark.parametrize("method", ["entropy", "failure"])
def test_failures_alone_are_refused(cli, out, tmp_path, method):
    demos = tmp_path / "bad.csv"
    demos.write_text(DEMOS.read_text().replace("success", "failure"))
    run = cli("learn", PROBLEM, demos, "--out", out, "--method", method)
    assert run.status == 2 and "bad.csv" in run.err and "at least one success" in run.err
    assert not out.exists()


def test_an_input_is_never_overwritten(cli, tmp_path):
    demos = Path(shutil.copy(DEMOS, tmp_path))
    assert cli("learn", PROBLEM, demos, "--out", demos, "--method", "entropy").status == 2
    assert demos.read_text() == DEMOS.read_text()


def test_rationality_belongs_to_bayes(cli, out):
    run = cli("learn", PROBLEM, DEMOS, "--out", out, "--method", "entropy", "--rationality", 5)
    assert run.status == 2 and "--rationality" in run.err


def test_the_example_runs(capsys):
    runpy.run_path(str(EXAMPLE / "run.py"))
    assert capsys.readouterr().out.count("the loss is at most") == 2


@pytest.fixture
def modes(tmp_path):
    """A choice of bus or car, made by two groups, with a count for each row."""
    files = {
        "problem.toml": 'discount=0.9\ntransitions="t.csv"\nfeatures="f.csv"\nstart="s.csv"',
        "t.csv": "state,action,next_state,probability\ns,bus,g,1\ns,car,g,1",
        "f.csv": "state,action,car\ns,bus,0\ns,car,2\ng,,0",
        "s.csv": "state,probability\ns,1",
        "demos.csv": "state,action,demonstrator,count\n"
        "s,car,a,500\ns,bus,a,20\ns,car,b,400\ns,bus,b,80",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return "learn", tmp_path / "problem.toml", tmp_path / "demos.csv", "--method", "entropy"


def test_the_table_counts_rows_and_compares_groups(cli, modes):
    result = json.loads(cli(*modes, "--json").out)
    assert result["estimates"]["car"] == pytest.approx(math.log(9) / 2)
    assert result["standard_errors"]["car"] == pytest.approx(0.1055 / 2, abs=1e-4)
    assert result["log_likelihood"] == pytest.approx(-325.083, abs=1e-3)
    assert result["differences"]["b"]["car"]["value"] == pytest.approx(math.log(5 / 25) / 2)
    text = cli(*modes).out
    assert "1.099" in text and "-325.08" in text and "b less a" in text


def test_a_second_problem_adds_its_choices(cli, modes):
    result = json.loads(cli(*modes, "--also", *modes[1:3], "--json").out)
    assert result["log_likelihood"] == pytest.approx(2 * -325.083, abs=1e-2)


def test_the_policy_that_is_written_follows_the_change(cli, modes, out):
    result = json.loads(cli(*modes, "--times", "car=0.5", "--out", out, "--json").out)
    assert result["counterfactual"]["counts"]["car"]["value"] == pytest.approx(2 * 0.75)
    assert read_policy(out, read_problem(modes[1])).table()[1] == pytest.approx([0.25, 0.75])


def test_a_map_needs_a_goal_only_for_a_policy(cli, tmp_path, out):
    problem, demos = tmp_path / "map.toml", tmp_path / "trips.csv"
    problem.write_text('discount = 1\ngoals = [0, 3]\n[grid]\nmap = "...."\nlegend."." = "time"')
    demos.write_text("task,state,action\n0,1,left\n0,2,left\n0,2,up\n3,1,right\n3,2,right")
    command = "learn", problem, demos, "--method", "entropy"
    assert json.loads(cli(*command, "--json").out)["estimates"]["time"] < -math.log(3)
    assert "--goal NAME" in cli(*command, "--out", out).err
    assert cli(*command, "--goal", 3, "--out", out, "--report", tmp_path / "r.html").status == 0
    assert read_policy(out, read_problem(problem).goal(3)).action_probabilities(0)["right"] > 0.5
    assert "Standard error" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--set", "car"), "NAME=NUMBER"),
        (("--set", "cat=1"), "unknown feature 'cat'"),
        (("--fix", "car=nan"), "finite"),
        (("--set", "car=1", "--times", "car=2"), "both set and multiplied"),
        (("--estimate-discount", "--method", "bayes"), "--estimate-discount has no meaning"),
    ],
)
def test_bad_options_are_refused(cli, modes, options, message):
    run = cli(*modes, *options)
    assert run.status == 2 and message in run.err


def test_the_posterior_is_saved_and_the_next_step_is_named(cli, tmp_path):
    saved = tmp_path / "reward.nc"
    assert cli("learn", PROBLEM, DEMOS, "--save", saved, "--method", "entropy").status == 2
    assert "add --out" in cli("learn", PROBLEM, DEMOS, "--save", saved, "--draws", 100).out
    assert cli("learn", PROBLEM, saved).status == 0


def test_a_long_table_of_estimates_shows_its_largest(cli, tmp_path):
    picks = [*list(range(69)) * 4, 0, 69]  # The last item is by far the least liked.
    rows = "".join(f"{i},shop,item{pick}\n" for i, pick in enumerate(picks))
    (tmp_path / "log.csv").write_text("episode,state,action\n" + rows)
    cli("model", tmp_path / "log.csv", "--out", tmp_path / "shop", "--all-ended")
    files = tmp_path / "shop/problem.toml", tmp_path / "shop/demos.csv"
    text = cli("learn", *files, "--method", "entropy").out
    assert "the first 20" in text and "action=item69 " in text


def test_a_posterior_on_a_map_needs_a_goal_only_for_a_policy(cli, tmp_path, out):
    problem, trips = tmp_path / "map.toml", tmp_path / "trips.csv"
    grid = '[grid]\nmap = "a.b"\nlegend = { a = "a", b = "b", "." = "floor" }\n'
    problem.write_text(f"discount = 0.9\ngoals = [0, 2]\n{grid}")
    trips.write_text("episode,state,action,task\n0,1,left,0\n1,1,right,2\n")
    assert "floor" in cli("learn", problem, trips, "--draws", 100).out
    assert cli("learn", problem, trips, "--out", out).status == 2
