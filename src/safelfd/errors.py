"""The errors that the package raises on purpose, and its notes on the user's input."""

import importlib.util
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


class InputError(ValueError):
    """The input is wrong. The message names the file, the row or state, and the remedy.

    Examples:
        >>> import safelfd as sl
        >>> try:
        ...     sl.read_problem("absent.toml")
        ... except sl.InputError as error:
        ...     print(str(error)[:23])
        cannot read absent.toml
    """


class LocatedError(InputError):
    """An input error that says where it lies, so that a reader can name the file and the row.

    `part` is "transitions", "features", "start" or "policy". An index of −1 does not apply.
    """

    def __init__(
        self, message: str, part: str = "", state: int = -1, action: int = -1, step: int = 0
    ) -> None:
        super().__init__(message)
        self.part, self.state, self.action, self.step = part, state, action, step


class ConvergenceError(RuntimeError):
    """A computation used up its budget, so there is no result to trust.

    Examples:
        >>> import safelfd as sl
        >>> issubclass(sl.ConvergenceError, sl.InputError)  # More effort may help, unlike there.
        False
    """


class InputWarning(UserWarning):
    """The input was read, but some of it was left out or taken in a way worth checking.

    Examples:
        >>> import safelfd as sl, warnings
        >>> mdp = sl.random_grid(size=3, features=2, rng=0)
        >>> with warnings.catch_warnings(record=True, action="always") as notes:
        ...     demos = sl.read_demos({"state": [0], "action": ["up"], "shift": ["late"]}, mdp)
        >>> print(notes[0].message)
        the demonstrations: this column was not used: 'shift'
    """


def warn(message: str) -> None:
    """Give the user a note on their input: an `InputWarning`, unless it is being collected."""
    if (notes := _notes.get()) is None:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
        inside = len([*takewhile(lambda name: name.startswith("safelfd."), modules)])
        warnings.warn(message, InputWarning, stacklevel=inside + 1)  # At the user's own line.
    elif message not in notes:
        notes.append(message)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Inside the block, each distinct note goes to the list, and none is issued as a warning."""
    notes: list[str] = []
    token = _notes.set(notes)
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


def check_count(name: str, count: int, least: int) -> None:
    """Refuse a number of things, such as looks or steps, that is too small."""
    if count < least:
        raise InputError(f"{name} is {count}: give a whole number, {least} or more")


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Begin the message of an `InputError` with the file that caused it, unless it already does."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(source)):
            raise
        raise InputError(f"{source}: {error}") from None
