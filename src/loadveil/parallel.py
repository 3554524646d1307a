"""Thread-based parallelism. The compiled kernels release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache

from threadpoolctl import ThreadpoolController

from loadveil.progress import track_progress

_MAX_THREADS = 8  # each thread holds working tables of its own
_is_serial: ContextVar[bool] = ContextVar("is_serial", default=False)


@contextmanager
def run_serially() -> Iterator[None]:
    """Disable parallelism inside the block, for code that already runs in a worker."""
    with _is_serial.set(True):
        yield


def get_thread_count() -> int:
    """Return the number of threads to use. ``OMP_NUM_THREADS`` overrides it."""
    if _is_serial.get():
        return 1
    if (requested := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(requested), 1)
    return min(os.process_cpu_count() or 1, _MAX_THREADS)


def map_threaded[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item], label: str | None = None
) -> list[Outcome]:
    """Return ``work(item)`` for each item, in order. ``label`` names a progress bar."""

    def run_item(item: Item) -> Outcome:
        with run_serially():
            return work(item)

    with ExitStack() as stack:
        if (workers := get_thread_count()) > 1 and len(items) > 1:
            # BLAS's own threads would only spin beside these.
            stack.enter_context(_get_thread_pools().limit(limits=1, user_api="blas"))
            pool = ThreadPoolExecutor(workers)
            stack.callback(pool.shutdown, cancel_futures=True)  # Ctrl-C need not wait for the queue
            contexts = [copy_context() for _ in items]
            pending = pool.map(lambda context, item: context.run(run_item, item), contexts, items)
        else:
            pending = map(work, items)
        return [next(pending) for _ in (track_progress(items, label) if label else items)]


@cache
def _get_thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
