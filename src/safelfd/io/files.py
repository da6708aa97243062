"""Reading text, and writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from safelfd.errors import InputError

PathLike = str | os.PathLike[str]

#: The largest file that is read.
MAX_BYTES = 500_000_000
PARQUET = ".parquet", ".pq"
WORKBOOKS = ".xlsx", ".xls", ".ods"


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Refuse a file that is too large, and name it if it cannot be read."""
    try:
        if (size := Path(path).stat().st_size) > MAX_BYTES:
            raise InputError(
                f"{path} has {size:,} bytes, past the limit of {MAX_BYTES:,}: "
                "keep fewer rows or columns, or save it as Parquet"
            )
        yield Path(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from None


def read_text(path: PathLike) -> str:
    """UTF-8 text, without a byte-order mark and with every kind of line end as a newline."""
    with reading(path) as file:
        try:
            return file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{path}, line {line}: this is not UTF-8 text: save the file with the UTF-8 "
                'encoding (in a spreadsheet, as "CSV UTF-8")'
            ) from None


def check_writable(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before long work, an output that cannot be written or that is one of the inputs."""
    with _writing(path):
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise InputError(f"{path} is a folder: give the name of a file")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {target.parent}; create it")
        if not os.access(target.parent, os.W_OK):
            raise InputError(f"cannot write {path}: its folder is read-only; choose another")
        if not target.exists():
            return
        if not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"cannot write {path}: it is read-only or no ordinary file")
        if any(name and Path(name).exists() and target.samefile(name) for name in inputs):
            raise InputError(f"{path} is also an input, which would be lost: choose another name")


def is_posterior(path: PathLike) -> bool:
    """Whether the commands take this name for a saved posterior."""
    return Path(path).suffix.lower() == ".nc"


def check_table_name(path: PathLike) -> None:
    """Refuse to write a table under a name that could not be read as one."""
    if Path(path).suffix.lower() in WORKBOOKS or is_posterior(path):
        raise InputError(f"{path}: a table is written as CSV, TSV or Parquet only: end it in .csv")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}{Path(path).suffix}")
    with _writing(path):
        try:
            temporary.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def output_folder(path: PathLike) -> Iterator[Path]:
    """A folder to write in. If it is new and the block fails, it is removed again."""
    folder = Path(path)
    with _writing(path):
        new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    except BaseException:
        if new:
            shutil.rmtree(folder)
        raise


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
