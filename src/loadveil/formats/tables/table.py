"""A table of cells under a header, whether it came from a file or from a frame."""

import re
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any, SupportsInt

import numpy as np
import polars as pl

from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables.numbers import has_decimal_comma, is_number
from loadveil.grid import Ints

_SAMPLE_SIZE = 60
NO_TABLE = "found no rows with a time and a reading: give the meter's interval download"


@dataclass(frozen=True)
class CellTable:
    """Columns by position. ``lines`` holds each row's line number, if the file has lines."""

    header: list[str]
    columns: list[pl.Series]
    title: str = ""
    lines: pl.Series | None = None
    parent: CellTable | None = None
    """The table from which this one was split, whose decimal mark it shares."""

    def __len__(self) -> int:
        return len(self.columns[0])

    def get_line_number(self, row: SupportsInt) -> int | None:
        return None if self.lines is None else int(self.lines[int(row)])

    def take(self, rows: Ints) -> CellTable:
        lines = None if self.lines is None else self.lines.gather(rows)
        return replace(self, columns=[cells.gather(rows) for cells in self.columns], lines=lines)

    @cached_property
    def samples(self) -> list[list[str]]:
        """Some filled cells of each column as text, from the top and from all through it."""
        samples = []
        for cells in self.columns:
            filled = cells.drop_nulls() if cells.null_count() else cells
            rows = np.linspace(0, len(filled) - 1, min(_SAMPLE_SIZE, len(filled))).astype(int)
            sample = filled.gather(np.union1d(rows, np.arange(min(10, len(filled)))))
            samples.append([text for cell in sample.cast(pl.String) if (text := cell.strip())])
        return samples

    @cached_property
    def uses_decimal_comma(self) -> bool:
        samples = (self if self.parent is None else self.parent).samples
        return any(has_decimal_comma(text) for sample in samples for text in sample)

    @cached_property
    def _numeric_columns(self) -> list[bool]:
        return list(map(_is_numeric, self.columns, self.samples, strict=True))

    def is_numeric(self, column: int) -> bool:
        return self._numeric_columns[column]


def _is_numeric(cells: pl.Series, sample: list[str]) -> bool:
    if cells.dtype != pl.String:
        return not cells.dtype.is_temporal()
    with_digits = [text for text in sample if re.search(r"\d", text)]
    return 2 * sum(map(is_number, with_digits)) > len(with_digits)


def convert_frame(frame: Any, context: ReadContext) -> CellTable:
    """A Polars frame, or a pandas frame or series with its index."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    given = frame.get_columns() if isinstance(frame, pl.DataFrame) else _convert_pandas(frame)
    columns = []
    for cells in given:
        if cells.dtype.is_numeric() or cells.dtype in (pl.Datetime, pl.Boolean):
            columns.append(cells)
        elif cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Time, pl.Null):
            columns.append(cells.cast(pl.String))
    if not columns or columns[0].is_empty():
        raise context.make_empty_error(NO_TABLE)
    # Polars takes a name such as * or ^a.*$ for a pattern of columns.
    renamed = [cells.alias(f"column_{index + 1}") for index, cells in enumerate(columns)]
    return CellTable([cells.name for cells in columns], renamed)


def get_zone_name(zone: tzinfo) -> str | None:
    """Return the IANA name of a zoneinfo or pytz zone, or None for a fixed offset."""
    return getattr(zone, "key", getattr(zone, "zone", None))


def _convert_pandas(frame: Any) -> list[pl.Series]:
    if not hasattr(frame, "columns"):
        frame = frame.to_frame(frame.name or "value")
    has_default_index = frame.index.name is None and frame.index.dtype.kind in "iu"
    columns = []
    for name, cells in frame.reset_index(drop=has_default_index, allow_duplicates=True).items():
        if cells.dtype.kind == "M":
            zone = cells.dt.tz
            naive = cells if zone is None else cells.dt.tz_convert(None)
            column = pl.Series(str(name), naive.to_numpy("datetime64[us]"))
            if zone is not None and (key := get_zone_name(zone)):
                column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(key)
            elif zone is not None:
                column = pl.Series(str(name), cells.dt.strftime("%FT%T%z").fillna("").tolist())
        elif cells.dtype.kind in "biuf":
            column = pl.Series(str(name), cells.to_numpy("float64", na_value=np.nan))
        else:
            column = pl.Series(str(name), cells.astype(str).where(cells.notna(), "").tolist())
        columns.append(column)
    return columns
