"""The errors that the package raises on purpose, and its notes on the user's input."""

import importlib.util
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class InputError(ValueError):
    """The input is wrong. The message names the file, the row or state, and the remedy."""


class ConvergenceError(RuntimeError):
    """A computation used up its budget, so there is no result to trust."""


class InputWarning(UserWarning):
    """The input was read, but some of it was left out or taken in a way worth checking."""


def warn(message: str) -> None:
    """Give the user a note on their input: an `InputWarning`, unless it is being collected."""
    if (notes := _notes.get()) is None:
        warnings.warn(message, InputWarning, stacklevel=2)
    elif message not in notes:
        notes.append(message)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Inside the block, each distinct note goes to the list, and none is issued as a warning."""
    token = _notes.set(notes := [])
    try:
        yield notes
    finally:
        _notes.reset(token)


def require(module: str, extra: str) -> None:
    """Refuse, naming the extra to install, when an optional library is missing."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"this needs {module}: install safelfd's '{extra}' extra "
            f'(pip install ".[{extra}]" in its checkout)'
        )


def check_fraction(name: str, value: float) -> None:
    """Refuse a level or confidence outside (0, 1)."""
    if not 0 < value < 1:
        raise InputError(f"{name} is {value}: give a number strictly between 0 and 1, such as 0.95")
