"""What version 0.1.0 wrote opens whole. `expected.json` holds what that version read from it."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from safelfd.errors import InputError
from safelfd.experiments.runner import Runner
from safelfd.io.demo_log import DemoLog
from safelfd.io.mappings import read_mapping
from safelfd.io.problems import read_problem


@pytest.fixture
def stored(cases, tmp_path):
    return shutil.copytree(cases / "stored", tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


@pytest.mark.filterwarnings("error")
def test_the_problem_its_demonstrations_and_an_unfinished_run(stored, expected):
    mdp = read_problem(stored / "problem.toml")
    assert [[*mdp.states], [*mdp.feature_names]] == [expected["states"], expected["features"]]
    assert mdp.transitions.toarray()[0] == pytest.approx(expected["transitions"])
    log = DemoLog(stored / "demos.csv", mdp)
    assert log.read().pair.tolist() == expected["pairs"]
    assert log.read().failed.sum() == expected["failed"]
    assert log.draft().pair.tolist() == expected["pairs"][12:24]


@pytest.mark.parametrize("reformatted", [False, True])
def test_the_mapping(stored, expected, reformatted):
    path = stored / "mapping.json"
    if reformatted:
        path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True, indent=2))
    mapping = read_mapping(path)
    assert [[raw, mapping.state(raw)] for raw, _ in expected["observed"]] == expected["observed"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda saved: saved["cuts"]["edges"].update(x=[5.0]), "edges of x are not those"),
        (lambda saved: saved["cuts"]["edges"].update(x=[1, 0]), "do not rise"),
        (lambda saved: saved["cuts"]["edges"].update(w=[0]), "other columns"),
        (lambda saved: saved["cuts"].update(scale=[1, 0, 1]), "scale"),
        (lambda saved: saved["cuts"].update(centres=[[0], [1]]), "centres"),
        (lambda saved: saved["cuts"]["levels"]["site"].pop(), "out of range"),
        (lambda saved: saved["labels"].pop(), "one cell for each label"),
        (lambda saved: saved["labels"].append(saved["labels"][0]), "not distinct"),
        (lambda saved: saved.update(cells=saved["cells"][:1] * len(saved["cells"])), "same cell"),
        (lambda saved: saved.update(examples=[]), "examples"),
    ],
)
def test_an_edited_mapping_is_checked(stored, edit, message):
    document = json.loads((path := stored / "mapping.json").read_text())
    edit(document["states"])
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_mapping(path)


def test_the_store_keeps_its_replicates_and_takes_more(stored):
    assert Runner(workers=1, keep=stored).run(dict, [{"seed": 3}]) == [{"seed": 3}]
    with closing(sqlite3.connect(stored / "replicates.sqlite")) as database:
        records = [json.loads(text) for (text,) in database.execute("SELECT json FROM records")]
    assert sorted(record["seed"] for record in records) == [1, 2, 3]
