"""One home's uploaded files, in a directory that only its owner can read."""

import os
import re
import secrets
import shutil
from collections.abc import AsyncIterable, Callable
from pathlib import Path

from loadveil.errors import InputError
from loadveil.formats import limits
from loadveil.formats.writing import write
from loadveil.trace import Trace

MAX_BYTES = frozendict(meter=limits.MAX_BYTES, tariff=limits.MAX_TARIFF_BYTES)
_MAX_NAME_BYTES = 200
_DEVICE_NAME = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")  # reserved on Windows


def create_id() -> str:
    return secrets.token_hex(6)


def sanitise_file_name(name: str) -> str:
    """Return a single path component. The rest is kept, since readers use names as hints."""
    name = re.split(r"[/\\]", name)[-1]
    forbidden = '<>:"|?*' if os.name == "nt" else ""
    name = "".join(x if x.isprintable() and x not in forbidden else "_" for x in name)
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ").lstrip("~-. ")
    return f"_{name}" if _DEVICE_NAME.match(name) else name or "upload"


class Upload:
    """``names`` lists the complete files of each kind. A form can refer only to those."""

    def __init__(self, root: Path) -> None:
        self.id = create_id()
        self.directory = root / self.id
        self.directory.mkdir(0o700)
        self.names: dict[str, list[str]] = {kind: [] for kind in MAX_BYTES}
        self.is_simulated = self.is_deleted = False
        self.generate_trace: Callable[[], Trace] | None = None
        """The source of the first meter file, if that does not come from the user."""
        self._byte_counts = dict.fromkeys(MAX_BYTES, 0)

    @property
    def title(self) -> str:
        first, *others = self.names["meter"] or ["Empty upload"]
        return f"{first} and {len(others)} more" if others else first

    async def save_file(
        self, kind: str, name: str, chunks: AsyncIterable[bytes], declared_bytes: int = 0
    ) -> str:
        """Store a file within the readers' limits, and return the name that it was given."""
        if len(self.names[kind]) >= limits.MAX_FILES:
            raise InputError(f"there are over {limits.MAX_FILES} files: choose one home's files")
        self._check_size(kind, declared_bytes)
        path, byte_count = self._choose_path(sanitise_file_name(name)), 0
        try:
            path.touch(0o600, exist_ok=False)
            with path.open("wb") as file:
                async for chunk in chunks:
                    self._check_size(kind, byte_count := byte_count + len(chunk))
                    file.write(chunk)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        self._byte_counts[kind] += byte_count
        self.names[kind].append(path.name)
        return path.name

    def write_generated_file(self) -> None:
        """Create the meter file from ``generate_trace``, unless it exists."""
        if self.generate_trace and not (path := self.directory / self.names["meter"][0]).exists():
            write(self.generate_trace(), path)
            if self.is_deleted:  # during the call, whose write has recreated the directory
                self.delete()

    def remove_directory_name(self, message: str) -> str:
        return message.replace(f"{self.directory}{os.sep}", "")

    def delete(self) -> None:
        self.is_deleted = True
        shutil.rmtree(self.directory, ignore_errors=True)

    def _choose_path(self, name: str) -> Path:
        path, number = self.directory / name, 1
        while path.exists():
            path = path.with_stem(f"{Path(name).stem}-{(number := number + 1)}")
        return path

    def _check_size(self, kind: str, byte_count: int) -> None:
        if self._byte_counts[kind] + byte_count > MAX_BYTES[kind]:
            raise InputError(
                f"{kind} files may total {MAX_BYTES[kind] / 2**20:,.0f} MB: choose a shorter period"
            )
