"""One home's files as bytes, which can be sent to a worker."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from loadveil.errors import InputError
from loadveil.fleet.storage.locations import Location
from loadveil.formats import limits
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import read
from loadveil.trace import Trace


@dataclass(frozen=True, repr=False)
class HomeFiles:
    """``origin`` names it in messages: the one file, or the directory that held ``files``."""

    origin: str
    files: dict[str, bytes]
    is_directory: bool = False

    @classmethod
    def load(cls, location: Location) -> Self:
        is_directory = location.is_directory()
        inside = (location / name for name in location.list_names() if not name.startswith("."))
        files = [file for file in inside if not file.is_directory()] if is_directory else [location]
        if (
            len(files) > limits.MAX_FILES
            or sum(file.get_size() for file in files) > limits.MAX_BYTES
        ):
            raise InputError(f"{location} is more than one home can have: give a shorter period")
        return cls(str(location), {file.name: file.read() for file in files}, is_directory)

    def compute_digest(self) -> bytes:
        parts = (hashlib.sha256(content).digest() for content in self.files.values())
        return hashlib.sha256(b"".join(parts)).digest()

    def read_trace(self, reading: ReadOptions, temporary: str | None) -> Trace:
        """Write the files to a temporary directory under ``temporary``, and read them."""
        with TemporaryDirectory(dir=temporary) as directory:
            for name, content in self.files.items():
                Path(directory, name).write_bytes(content)
            path = Path(directory) if self.is_directory else Path(directory, *self.files)
            try:
                return read(path, reading)
            except InputError as error:
                raise InputError(str(error).replace(str(path), self.origin)) from None
