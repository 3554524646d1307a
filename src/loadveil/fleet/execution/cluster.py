"""Submit tasks to a Dask cluster, with a bounded number in flight."""

import pickle
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from uuid import uuid4

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, get_worker
from distributed.protocol.pickle import dumps

from loadveil import __version__
from loadveil.errors import InputError
from loadveil.fleet.execution.local_cluster import start_local_cluster
from loadveil.fleet.execution.tasks import Job, Task, TaskOutcome
from loadveil.fleet.options import FleetOptions

WORKER_TIMEOUT_S = 300.0
"""How long a cluster may have no worker before the run stops."""
_MAX_IN_FLIGHT = 512

_CLIENT_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1TB",
    # Dask otherwise keeps each connection's last 1,000 messages, and the readings in them.
    "distributed.admin.low-level-log-length": 0,
}
_WORKERS_DIED = "every worker that tried it died: give them more memory"
_RESUME = "run the command again to go on from here"


class WorkerPool:
    """Sends each home to a worker. Each call blocks a thread of ``map_unordered``."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._running: set[Any] | None = set()
        self._slots, self._counted_s, self._workers_seen_s = 1, -1e9, time.monotonic()

    def map_unordered[Item, Done](
        self, work: Callable[[Item], Done], items: Iterable[Item]
    ) -> Generator[Done]:
        """Yield ``work(item)`` in order of completion, with a few items per worker in flight."""
        pending: set[futures.Future[Done]] = set()
        with futures.ThreadPoolExecutor(_MAX_IN_FLIGHT) as threads:
            try:
                for item in items:
                    pending.add(threads.submit(work, item))
                    while len(pending) >= self._get_queue_limit():
                        yield from _pop_finished(pending)
                while pending and self._get_queue_limit():
                    yield from _pop_finished(pending)
            finally:
                if pending:
                    self._cancel_running()

    def compute_isolated(self, packed_job: bytes, tasks: Sequence[Task]) -> list[TaskOutcome]:
        """Return the homes' outcomes. If one kills every worker, that is its error alone."""
        try:
            return self._submit_with_retry(partial(_run_tasks, packed_job, tasks))
        except KilledWorker:
            if len(tasks) == 1:
                return [TaskOutcome(error=f"{tasks[0].inputs[0].origin}: {_WORKERS_DIED}")]
        return [self.compute_isolated(packed_job, [task])[0] for task in tasks]

    def compute_batch(self, packed_job: bytes, tasks: Sequence[Task]) -> list[TaskOutcome]:
        """Return several homes' outcomes from one Dask task. No home's error affects another."""
        return self.call_function(partial(_run_tasks, packed_job, tasks))

    def call_function[Value](self, function: Callable[[], Value]) -> Value:
        """Return ``function()`` from a worker. If it kills every worker, the run stops."""
        try:
            return self._submit_with_retry(function)
        except KilledWorker:
            raise InputError(f"a batch of homes failed: {_WORKERS_DIED}") from None

    def _submit_with_retry[Value](self, function: Callable[[], Value]) -> Value:
        # Dask blames a worker's death on every task that was waiting there, so ask twice.
        with suppress(KilledWorker):
            return self._submit_task(function)
        return self._submit_task(function)

    def _submit_task[Value](self, function: Callable[[], Value]) -> Value:
        with self._lock:
            if (running := self._running) is None:
                raise futures.CancelledError
            key = f"loadveil-{uuid4().hex}"  # a shared cluster's logs need not name the home
            running.add(
                future := self._client.submit(_call_on_worker, function, __version__, key=key)
            )
        try:
            outcome: Value = future.result()
        except futures.CancelledError, OSError:
            raise InputError(f"the Dask scheduler was lost: {_RESUME}") from None
        except ImportError as error:
            raise InputError(
                f"{error} on the cluster: install Loadveil with its fleet extra there, "
                "and the modules of your own plug-ins"
            ) from None
        finally:
            with self._lock:
                running.discard(future)
        return outcome

    def _get_queue_limit(self) -> int:
        """Return two tasks for each worker thread, so that no worker waits for input."""
        if (now_s := time.monotonic()) > self._counted_s + 1:
            try:
                self._slots, self._counted_s = sum(self._client.nthreads().values()), now_s
            except Exception:  # a closed client raises a bare Exception
                raise InputError(f"the Dask scheduler was lost: {_RESUME}") from None
            if self._slots:
                self._workers_seen_s = now_s
            elif now_s > self._workers_seen_s + WORKER_TIMEOUT_S:
                raise InputError(f"the Dask scheduler has no workers: start some, and {_RESUME}")
        return min(2 * max(self._slots, 1), _MAX_IN_FLIGHT)

    def _cancel_running(self) -> None:
        with self._lock:
            running, self._running = list(self._running or ()), None
        if self._client.status == "running":
            self._client.cancel(running)


def _pop_finished[Done](pending: set[futures.Future[Done]]) -> Iterator[Done]:
    for future in futures.wait(pending, 1, futures.FIRST_COMPLETED).done:
        done = future.result()
        pending.remove(future)
        yield done


def serialize_job(job: Job) -> bytes:
    """The job as it travels with each home, so that a worker that joins late needs no set-up."""
    return zlib.compress(dumps(job), 1)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1)
def _deserialize_job(packed_job: bytes) -> Job:
    job: Job = pickle.loads(zlib.decompress(packed_job))
    return job


def _call_on_worker[Value](function: Callable[[], Value], version: str) -> Value:
    if version != __version__:
        raise InputError(f"a worker has Loadveil {__version__}: install {version} on the cluster")
    return function()


def _run_tasks(packed_job: bytes, tasks: Sequence[Task]) -> list[TaskOutcome]:
    job, directory = _deserialize_job(packed_job), get_worker().local_directory
    return [job.run_task(replace(task, temporary_directory=directory)) for task in tasks]


@contextmanager
def open_pool(options: FleetOptions, homes: int) -> Iterator[WorkerPool]:
    workers, scheduler = options.workers, options.scheduler
    if workers is not None and scheduler is not None:
        raise InputError("give `workers` or `scheduler`, not both: a cluster has its own workers")

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CLIENT_CONFIG))
        if isinstance(scheduler, Client):
            yield WorkerPool(scheduler)
            return
        cluster = scheduler or stack.enter_context(
            start_local_cluster(min(workers or CPU_COUNT, homes))
        )
        try:
            client = Client(cluster, set_as_default=False)  # type: ignore[no-untyped-call]
        except OSError, ValueError:
            raise InputError(
                f"no Dask scheduler answers at {scheduler}: give one such as tcp://HOST:8786"
            ) from None
        yield WorkerPool(stack.enter_context(client))
