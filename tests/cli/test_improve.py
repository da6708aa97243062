import json
import shutil

import pytest

from safelfd.io.policies import read_policy
from safelfd.io.problems import read_problem


@pytest.fixture
def folder(cases, tmp_path):
    return shutil.copytree(cases / "improvement", tmp_path / "case")


@pytest.fixture
def run(cli, folder):
    def run(command, policy, *more):
        files = folder / "problem.toml", folder / "demos.csv", "--policy", folder / policy
        return cli(command, *files, "--absolute", "--rationality", 100, *more)

    return run


def test_certify_gives_the_written_policy_the_bound_that_improve_reported(run, folder):
    found = json.loads(run("improve", "shortcut.csv", "--out", folder / "new.csv", "--json").out)
    assert (found["improved"], found["changed"]) == (True, [14])
    assert found["bound"] < 0.152 < found["before"]["bound"]
    later = json.loads(run("certify", "new.csv", "--json").out)
    assert later["bound"] == pytest.approx(found["bound"])


def test_the_changes_are_listed_and_the_tolerance_sets_the_status(run, folder):
    options = "--out", folder / "new.csv", "--deterministic", "--tolerance"
    status, out, _ = run("improve", "shortcut.csv", *options, 0.2)
    assert status == 0
    assert ["14", "left", "down"] in [line.split()[:3] for line in out.splitlines()]
    assert run("improve", "shortcut.csv", *options, 0.1).status == 3


def test_without_a_gain_the_given_policy_is_written_and_that_is_said(run, folder):
    status, out, _ = run("improve", "detour.csv", "--out", folder / "new.csv", "--deterministic")
    assert status == 0
    assert "Not improved" in out
    mdp = read_problem(folder / "problem.toml")
    given, written = (read_policy(folder / name, mdp) for name in ("detour.csv", "new.csv"))
    assert (given.probabilities == written.probabilities).all()


def test_the_given_policy_is_never_overwritten(run, folder):
    before = (folder / "shortcut.csv").read_bytes()
    status, _, err = run("improve", "shortcut.csv", "--out", folder / "shortcut.csv")
    assert (status, (folder / "shortcut.csv").read_bytes()) == (2, before)
    assert "also an input" in err


def test_the_policy_and_the_posterior_cannot_share_a_file(run, folder):
    status, _, err = run("improve", "shortcut.csv", "--out", folder / "a", "--save", folder / "a")
    assert status == 2
    assert "--save" in err
