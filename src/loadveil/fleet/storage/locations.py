"""A file or directory, local or at an fsspec URL."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from loadveil.errors import InputError
from loadveil.outputs import PathLike, parse_path, write_atomically


@dataclass(frozen=True)
class Location:
    """``display_name`` is for messages, and omits any password or token in the URL."""

    fs: Any
    path: str
    display_name: str

    @classmethod
    def parse(cls, given: PathLike) -> Self:

        if "://" not in (text := os.fspath(given)):
            path = parse_path(text)
            return cls(LocalFileSystem(), path.resolve().as_posix(), str(path))
        protocol, rest = text.rsplit("://", 1)
        host, slash, below = rest.partition("?")[0].partition("/")
        display_name = f"{protocol.rpartition(':')[2]}://{host.rpartition('@')[2]}{slash}{below}"
        try:
            fs, path = url_to_fs(text)
        except (ValueError, ImportError) as error:
            raise InputError(f"{display_name}: {error}") from None
        if isinstance(fs, LocalFileSystem):
            return cls.parse(path)
        location = cls(fs, path.rstrip("/"), display_name.rstrip("/"))
        # An object store's paths start with the bucket, which writing a file would create.
        if (bucket := path.partition("/")[0]) and not location._call_filesystem("exists", bucket):
            raise InputError(f"{display_name}: no such bucket: check its name, or create it first")
        return location

    def __str__(self) -> str:
        return self.display_name

    def __truediv__(self, name: str) -> Location:
        display_name = (
            str(Path(self.display_name, name)) if self.is_local else f"{self.display_name}/{name}"
        )
        return Location(self.fs, posixpath.join(self.path, name), display_name)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        """The parent directory of a local location."""
        return Location.parse(Path(self.path).parent)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def exists(self) -> bool:
        return bool(self._call_filesystem("exists", self.path))

    def is_directory(self) -> bool:
        return bool(self._call_filesystem("isdir", self.path))

    def reject_file(self, contents: str) -> None:
        """Raise ``InputError`` if a file is where the directory for ``contents`` should be."""
        if self.exists() and not self.is_directory():
            raise InputError(f"{self} is a file: name a directory for {contents}")

    def is_same(self, other: Location) -> bool:
        if self.is_local and other.is_local and self.exists() and other.exists():
            return Path(self.path).samefile(other.path)
        return type(self.fs) is type(other.fs) and self.path == other.path

    def contains(self, other: Location) -> bool:
        """Whether ``other`` is this location or inside it, following links."""
        if not (self.is_local and other.is_local):
            return type(self.fs) is type(other.fs) and f"{other.path}/".startswith(f"{self.path}/")
        path = Path(other.path).resolve()
        return any(self.is_same(Location.parse(above)) for above in (path, *path.parents))

    def list_names(self) -> list[str]:
        """Return the directory's entries, sorted, or nothing if it does not exist."""
        self._call_filesystem("invalidate_cache", self.path)
        paths = self._call_filesystem("ls", self.path, detail=False) if self.is_directory() else []
        below = (path.rstrip("/") for path in paths)
        return sorted(posixpath.basename(path) for path in below if path != self.path)

    def get_size(self) -> int:
        if self.is_local and Path(self.path).exists() and not Path(self.path).is_file():
            raise InputError(f"{self} is not a regular file: save the readings to a file first")
        return int(self._call_filesystem("size", self.path))

    def read(self) -> bytes:
        return bytes(self._call_filesystem("cat_file", self.path))

    def write(self, content: bytes) -> None:
        with self.open_for_writing() as path, write_atomically(path) as temporary:
            temporary.write_bytes(content)

    def move(self, target: Location) -> None:
        target.write(self.read())
        self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._call_filesystem("rm_file", self.path)

    @contextmanager
    def open_for_reading(self) -> Iterator[Path]:
        """Yield a local path to the file, downloading it if necessary."""
        if self.is_local:
            yield Path(self.path)
            return
        with TemporaryDirectory() as directory:
            self._call_filesystem("get_file", self.path, str(copy := Path(directory, self.name)))
            yield copy

    @contextmanager
    def open_for_writing(self) -> Iterator[Path]:
        """Yield a local path to write, and upload it afterwards if necessary."""
        if self.is_local:
            yield Path(self.path)
            return
        with TemporaryDirectory() as directory:
            yield (copy := Path(directory, self.name))
            self._call_filesystem("makedirs", posixpath.dirname(self.path), exist_ok=True)
            self._call_filesystem("put_file", str(copy), self.path)

    def _call_filesystem(self, method: str, *arguments: object, **options: object) -> Any:
        """Call an fsspec method, and hide a remote error's text, which may contain a signed URL."""
        try:
            return getattr(self.fs, method)(*arguments, **options)
        except Exception as error:
            if self.is_local or isinstance(error, OSError):
                raise
            reason = f"cannot be reached ({type(error).__name__})"
            raise InputError(f"{self} {reason}: check its address and credentials") from None


def escape_surrogates(text: str) -> str:
    """Return text that can be written as UTF-8, even if it holds an undecodable file name."""
    return text.encode(errors="backslashreplace").decode()
