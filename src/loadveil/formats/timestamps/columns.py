"""The columns of a table that hold dates or times, in text, as types or as numbers."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from loadveil.formats.layouts import Layout
from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables import vocabulary
from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import normalise_words
from loadveil.formats.timestamps import time_zones
from loadveil.formats.timestamps.parsing import (
    Timestamps,
    normalise_time_format,
    parse_datetime_text,
    parse_timestamps,
    split_range,
)
from loadveil.grid import DAY_S

_SPREADSHEET_EPOCH_DAYS = 25569


@dataclass(frozen=True)
class TimeField:
    """A column, or one side of a range, that holds times."""

    column: int
    name: str
    cells: pl.Series
    kind: Literal["stamp", "date", "time", "number"]
    is_absolute: bool
    is_end: bool


def find_time_fields(table: CellTable) -> list[TimeField]:
    fields = []
    for column, heading in enumerate(table.header):
        name = normalise_words(heading)
        is_end = bool(vocabulary.END.search(name)) and not vocabulary.START.search(name)
        cells = table.columns[column]
        if isinstance(cells.dtype, pl.Datetime):
            has_time_of_day = any(" 00:00:00" not in text for text in table.samples[column])
            has_zone = cells.dtype.time_zone is not None
            fields.append(
                TimeField(
                    column, name, cells, "stamp" if has_time_of_day else "date", has_zone, is_end
                )
            )
            continue
        if table.is_numeric(column) and not (vocabulary.TIME.search(name) if name else column == 0):
            continue
        cells, sample = _normalise_column(table, column)
        if cells.dtype == pl.String and sample and (sides := split_range(cells, sample)):
            for side, is_last in zip(sides, (False, True), strict=True):
                texts = side.head(200).drop_nulls().to_list()
                fields += _classify_text_field(
                    TimeField(column, name, side, "stamp", False, is_last), texts
                )
        elif found := _classify_text_field(
            TimeField(column, name, cells, "stamp", False, is_end), sample
        ):
            fields += found
        elif sample and not vocabulary.find_unit(name) and (scale := _detect_epoch_scale(sample)):
            fields.append(TimeField(column, name, cells, "number", scale != DAY_S, is_end))
    candidates = [field for field in fields if not vocabulary.METADATA.search(field.name)]
    return candidates or fields


def _normalise_column(table: CellTable, column: int) -> tuple[pl.Series, list[str]]:
    """A column and its sample, with compact times normalised for the parser."""
    cells, sample = table.columns[column], table.samples[column]
    if cells.dtype != pl.String:
        sample = [text.removesuffix(".0") for text in sample]
    sampled = pl.Series(sample, dtype=pl.String)
    normalised = normalise_time_format(sampled, sample)
    if normalised is sampled:
        return cells, sample
    if cells.dtype != pl.String:
        cells = cells.cast(pl.Int64, strict=False).cast(pl.String)
    return normalise_time_format(cells.str.strip_chars(), sample), normalised.to_list()


def _classify_text_field(field: TimeField, sample: list[str]) -> list[TimeField]:
    parsed_texts = [parsed for text in sample if (parsed := parse_datetime_text(text))]
    if 2 * len(parsed_texts) <= len(sample):
        return []
    is_absolute = any(not np.isnan(parsed.offset_s) for parsed in parsed_texts)
    if not any(parsed.date for parsed in parsed_texts):
        return [replace(field, kind="time", is_absolute=is_absolute)]
    has_time_of_day = any(parsed.second > 0 for parsed in parsed_texts)
    return [replace(field, kind="stamp" if has_time_of_day else "date", is_absolute=is_absolute)]


def _detect_epoch_scale(sample: list[str]) -> float | None:
    """Seconds per unit, if these numbers count from 1970 or are a spreadsheet's days."""
    sizes = [float(text) for text in sample if re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d\d?)?", text)]
    if 2 * len(sizes) <= len(sample):
        return None
    size = float(np.median(sizes))
    if 32_000 < size < 73_000:
        return DAY_S
    return next((s for s in (1, 1e-3, 1e-6, 1e-9) if 3e8 < size * s < time_zones.LATEST_S), None)


def rank_field(field: TimeField, table: CellTable) -> tuple[bool, bool, bool]:
    """Columns that vary come first, then those that fix UTC, then those with a local offset."""
    is_fixed = field.is_absolute or time_zones.parse_zone(table.header[field.column]) == "UTC"
    return len(set(table.samples[field.column])) == 1, not is_fixed, field.kind == "number"


def get_ticks_per_second(field: TimeField, table: CellTable) -> int:
    """The resolution of a full column of whole numbers since 1970, or 0 for any other."""
    if field.cells.null_count():
        return 0
    if isinstance(field.cells.dtype, pl.Datetime):
        return {"ms": 10**3, "us": 10**6, "ns": 10**9}[field.cells.dtype.time_unit]
    if field.cells.dtype == pl.Int64:
        return round(1 / (_detect_epoch_scale(table.samples[field.column]) or DAY_S))
    return 0


def parse_field(
    field: TimeField, table: CellTable, layout: Layout, context: ReadContext
) -> Timestamps:
    if isinstance(field.cells.dtype, pl.Datetime):
        time_s = field.cells.dt.epoch("ms").cast(pl.Float64).to_numpy() / 1000
    elif field.kind == "number":
        scale = _detect_epoch_scale(table.samples[field.column]) or 1
        cells = field.cells.str.strip_chars() if field.cells.dtype == pl.String else field.cells
        time_s = cells.cast(pl.Float64, strict=False).to_numpy() * scale
        if scale == DAY_S:
            time_s = np.round(time_s - _SPREADSHEET_EPOCH_DAYS * DAY_S)
        time_s[~(np.abs(time_s) < 1e12)] = np.nan
    else:
        return parse_timestamps(field.cells, layout.dates, context)
    day, second = np.divmod(time_s, DAY_S)
    return Timestamps(day, second, np.full(len(day), 0.0 if field.is_absolute else np.nan))
