import json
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
