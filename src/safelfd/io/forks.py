"""Tables in a forked process.

Polars' threads do not survive a fork, so once a parent has used it, any use in a child waits for
ever. Such a child has its tables read and written by a fresh interpreter, which lives as long as
the child does. Only the child's own arguments and their results pass between the two.
"""

import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from multiprocessing.connection import Connection
from pathlib import Path
from typing import ParamSpec, TypeVar

import polars as pl

from safelfd.errors import InputError, collecting_notes, warn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_IMPORTER = os.getpid()
_PATIENCE = 2.0
_LOCK = threading.Lock()


def check_polars() -> None:
    """Refuse where Polars would hang."""
    if _is_stuck(os.getpid()):
        raise InputError(
            "Polars cannot run in a process that was forked after its parent used it: start the "
            'workers with multiprocessing.get_context("spawn")'
        )


def fork_safe(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a public function that uses Polars run in a forked process."""

    @wraps(function)
    def safe(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not _is_stuck(os.getpid()):
            return function(*args, **kwargs)
        if any(isinstance(a, pl.DataFrame | pl.LazyFrame) for a in (*args, *kwargs.values())):
            check_polars()
        with _LOCK:
            helper, connection = _helper(os.getpid())
            try:
                connection.send((Path.cwd(), safe, args, kwargs))
                result, notes = connection.recv()
            except BaseException:  # Its late reply must not answer the next request.
                helper.kill()
                _helper.cache_clear()
                raise
        for note in notes:
            warn(note)
        if isinstance(result, Exception):
            raise result
        return result

    return safe


@cache
def _is_stuck(process: int) -> bool:
    is_worker = multiprocessing.parent_process() and multiprocessing.get_start_method() == "fork"
    if process == _IMPORTER and not is_worker:
        return False
    probe = threading.Thread(target=lambda: pl.read_csv(b"a\n1").select(pl.all() + 1), daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return probe.is_alive()


@cache
def _helper(process: int) -> tuple[subprocess.Popen[bytes], Connection]:
    """`multiprocessing` cannot start it: the workers of a pool may have no children."""
    (ours, theirs), path = multiprocessing.Pipe(), list(map(str, sys.path))
    start = f"import sys; sys.path[:] = {path!r}; from {__name__} import _serve; _serve()"
    with theirs:
        return subprocess.Popen([sys.executable, "-c", start], stdin=theirs.fileno()), ours


def _serve() -> None:
    with suppress(EOFError), Connection(sys.stdin.fileno()) as connection:
        while True:
            folder, function, args, kwargs = connection.recv()
            with collecting_notes() as notes:
                try:
                    os.chdir(folder)
                    result = function(*args, **kwargs)
                except Exception as error:
                    result = error
            connection.send((result, notes))
