"""Numba's compiler, with a cache that cannot run stale or damaged code.

Numba's own cache checks only the file that defines a kernel, so it misses an edit or an upgrade of
a callee elsewhere. Here a kernel's stamp covers the file of everything in its package that it
reaches, and the value of every constant that it reads. A cached kernel is used only if its checksum
matches that stamp and its own bytes. Where nothing can be written, kernels compile in each process.
"""

import hashlib
import inspect
import pickle
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys

from safelfd.runtime import COMPILING, progress

_IMPORTED = time.time()

#: For functions that only kernels call. They are compiled into, and cached with, those kernels.
part = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL, and `options` are Numba's."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # Numba found no folder that it can write in.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all of its compiler. Finished code needs only its allocator.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the time to compile again.
            super().save_overload(sig, data)


class _Files:
    """One file for each signature of a kernel: a checksum, then Numba's serialised code."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self.folder, self.function = folder, function

    @cached_property
    def stamp(self) -> bytes:
        package = self.function.__module__.partition(".")[0]
        found = {Path(__file__), *_reached(self.function, package, set())}
        files = [item for item in found if isinstance(item, Path)]
        if any(file.stat().st_ctime > _IMPORTED for file in files):
            return secrets.token_bytes()  # What is on disk may no longer be what was imported.
        contents = [item.read_bytes() if isinstance(item, Path) else item for item in found]
        return b"".join([f"{numba.__version__} {np.__version__}".encode(), *sorted(contents)])

    def load(self, key: object) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:32] == self._checksum(content[32:]):
                return pickle.loads(content[32:])
        return None

    def save(self, key: object, data: Any) -> None:
        # Not atomic, and it need not be: a file that is half written fails its checksum.
        code = serialize.dumps(data)
        self._path(key).write_bytes(self._checksum(code) + code)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self.stamp + code).digest()

    def _path(self, key: object) -> Path:
        name = repr((self.function.__module__, self.function.__qualname__, key, sys.version))
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]
        return self.folder / f"{self.function.__name__}.{digest}.kernel"


def _reached(value: Any, package: str, seen: set[int]) -> Iterator[Path | bytes]:
    """The source files and the constants that compiling a value would read."""
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, int | float | complex | str | np.generic | None):
        yield repr(value).encode()
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _named(str(index), _reached(item, package, seen))
    elif id(value := inspect.unwrap(value)) not in seen and _belongs(value, package):
        seen.add(id(value))
        module = inspect.getmodule(value)
        yield Path(inspect.getfile(module))  # type: ignore[arg-type]
        if inspect.isfunction(value):
            names = sorted(_names(value.__code__))
            modules = filter(inspect.ismodule, map(value.__globals__.get, names))
            for scope in [module, *(m for m in modules if _belongs(m, package))]:
                for name in filter(vars(scope).__contains__, names):
                    yield from _named(name, _reached(vars(scope)[name], package, seen))
            held = value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())
            yield from _named(value.__name__, _reached(held, package, seen))


def _named(name: str, items: Iterator[Path | bytes]) -> Iterator[Path | bytes]:
    return (item if isinstance(item, Path) else f"{name}=".encode() + item for item in items)


def _belongs(value: Any, package: str) -> bool:
    return getattr(inspect.getmodule(value), "__name__", "").partition(".")[0] == package


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("safelfd."):
            progress(COMPILING)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
