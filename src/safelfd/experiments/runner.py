"""Independent replicates, run here or on Dask, and kept as they finish.

A replicate is `work(**job)`. The job is plain JSON and holds its own seed, as is the record that
it returns. Results therefore do not depend on where, or in what order, replicates run.
"""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from safelfd.errors import ConvergenceError, InputError, require
from safelfd.experiments.store import code_version, key_of, open_store
from safelfd.io.files import PathLike
from safelfd.runtime import progress, serial_blas, thread_count, threads, watching

if TYPE_CHECKING:
    from distributed import Client

Record = dict[str, Any]
Work = Callable[..., Record]
#: The only field in the record of a replicate that raised `ConvergenceError`: its message.
UNCONVERGED = "unconverged"
_MOST_WORKERS = 1024


@dataclass(frozen=True)
class Shared:
    """The first argument of every replicate. `identity` is JSON that tells it from any other."""

    value: object
    identity: object


@dataclass(frozen=True)
class Runner:
    """Where replicates run, and where they are kept.

    Attributes:
        scheduler: the address of a running Dask scheduler. Without one, a local cluster is started.
        workers: the local cluster's processes, by default one for each core. With 1, replicates
            run in this process, and Dask is not needed.
        keep: a folder for finished replicates. Any with the same settings and code are reused.

    Raises:
        InputError: for settings that conflict, or from `run` if the scheduler cannot be reached.
        ConnectionError: from `run`, if the scheduler is lost.
        ChildProcessError: from `run`, if one replicate keeps killing its worker.

    Examples:
        >>> import safelfd as sl
        >>> def square(number):
        ...     return {"square": number**2}
        >>> sl.Runner(workers=1).run(square, [{"number": 2}, {"number": 3}])
        [{'square': 4}, {'square': 9}]
    """

    scheduler: str | None = None
    workers: int | None = None
    keep: PathLike | None = None
    _session: "_Session | None" = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise InputError(f"workers is {self.workers}: give a number from 1 to {_MOST_WORKERS}")
        if self.scheduler is not None and self.workers is not None:
            raise InputError("a scheduler has its own workers: give only one of the two")
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("the scheduler's address is empty: give one, such as tcp://host:8786")

    @contextmanager
    def session(self) -> Iterator["Runner"]:
        """A runner whose runs all share one cluster, which starts when there is work for it."""
        if self._session:
            yield self
            return
        with ExitStack() as stack:
            yield replace(self, _session=_Session(stack))

    def run(
        self,
        work: Work,
        jobs: Sequence[Mapping[str, Any]],
        shared: Shared | None = None,
        stage: str = "Running replicates",
    ) -> list[Record]:
        """The record of each job, in order. `work` is known by its name, so it is no closure."""
        study = work.__module__, work.__qualname__, shared and shared.identity
        keys = [key_of(study, job) for job in jobs]
        with self.session() as runner, open_store(self.keep) as store:
            records = {key: text for key in keys if (text := store.get(key))}
            missing = {key: job for key, job in zip(keys, jobs, strict=True) if key not in records}
            total, arguments = len(records) + len(missing), (shared.value,) if shared else ()
            if records:
                stage += f" ({len(records):,} of {total:,} were already done)"
            with closing(runner._finished(work, arguments, missing)) as finished:
                for key, text in finished:
                    store.put(key, text)
                    records[key] = text
                    progress(stage, len(records) / total)
        return [json.loads(records[key]) for key in keys]

    def _finished(
        self, work: Work, arguments: tuple[object, ...], jobs: Mapping[str, Mapping[str, Any]]
    ) -> Generator[tuple[str, str], None, None]:
        workers = min(self.workers or thread_count(), len(jobs))
        if not jobs or (self.scheduler is None and workers == 1):
            for key, job in jobs.items():
                yield key, _replicate(job, work, arguments)
            return
        require("distributed", "dask")
        from safelfd.experiments.cluster import results

        assert self._session
        client = self._session.client(self.scheduler, workers)
        kept = f"finished replicates are kept in {self.keep}, so run it again to resume"
        task = partial(_remote, work=work, version=code_version())
        advice = kept if self.keep else "run it again, with a folder to keep replicates in"
        yield from results(client, task, Shared(arguments, None), jobs, advice)


@dataclass
class _Session:
    stack: ExitStack
    connected: "Client | None" = None

    def client(self, scheduler: str | None, workers: int) -> "Client":
        from safelfd.experiments.cluster import local_client, remote_client

        if self.connected is None:
            opening = remote_client(scheduler) if scheduler else local_client(workers)
            self.connected = self.stack.enter_context(opening)
        return self.connected


def _remote(job: Mapping[str, Any], work: Work, given: Any, version: str) -> str:
    if version != code_version():
        raise InputError("a worker has another version of safelfd: install the same one everywhere")
    return _replicate(job, work, given.value)


def _replicate(job: Mapping[str, Any], work: Work, arguments: tuple[object, ...]) -> str:
    with threads(1), serial_blas(), watching(lambda stage, fraction: None):
        try:
            return json.dumps(work(*arguments, **job))
        except ConvergenceError as error:
            return json.dumps({UNCONVERGED: str(error)})
