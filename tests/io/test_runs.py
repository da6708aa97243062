import numpy as np
import pytest

from safelfd.errors import InputError, InputWarning
from safelfd.io.runs import read_rollouts, read_runs, write_runs
from safelfd.model.runs import Runs

HEADER = "episode,step,force,outcome\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="runs.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def test_rows_may_be_shuffled_and_labelled_once(saved):
    runs = read_runs(saved(HEADER + "b,3,8,failure\na,1,1,success\nb,1,2,\n"))
    assert runs.names == ("a", "b")
    assert runs.succeeded.tolist() == [True, False]
    assert runs.totals(0.5).tolist() == [[1], [2 + 8 / 4]]


def test_without_steps_the_rows_are_in_order():
    rollouts = read_rollouts({"episode": [1, 0, 1], "force": [4, 1, 2]})
    assert rollouts.totals(0.5).tolist() == [[1], [5]]
    assert rollouts.succeeded is None


def test_rollouts_may_be_labelled_in_part_and_remarks_are_left_out(tmp_path):
    table = {"episode": [0, 1, 2], "force": [4, 1, 2], "outcome": ["failure", None, "success"]}
    with pytest.warns(InputWarning, match="left out: remarks"):
        write_runs(read_rollouts(table | {"remarks": ["odd", None, "fine"]}), tmp_path / "r.csv")
    rollouts = read_rollouts(tmp_path / "r.csv")
    assert (rollouts.failed.tolist(), rollouts.labelled.tolist()) == ([1, 0, 0], [1, 0, 1])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_a_round_trip(tmp_path, suffix):
    rng = np.random.default_rng(0)
    runs = Runs.of([rng.normal(size=(n, 2)) for n in (3, 1, 2)], ["=a", "b"], [1, 0, 1])
    write_runs(runs, tmp_path / f"runs.{suffix}")
    again = read_runs(tmp_path / f"runs.{suffix}")
    for name in ("feature_names", "names", "episode", "step", "features", "succeeded"):
        assert np.array_equal(getattr(again, name), getattr(runs, name))


def test_preferences_name_episodes(saved):
    runs = saved(HEADER + "a,0,1,success\nb,0,2,failure\n")
    assert read_runs(runs, {"worse": ["a"], "better": ["b"]}).preferences.tolist() == [[1, 0]]
    for row, message in (("a,c", "unknown"), ("a,a", "also the better")):
        with pytest.raises(InputError, match=f"pairs.csv, line 2: worse .*{message}"):
            read_runs(runs, saved(f"better,worse\n{row}\n", "pairs.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,0,1,success\nb,0,1,\n", "line 3: outcome is empty"),
        (HEADER + "a,0,1,success\na,1,1,failure\n", "line 2: outcome .* agree"),
        (HEADER + "a,0,1,success\na,0,2,success\n", "line 3: this repeats the episode and step"),
        (HEADER + "a,0,,success\n", "line 2: force is empty"),
        (HEADER + "a,0,high,success\n", "line 2: force is 'high'"),
        (HEADER + "a,-1,1,success\n", "count steps from 0"),
        ("episode,step,outcome\na,0,success\n", "no feature columns"),
    ],
)
def test_bad_tables_are_refused(saved, text, message):
    with pytest.raises(InputError, match=f"runs.csv.*{message}"):
        read_runs(saved(text))
