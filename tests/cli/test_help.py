"""The list of commands, and the bundled examples."""

import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from safelfd.cli.parser import app

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_commands_are_grouped_and_no_description_is_cut(cli):
    text = " ".join(cli("--help").out.split())
    for name, command in get_command(app).commands.items():
        assert f"{name} {' '.join(command.help.split(chr(10) * 2)[0].split())}" in text
    marks = "I have robot episodes", " assess ", "I have a log", " model Build", "I have a model"
    places = [text.index(mark) for mark in (*marks, " certify ")]
    assert places == sorted(places)


@pytest.mark.parametrize("name", [folder.name for folder in EXAMPLES.iterdir()])
def test_every_example_is_copied_and_its_first_command_runs(cli, tmp_path, monkeypatch, name):
    run = cli("example", name, tmp_path / "my copy")
    own = {file.name: file.read_bytes() for file in (EXAMPLES / name).iterdir() if file.is_file()}
    assert {file.name: file.read_bytes() for file in (tmp_path / "my copy").iterdir()} == own
    enter, (program, *first) = map(shlex.split, run.out.splitlines()[-2:])
    monkeypatch.chdir(enter[1])
    assert cli(*first).status == 0 if program == "safelfd" else Path(first[0]).exists()


def test_an_example_replaces_nothing_and_an_unknown_one_is_named(cli, tmp_path):
    (tmp_path / "problem.toml").write_text("mine")
    run = cli("example", "ward", tmp_path)
    assert run.status == 2 and "problem.toml exists" in run.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    run = cli("example", "../src", tmp_path / "new")
    assert run.status == 2 and "ward" in run.err and not (tmp_path / "new").exists()


def test_a_commands_help_has_every_option_in_full_under_a_heading(cli):
    for name, command in get_command(app).commands.items():
        text = "".join(cli(name, "--help").out.split())
        assert all("".join((p.help or "").split()) in text for p in command.params)
        assert "Path]" not in text
    own, estimation = cli("learn", "--help").out.split("With --method entropy:")
    assert "--out" in own and "--fix" in estimation
