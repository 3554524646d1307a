"""Numba decorators that keep the first run's compilation short.

Plain ``njit`` gives every function wrappers for Python and C, and reference counting for its
arrays. Those take longer to compile than most functions' own code, so only a ``kernel`` has them.
"""

import re
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast, overload

from numba import njit, typeof
from numba.core import event

from loadveil.parallel import get_thread_count
from loadveil.progress import report_progress

_COMPILE_EVENT = "numba:compile"
_IMPORT = re.compile(rb"^from (loadveil\.[\w.]+) import", re.MULTILINE)
_compile: Any = partial(njit, error_model="numpy", no_cfunc_wrapper=True)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It is cached on disk, and releases the GIL."""
    # Numba names the cache by this, and by itself notices changes only in the function's own file.
    function.__qualname__ += f"_{_hash_imported_sources(function.__module__):08x}"
    return cast(F, _compile(function, cache=True, nogil=True))


@overload
def subroutine[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def subroutine[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def subroutine(function: Any = None, /, **options: Any) -> Any:
    """Compile a function into the kernels that call it. A call from Python is interpreted.

    It cannot allocate or return an array. ``options`` are those of ``njit``.
    """
    if function is None:
        return partial(subroutine, **options)
    # Left unset, these come from the first caller to be compiled, so that the order of a user's
    # commands would decide the function's rounding and speed.
    options = {"fastmath": False, "forceinline": False} | options
    # The type refers only weakly to its dispatcher.
    function.dispatcher = _compile(function, no_cpython_wrapper=True, _nrt=False, **options)
    function._numba_type_ = typeof(function.dispatcher)
    return function


@cache
def _hash_imported_sources(module: str) -> int:
    """Return a checksum of ``module`` and of what it imports from Loadveil, directly or not."""
    spec = find_spec(module)
    source = Path(spec.origin).read_bytes() if spec and spec.origin else b""
    imported = [_hash_imported_sources(name.decode()) for name in _IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())


@contextmanager
def compile_concurrently(warm_up: Callable[[], None]) -> Iterator[None]:
    """If the block has to compile, fill the cache meanwhile by ``warm_up`` in a second process.

    Numba compiles on only one thread at a time. If that process fails, nothing is lost but time.
    """
    code = f"from {warm_up.__module__} import {warm_up.__name__} as warm_up; warm_up()"
    with ExitStack() as stack:

        @cache
        def start_process() -> None:
            command = [sys.executable, "-P", "-c", code]
            stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))

        if get_thread_count() > 1:
            listener = _KernelListener(start_process, lambda: None)
            stack.enter_context(event.install_listener(_COMPILE_EVENT, listener))
        yield


class _KernelListener(event.Listener):
    """Calls ``before`` and ``after`` around the compilation of each of Loadveil's kernels."""

    def __init__(self, before: Callable[[], None], after: Callable[[], None]) -> None:
        self._before, self._after = before, after

    def on_start(self, event: Any) -> None:
        if _is_kernel(event.data["dispatcher"]):
            self._before()

    def on_end(self, event: Any) -> None:
        if _is_kernel(event.data["dispatcher"]):
            self._after()


def _is_kernel(dispatcher: Any) -> bool:
    return dispatcher.__module__.startswith("loadveil.") and "nogil" in dispatcher.targetoptions


_report_compiling = partial(report_progress, "Compiling for this computer, once", total=1)
event.register(
    _COMPILE_EVENT, _KernelListener(partial(_report_compiling, 0), partial(_report_compiling, 1))
)
