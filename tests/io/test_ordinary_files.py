"""Ordinary problems and logs that were once misread or refused, each with its right value."""

import numpy as np
import pytest

from safelfd.errors import InputError, InputWarning
from safelfd.io import problems
from safelfd.io.demos import read_demos
from safelfd.io.logs import model as log_model
from safelfd.io.logs.folder import write_model
from safelfd.io.logs.model import model_from_log
from safelfd.io.problems import read_problem

ROWS = np.arange(600)
LOG = {"episode": ROWS // 20, "state": ROWS % 5, "action": ROWS % 120}


def test_features_of_a_transition_are_averaged_over_its_outcomes(tmp_path):
    tables = {
        "transitions": "state,action,next_state,probability\ns,go,g,0.75\ns,go,s,0.25\ns,stay,s,1",
        "features": "state,action,next_state,fee\ns,go,g,4\ns,go,s,8\ns,stay,s,1",
        "start": "state,probability\ns,1",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    named = "".join(f'{name} = "{name}.csv"\n' for name in tables)
    (tmp_path / "problem.toml").write_text(f"discount = 0.9\n{named}")
    mdp = read_problem(tmp_path / "problem.toml")
    assert mdp.feature_names == ("fee",)
    assert (mdp.features * mdp.feature_scale).ravel() == pytest.approx([5, 1])


def test_whole_number_ids_are_not_binned():
    assert model_from_log(LOG).mdp.n_actions == 120


def test_a_count_in_a_log_repeats_its_row():
    log = {"state": [*"aab"], "action": [*"xxy"], "next_state": [*"baa"], "count": [9, 1, 2]}
    with pytest.warns(InputWarning, match="'count'"):
        model = model_from_log(log)
    assert model.demos.n_steps == 12
    assert model.mdp.transitions.toarray()[0] == pytest.approx([0.1, 0.9])


def test_what_would_be_too_large_as_text_is_written_as_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(problems, "MAX_BYTES", 100)
    mdp = read_problem(write_model(model_from_log(LOG), tmp_path))
    assert not (tmp_path / "demos.csv").exists() and (tmp_path / "transitions.parquet").exists()
    assert read_demos(tmp_path / "demos.parquet", mdp).n_steps == len(ROWS)


def test_a_log_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(log_model, "MAX_ROWS", 599)
    with pytest.raises(InputError, match="limit"):
        model_from_log(LOG)
