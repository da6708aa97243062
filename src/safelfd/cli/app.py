"""The `safelfd` command: one plain message and one exit status for each way that it can end."""

import _thread
import atexit
import gc
import re
import sys
import threading
import traceback
from contextlib import suppress
from io import TextIOWrapper
from typing import Any

from safelfd.errors import ConvergenceError, InputError, collecting_notes

#: Seconds after which an interrupt that Python had to discard is raised again.
_RETRY = 0.05
#: Seconds in which the libraries load.
_LOADING = 3.0
#: How loading a library, or starting a thread, fails under a limit on memory.
_NO_MEMORY = re.compile("failed to map segment|Cannot allocate memory|can't start new thread")


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with a status that `safelfd --help` lists."""
    if isinstance(sys.stdout, TextIOWrapper):  # Its encoding may not hold the user's labels.
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        # The libraries' many objects last as long as the process, so collecting them is wasted.
        gc.disable()
        (later := threading.Timer(_LOADING, gc.enable)).daemon = True
        later.start()
        atexit.register(gc.freeze)
    hook, sys.unraisablehook = sys.unraisablehook, _keep_interrupt
    try:
        with collecting_notes() as notes:
            from safelfd.cli.parser import app

            app(arguments, prog_name="safelfd", obj=notes)
    except BaseException as error:
        from safelfd.cli.console import note

        if ending := _ending(error):
            note(f"Error: {ending[1]}")
            sys.exit(ending[0])
        for line in notes:
            note(f"Note: {line}")
        if not isinstance(error, SystemExit):  # Python's own status would mean no convergence.
            traceback.print_exc()
            raise SystemExit(70) from error
        raise
    finally:
        sys.unraisablehook = hook
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError:  # Python would try again on exit, with a message and status of its own.
                with suppress(OSError):
                    stream.close()


def _ending(error: BaseException | None) -> tuple[int, str] | None:
    """The status and message for an error, or for the one that a library turned into it."""
    match error:
        case None:
            return None
        case InputError():
            return 2, str(error)
        case ConvergenceError():
            return 1, str(error)
        case KeyboardInterrupt():
            return 130, "interrupted; no file is left half written"
        case BrokenPipeError():
            return 141, "the output was closed before all of it was printed"
        case _ if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            return 4, "there is too little memory: use a smaller problem, or fewer --draws"
        case OSError(strerror=str(cause)):
            return 4, f"cannot go on with {error.filename or 'the output'}: {cause}"
    return _ending(error.__cause__ or error.__context__)


def _keep_interrupt(lost: Any) -> None:
    """Python prints and discards a Ctrl-C that lands in a callback, as when Numba compiles."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        threading.Timer(_RETRY, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)
