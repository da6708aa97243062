"""The errors that the package raises on purpose."""

import importlib.util


class InputError(ValueError):
    """The input is wrong. The message names the file, the row or state, and the remedy."""


class ConvergenceError(RuntimeError):
    """A computation used up its budget, so there is no result to trust."""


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
