import json

import pytest

from safelfd.experiments.calibration import calibrate
from safelfd.experiments.runner import Runner
from safelfd.io.problems import read_problem


@pytest.fixture
def run(cli, cases, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    small = "--replicates", 2, "--demos", 2, "--steps", 8, "--demonstrators", "slips"
    problem = cases / "improvement/problem.toml"
    return lambda *more: cli("calibrate", problem, *small, "--workers", 1, *more)


def test_the_command_gives_the_functions_figures_and_keeps_them(run, cases, tmp_path):
    mdp = read_problem(cases / "improvement/problem.toml")
    found = calibrate(
        mdp, [2], ["slips"], replicates=2, steps=8, normalised=True, runner=Runner(workers=1), rng=3
    )
    (cell,) = json.loads(run("--seed", 3, "--json").out)["cells"]
    assert (cell["demonstrator"], cell["demonstrations"]) == ("slips", 2)
    assert cell["mean_bound"] == found.cells["slips", 2].mean_bound
    assert (tmp_path / "safelfd/replicates.sqlite").exists()
    status, out, _ = run("--seed", 3)
    assert status == 0
    assert f"{cell['mean_bound']:.3g} ±" in out


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--demos", "1,many", "whole numbers"),
        ("--demonstrators", "optimal,lazy", "unknown demonstrator 'lazy'"),
        ("--level", 2, "level is 2"),
        ("--scheduler", "somewhere", "its own workers"),
    ],
)
def test_bad_options(run, option, value, message):
    status, out, err = run(option, value)
    assert (status, out) == (2, "")
    assert message in err


def test_without_a_cache_folder_it_runs_and_says_so(run, tmp_path):
    (tmp_path / "safelfd").write_text("a file where the folder would be")
    (note,) = json.loads(run("--json").out)["notes"]
    assert "no cache folder" in note
    assert run("--keep", tmp_path / "safelfd").status == 2
