import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import safelfd as sl

WARD = Path(__file__).parents[2] / "examples" / "ward"
INPUTS = WARD / "problem.toml", WARD / "demos.csv"


@pytest.mark.parametrize(
    ("policy", "status", "verdict"),
    [("careful", 0, "Certified:"), ("shortest", 3, "Not certified:")],
)
def test_the_example_certifies_one_policy_and_not_the_other(cli, policy, status, verdict):
    run = cli("certify", *INPUTS, "--policy", WARD / f"{policy}.csv", "--tolerance", 0.1)
    assert run.status == status
    assert verdict in run.out
    assert "Assumptions" in run.out


def test_json_is_what_python_gives(cli, cases):
    folder = cases / "sufficiency"
    options = "--rationality", 100, "--distinct", "--risk", "cvar", "--level", 0.9, "--seed", 4
    run = cli("certify", folder / "problem.toml", folder / "demos.csv", *options, "--json")
    mdp = sl.read_problem(folder / "problem.toml")
    demos = sl.read_demos(folder / "demos.csv", mdp)
    posterior = sl.sample_rewards(mdp, demos.distinct(), sl.Softmax(100), rng=4)
    expected = sl.bound(posterior.policy, posterior, sl.CVaR(0.9), normalised=True)
    found = json.loads(run.out)
    assert (found["bound"], found["estimate"]) == (expected.value, expected.estimate)
    assert found["certified"] is None
    assert found["feature_count_bound"] == 0
    assert list(found["weights"].values()) == list(posterior.mean_weights)


def test_compare_ranks_on_a_saved_posterior(cli, tmp_path):
    saved, policies = tmp_path / "ward.nc", (WARD / "shortest.csv", WARD / "careful.csv")
    assert cli("certify", *INPUTS, "--save", saved).status == 0
    run = cli("compare", INPUTS[0], saved, *policies, "--tolerance", 0.1, "--json")
    ranked = [(Path(p["policy"]).stem, p["certified"]) for p in json.loads(run.out)["policies"]]
    assert ranked == [("careful", True), ("shortest", False)]
    assert cli("compare", INPUTS[0], saved, policies[0], "--tolerance", 0.1).status == 3


def test_a_saved_posterior_refuses_options_that_cannot_take_effect(cli, tmp_path):
    saved, same = tmp_path / "ward.nc", ("--seed", 3, "--draws", 500)
    first = cli("certify", *INPUTS, *same, "--save", saved, "--json")
    for options in (), same, ("--seed", 0, "--draws", 1000):
        assert cli("certify", INPUTS[0], saved, *options, "--json").out == first.out
    for options in ("--seed", 4), ("--draws", 4000), ("--rationality", 5), ("--distinct",):
        run = cli("certify", INPUTS[0], saved, *options)
        assert (run.status, run.out) == (2, "")
        assert f"so {options[0]}" in run.err
    run = cli("learn", INPUTS[0], saved, "--method", "entropy", "--out", tmp_path / "policy.csv")
    assert run.status == 2 and "is a saved posterior" in run.err


def test_learn_writes_the_policy_that_certify_judges_under_the_same_options(cli, tmp_path):
    folder, out = WARD.parent / "failures", tmp_path / "policy.csv"
    given = folder / "problem.toml", folder / "demos.csv", "--ignore-failures", "--draws", 500
    learned = json.loads(cli("learn", *given, "--out", out, "--json").out)
    certified = cli("certify", *given, "--json").out
    assert learned["weights"] == json.loads(certified)["weights"]
    assert cli("certify", *given, "--policy", out, "--json").out == certified
    assert "has no meaning" in cli("learn", *given, "--out", out, "--method", "failure").err


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--level", 95),
        ("--confidence", 1),
        ("--tolerance", "nan"),
        ("--rationality", -1),
        ("--seed", -1),
        ("--draws", 5),
    ],
)
def test_a_bad_option_gets_one_message_and_no_output(cli, tmp_path, option, value):
    run = cli("certify", *INPUTS, option, value, "--save", tmp_path / "out.nc")
    assert (run.status, run.out, list(tmp_path.iterdir())) == (2, "", [])
    assert option.strip("-") in run.err
    assert len(run.err.splitlines()) == 1


def test_an_input_is_never_overwritten(cli, tmp_path):
    demos = shutil.copy(INPUTS[1], tmp_path)
    assert cli("certify", INPUTS[0], demos, "--save", demos).status == 2
    assert Path(demos).read_text() == INPUTS[1].read_text()


@pytest.mark.parametrize(
    ("command", "option", "name"),
    [
        ("certify", "--save", "policy.csv"),
        ("learn", "--out", "policy.xlsx"),
        ("improve", "--out", "ward.nc"),
    ],
)
def test_a_file_of_another_kind_is_never_overwritten(cli, tmp_path, command, option, name):
    (path := tmp_path / name).write_text("mine")
    run = cli(command, INPUTS[0], tmp_path / "absent.csv", option, path)
    assert (run.status, path.read_text()) == (2, "mine")
    assert f"{name}: " in run.err


def test_failures_alone_are_refused_by_the_name_of_their_file(cli, tmp_path):
    (path := tmp_path / "bad.csv").write_text("state,action,outcome\n0,down,failure\n")
    run = cli("certify", INPUTS[0], path)
    assert run.status == 2 and "bad.csv: every demonstration is a failure" in run.err


def test_steps_that_seem_to_count_from_1_are_named_among_the_assumptions(cli, tmp_path):
    problem, demos = tmp_path / "problem.toml", tmp_path / "demos.csv"
    problem.write_text("horizon = 4\n" + INPUTS[0].read_text())
    for step in 0, 1:
        demos.write_text(f"episode,step,state,action\n0,{step},0,down\n")
        assumed = json.loads(cli("certify", problem, demos, "--json").out)["assumptions"]
        assert any("count from 0" in line for line in assumed) == bool(step)


def test_help_loads_no_heavy_library():
    code = "import sys, safelfd.cli.parser; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "numba", "scipy", "polars", "matplotlib", "dask"} & set(
        loaded.stdout.split()
    )


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_an_interrupt_stops_long_work_without_a_traceback(tmp_path):
    command = [
        sys.executable,
        "-m",
        "safelfd",
        "certify",
        *INPUTS,
        "--draws",
        "1000000",
        "--save",
        tmp_path / "out.nc",
    ]

    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=allow_interrupts
    ) as process:
        while process.stderr.readline().startswith("Compiling"):
            pass
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
    assert "Traceback" not in errors


def test_failures_can_be_ignored_and_the_report_says_so(cli, tmp_path):
    folder, report = WARD.parent / "failures", tmp_path / "report.html"
    given = "certify", folder / "problem.toml", folder / "demos.csv", "--json"
    used = json.loads(cli(*given).out)
    ignored = json.loads(cli(*given, "--ignore-failures", "--report", report).out)
    assert (used["failures"]["used"], ignored["failures"]["used"]) == (True, False)
    assert used["bound"] != ignored["bound"]
    assert "--ignore-failures" in report.read_text()


def test_the_verdict_comes_first_and_is_on_the_normalised_loss(cli):
    given = "certify", *INPUTS, "--policy", WARD / "shortest.csv", "--tolerance", 0.1
    brief, full = cli(*given).out, cli(*given, "--details").out
    assert brief.startswith("Not certified: the bound on the normalised loss")
    assert brief.index("safelfd improve") < brief.index("Assumptions")
    assert all(word in full and word not in brief for word in ("Hoeffding", "R-hat"))
    usual, absolute = (json.loads(cli(*given, "--json", *o).out) for o in ((), ("--absolute",)))
    assert usual["bound"] == usual["normalised_bound"] == absolute["normalised_bound"]
    assert absolute["bound"] == usual["absolute_bound"] != usual["bound"]


def test_an_unused_column_is_named_with_its_control_characters_as_text(cli, tmp_path):
    header, *rows = INPUTS[1].read_text().splitlines()
    demos, report = tmp_path / "demos\x1b[2J.csv", tmp_path / "r.html"
    demos.write_text("\n".join([f"{header},weather", *(f"{row},dry" for row in rows)]))
    given = "certify", INPUTS[0], demos, "--draws", 100
    (note,) = json.loads(cli(*given, "--json").out)["notes"]
    assert "weather" in note
    for text in cli(*given, "--report", report).out, report.read_text("utf-8"):
        assert "weather" in text and "\x1b" not in text
    assert r"absent\x1b[2J" in cli("certify", tmp_path / "absent\x1b[2J", demos).err


@pytest.mark.parametrize("command", ["certify", "compare", "improve", "enough"])
def test_every_verdict_warns_of_an_action_that_is_never_taken(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    mdp = sl.MDP([[[1.0], [1.0]]], [[[1.0, 0], [0, 1.0]]], [1], 0.5, actions=["keep", "replace"])
    sl.write_problem(mdp, ".")
    Path("demos.csv").write_text("state,action\n" + "0,keep\n" * 400 + "0,replace\n" * 20)
    Path("keep.csv").write_text("state,action\n0,keep\n")
    own = {"compare": ["keep.csv"], "improve": ["--out", "new.csv"], "enough": ["--looks", 1]}
    options = "--tolerance", 0.1, "--rationality", 5, "--json", *own.get(command, ())
    found = json.loads(cli(command, "problem.toml", "demos.csv", *options).out)
    assert "never takes action 'replace'" in found["warnings"][0]
