"""A TOML file whose keys and types are checked as they are read."""

import difflib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safelfd.errors import InputError
from safelfd.io.files import PathLike, read_text

NUMBER = int, float
_KINDS = {str: "text in quotes", list: "a list", dict: "a table", int: "a number"}


@dataclass(frozen=True)
class Settings:
    """One table of a TOML file. `prefix` is its dotted name."""

    path: Path
    values: dict[str, Any]
    prefix: str = ""

    @classmethod
    def read(cls, path: PathLike) -> "Settings":
        try:
            return cls(Path(path), tomllib.loads(read_text(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def error(self, message: object) -> InputError:
        """An error that names the file, to raise."""
        return InputError(f"{self.path}: {message}")

    def allow(self, *keys: str) -> None:
        """Refuse any other key, since a misspelt one would change the result in silence."""
        for key in self.values:
            if key not in keys:
                near = difflib.get_close_matches(key.lower(), keys, 1)
                remedy = f"did you mean {near[0]!r}?" if near else f"use {', '.join(keys)}"
                raise self.error(f"unknown key {self.prefix + key!r}: {remedy}")

    def get(self, key: str, *kinds: type, default: Any = ...) -> Any:
        """A value of one of these types. Without a default it must be there."""
        wanted = " or ".join(_KINDS[kind] for kind in kinds if kind in _KINDS)
        if key not in self.values:
            if default is ...:
                raise self.error(f"{self.prefix}{key} is missing: add it, as {wanted}")
            return default
        if type(self.values[key]) not in kinds:
            raise self.error(f"{self.prefix}{key} is {self.values[key]!r}: give {wanted}")
        return self.values[key]

    def items(self, key: str, *kinds: type) -> list[Any]:
        """A list of values of these types. One value is a list of one, and none is empty."""
        value = self.get(key, list, *kinds, default=[])
        values = value if isinstance(value, list) else [value]
        return [Settings(self.path, {key: v}, self.prefix).get(key, *kinds) for v in values]

    def table(self, key: str) -> "Settings":
        """An inner table, which is empty if it is not there."""
        return Settings(self.path, self.get(key, dict, default={}), f"{self.prefix}{key}.")
