"""Each way that a command can end gives one plain message and its own status."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from safelfd.cli.app import main

WARD = Path(__file__).parents[2] / "examples" / "ward"
CERTIFY = "certify", WARD / "problem.toml", WARD / "demos.csv", "--draws", "100"
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs pipes and /dev/full")


def run(*arguments, **streams):
    streams = {"stderr": subprocess.PIPE} | streams
    done = subprocess.run([sys.executable, "-m", "safelfd", *arguments], text=True, **streams)
    lines = (done.stderr or "").splitlines()
    return done.returncode, [line for line in lines if not line.endswith("...")]


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@posix
def test_a_closed_pipe_keeps_the_files(closed_pipe, tmp_path):
    files = "--report", tmp_path / "r.html", "--save", tmp_path / "p.nc"
    status, _ = run(*CERTIFY, *files, stdout=closed_pipe, stderr=closed_pipe)
    assert (status, sorted(file.name for file in tmp_path.iterdir())) == (141, ["p.nc", "r.html"])


@posix
def test_a_closed_pipe_and_a_full_disk_are_named(closed_pipe, tmp_path):
    status, (message,) = run("--help", stdout=closed_pipe)
    assert status == 141 and "the output was closed" in message
    with Path("/dev/full").open("w") as full:
        status, (message,) = run("example", "ward", tmp_path, stdout=full)
    assert status == 4 and "No space left" in message
    assert (tmp_path / "problem.toml").exists()


@pytest.mark.parametrize(
    ("cause", "status", "words"),
    [(MemoryError, 4, "too little memory"), (KeyboardInterrupt, 130, "interrupted")],
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_ending_is_known_inside_a_librarys_error(
    cli, monkeypatch, cause, status, words, wrapped
):
    def fail(*arguments, **options):
        if wrapped:
            raise SystemError from cause()
        raise cause

    monkeypatch.setattr("safelfd.read_problem", fail)
    done = cli(*CERTIFY)
    assert (done.status, done.out, len(done.err.splitlines())) == (status, "", 1)
    assert words in done.err


def test_an_interrupt_that_python_discards_still_stops_the_work(cli, monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def work(*arguments, **options):
        Interrupted()
        for _ in range(3000):
            time.sleep(0.01)

    monkeypatch.setattr("safelfd.read_problem", work)
    done = cli(*CERTIFY)
    assert done.status == 130 and "Traceback" not in done.err


def test_a_fault_of_the_program_keeps_its_traceback_and_has_its_own_status(monkeypatch, capsys):
    monkeypatch.setattr("safelfd.read_problem", lambda path: 1 / 0)
    with pytest.raises(SystemExit, match="70"):
        main(list(map(str, CERTIFY)))
    assert "ZeroDivisionError" in capsys.readouterr().err
