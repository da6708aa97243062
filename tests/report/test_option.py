"""`--report` on each command."""

import hashlib
import html
import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from safelfd.io.runs import write_runs
from safelfd.model.runs import Runs

PROBLEM = "problem.toml", "transitions.csv", "features.csv", "start.csv", "demos.csv"
SAMPLED = "problem.toml demos.csv --rationality 50"
COMMANDS = {
    f"certify {SAMPLED} --policy shortcut.csv": (*PROBLEM, "shortcut.csv"),
    f"compare {SAMPLED} shortcut.csv 'my detour.csv'": (*PROBLEM, "shortcut.csv", "my detour.csv"),
    f"improve {SAMPLED} --policy shortcut.csv --out new.csv": (*PROBLEM, "shortcut.csv"),
    f"enough {SAMPLED} --policy shortcut.csv --distinct": (*PROBLEM, "shortcut.csv"),
    "assess runs.csv rollouts.csv": ("runs.csv", "rollouts.csv"),
}


@pytest.fixture(autouse=True)
def _inside(cases, tmp_path, monkeypatch):
    shutil.copytree(cases / "improvement", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("detour.csv").rename("my detour.csv")
    episodes = np.random.default_rng(0).random((30, 1, 2))
    write_runs(Runs.of(episodes, "ab", episodes[:, 0, 0] > 0.5), "runs.csv")
    write_runs(Runs.of(episodes / 2, "ab"), "rollouts.csv")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_the_report_has_the_bound_the_hashes_and_a_command_that_repeats_it(command, cli, read_page):
    run = cli(
        *shlex.split(command), "--tolerance", 0.001, "--seed", 7, "--json", "--report", "r.html"
    )
    result, report = json.loads(run.out), Path("r.html")
    value, text = result.get("policies", [result])[0]["bound"], read_page(report).text
    assert run.status == (0 if value <= 0.001 else 3)
    assert f"Bound {value:.3g}" in [label for plot in read_page(report).plots for label in plot]
    for name in COMMANDS[command]:
        assert f"{name} {hashlib.sha256(Path(name).read_bytes()).hexdigest()}" in text
    first = report.read_text(encoding="utf-8")
    assert ('"verdict passed"' if run.status == 0 else '"verdict failed"') in first
    report.unlink()
    shown = html.unescape(re.sub("</?span>", "", re.search("<pre>(.*)</pre>", first)[1]))
    assert cli(*shlex.split(shown)[1:]).out == run.out
    assert report.read_text(encoding="utf-8") == first


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
@pytest.mark.parametrize(
    ("path", "message"), [("nowhere/r.html", "no folder"), (".", "a folder"), ("r.csv", ".html")]
)
def test_a_bad_path_is_refused_before_the_data_are_read(command, path, message, cli):
    for name in ("demos.csv", "runs.csv"):
        Path(name).unlink()
    run = cli(*shlex.split(command), "--tolerance", 1, "--report", path)
    assert run.status == 2 and message in run.err


def test_the_report_replaces_no_input_or_other_output(cli):
    Path("r.html").symlink_to("features.csv")
    assert "also an input" in cli("certify", *SAMPLED.split(), "--report", "r.html").err
    run = cli("improve", *SAMPLED.split(), "--out", "new.html", "--report", "new.html")
    assert run.status == 2 and "--report and --out" in run.err


@pytest.mark.parametrize("missing", ["matplotlib", "jinja2"])
def test_a_missing_extra_is_refused_before_the_data_are_read(missing, cli, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == missing else find(n))
    run = cli("certify", "problem.toml", "absent.csv", "--report", "r.html")
    assert run.status == 2 and "'report' extra" in run.err


def test_neither_library_loads_until_a_report_is_written():
    script = f"""
import sys
sys.modules["arviz_base"] = None  # Only the tests install this, and it loads Matplotlib itself.
from safelfd.cli.parser import app
app("certify {SAMPLED} --details".split(), standalone_mode=False, obj=[])
assert not {{"h5py", "highspy", "prompt_toolkit", "safelfd.bounds.raw_dynamics"}} & set(sys.modules)
import safelfd.report.write
assert not {{"matplotlib", "jinja2"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
