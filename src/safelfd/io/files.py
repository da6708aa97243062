"""Reading text, compressed or not, and writing files whole or not at all."""

import bz2
import gzip
import lzma
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from safelfd.errors import InputError

PathLike = str | os.PathLike[str]

#: The largest file that is read, also once it is unpacked.
MAX_BYTES = 500_000_000
PARQUET = ".parquet", ".pq"
ARROW = ".arrow", ".arrows", ".feather", ".ipc"
JSON_LINES = ".jsonl", ".ndjson"
WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
)


@contextmanager
def _zipped(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{path} is not one table with no password: unpack it first")
        with archive.open(names[0]) as file:
            yield file


#: How to open a file, by its last suffix.
COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
    ".zip": _zipped,
}


def format_of(path: PathLike) -> tuple[str, str]:
    """The suffixes of a file's format and of its compression: `.csv` and `.gz`, or `` for none."""
    name = Path(Path(path).name.lower())
    if name.suffix in COMPRESSED:
        return Path(name.stem).suffix, name.suffix
    return name.suffix, ""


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
    except _DAMAGE as error:
        raise InputError(f"cannot unpack {path} ({error}): save it again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from None


def read_bytes(path: PathLike) -> bytes:
    """A file's content, unpacked if its name says that it is compressed."""
    parts, size = [], 0
    with reading(path) as file, COMPRESSED.get(format_of(path)[1], open)(file, "rb") as stream:
        while part := stream.read(max(file.stat().st_size, 2**20)):
            parts.append(part)
            if (size := size + len(part)) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to a size past the limit of {MAX_BYTES:,} bytes: "
                    "keep fewer rows or columns, or save it as Parquet"
                )
    return b"".join(parts)


def read_lines(path: PathLike) -> bytes:
    """Text as bytes, without a byte-order mark and with every kind of line end as a newline."""
    return newlines(read_bytes(path))


def newlines(content: bytes) -> bytes:
    """Without a byte-order mark, and with every kind of line end as a newline."""
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def decoded(name: PathLike, content: bytes) -> str:
    """UTF-8 text."""
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: this is not UTF-8 text: save the file with the UTF-8 "
            'encoding (in a spreadsheet, as "CSV UTF-8")'
        ) from None


def read_text(path: PathLike) -> str:
    """UTF-8 text, without a byte-order mark and with every kind of line end as a newline."""
    return decoded(path, read_lines(path))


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
    kind, compression = format_of(path)
    if kind in WORKBOOKS or compression == ".zip" or is_posterior(path):
        raise InputError(f"{path}: a table is not written in that format: end its name in .csv")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path, with the same suffixes, that replaces `path` if the block succeeds."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}{''.join(format_of(path))}")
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
