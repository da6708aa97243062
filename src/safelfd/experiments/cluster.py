"""Connections to Dask: a private cluster on this machine, or the user's own scheduler."""

import errno
import logging
import queue
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

from safelfd.errors import InputError
from safelfd.runtime import progress

_LOOPBACK = "127.0.0.1"
_PATIENCE = 5
_LOCAL = {
    # Dask always opens an HTTP port for each process; with no routes they serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.large-graph-warning-threshold": "4GB",
}


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """One single-threaded process for each worker, on loopback, with no dashboard."""
    progress(f"Starting {workers} workers")
    with (
        dask.config.set(_LOCAL),
        _script_hidden(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def remote_client(address: str) -> Iterator[Client]:
    """A client of a running scheduler, once it has a worker. The cluster is left running."""
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address!r} ({error}): give the address that "
            "`dask scheduler` prints, such as tcp://127.0.0.1:8786"
        ) from None
    with silence_logging_cmgr(logging.CRITICAL), client:
        while not client.nthreads():
            progress(f"Waiting for a worker to join {address}")
            with suppress(TimeoutError):
                client.wait_for_workers(1, timeout=1)
        yield client


def results(
    client: Client, task: Callable[..., str], given: object, jobs: Mapping[str, Any], advice: str
) -> Iterator[tuple[str, str]]:
    """Each job's key and `task(job, given=given)`, as they finish. `advice` ends an error."""
    done = queue.SimpleQueue[Future]()
    keys: dict[Future, str] = {}
    try:
        # As a task, unlike scattered data, it is sent once and yet outlives any worker.
        sent = client.submit(lambda value: value, given, pure=False)
        futures = client.map(task, list(jobs.values()), given=sent, pure=False)
        keys = dict(zip(futures, jobs, strict=True))
        for future in futures:
            future.add_done_callback(done.put)
        for _ in futures:
            future = _next(client, done)
            yield keys[future], future.result()
    except KilledWorker as error:
        raise ChildProcessError(
            errno.ECHILD,
            f"the replicate {jobs[keys[future]]!r:.200} killed {error.allowed_failures + 1} "
            f"workers, perhaps for lack of memory: use fewer or larger workers; {advice}",
            "the study",
        ) from None
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        lost = f"the Dask scheduler was lost; {advice}"
        raise ConnectionError(errno.ENOTCONN, lost, "the study") from None
    finally:
        if keys and client.status == "running":
            client.cancel([*keys, sent])


def _next(client: Client, done: "queue.SimpleQueue[Future]") -> Future:
    while True:
        with suppress(queue.Empty):
            return done.get(timeout=_PATIENCE)
        if not client.nthreads():
            progress("Every worker has died, perhaps of one replicate: waiting for another to join")


@contextmanager
def _script_hidden() -> Iterator[None]:
    """Make the main script look like an interactive session to `multiprocessing`.

    Otherwise each new worker imports the script, and so runs it again unless it has a `__main__`
    guard. Workers do not need it: Dask sends its functions by value.
    """
    script = vars(sys.modules["__main__"])
    hidden: dict[str, object] = {
        name: script[name] for name in ("__file__", "__spec__") if name in script
    }
    script.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        script.update(hidden)
