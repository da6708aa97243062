import base64
import json
import runpy
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

import safelfd as sl

EXAMPLE = Path(__file__).parents[2] / "examples" / "assess" / "mountain_car.py"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("car")
    with mock.patch("sys.argv", [str(EXAMPLE), str(folder)]):
        runpy.run_path(str(EXAMPLE))
    return folder


@pytest.fixture(autouse=True)
def _inside(tables, monkeypatch):
    monkeypatch.chdir(tables)


def test_the_gamed_feature_wins_on_the_mean_and_loses_on_the_bound(cli):
    run = cli("assess", "runs.csv", "revver.csv", "steady.csv", "timid.csv", "--absolute", "--json")
    result = json.loads(run.out)
    first, *_, last = result["candidates"]
    assert (result["candidate"], result["bound"]) == ("steady.csv", first["bound"])
    assert last["candidate"] == "revver.csv"
    assert last is min(result["candidates"], key=lambda entry: entry["mean_shortfall"])
    assert (last["main_risk"], last["undetermined"]) == ("throttle", ["throttle"])


def test_the_text_names_the_reference_the_unit_and_an_unseen_feature(cli):
    pl.read_csv("runs.csv").with_columns(**{"[red]spill": 0}).write_csv("dry.csv")
    pl.read_csv("steady.csv").with_columns(**{"[red]spill": 1}).write_csv("wet.csv")
    run = cli("assess", "dry.csv", "wet.csv", "--tolerance", 0.3)
    text = " ".join(run.out.split())
    assert run.status == 3
    for words in ("not an optimal policy", "in units where", "successful runs in [red]spill"):
        assert words in text


def test_options_reach_the_result(cli):
    Path("prior.toml").write_text('[prior]\nnegative = ["throttle"]\n')
    Path("pairs.csv").write_text("better,worse\n0,1\n")
    options = "--prior prior.toml --preferences pairs.csv --discount 0.999 --risk cvar --level 0.9"
    run = cli("assess", "runs.csv", "steady.csv", *options.split(), "--tolerance", 999, "--json")
    result = json.loads(run.out)
    assert (run.status, result["certified"]) == (0, True)
    assert (result["risk"], result["level"], result["discount"]) == ("cvar", 0.9, 0.999)
    assert result["weights"]["throttle"] < 0
    assert "wrong_preferences" in result["model_check"]["traits"]


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (0, lambda t: t.filter(outcome="success").filter(episode=pl.min("episode")), "too few"),
        (0, lambda t: t.filter(outcome="failure"), "are failures"),
        (1, lambda t: t.filter(episode=0), "too few rollouts"),
        (1, lambda t: t.rename({"speed": "pace"}), "lack 'speed' and add 'pace'"),
    ],
)
def test_bad_input_gets_one_clear_message(cli, position, change, message):
    files = ["runs.csv", "steady.csv"]
    change(pl.read_csv(files[position])).write_csv("bad.csv")
    files[position] = "bad.csv"
    run = cli("assess", *files)
    assert (run.status, run.out) == (2, "")
    assert run.err.startswith("Error: bad.csv: ") and message in run.err


def test_the_model_check_does_not_contradict_a_warning(cli):
    text = " ".join(cli("assess", "runs.csv", "revver.csv").out.split())
    assert "in throttle, on which the labels say little" in text
    assert "about every feature" not in text


def test_the_plot_marks_the_tolerance_and_equal_advice_is_given_once(cli):
    pl.read_csv("revver.csv").write_csv("twin.csv")
    run = cli("assess", "runs.csv", "revver.csv", "twin.csv", "--tolerance", 0.3, "--report=a.html")
    assert "revver.csv, twin.csv: " in run.out
    first = Path("a.html").read_text("utf-8").split("base64,")[1].partition('"')[0]
    assert b"Tolerance 0.3" in base64.b64decode(first)


def test_a_file_that_states_no_prior_is_noted(cli):
    Path("empty.toml").touch()
    assert "states no prior" in cli("assess", "runs.csv", "steady.csv", "--prior=empty.toml").out


def test_a_posterior_refuses_other_units():
    posterior = sl.sample_outcomes(sl.read_runs("runs.csv"), normalised=False, rng=0)
    assert not sl.assess(posterior, "steady.csv").best.bound.normalised
    with pytest.raises(sl.InputError, match="other units"):
        sl.assess(posterior, "steady.csv", normalised=True)


def test_enough_warns_of_labels_that_no_reward_explains(cli):
    alike = {"episode": [*range(40)], "x": [i // 2 for i in range(40)]}
    pl.DataFrame(alike | {"outcome": ["success", "failure"] * 20}).write_csv("coin.csv")
    run = cli("enough", "coin.csv", "--tolerance", 5, "--absolute", "--json")
    assert any("chance" in line for line in json.loads(run.out)["warnings"])
