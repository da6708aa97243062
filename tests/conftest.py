from pathlib import Path
from typing import NamedTuple

import pytest

from safelfd.cli.app import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture
def cli(capsys):
    """Run the command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        if stop.value.code == 70:
            raise stop.value.__cause__
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
