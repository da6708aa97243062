"""Finished replicates on disk: JSON records in one SQLite file, named by their settings."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import safelfd
from safelfd.errors import InputError
from safelfd.io.files import PathLike


@cache
def code_version() -> str:
    """A hash of the source that results depend on, so that stale ones are never reused."""
    root, digest = Path(safelfd.__file__).parent, hashlib.sha256()
    for name in sorted(path.relative_to(root).parts for path in root.rglob("*.py")):
        if name[0] not in ("cli", "io", "report"):
            digest.update(root.joinpath(*name).read_text(encoding="utf-8").encode())
    return digest.hexdigest()


def key_of(*settings: object) -> str:
    """The name of a result, from everything that decides it. Settings must be plain JSON."""
    text = json.dumps([code_version(), *settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


class Store:
    """Each record is committed as it is put, so an interruption loses none that was finished."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, json TEXT)")

    def get(self, key: str) -> str | None:
        row = self._database.execute("SELECT json FROM records WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def put(self, key: str, record: str) -> None:
        self._database.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", [key, record])


@contextmanager
def open_store(folder: PathLike | None) -> Iterator[Store]:
    """The store in a folder, or with None one that lasts only for the block."""
    path = ":memory:" if folder is None else Path(folder, "replicates.sqlite")
    try:
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot keep replicates in {folder}: {error.strerror}; choose another folder"
        ) from None
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            yield Store(database)
    except sqlite3.DatabaseError as error:
        advice = "move that file away, or keep them in another folder"
        if isinstance(error, sqlite3.OperationalError):  # Full, locked or read-only, but whole.
            advice = "put that right and run it again to resume, or keep them in another folder"
        raise InputError(f"cannot keep replicates in {path}: {error}; {advice}") from None
