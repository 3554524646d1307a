"""Progress reporting: the library emits events, and a front end displays them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Listener = Callable[[str, int, int], None]
"""Called with the work's label, the steps done and the steps in all."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of everything inside the block to ``listener``."""
    with _listener.set(listener):
        yield


def report_progress(label: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(label, done, total)


def track_progress[Item](items: Collection[Item], label: str) -> Iterator[Item]:
    """Yield ``items``, counting each as one step of the work called ``label``."""
    for done, item in enumerate(items):
        report_progress(label, done, len(items))
        yield item
    report_progress(label, len(items), len(items))
