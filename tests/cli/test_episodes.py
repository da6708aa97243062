"""`assess`, `enough` and `tune` on raw episodes."""

import json
import runpy
from pathlib import Path

import polars as pl
import pytest

import safelfd as sl

TABLES = runpy.run_path(str(Path(__file__).parents[2] / "examples/assess/arm.py"))["tables"]()


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in TABLES.items():
        table.write_parquet(f"{name}.parquet")


def test_the_verdicts_the_doubts_and_a_saved_posterior(cli):
    files, options = (
        ("dropper.parquet", "shaky.parquet", "clone.parquet"),
        ("--tolerance", 0.3, "--json"),
    )
    run = cli("assess", "demos.parquet", *files, *options, "--save", "saved.nc")
    result = json.loads(run.out)
    found = [(c["candidate"], c["certified"], bool(c["reason"])) for c in result["candidates"]]
    assert found == [(files[2], True, False), (files[1], False, False), (files[0], False, True)]
    assert (run.status, result["doubted"][0]["episode"]) == (0, 17)
    assert result["failure_rate_bound"] == pytest.approx(1 - 0.05 ** (1 / 20))
    again = json.loads(cli("assess", "saved.nc", *files, *options).out)
    before, after = ([c["bound"] for c in each["candidates"]] for each in (result, again))
    assert after == pytest.approx(before) and again["doubted"] == result["doubted"]
    assert (
        "--discount cannot take effect"
        in cli("assess", "saved.nc", files[0], "--discount", 0.9).err
    )


def test_a_withheld_verdict_exits_3_and_the_report_plots_the_column_at_fault(cli):
    run = cli("assess", "demos.parquet", "dropper.parquet", "--report", "page.html")
    assert run.status == 3 and "failed in 7 of 20" in " ".join(run.out.split())
    assert "gripper through the episode" in Path("page.html").read_text()


def test_a_prior_may_name_a_column_of_a_raw_table(cli):
    for name in "demos", "clone":
        TABLES[name].with_columns(strain=pl.col("action_elbow") ** 2).write_parquet(
            f"{name}.parquet"
        )
    Path("prior.toml").write_text('[prior]\nnegative = ["strain"]\n')
    run = cli("assess", "demos.parquet", "clone.parquet", "--prior", "prior.toml", "--json")
    assert json.loads(run.out)["weights"] == {"strain": -1}


def test_options_on_tasks_and_outcomes_apply_where_a_set_has_them(cli):
    task = pl.when(pl.col("episode") < 20).then(pl.lit("carry")).otherwise(pl.lit("pour"))
    TABLES["demos"].with_columns(task=task).write_parquet("two.parquet")
    TABLES["dropper"].rename({"outcome": "result"}).write_parquet("named.parquet")
    assert "--task" in cli("assess", "two.parquet", "clone.parquet").err
    run = cli(
        "assess", "two.parquet", "named.parquet", "--task", "carry", "--outcome", "result", "--json"
    )
    assert json.loads(run.out)["failures"] == 7


def test_a_missing_number_is_refused_with_its_row(cli):
    table = TABLES["clone"].clone()
    table[5, "state_elbow"] = float("nan")
    table.write_csv("bad.csv")
    run = cli("assess", "demos.parquet", "bad.csv")
    assert run.status == 2 and "bad.csv, line 7: state_elbow" in run.err


def test_enough(cli):
    assert cli("enough", "demos.parquet", "--tolerance", 0.3).status == 0
    run = cli("enough", "demos.parquet", "shaky.parquet", "--tolerance", 0.3, "--json")
    assert (run.status, json.loads(run.out)["advice"]["missing"]) == (3, "policy")


def test_tune(cli):
    source = "def pump(force):\n    return lambda o: force if o[1] >= 0 else -force\n"
    Path("car.py").write_text(source)
    env = "MountainCarContinuous-v0"
    sl.record(env, runpy.run_path("car.py")["pump"](0.8), 8, rng=0).write_csv("car.csv")
    options = f"car.csv --env {env} --start 0.3 --spread 0.15 --evaluations 18 --rollouts 6 --json"
    result = json.loads(cli("tune", *options.split(), "--controller", "car.py:pump").out)
    assert result["improved"] and result["parameters"][0] > 0.5
    assert "cannot load" in cli("tune", *options.split(), "--controller", "car.py:pomp").err
