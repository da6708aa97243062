import polars as pl
import pytest

from safelfd.errors import InputError
from safelfd.io.demo_log import DemoLog
from safelfd.io.problems import read_problem
from safelfd.model.demos import Demos


@pytest.fixture(scope="module")
def run(cases):
    mdp = read_problem(cases / "sufficiency/problem.toml")
    return Demos.from_episodes(mdp, [([10, 9], ["left"])])


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ("", "episode,step,state,action,next_state,outcome\n0,0,10,left,9,success\n"),
        ("state,action,episode", "\n10,left,0\n9,,0\n"),
        ("action,state\nleft,11", "\nleft,10\n"),
        ("Episode\tState\tAction\tNext State\n7\t11\tleft\t10\n\n", "8\t10\tleft\t9\n"),
        ("episode,state,action,next_state\nam,11,left,10\n", "taught 2,10,left,9\n"),
        ('\ufeffDay 1\r\n;state;action;note\r\n0;11.0;left;"=é;\r\n1,5"\r\n', ";10;left;\r\n"),
    ],
)
def test_rows_are_added_in_the_files_own_form_and_removed_again(tmp_path, run, before, added):
    path = tmp_path / "demos.csv"
    path.write_bytes(before.encode())
    log = DemoLog(path, run.mdp)
    log.append(run)
    assert path.read_bytes() == (before + added).encode()
    assert log.amend(failed=False)
    assert path.read_bytes() == before.encode()
    assert not log.amend(failed=False)


def test_a_failure_adds_the_outcome_column_and_keeps_the_others(tmp_path, run):
    path, before = tmp_path / "demos.csv", b'Title\nstate,action,note\n11,left,"a\nb"\n0,down\n'
    path.write_bytes(before)
    log = DemoLog(path, run.mdp)
    log.append(run)
    log.amend(failed=True)
    expected = 'Title\nstate,action,note,outcome\n11,left,"a\nb",\n0,down,,\n10,left,,failure\n'
    assert path.read_text() == expected
    log.amend(failed=False)
    assert path.read_bytes() == before


def test_edits_made_meanwhile_are_kept(tmp_path, run):
    log = DemoLog(path := tmp_path / "demos.tsv", run.mdp)
    log.append(run)
    path.write_text(edited := path.read_text() + "5\t0\t0\tdown\t3\t\n")
    assert not log.amend(failed=False)
    log.append(run)
    assert path.read_text() == edited + "6\t0\t10\tleft\t9\tsuccess\n"


def test_parquet_keeps_its_columns_and_types(tmp_path, run):
    frame = pl.DataFrame(
        {"state": [11.0], "action": ["left"], "outcome": [True], "force": [[1, 2]]},
        schema_overrides={"action": pl.Categorical},
    )
    frame.write_parquet(path := tmp_path / "demos.parquet")
    log = DemoLog(path, run.mdp)
    log.append(run)
    log.amend(failed=True)
    assert pl.read_parquet(path).schema == frame.schema
    assert pl.read_parquet(path).rows() == [*frame.rows(), (10.0, "left", False, None)]
    (log := DemoLog(tmp_path / "new.parquet", run.mdp)).append(run)
    assert log.read().pair == run.pair


@pytest.mark.parametrize("content", ["state,action\n11,jump\n", "Notes to keep\n"])
def test_a_file_that_cannot_be_read_is_left_alone(tmp_path, run, content):
    (path := tmp_path / "demos.csv").write_text(content)
    with pytest.raises(InputError, match=r"demos\.csv"):
        DemoLog(path, run.mdp).append(run)
    assert [file.read_text() for file in tmp_path.iterdir()] == [content]
