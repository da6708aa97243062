"""A person's moves and commands: single keys on a grid in a terminal, and otherwise words."""

import asyncio
import signal
import sys
from collections import deque
from collections.abc import Mapping
from enum import Enum

from prompt_toolkit.input import Input, create_input
from prompt_toolkit.key_binding import KeyPress

from safelfd.cli.console import note
from safelfd.errors import InputError
from safelfd.model.labels import Labels
from safelfd.worlds.grid import MOVES


class Control(Enum):
    DONE = "end the run here and keep it"
    FAIL = "keep the run as a failure; before any move, mark the previous run as one"
    BACK = "take back one move"
    UNDO = "drop the run; before any move, drop the previous run"
    HELP = "show this"
    QUIT = "leave; the same command resumes"


_WORDS = {command.name.lower(): command for command in Control} | {"?": Control.HELP}
_KEY_NAMES = "Enter", "f", "Backspace", "u", "?", "q"
#: Keys by the names that prompt_toolkit gives them. An arrow's name is its action's.
_COMMAND_KEYS = dict(zip(("c-m", "f", "c-h", "u", "?", "q"), Control, strict=True))
_SAME_KEYS = {"w": "up", "s": "down", "a": "left", "d": "right", "c-j": "c-m", "c-d": "q"}


def pressed_keys(source: Input) -> list[str]:
    """Wait for keys, and name them."""

    async def wait() -> list[KeyPress]:
        ready = asyncio.Event()
        with source.raw_mode(), source.attach(ready.set):
            await ready.wait()
            return source.read_keys()

    names = [getattr(press.key, "value", press.key).lower() for press in asyncio.run(wait())]
    if "c-c" in names:
        raise KeyboardInterrupt
    if source.closed and not names:
        raise EOFError
    return [_SAME_KEYS.get(name, name) for name in names]


class Keyboard:
    """Reads standard input. Its end is the command to quit."""

    def __init__(self, grid: bool) -> None:
        self.terminal = sys.stdin.isatty()
        self.keys = create_input() if grid and self.terminal and sys.stdout.isatty() else None
        self._waiting: deque[str] = deque()
        self._line = 0
        # Under the handler that Polars installs, Ctrl-C does not end a wait for input.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def name(self, command: Control) -> str:
        """What to press or type."""
        return _KEY_NAMES[list(Control).index(command)] if self.keys else command.name.lower()

    def instructions(self) -> list[str]:
        moving = (
            "Move with the arrow keys, or w, a, s and d."
            if self.keys
            else "Type actions or their first letters, one or more on a line. If an action has "
            "a command's name, put a colon before the command."
        )
        return [moving, *(f"  {self.name(c):<9} {c.value}" for c in Control)]

    @property
    def pending(self) -> bool:
        """Whether input that was already given is still to be read."""
        return bool(self._waiting)

    def drop_moves(self, actions: Mapping[str, int]) -> None:
        """Forget moves given beyond the end of a run, so that the next does not get them."""
        dropped = 0
        while self._waiting and not isinstance(self._meaning(self._waiting[0], actions), Control):
            self._waiting.popleft()
            dropped += 1
        if dropped and not self.keys:
            note(f"The run had ended, so {dropped} more on that line went unused.")

    def read(self, actions: Mapping[str, int]) -> int | Control:
        """The next command, or the value of one of these actions."""
        while True:
            while not self._waiting:
                try:
                    self._waiting += pressed_keys(self.keys) if self.keys else self._words(actions)
                except EOFError:
                    return Control.QUIT
            text = self._waiting.popleft()
            if (meaning := self._meaning(text, actions)) is not None:
                return meaning
            self._waiting.clear()
            if not self.keys:
                known = Labels([*actions, *_WORDS]).preview(30)
                self._refuse(f"{text[:40]!r} is no action or command here: type one of {known}")

    def _refuse(self, message: str) -> None:
        """A person can try again. A script's later moves would be recorded in the wrong states."""
        if not self.terminal:
            raise InputError(f"standard input, line {self._line}: {message}")
        note(message)

    def _words(self, actions: Mapping[str, int]) -> list[str]:
        self._line += 1
        try:
            line = input("> " if self.terminal else "").strip()
        except UnicodeDecodeError:
            raise InputError("standard input is not text: give actions and commands") from None
        return [line] if self._meaning(line, actions) is not None else line.split()

    def _meaning(self, text: str, actions: Mapping[str, int]) -> int | Control | None:
        if self.keys:
            return _COMMAND_KEYS.get(text) or (actions.get(text) if text in MOVES else None)
        if text in actions:
            return actions[text]
        word = text.casefold()
        same = [value for name, value in actions.items() if name.casefold() == word]
        if not same and word.removeprefix(":") in _WORDS:
            return _WORDS[word.removeprefix(":")]
        begun = [value for name, value in actions.items() if name.casefold().startswith(word)]
        found = same or begun
        # A number is never short for a longer one.
        return found[0] if len(found) == 1 and word and not word[-1].isdigit() else None
