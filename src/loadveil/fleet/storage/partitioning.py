"""Parquet with a home column, split by home in bounded memory whatever the order of its rows."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from io import BytesIO
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from loadveil.errors import InputError
from loadveil.fleet.storage.home_files import HomeFiles
from loadveil.formats.tables.vocabulary import METER, normalise_words

BATCH_VALUES = 3_000_000
"""About how many cells are in memory at once."""
UNNAMED = "(no name)"
_HOME, _BATCH = "__home", "__batch"


def find_home_columns(schema: pl.Schema) -> list[str]:
    """The columns that may name the home. One called ``home`` settles it."""
    labels = [
        name
        for name, kind in schema.items()
        if not kind.is_float() and METER.fullmatch(normalise_words(name))
    ]
    return [name for name in schema if name.strip().lower() == "home"] or labels


class HomeTable:
    def __init__(self, origin: str, files: Sequence[Path], column: str | None) -> None:
        self._origin = origin
        try:
            rows = pl.scan_parquet(list(files), glob=False, hive_partitioning=False)
            column = self._select_column(rows.collect_schema(), column)
            name = pl.col(column).cast(pl.String).str.strip_chars().replace("", None)
            self._rows = rows.select(pl.exclude(column), name.fill_null(UNNAMED).alias(_HOME))
            counts = self._rows.group_by(_HOME).len().collect(engine="streaming")
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{origin} cannot be read as Parquet ({str(error).splitlines()[0]}): "
                "give a directory with one file for each home, or Parquet with a home column"
            ) from None
        if counts.is_empty():
            raise InputError(f"{origin} has no rows: give a table of readings")
        self._counts: dict[str, int] = dict(counts.iter_rows())
        self.names = sorted(self._counts)

    def _select_column(self, schema: pl.Schema, given: str | None) -> str:
        candidates = find_home_columns(schema) if given is None else [given]
        if len(candidates) != 1 or candidates[0] not in schema:
            raise InputError(
                f"{self._origin}: say which column names the home with `home_column`, "
                f"out of {', '.join(schema)}"
            )
        return candidates[0]

    def iterate_loaders(self, order: Sequence[str]) -> Generator[Callable[[], HomeFiles]]:
        width, cells, batch_of = len(self._rows.collect_schema()), 0, {}
        for name in order:
            batch_of[name] = cells // BATCH_VALUES
            cells += width * self._counts[name]
        with TemporaryDirectory() as temporary:
            try:
                for names, rows in self._iterate_batches(batch_of, Path(temporary)):
                    homes = rows.partition_by(_HOME, as_dict=True, include_key=False)
                    yield from (
                        partial(self._pack_home, name, homes.pop((name,))) for name in names
                    )
            except pl.exceptions.PolarsError as error:
                reason = str(error).splitlines()[0]
                raise InputError(f"{self._origin} is damaged ({reason}): get it again") from None

    def _iterate_batches(
        self, batch_of: dict[str, int], temporary: Path
    ) -> Iterator[tuple[list[str], pl.DataFrame]]:
        """Write all batches in one pass, since a pass for each would take quadratic time."""
        batch = pl.col(_HOME).replace_strict(batch_of, return_dtype=pl.UInt32).alias(_BATCH)
        files = pl.PartitionBy(temporary, key=_BATCH, include_key=False)
        rows = self._rows
        if len(batch_of) < len(self.names):
            rows = rows.filter(pl.col(_HOME).is_in(list(batch_of)))
        rows.with_columns(batch).sink_parquet(files, compression="lz4", row_group_size=2**14)
        for number, names in groupby(batch_of, batch_of.__getitem__):
            parts = sorted((temporary / f"{_BATCH}={number}").iterdir())
            yield list(names), pl.read_parquet(parts, glob=False, hive_partitioning=False)

    def _pack_home(self, name: str, rows: pl.DataFrame) -> HomeFiles:
        if name == UNNAMED:
            raise InputError(
                f"{self._origin}: {len(rows):,} rows name no home: fill in or drop them"
            )
        rows.rechunk().write_parquet(packed := BytesIO(), compression="lz4", statistics=False)
        return HomeFiles(f"{self._origin}, home {name}", {"home.parquet": packed.getvalue()})
