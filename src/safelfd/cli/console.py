"""Results on standard output, progress and messages on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from safelfd.report.document import Block, printable

#: Work that takes less than this many seconds shows no progress.
_PATIENCE = 1.0


def say(*blocks: Block, style: str = "") -> None:
    """Print part of a dialogue. A result goes through `Output.deliver`."""
    from safelfd.report.text import styled_text

    print(styled_text(blocks, style), end="", flush=True)


def note(message: str) -> None:
    """Print a message that is not part of the result. Work goes on if nobody can read it."""
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the progress of long work: a bar in a terminal, a line for each stage elsewhere."""
    from safelfd.runtime import COMPILING, watching

    began, told = time.monotonic(), set()
    with ExitStack() as shown:

        @cache
        def bar() -> Any:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

            label = TextColumn("{task.description}", markup=False)
            columns, console = (label, BarColumn(), TimeElapsedColumn()), Console(stderr=True)
            made = Progress(*columns, console=console, transient=True, redirect_stdout=False)
            made.add_task("", total=None)
            return shown.enter_context(made)

        def update(stage: str, fraction: float | None) -> None:
            if stage != COMPILING and time.monotonic() - began < _PATIENCE:
                return
            if sys.stderr and sys.stderr.isatty():
                bar().tasks[0].total = None if fraction is None else 1
                bar().update(0, description=printable(stage), completed=fraction or 0)
            elif stage not in told:
                told.add(stage)
                note(f"{stage}...")

        with watching(update):
            yield
