"""What long computations share: seeds, threads and progress reports."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from safelfd.errors import InputError

Seed = int | np.random.Generator | None
Watcher = Callable[[str, float | None], None]
Job = TypeVar("Job")
Result = TypeVar("Result")

#: The stage reported while Numba compiles.
COMPILING = "Compiling this part of the solver, which happens once"

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def resolve_seed(rng: Seed) -> int:
    """An integer that a result can carry, and that reproduces it."""
    if isinstance(rng, int | np.integer):
        if rng < 0:
            raise InputError(f"the seed is {rng}: give a whole number that is 0 or more")
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**31))


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def watching(watcher: Watcher) -> AbstractContextManager[None]:
    """Follow long work.

    Args:
        watcher: called as `watcher(stage, fraction done or None)`.

    Returns:
        A context manager, inside which the watcher is called.

    Examples:
        >>> import safelfd as sl
        >>> with sl.watching(print):
        ...     records = sl.Runner(workers=1).run(dict, [{"seed": 0}, {"seed": 1}])
        Running replicates 0.5
        Running replicates 1.0
    """
    return _setting(_watcher, watcher)


def progress(stage: str, fraction: float | None = None) -> None:
    """Tell whoever is watching how far the work is."""
    if watcher := _watcher.get():
        watcher(stage, fraction)


def threads(count: int) -> AbstractContextManager[None]:
    """Set how many threads are used. Results do not depend on it.

    Args:
        count: 1 or more.

    Returns:
        A context manager, inside which the count holds.

    Raises:
        InputError: for any other count.

    Examples:
        >>> import safelfd as sl
        >>> with sl.threads(1):
        ...     mdp = sl.random_grid(size=3, features=2, rng=0)
    """
    if count < 1:
        raise InputError(f"the number of threads is {count}: give 1 or more")
    return _setting(_threads, count)


def thread_count() -> int:
    """The enclosing `threads` block's count, else NUMBA_NUM_THREADS, else every usable core."""
    from numba import config

    return _threads.get() or config.NUMBA_NUM_THREADS


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(
        size, thread_name_prefix="safelfd", initializer=lambda: _threads.set(1)
    )


def spread(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Run jobs that release the GIL on all threads. An interrupt cancels those not yet begun."""
    if len(jobs) < 2 or thread_count() == 1:
        return [work(job) for job in jobs]
    return list(_pool(thread_count(), os.getpid()).map(work, jobs))


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS on one thread: on small matrices its others only spin, and they reorder sums."""
    return _controller().limit(limits=1, user_api="blas")
