"""Convert a table's row times to UTC instants and interval lengths."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loadveil.formats.layouts import PLAIN, Layout
from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables.table import CellTable
from loadveil.formats.timestamps import time_zones
from loadveil.formats.timestamps.row_times import RowTimes, find_row_times
from loadveil.grid import DAY_S, HOUR_S, Ints, Mask

type Rows = Ints | slice
ALL = slice(None)


@dataclass(frozen=True)
class SeriesTimes:
    """One series' ``rows`` of the table, oldest first, and when each was."""

    rows: Rows
    time_s: Ints
    length_s: Ints | None
    at_end: bool
    may_be_end: bool
    """Whether the first time suggests interval ends, and nothing confirms or refutes it."""


@dataclass(frozen=True)
class Timing:
    """The timestamped rows of a table. ``clock`` is their zone, or None once they are UTC."""

    row_times: RowTimes
    clock: str | None
    zone: str | None
    at_end: bool | None
    context: ReadContext

    @property
    def is_side_unstated(self) -> bool:
        """Whether neither ``stamps`` nor an interval's length says which end a time marks."""
        return not self.context.options.stamps and self.row_times.length_s is None

    def get_local_hours(self, time_s: Ints) -> Ints | None:
        """Return the home's hour of day at times of ``row_times``, if its zone is known."""
        if self.zone is None:
            return None
        if self.clock != self.zone:
            time_s = time_zones.convert_to_utc(time_s, self.clock or "UTC")
            time_s = time_s + time_zones.get_offsets_s(self.zone, time_s)
        return time_s % DAY_S // HOUR_S

    def resolve_clock_changes(self, filled: Mask) -> Timing:
        """Decide how the file treats clock changes, from the rows that hold a reading."""
        if self.clock is None:
            return self
        wall_s, midnight_s = self.row_times.time_s, self.row_times.day_s
        if midnight_s is not None and _counts_elapsed_time(
            midnight_s[filled],
            (wall_s - midnight_s + self.row_times.numbered_s)[filled],
            self.clock,
        ):
            time_s = time_zones.convert_to_utc(midnight_s, self.clock) + wall_s - midnight_s
        elif (
            offset_s := time_zones.detect_standard_offset_s(wall_s, filled, self.clock)
        ) is not None:
            self.context.add_note(
                "The times ignore summer time, so they were read as standard time all year. "
                "If they are UTC, add `clock=UTC`."
            )
            time_s = wall_s - offset_s
        else:
            return self
        return replace(self, row_times=replace(self.row_times, time_s=time_s), clock=None)

    def locate_series(self, rows: Rows, filled: Mask) -> SeriesTimes:
        """The instants of one series. ``filled`` marks the table's rows that hold a reading."""
        time_s = self.row_times.time_s[rows]
        steps_s = np.diff(time_s[:5000])
        if (steps_s < 0).sum() > (steps_s > 0).sum():
            rows, time_s = np.arange(len(filled))[rows][::-1], time_s[::-1]
        at_end, may_be_end = self.at_end, False
        if self.row_times.is_wall_clock and not self.row_times.numbered_s:
            time_s, has_closing_midnights = _shift_closing_midnights(time_s, self.row_times.shift_s)
            if at_end is None:
                at_end = has_closing_midnights or self._infer_end_stamps()
                may_be_end = at_end is None
                if at_end:
                    self.context.add_note(
                        "Days run up to midnight, so each time marks an interval's end."
                    )
        length_s = None if self.row_times.length_s is None else self.row_times.length_s[rows]
        if self.clock is not None:
            is_placeholder = time_zones.find_skipped(time_s, self.clock) & ~filled[rows]
            if is_placeholder.any():
                self.context.count_repair(
                    "empty rows in the skipped spring hour were dropped", is_placeholder.sum()
                )
                rows = np.arange(len(filled))[rows][~is_placeholder]
                time_s = time_s[~is_placeholder]
                length_s = None if length_s is None else length_s[~is_placeholder]
            time_s = time_zones.convert_series_to_utc(time_s, self.clock, self.context)
            if length_s is not None and len(time_s):
                length_s = _correct_lengths(time_s, length_s, self.clock)
        return SeriesTimes(rows, time_s, length_s, bool(at_end), may_be_end)

    def _infer_end_stamps(self) -> bool | None:
        """Whether times run from one step after midnight to midnight; None if they stop short."""
        time_s, shift_s = self.row_times.time_s, self.row_times.shift_s
        steps_s = np.diff(np.unique(time_s[:1000]))
        if len(steps_s) < 2 or not 300 <= (step_s := int(np.median(steps_s))) <= HOUR_S:
            return False
        rows = [time_s.argmin(), time_s.argmax()]
        written_s = time_s[rows] + np.broadcast_to(shift_s, time_s.shape)[rows]
        # An hour's difference may as well be that between the zones of a market and the home.
        if self.zone and self.clock != self.zone and step_s < HOUR_S:
            epoch_s = time_zones.convert_to_utc(time_s[rows], self.clock or "UTC")
            local_s = epoch_s + time_zones.get_offsets_s(self.zone, epoch_s)
            written_s = local_s if local_s[0] % DAY_S == step_s else written_s
        first_s, last_s = written_s % DAY_S
        if first_s != step_s or last_s == DAY_S - step_s:
            return False
        if last_s == 0:
            return True
        return None if np.ptp(written_s) > DAY_S else False


def _counts_elapsed_time(midnight_s: Ints, until_s: Ints, clock: str) -> bool:
    """Whether numbered periods run on through a clock change, to 23 or 25 hours."""
    days_s, day = np.unique(midnight_s, return_inverse=True)
    if not len(days_s):
        return False
    starts_s, ends_s = (time_zones.convert_to_utc(days_s + s, clock) for s in (0, DAY_S))
    is_irregular = ends_s - starts_s != DAY_S
    last_s = np.zeros(len(days_s), np.int64)
    np.maximum.at(last_s, day, until_s)
    return not (last_s[is_irregular] == DAY_S).any()


def _shift_closing_midnights(time_s: Ints, shift_s: Ints | int) -> tuple[Ints, bool]:
    """Move each 00:00 that closes its date to that day's end, and say whether there was one."""
    if len(time_s) < 3 or not isinstance(shift_s, int):
        return time_s, False
    midnights = np.flatnonzero((time_s[1:] + shift_s) % DAY_S == 0) + 1
    backward_s = time_s[midnights - 1] - time_s[midnights]
    next_s = time_s[np.minimum(midnights + 1, len(time_s) - 1)] - time_s[midnights]
    is_closing = (backward_s >= DAY_S - HOUR_S) & (backward_s < DAY_S)
    is_closing &= (next_s >= DAY_S) | (midnights == len(time_s) - 1)
    if is_closing.any():
        time_s = time_s.copy()
        time_s[midnights[is_closing]] += DAY_S
    return time_s, bool(is_closing.any())


def _correct_lengths(time_s: Ints, length_s: Ints, clock: str) -> Ints:
    """Use the median length near a clock change, where end minus start is wrong."""
    before_s, after_s = (time_zones.get_offsets_s(clock, time_s + h * HOUR_S) for h in (-2, 2))
    median_s = int(np.median(length_s))
    is_irregular = (length_s <= 0) | (length_s > max(median_s, HOUR_S))
    return np.where((before_s != after_s) & is_irregular, median_s, length_s)


def find_timing(table: CellTable, layout: Layout, context: ReadContext) -> Timing:
    """The table's timestamped rows, their clock and the home's zone."""
    row_times = find_row_times(table, layout, context)
    options = context.options
    at_end = row_times.at_end
    if options.stamps and not row_times.numbered_s and row_times.length_s is None:
        at_end = options.stamps == "end"
    elif at_end is None and (layout.at_end or layout is PLAIN or layout.hold_s):
        at_end = layout.at_end
    if row_times.is_absolute:
        zone = options.tz or row_times.zone or _infer_zone(row_times, table, layout, context)
        return Timing(row_times, None, zone, at_end, context)
    stated = row_times.zone or _find_stated_zone(table)
    regional = stated if stated and not stated.startswith(("UTC", "Etc/")) else None
    zone = options.tz or regional or layout.zone
    clock = time_zones.require_zone(options.clock or stated or layout.clock or zone, context)
    context.add_note(f"Times are on the clock of {clock}.")
    return Timing(row_times, clock, zone, at_end, context)


def _find_stated_zone(table: CellTable) -> str | None:
    """The zone that a title line or a column of its own gives for the times."""
    columns = zip(table.header, table.samples, strict=True)
    lines = table.title.split("\n")
    lines += [f"{name} {cells[0]}" for name, cells in columns if len(set(cells)) == 1]
    lines = [line for line in lines if re.search(r"(?i)zone|\btz\b|times? (are|in)\b", line)]
    return next(filter(None, map(time_zones.parse_zone, lines)), None)


def _infer_zone(
    row_times: RowTimes, table: CellTable, layout: Layout, context: ReadContext
) -> str | None:
    offset_s = row_times.shift_s
    if isinstance(offset_s, int):
        return layout.zone
    if not offset_s.any():
        # Loadveil writes Z for an unknown zone, so its +00:00 is Britain's winter. Other programs
        # write +00:00 for UTC.
        cells = table.columns[min(row_times.columns)]
        is_native = cells.dtype == pl.String and re.fullmatch(r".{10}T.{8}\+00:00", cells[0] or "")
        if (
            not (is_native and layout is PLAIN)
            or time_zones.get_offsets_s("Europe/London", row_times.time_s).any()
        ):
            return layout.zone
    zone = time_zones.find_matching_zone(row_times.time_s, offset_s, layout.zone)
    if zone and zone != layout.zone:
        context.add_note(f"The zone was taken as {zone}, which matches every offset (see `tz`).")
    return zone
