"""Connections to Dask: a private cluster on this machine, or the user's own scheduler."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dask
from distributed import Client, LocalCluster

from safelfd.errors import InputError
from safelfd.runtime import progress

_LOOPBACK = "127.0.0.1"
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
    with client:
        while not client.nthreads():
            progress(f"Waiting for a worker to join {address}")
            with suppress(TimeoutError):
                client.wait_for_workers(1, timeout=1)
        yield client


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
