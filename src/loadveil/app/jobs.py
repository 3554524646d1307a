"""Run long work in a thread, with progress and cancellation."""

import copy
import logging
import threading
from collections.abc import Callable
from typing import Literal, Self

from pydantic import ValidationError

from loadveil.errors import InputError
from loadveil.progress import listening

log = logging.getLogger(__name__)
type JobState = Literal["running", "done", "failed", "cancelled"]


class _Cancelled(BaseException):
    """Not an ``Exception``, so that no handler in the library takes it for a failure."""


class BackgroundJob[Result]:
    """Starts at once. Once cancelled, its thread ends at the next progress event."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self.state: JobState = "running"
        self.result: Result | None = None
        self.error: InputError | ValidationError | None = None
        self._progress: dict[str, float] = {}
        self._finished, self._lock = threading.Event(), threading.Lock()
        threading.Thread(target=self._run, args=(work,), name="job", daemon=True).start()

    @property
    def progress(self) -> tuple[str, float | None]:
        """The label of the outermost unfinished work and its share done, if that is known."""
        return next(iter(self._progress.copy().items()), ("", None))

    def take_snapshot(self) -> Self:
        """Return a copy whose state cannot change while a page is rendered."""
        with self._lock:
            return copy.copy(self)

    def wait(self, timeout_s: float | None = None) -> None:
        self._finished.wait(timeout_s)

    def cancel(self) -> None:
        self._finish("cancelled")

    def _run(self, work: Callable[[], Result]) -> None:
        try:
            with listening(self._record_progress):
                self._finish("done", result=work())
        except _Cancelled:
            pass
        except (InputError, ValidationError) as error:
            self._finish("failed", error=error)
        except OSError as error:
            self._finish("failed", error=InputError(f"a file operation failed: {error.strerror}"))
        except BaseException:  # Polars' panics are not Exceptions
            log.exception("unexpected error in a job")
            self._finish("failed", error=InputError("unexpected error: Loadveil's log has details"))

    def _finish(
        self,
        state: JobState,
        result: Result | None = None,
        error: InputError | ValidationError | None = None,
    ) -> None:
        with self._lock:
            if self.state == "running":
                self.result, self.error, self.state = result, error, state
                self._finished.set()

    def _record_progress(self, label: str, done: int, total: int) -> None:
        if self.state == "cancelled":
            raise _Cancelled
        if done < total:
            self._progress[label] = done / total
        else:
            self._progress.pop(label, None)
