"""Find each row's time, from timestamps, dates, numbered periods or epoch numbers."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loadveil.formats.layouts import Layout
from loadveil.formats.readers.channels import BATCH_ROWS, ReadContext
from loadveil.formats.tables import vocabulary
from loadveil.formats.tables.numbers import is_number
from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import normalise_words
from loadveil.formats.timestamps import time_zones
from loadveil.formats.timestamps.columns import (
    TimeField,
    find_time_fields,
    get_ticks_per_second,
    parse_field,
    rank_field,
)
from loadveil.formats.timestamps.parsing import Timestamps, parse_timestamps
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints, Mask

_PERIOD_S = {25: HOUR_S, 50: 1800, 100: 900, 150: 600, 300: 300, 1500: 60}


@dataclass(frozen=True)
class RowTimes:
    """Seconds since 1970 for the rows in ``has_time``: UTC if ``is_absolute``, else a wall clock's.

    Adding ``shift_s`` gives the time as written, and ``is_wall_clock`` says that it was text.
    Periods that are numbered within the day starting ``day_s`` last ``numbered_s``.
    """

    time_s: Ints
    columns: frozenset[int]
    is_absolute: bool
    has_time: Mask | None = None
    zone: str | None = None
    shift_s: Ints | int = 0
    is_wall_clock: bool = False
    length_s: Ints | None = None
    at_end: bool | None = None
    is_rounded: bool = False
    numbered_s: int = 0
    day_s: Ints | None = None


def find_row_times(table: CellTable, layout: Layout, context: ReadContext) -> RowTimes:
    fields = find_time_fields(table)
    starts = [field for field in fields if not field.is_end]
    ends = [field for field in fields if field.is_end]
    dates = [field for field in starts + ends if field.kind in ("date", "stamp", "number")]
    time_columns = frozenset(field.column for field in fields)
    has_only_ends = bool(ends) and all(field.kind == "date" for field in starts)
    has_only_ends &= any(field.kind != "date" for field in ends)
    chosen = ends if has_only_ends else starts or ends
    complete = [field for field in chosen if field.kind in ("stamp", "number")]
    times = [field for field in chosen if field.kind == "time"]
    if complete and not (times and complete[0].kind == "number" and not complete[0].is_absolute):
        field = min(complete, key=lambda field: rank_field(field, table))
        if per_second := get_ticks_per_second(field, table):
            row_times = _convert_ticks(field.cells, per_second, time_columns, field.is_absolute)
        else:
            row_times = _convert_timestamps(
                parse_field(field, table, layout, context), time_columns, context
            )
    elif times and dates:
        field = times[0]
        day = parse_field(dates[0], table, layout, context).day
        row_times = _convert_timestamps(
            parse_field(field, table, layout, context)._replace(day=day), time_columns, context
        )
    else:
        return _parse_numbered_rows(table, dates, times, layout, context)
    zone = getattr(field.cells.dtype, "time_zone", None)
    if not row_times.is_absolute:
        zone = time_zones.parse_zone(
            " ".join(table.header[item.column] for item in (field, dates[0]))
        )
    row_times = replace(row_times, zone=None if zone == "UTC" and row_times.is_absolute else zone)
    if field.is_end:
        is_last_second = (row_times.time_s[:100] % 60 == 59).all()  # 00:14:59 ends at 00:15
        return replace(row_times, time_s=row_times.time_s + is_last_second, at_end=True)
    if field.kind == "number" or vocabulary.START.search(field.name):
        row_times = replace(row_times, at_end=row_times.at_end or False)
    return _add_lengths(row_times, ends, field, table, layout, context)


def _convert_ticks(
    cells: pl.Series, per_second: int, time_columns: frozenset[int], is_absolute: bool
) -> RowTimes:
    ticks, time_s = cells.to_physical(), np.empty(len(cells), np.int64)
    for first in range(0, len(time_s), BATCH_ROWS):  # in cache, and with no second copy of them all
        batch = ticks.slice(first, BATCH_ROWS).to_numpy() + per_second // 2
        np.floor_divide(batch, per_second, out=time_s[first : first + BATCH_ROWS])
    is_rounded = bool((ticks.head(1000) % per_second).sum())
    return RowTimes(
        time_s, time_columns, is_absolute, is_wall_clock=not is_absolute, is_rounded=is_rounded
    )


def _fill_forward(values: Floats) -> Floats:
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]


def _convert_timestamps(
    timestamps: Timestamps, time_columns: frozenset[int], context: ReadContext
) -> RowTimes:
    day, second, offset_s = timestamps
    if 2 * (np.isnan(day) & ~np.isnan(second)).sum() > len(day):  # a date heads its day's times
        day = _fill_forward(day)
    elif (
        len(time_columns) == 1
        and 2 * (second == 0).sum() < (np.isnan(second) & ~np.isnan(day)).sum()
    ):
        # Spreadsheets leave out 00:00. Beside rows that have it, a bare date marks a daily total.
        second = np.where(np.isnan(second), 0.0, second)
    exact_s = day * DAY_S + second
    has_time = ~np.isnan(exact_s)
    if not has_time.any():
        raise context.make_empty_error("found no row with a valid date and time")
    if not (complete := has_time.all()):
        exact_s, second, offset_s = exact_s[has_time], second[has_time], offset_s[has_time]
    time_s = np.floor(exact_s + 0.5).astype(np.int64)
    row_times = RowTimes(
        time_s,
        time_columns,
        is_absolute=False,
        has_time=None if complete else has_time,
        is_wall_clock=True,
        at_end=True if (second == DAY_S).any() else None,
        is_rounded=bool((time_s != exact_s).any()),
    )
    if (is_naive := np.isnan(offset_s)).all():
        return row_times
    if is_naive.any():
        raise context.make_error(
            "some times have an offset from UTC and some do not: write them alike"
        )
    shift_s = offset_s.astype(np.int64)
    return replace(row_times, time_s=time_s - shift_s, is_absolute=True, shift_s=shift_s)


def _add_lengths(
    row_times: RowTimes,
    ends: list[TimeField],
    start: TimeField,
    table: CellTable,
    layout: Layout,
    context: ReadContext,
) -> RowTimes:
    """Add each row's length, where the table gives an end or a duration."""
    rows = slice(None) if row_times.has_time is None else row_times.has_time
    ends = [end for end in ends if end.kind != "date" and end.is_absolute == start.is_absolute]
    ends.sort(key=lambda end: end.column < start.column)
    duration = _find_column(table, vocabulary.DURATION)
    if ends:
        day, second, offset_s = (
            part[rows] for part in parse_field(ends[0], table, layout, context)
        )
        length_s = np.nan_to_num(second) - np.nan_to_num(offset_s) - row_times.time_s
        length_s = np.where(np.isnan(day), (length_s - 1) % DAY_S + 1, length_s + day * DAY_S)
        length_s[np.isnan(day) & np.isnan(second)] = np.nan
        length_s = np.rint(
            np.where((length_s > -DAY_S) & (length_s < -HOUR_S), length_s + DAY_S, length_s)
        )
        # A range may omit its first or last second or minute, as in 00:01-00:30 and 00:00-00:29.
        omitted_s = (length_s % 60 == 59) + 60 * (length_s % 300 == 240)
        is_late = row_times.time_s % 300 == omitted_s
        row_times = replace(row_times, time_s=row_times.time_s - omitted_s * is_late)
        length_s += omitted_s
    elif duration is not None:
        row_times = replace(row_times, columns=row_times.columns | {duration})
        length_s = _parse_counts(table, duration)[rows]
        spacing_s = np.abs(np.diff(row_times.time_s))
        if not spacing_s.any() or np.isnan(length_s).all():
            return row_times
        ratio = np.median(spacing_s[spacing_s > 0]) / max(np.nanmedian(length_s), 1e-9)
        length_s = length_s * min((1, 60, HOUR_S), key=lambda unit_s: abs(np.log(ratio / unit_s)))
    else:
        return row_times
    if not (is_valid := (length_s > 0) & (length_s < 400 * DAY_S)).any():
        return row_times
    length_s = np.where(is_valid, length_s, np.median(length_s[is_valid]))
    return replace(row_times, length_s=np.ceil(length_s).astype(np.int64), at_end=False)


def _parse_counts(table: CellTable, column: int) -> Floats:
    """A column of counts, which may have a word such as "min" after them."""
    number = r"^\s*(\d{1,9}(?:\.\d+)?(?:[eE]\+?0\d)?)\D*$"
    cells = table.columns[column].cast(pl.String).str.extract(number)
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _find_column(table: CellTable, pattern: re.Pattern[str]) -> int | None:
    """The first column of numbers with such a name and no unit."""
    for column, name in enumerate(table.header):
        sample = table.samples[column]
        is_named = pattern.search(normalise_words(name)) and not vocabulary.find_unit(name)
        if is_named and 2 * sum(map(is_number, sample)) > len(sample):
            return column
    return None


def _parse_numbered_rows(
    table: CellTable,
    dates: list[TimeField],
    times: list[TimeField],
    layout: Layout,
    context: ReadContext,
) -> RowTimes:
    """Rows that give a date, whole or in three columns, and count the hours or periods in it."""
    calendar = [
        column for part in vocabulary.CALENDAR if (column := _find_column(table, part)) is not None
    ]
    time_columns = frozenset(field.column for field in dates + times)
    if dates:
        day = parse_field(dates[0], table, layout, context).day
    elif len(calendar) == 3:
        parts = (
            pl.Series(_parse_counts(table, column)).cast(pl.Int64, strict=False)
            for column in calendar
        )
        written = pl.select(pl.concat_str(parts, separator="-")).to_series()
        day = parse_timestamps(written, None, context).day
        time_columns |= set(calendar)
    else:
        raise context.make_empty_error("found no column of dates: give each row a date and a time")
    if times:
        timestamps = parse_field(times[0], table, layout, context)
        return _convert_timestamps(timestamps._replace(day=day), time_columns, context)
    period, minute = (_find_column(table, part) for part in (vocabulary.ORDINAL, vocabulary.MINUTE))
    if period is None:
        raise context.make_empty_error(
            "its rows have dates but no times of day: download readings of an hour or less"
        )
    count = np.where(np.isnan(day), np.nan, _parse_counts(table, period))
    if minute is not None and minute != period:
        second = count * HOUR_S + _parse_counts(table, minute) * 60
        time_columns = time_columns | {minute}
    elif 100 < np.fmax.reduce(count) <= 2400 and np.fmax.reduce(count % 100) < 60:
        second = count // 100 * HOUR_S + count % 100 * 60  # 0030 for 00:30
    else:
        return _convert_periods(
            day, count, normalise_words(table.header[period]), time_columns | {period}, context
        )
    return _convert_timestamps(
        Timestamps(day, second, np.full(len(day), np.nan)), time_columns | {period}, context
    )


def _convert_periods(
    day: Floats, count: Floats, name: str, time_columns: frozenset[int], context: ReadContext
) -> RowTimes:
    """The highest number says how many periods a day has."""
    maximum, minimum = np.fmax.reduce(count), np.fmin.reduce(count)
    step_s = next(
        (
            step_s
            for period_count, step_s in _PERIOD_S.items()
            if 0.9 * period_count <= maximum <= period_count
        ),
        None,
    )
    if step_s is None and maximum < 25 and not re.search("period|interval|slot", name):
        step_s = HOUR_S
    if step_s is None or np.fmax.reduce(count % 1) > 0:
        raise context.make_error("cannot tell how long the numbered periods are: give times of day")
    context.add_note(
        f"Periods of {step_s // 60} minutes are numbered from {int(minimum > 0)} each day."
    )
    timestamps = Timestamps(day, (count - (minimum > 0)) * step_s, np.full(len(day), np.nan))
    row_times = _convert_timestamps(timestamps, time_columns, context)
    day_s = day[~np.isnan(day + count)].astype(np.int64) * DAY_S
    length_s = np.full(len(day_s), step_s)
    return replace(row_times, length_s=length_s, at_end=False, numbered_s=step_s, day_s=day_s)
