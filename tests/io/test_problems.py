import shutil

import numpy as np
import polars as pl
import pytest

from safelfd.errors import InputError
from safelfd.io.demos import read_demos, write_demos
from safelfd.io.policies import read_policy, write_policy
from safelfd.io.problems import read_problem, write_problem
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.rows import FeatureRows, TransitionRows
from safelfd.model.simulation import simulate
from safelfd.planning.evaluation import feature_counts
from safelfd.planning.optimal import plan
from safelfd.posterior.priors import Gaussian, Order, Signs, Sparse
from safelfd.worlds.grid import random_grid

GRID = '''
discount = 0.95
[grid]
map = """
  w r w
  w b w
  r w r
  g w w
"""
starts = [11, 0, 2]
terminal = "g"
[grid.legend]
w = "white"
r = "red"
b = { blue = 2 }
g = "green"
'''
PRIOR = """
[prior]
positive = "green"
negative = ["Red"]
order = ["white", "blue"]
sparse = 0.5
gaussian.white = { mean = -0.1, sd = 0.2 }
"""


@pytest.fixture
def folder(cases, tmp_path):
    return shutil.copytree(cases / "sufficiency", tmp_path / "case")


def read_all(folder):
    mdp = read_problem(folder / "problem.toml")
    return mdp, read_demos(folder / "demos.csv", mdp), read_policy(folder / "policy.csv", mdp)


def test_a_drawn_grid_is_the_same_as_its_tables(folder):
    policy = read_all(folder)[2]
    (folder / "problem.toml").write_text(GRID)
    assert feature_counts(read_all(folder)[2]) == pytest.approx(feature_counts(policy))


def test_the_prior_travels_with_the_problem(folder, tmp_path):
    path = folder / "problem.toml"
    plain = read_problem(path)
    assert plain.prior is None
    path.write_text(path.read_text() + PRIOR)
    mdp = read_problem(path)
    stated = Signs("green", "red") & Order("white", "blue") & Gaussian({"white": -0.1}, 0.2)
    copy = read_problem(write_problem(mdp, tmp_path / "copy"))
    assert mdp.prior == stated & Sparse(0.5) == copy.prior
    assert mdp.fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("problem.toml", "discount", "discont", "unknown key 'discont'.*'discount'"),
        ("problem.toml", "0.95", "1.5", "discount is 1.5"),
        ("problem.toml", "0.95", '"0.95"', "give a number"),
        ("problem.toml", "0.95", "0,95", "not valid TOML.*line 1"),
        ("problem.toml", "0.95", "1", "loop for ever through state"),
        ("problem.toml", "0.95", "0.9\nprior.positive = ['gold']", "the prior names 'gold'"),
        ("problem.toml", "0.95", "0.9\nprior.sparse = 3", "concentration is 3"),
        ("transitions.csv", "0,down,3,1", "0,down,3,0.5", "line 3.*action 'down' sum to 0.5"),
        ("transitions.csv", "0,down,3,1", "0,down,3,-1", "line 3: probability is '-1'"),
        ("transitions.csv", "0,down,3,1", "0,down,33,1", "line 3: next_state is '33'"),
        ("transitions.csv", "0,down", "0,Down", "line .*spell it one way"),
        ("demos.csv", "0,0,11", "NaN,0,11", "line 2.*the episode's number"),
        ("transitions.csv", "probability", "p", "'probability' if the dynamics are known"),
        ("features.csv", "1,0,1,0,0\n", "", "no row for state 1"),
        ("features.csv", "1,0,1,0,0", "1,0,inf,0,0", "line 3: red is 'inf'"),
        ("features.csv", "1,0,1,0,0", "0,0,1,0,0", "line 3: this repeats the state of line 2"),
        ("start.csv", "0,0.333333333333", "0,0.5", "sum to 1.16"),
        ("start.csv", "11,", "12,", "line 4: state is '12'.*unknown"),
        ("demos.csv", "11,left", "11,jump", "line 2: action is 'jump'"),
        ("demos.csv", "10,left,9", "10,left,8", "line 3.*no chance of leading"),
        ("demos.csv", "10,success", "10,maybe", "line 2.*success or failure"),
        ("policy.csv", "0,down,1", "0,down,0.6", "line 2.*sum to 0.6"),
        ("policy.csv", "\n0,down,1", "", "can reach state 0"),
    ],
)
def test_bad_input_names_the_file_and_the_row(folder, name, old, new, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=f"^[^ ]*{name}.*{message}"):
        read_all(folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("w b w", "w x w", "row 2 has 'x'"),
        ("w b w", "w b", "row 2 has 2 cells"),
        ("starts", "start", "unknown key 'grid.start'"),
        ("blue = 2", "blue = 'a'", "grid.legend.b.blue"),
    ],
)
def test_bad_grids(tmp_path, old, new, message):
    (tmp_path / "grid.toml").write_text(GRID.replace(old, new))
    with pytest.raises(InputError, match=f"grid.toml.*{message}"):
        read_problem(tmp_path / "grid.toml")


def counted_problem():
    """Awkward labels, an unseen pair, termination, a terminal state and a state out of reach."""
    state, action, arrived = np.array([[0, 0, 0, 1, 1], [0, 0, 1, 0, 0], [1, 2, 0, 0, 1]])
    ended = np.array([0, 0, 0, 0, 1], bool)
    rows = TransitionRows(state, action, arrived, np.array([3.0, 1, 0, 2, 5]), ended, 4, 2, True)
    values = np.array([[7, 0.1], [-3, 0], [0, 2], [1, 1]])
    features = FeatureRows(np.array([0, 0, 1, 2]), np.array([0, 1, 0, -1]), values)
    labels = {"states": ["NA", "007", "=1+1", (1, 2)], "actions": ["+", "NA"]}
    return MDP(rows, features, [1, 0, 0, 0], 0.9, 4, feature_names=["-x", "é"], **labels)


@pytest.mark.parametrize("mdp", [counted_problem(), random_grid(4, 3, terminal=[0], rng=0)])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_round_trips(tmp_path, mdp, suffix):
    copy = read_problem(write_problem(mdp, tmp_path))
    assert copy.fingerprint == mdp.fingerprint
    assert copy.feature_scale == pytest.approx(mdp.feature_scale)
    path = tmp_path / f"file.{suffix}"
    for policy in Policy.uniform(mdp), plan(mdp, np.arange(mdp.n_features)).policy:
        write_policy(policy, path)
        assert read_policy(path, copy).probabilities == pytest.approx(policy.probabilities)
    episodes = simulate(Policy.uniform(mdp), 9, 6, rng=0)
    episodes += simulate(Policy.uniform(mdp), 2, 6, failed=True, rng=1)
    for demos in episodes, episodes.distinct():
        write_demos(demos, path)
        read = read_demos(path, copy)
        assert read.loose == demos.loose
        for column in "decision", "next_state", "failed":
            assert getattr(read, column).tolist() == getattr(demos, column).tolist()


@pytest.mark.parametrize("blank", [None, "NA"])
def test_a_last_row_may_hold_a_state_alone(folder, blank):
    rows = {"episode": [1, 1, 1], "state": [11, 10, 9], "action": ["left", "left", blank]}
    demos = read_demos(rows, read_all(folder)[0])
    assert demos.next_state.tolist() == [10, 9] and demos.terminated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [("transitions.csv", "Done", "terminated"), ("demos.csv", "success", "outcome")],
)
def test_endings_and_failures_under_another_name_are_not_ignored(folder, name, given, meant):
    table = pl.read_csv(folder / name).drop(meant, strict=False)
    table.with_columns(**{given: False}).write_csv(folder / name)
    with pytest.raises(InputError, match=f"{name} has a column '{given}'.*'{meant}'"):
        read_all(folder)


def test_goals_that_differ_only_in_letter_case_are_refused(tmp_path):
    (tmp_path / "goals.csv").write_text("task,state\nshops,0\nShops,1\n")
    path = tmp_path / "map.toml"
    path.write_text('discount = 0.9\ngoals = "goals.csv"\n[grid]\nmap = ".."\nlegend."." = "a"\n')
    with pytest.raises(InputError, match=r"line 3.*spell it one way"):
        read_problem(path)
