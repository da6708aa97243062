import contextlib
import io
import json
from pathlib import Path

import pytest

LOG = Path(__file__).parents[2] / "examples/logs/pumps.csv"
NAMES = "--episode", "pump", "--step", "week", "--state", "vibration", "--action", "overhaul"


def test_from_a_log_to_a_bound_in_two_commands(cli, tmp_path):
    built = cli("model", LOG, "--out", tmp_path, *NAMES, "--bins", "6")
    assert built.status == 0 and "never seen" in built.out
    files = tmp_path / "problem.toml", tmp_path / "demos.csv"
    weights = json.loads(cli("certify", *files, "--json").out)["weights"]
    assert weights["vibration"] < 0 and weights["overhaul"] < 0


def test_json_and_edges(cli, tmp_path):
    run = cli("model", LOG, "--out", tmp_path, *NAMES, "--bins", "Vibration=3,4.5", "--json")
    result = json.loads(run.out)
    assert (result["states"], result["features"]) == (3, ["vibration", "overhaul"])
    assert result["coverage"]["steps"] == len(LOG.read_text().splitlines()) - 1


def test_it_says_whether_failures_were_read(cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("episode,state,action,ok\n1,a,go,yes\n1,b,,yes\n2,a,stay,no\n2,a,,no\n")
    assert "Everything counts as a success" in cli("model", log, "--out", tmp_path / "a").out
    named = cli("model", log, "--out", tmp_path / "b", "--outcome", "ok")
    assert "Failed, by ok: 1 of 2." in named.out


def test_it_names_states_that_differ_only_in_case(cli, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("episode,state,action\n1,mild,wait\n1,Mild,treat\n1,well,\n")
    assert "'Mild' and 'mild' count as different" in cli("model", log, "--out", tmp_path).out


def test_labels_that_the_output_cannot_encode_are_escaped(cli, tmp_path):
    log, output = tmp_path / "log.csv", io.TextIOWrapper(io.BytesIO(), "cp1252")
    log.write_text("episode,state,action\n1,北,go\n1,南,\n", encoding="utf-8")
    with contextlib.redirect_stdout(output):
        assert cli("model", log, "--out", tmp_path).status == 0
    output.seek(0)
    assert r"state=\u5317" in output.read()


def test_edits_and_the_log_are_never_lost(cli, tmp_path):
    (problem := tmp_path / "problem.toml").write_text("edited")
    assert "--overwrite" in cli("model", LOG, "--out", tmp_path, *NAMES).err
    assert problem.read_text() == "edited"
    assert cli("model", LOG, "--out", tmp_path, *NAMES, "--overwrite").status == 0
    run = cli("model", tmp_path / "demos.csv", "--out", tmp_path, "--overwrite")
    assert run.status == 2 and "also an input" in run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "--state"), ((*NAMES, "--bins", "a=b"), "--bins"), ((*NAMES, "--discount", "2"), "is 2")],
)
def test_bad_input_writes_nothing(cli, tmp_path, arguments, message):
    run = cli("model", LOG, "--out", tmp_path / "out", *arguments)
    assert (run.status, run.out) == (2, "") and message in run.err
    assert not list(tmp_path.iterdir())
