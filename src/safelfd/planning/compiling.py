"""Telling the user when Numba compiles, as opposed to loading from its cache."""

from contextlib import AbstractContextManager

from numba.core import event

from safelfd import runtime


class _Notice(event.Listener):
    def on_start(self, _: event.Event) -> None:
        runtime.progress(runtime.COMPILING)

    def on_end(self, _: event.Event) -> None:
        pass


def announcing_compilation() -> AbstractContextManager[object]:
    """Inside the block, a compilation is reported as progress."""
    return event.install_listener("numba:compile", _Notice())
