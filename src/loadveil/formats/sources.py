"""Open a path as a file, or as the files in a directory or zip."""

import lzma
import struct
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path, PurePosixPath

import polars as pl
lazy import fastexcel

from loadveil.errors import InputError
from loadveil.formats import limits
from loadveil.formats.text import decode_text
from loadveil.outputs import PathLike, parse_path

_ZIP_MAGIC, PARQUET_MAGIC = b"PK\3\4", b"PAR1"
WORKBOOK_MAGIC = (_ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
_BINARY_MAGIC = (*WORKBOOK_MAGIC, PARQUET_MAGIC, b"\x1f\x8b", b"%PDF", b"\x89HDF")
_HEAD_CHARACTERS = 20_000
_WORKBOOK_MARKS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass(frozen=True)
class Source:
    """A file, which is loaded on first use, or a directory or zip, which has ``members``."""

    name: str
    size: int
    load: Callable[[], bytes] = bytes
    members: tuple[Source, ...] = ()

    @cached_property
    def data(self) -> bytes:
        return self.load()

    @cached_property
    def text(self) -> str:
        """The decoded content, which is empty for a binary format."""
        return "" if self.data.startswith(_BINARY_MAGIC) else decode_text(self.data)

    @cached_property
    def sheets(self) -> list[pl.DataFrame] | None:
        """A workbook's non-empty sheets, with cells as text. None if it is no readable workbook."""
        if not self.data.startswith(WORKBOOK_MAGIC):
            return None
        try:
            workbook = fastexcel.read_excel(self.data)
            sheets = [
                workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                for name in workbook.sheet_names
            ]
            return [pl.DataFrame(sheet) for sheet in sheets if sheet.height]
        except fastexcel.FastExcelError:
            return None

    @property
    def head(self) -> str:
        """The start of ``text``, by which a reader recognises its format."""
        return self.text[:_HEAD_CHARACTERS]

    @property
    def base_name(self) -> str:
        return PurePosixPath(self.name.replace("\\", "/")).name.lower()


def open_source(
    given: PathLike, suffixes: Collection[str], max_bytes: int = limits.MAX_BYTES
) -> Source:
    """Return a file, or a directory or zip with its members that have one of ``suffixes``."""
    path = parse_path(given)
    files = [path]
    if path.is_dir():
        files = sorted(
            file for file in path.iterdir() if file.is_file() and _is_candidate(file.name, suffixes)
        )
        _check_size(str(path), len(files), 0, limits.MAX_BYTES)
    found = [source for file in files for source in _open_file(file, suffixes)]
    _check_size(str(path), len(found), sum(source.size for source in found), max_bytes)
    if not found:
        raise InputError(f"{path} holds no meter files: give a CSV, xlsx, Parquet or XML file")
    size = sum(source.size for source in found)
    return found[0] if len(found) == 1 else Source(str(path), size, members=tuple(found))


def _is_candidate(name: str, suffixes: Collection[str]) -> bool:
    path = PurePosixPath(name)
    hidden = path.name.startswith((".", "~$")) or name.endswith("/")
    return not hidden and path.suffix.lower() in (".zip", *suffixes)


def _check_size(name: str, files: int, size: int, max_bytes: int) -> None:
    if files > limits.MAX_FILES:
        raise InputError(f"{name} holds over {limits.MAX_FILES} files: give one home's files")
    if size > max_bytes:
        raise InputError(
            f"{name} is {size / 2**20:,.0f} MB unpacked, over the limit of "
            f"{max_bytes / 2**20:,.0f} MB: give a shorter period"
        )


def _open_file(path: Path, suffixes: Collection[str]) -> list[Source]:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{path} is not a regular file: save the readings to a file first")
    source = Source(str(path), size, path.read_bytes)
    _check_size(source.name, 1, size, limits.MAX_BYTES)
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    return _list_archive(source, path, suffixes) if is_zip else [source]


@contextmanager
def _open_zip(archive: Path | BytesIO, error_message: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as opened:
            yield opened
    except (
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, struct.error),
        *(EOFError, OSError, RuntimeError, ValueError, OverflowError),
    ):
        raise InputError(error_message) from None


def _list_archive(
    source: Source, archive: Path | BytesIO, suffixes: Collection[str]
) -> list[Source]:
    with _open_zip(archive, f"{source.name} is a damaged zip or workbook: get it again") as opened:
        entries = opened.infolist()
    size = sum(entry.file_size for entry in entries)
    if _WORKBOOK_MARKS & {entry.filename for entry in entries}:
        _check_size(source.name, 1, size, limits.MAX_MARKUP_BYTES)
        return [Source(source.name, size, source.load)]
    if isinstance(archive, BytesIO):
        raise InputError(f"{source.name} is a zip within a zip: unpack it first")
    _check_size(source.name, len(entries), size, limits.MAX_BYTES)
    if size > max(limits.MAX_TARIFF_BYTES, limits.MAX_COMPRESSION_RATIO * source.size):
        raise InputError(
            f"{source.name} unpacks to {size / 2**20:,.0f} MB, over {limits.MAX_COMPRESSION_RATIO} "
            "times its size, which real readings do not: check it, and give the unpacked files"
        )
    found: list[Source] = []
    for entry in sorted(entries, key=lambda entry: entry.filename):
        if _is_candidate(entry.filename, suffixes):
            name = f"{source.name}/{entry.filename}"
            inner = Source(name, entry.file_size, partial(_extract_member, archive, entry, name))
            if inner.base_name.endswith((".xlsx", ".ods", ".zip")):
                found += _list_archive(inner, BytesIO(inner.load()), suffixes)
            else:
                found.append(inner)
    return found


def _extract_member(archive: Path | BytesIO, entry: zipfile.ZipInfo, name: str) -> bytes:
    error_message = f"{name} is damaged or has a password: unpack it first"
    with _open_zip(archive, error_message) as opened, opened.open(entry) as member:
        return member.read(entry.file_size + 1)
