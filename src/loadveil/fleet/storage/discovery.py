"""Find the homes in a source: one file or directory each, or rows of a Parquet table."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import polars as pl

from loadveil.errors import InputError
from loadveil.fleet.execution.journal import RECORD_DIRECTORY, REPORT, TABLE
from loadveil.fleet.storage.home_files import HomeFiles
from loadveil.fleet.storage.locations import Location, escape_surrogates
from loadveil.fleet.storage.partitioning import HomeTable, find_home_columns
from loadveil.formats.tables.vocabulary import METER, normalise_words

# Anything else is tried, so that a home in a form that cannot be read is listed, not lost.
_IGNORED_NAMES = re.compile(
    r"(\.|~\$).*|(readme|licen[cs]e)(\.\w+)?|_success|(_common)?_metadata|__macosx|thumbs\.db"
    r"|desktop\.ini|manifest\.json|.*\.(md|html?|pdf|png|jpe?g)",
    re.IGNORECASE,
)
_PARQUET = (".parquet", ".pq")


class Fleet(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    def iterate_loaders(self, order: Sequence[str]) -> Generator[Callable[[], HomeFiles]]:
        """Yield a loader for each home in ``order``. Any thread may call a loader."""
        ...


@dataclass(frozen=True)
class HomeDirectory:
    locations: Mapping[str, Location]

    @property
    def names(self) -> Sequence[str]:
        return sorted(self.locations)

    def iterate_loaders(self, order: Sequence[str]) -> Generator[Callable[[], HomeFiles]]:
        return (partial(HomeFiles.load, self.locations[name]) for name in order)


@contextmanager
def open_fleet(
    source: Location, column: str | None, output_directories: Collection[Location]
) -> Iterator[Fleet]:
    """Open the homes at ``source``. ``output_directories`` must not contain any input."""
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    locations = list_entries(source, output_directories) if source.is_directory() else [source]
    for directory in output_directories:
        links = (item for item in locations if item.is_local and item.fs.islink(item.path))
        if inside := next(filter(directory.contains, (source, *links)), None):
            raise InputError(f"{directory} holds the input {inside}: choose another directory")
    if not locations:
        raise InputError(f"{source} holds no homes: give a directory with one file for each home")
    parts = list(_iterate_table_files(locations))
    if source.is_directory() and not (parts and _is_table(parts[0], column)):
        yield HomeDirectory(name_homes(locations))
        return
    with ExitStack() as stack:
        yield HomeTable(
            str(source),
            [stack.enter_context(location.open_for_reading()) for location in parts],
            column,
        )


def _iterate_table_files(locations: Sequence[Location]) -> Iterator[Location]:
    """The files of a table, which may be partitioned into directories such as year=2024."""
    for location in locations:
        key, is_keyed, _ = location.name.partition("=")
        if is_keyed and not METER.fullmatch(normalise_words(key)) and location.is_directory():
            yield from _iterate_table_files(list_entries(location))
        else:
            yield location


def list_entries(directory: Location, excluded: Collection[Location] = ()) -> list[Location]:
    """Return the entries that may be homes, without a fleet command's own outputs."""
    names = directory.list_names()
    skipped = {TABLE, REPORT} if RECORD_DIRECTORY in names else set()
    skipped |= {
        location.name for location in excluded if location.is_same(directory / location.name)
    }
    return [
        directory / name
        for name in names
        if name not in skipped and not _IGNORED_NAMES.fullmatch(name)
    ]


def name_homes(locations: Sequence[Location]) -> dict[str, Location]:
    """A home is called by its file without the suffix, unless that would make two alike."""
    short = [
        re.sub(r"^[^=]+=(?=.)", "", location.name)  # Hive's home=NAME
        if location.is_directory()
        else posixpath.splitext(location.name)[0]
        for location in locations
    ]
    uses, taken = Counter(short), {location.name for location in locations}
    return {
        escape_surrogates(
            name if uses[name] == 1 and name not in taken else location.name
        ): location
        for name, location in zip(short, locations, strict=True)
    }


def _is_table(first: Location, column: str | None) -> bool:
    """Whether a directory holds the parts of one table, going by its first file."""
    if not first.name.lower().endswith(_PARQUET) or first.is_directory():
        return False
    if column is not None:
        return True
    with suppress(OSError, pl.exceptions.PolarsError), first.open_for_reading() as path:
        rows = pl.scan_parquet(path, glob=False)
        if found := find_home_columns(rows.collect_schema()):
            homes = rows.select(pl.col(found[0]).n_unique()).collect(engine="streaming").item()
            is_plain = found[0].lower() == "home"  # "meter" or "id" may count within one home
            return (is_plain and homes > 1) or first.name.startswith("part")
    return False
