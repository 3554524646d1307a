"""Write files atomically, and decide which existing files a command may replace."""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from loadveil.errors import InputError

type PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX, TEMPORARY_SUFFIX = ".loadveil-", ".part"


def parse_path(path: PathLike) -> Path:
    """Return ``path`` with a leading ``~`` expanded, or reject text that cannot be a path."""
    if "\0" in (text := os.fspath(path)):
        raise InputError(f"{text!r} is not a valid path: remove the NUL character")
    return Path(os.path.expanduser(text))  # noqa: PTH111, as Path.expanduser raises for ~nobody


def check_output(
    output: PathLike | None, *inputs: PathLike | None, is_own: Callable[[Path], bool] | None = None
) -> None:
    """Reject, before any work is done, an output that the command may not replace.

    No output replaces an input or a directory. Where the command chose the name, and not the user,
    ``is_own`` must also prove from records or headers that the command wrote the existing file.
    """
    if output is None:
        return
    target = _resolve_directory(output)
    if not target.exists():
        if not (parent := next(filter(Path.exists, target.parents))).is_dir():
            raise InputError(f"{output}: {parent.name} is a file, so choose another directory")
        return
    if not target.is_file():
        kind = "a directory" if target.is_dir() else "not a regular file"
        raise InputError(f"{output} is {kind}: give the output a file name")
    for source in (_resolve_directory(path) for path in inputs if path is not None):
        if source.exists() and target.samefile(source):
            raise InputError(f"{output} is an input: choose another name for the output")
    require_own_file(output, is_own is None or is_own(target))


def check_output_and_model(output: Path, model: Path | None, *inputs: PathLike | None) -> None:
    """Apply ``check_output`` to both paths, and reject one path that is given as both."""
    check_output(output, *inputs)
    check_output(model, *inputs)
    if model and model.resolve() == output.resolve():
        raise InputError(f"{output} is named for both the readings and the model: change one")


def require_own_file(output: object, is_own: bool) -> None:
    if not is_own:
        raise InputError(
            f"{output} is not Loadveil's output, and would be replaced: move it, or write elsewhere"
        )


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file that durably replaces ``path`` if the block ends without an error."""
    check_output(path)
    target = _resolve_directory(path)
    temporary = target.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
    with unwind_on_termination():
        try:
            _create_file(temporary, path)
            yield temporary
            _sync_path(temporary)
            temporary.chmod(0o600)
            temporary.replace(target)
            if sys.platform != "win32":
                _sync_path(target.parent, os.O_RDONLY)
        finally:
            if temporary.exists():
                temporary.unlink()


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise ``SystemExit``, so that temporary files are removed.

    Handlers that the program installed itself are left in place.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    numbers = [item for item in numbers if is_main and signal.getsignal(item) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _resolve_directory(path: PathLike) -> Path:
    """Resolve all but the last component, so that ``missing/../name`` is seen to be ``name``."""
    parsed = parse_path(path)
    return parsed.resolve() if parsed.name == ".." else parsed.parent.resolve() / parsed.name


def _create_file(temporary: Path, output: PathLike) -> None:
    try:
        temporary.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(0o600, exist_ok=False)
    except OSError as error:  # its message would name the temporary file, and not the output
        reason = f"cannot write in its directory ({error.strerror}): choose another"
        raise OSError(error.errno, reason, os.fspath(output)) from None


def _sync_path(path: Path, flags: int = os.O_RDWR) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
