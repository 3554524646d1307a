"""A regular time grid, and what the home's wall clock and calendar show on it."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from loadveil.errors import AmbiguousInputError, InputError

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Mask = NDArray[np.bool_]

HOUR_S = 3600
DAY_S = 86400
YEAR_DAYS = 365.25
WATT_SECONDS_PER_KWH = 3.6e6
QUARTER_S = 900  # every clock change falls on a quarter-hour of UTC


_EPOCH = date(1970, 1, 1)
_PSEUDO_ZONES = ("Factory", "localtime", "posixrules")  # tz database files that are not zones


def load_time_zone(name: str | None) -> tzinfo:
    """The IANA zone of that name, or UTC where the zone is unknown."""
    try:
        if name is not None and (name in _PSEUDO_ZONES or name.startswith(("posix/", "right/"))):
            raise ZoneInfoNotFoundError(name)
        return UTC if name is None else ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f"unknown time zone {name!r}: give one such as Europe/London") from None


def to_local_datetime(epoch_s: float, zone: str | None) -> datetime:
    """An instant as that zone's clock shows it."""
    return datetime.fromtimestamp(epoch_s, load_time_zone(zone))


def get_utc_offset_s(epoch_s: int, zone: str | None) -> int:
    """How far that zone's clock is ahead of UTC at an instant."""
    offset = to_local_datetime(epoch_s, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def get_local_day(epoch_s: int, zone: str | None) -> int:
    """An instant's date in that zone, in days since 1970."""
    return (epoch_s + get_utc_offset_s(epoch_s, zone)) // DAY_S


def format_days(days: float) -> str:
    text = f"{days:.4g}"
    return f"{text} {'day' if text == '1' else 'days'}"


def convert_to_date(day: int) -> date:
    """The date that is ``day`` days after the start of 1970."""
    return _EPOCH + timedelta(day)


def convert_to_day(local_date: date) -> int:
    """The inverse of ``convert_to_date``."""
    return (local_date - _EPOCH).days


def find_true_runs(mask: Mask) -> Ints:
    """Return a row of first index and end index for each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def get_weekday(day: Ints) -> Ints:
    """For days since 1970: 0 for Monday to 6 for Sunday."""
    return (day + 3) % 7


def is_weekend(day: Ints) -> Mask:
    return get_weekday(day) >= 5


@dataclass(frozen=True)
class Grid:
    """``count`` intervals of ``step_s`` seconds from ``start_s``, in seconds since 1970 UTC.

    The arrays describe each interval's start. With no ``zone`` the wall clock shows UTC: work
    whose answer depends on the true local time calls ``require_zone`` first.
    """

    start_s: int
    step_s: int
    count: int
    zone: str | None = None

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> Self:
        first, last, stride = rows.indices(self.count)
        if stride != 1:
            raise ValueError("a slice cannot skip readings: resample instead")
        return replace(self, start_s=self.start_s + first * self.step_s, count=max(last - first, 0))

    @property
    def end_s(self) -> int:
        return self.start_s + self.count * self.step_s

    @property
    def days(self) -> float:
        return self.count * self.step_s / DAY_S

    @property
    def start(self) -> datetime:
        return self.to_datetime(self.start_s)

    @property
    def end(self) -> datetime:
        return self.to_datetime(self.end_s)

    @property
    def kwh_per_w(self) -> float:
        """The energy of one watt held for one interval."""
        return self.step_s / WATT_SECONDS_PER_KWH

    def sum_kwh(self, watts: Floats) -> float:
        """The energy of one reading per interval, gaps left out."""
        return float(np.sum(watts, where=~np.isnan(watts))) * self.step_s / WATT_SECONDS_PER_KWH

    def to_datetime(self, epoch_s: float) -> datetime:
        return to_local_datetime(epoch_s, self.zone)

    def require_zone(self, purpose: str) -> str:
        if self.zone is None:
            raise AmbiguousInputError(
                f"{purpose} needs the home's time zone, which the file does not give: "
                "add `tz`, such as `tz=Europe/London`",
                "tz",
            )
        return self.zone

    def with_step(self, step_s: int) -> Self:
        """The grid of that step, aligned to the local clock, that covers this one."""
        start_s = self.start_s - (self.start_s + self.get_offset_s(self.start_s)) % step_s
        count = math.ceil((self.end_s - start_s) / step_s)
        return replace(self, start_s=start_s, step_s=step_s, count=count)

    def get_offset_s(self, epoch_s: int) -> int:
        return get_utc_offset_s(epoch_s, self.zone)

    @property
    def epoch_s(self) -> Ints:
        return np.arange(self.start_s, self.end_s, self.step_s, dtype=np.int64)

    @cached_property
    def local_s(self) -> Ints:
        """The wall clock, in seconds since 1970. It repeats or skips at a clock change."""
        local_s = self.epoch_s
        offset_s, since = self.get_offset_s(self.start_s), 0
        for day_s in range(self.start_s - self.start_s % QUARTER_S, self.end_s, DAY_S):
            if (next_offset_s := self.get_offset_s(day_s + DAY_S)) != offset_s:
                quarters = range(day_s, day_s + DAY_S + 1, QUARTER_S)
                change_s = next(
                    time_s for time_s in quarters if self.get_offset_s(time_s) != offset_s
                )
                until = math.ceil((change_s - self.start_s) / self.step_s)
                local_s[since:until] += offset_s
                offset_s, since = next_offset_s, until
        local_s[since:] += offset_s
        local_s.flags.writeable = False
        return local_s

    @property
    def day(self) -> Ints:
        """The local date, in days since 1970."""
        return self.local_s // DAY_S

    @property
    def second_of_day(self) -> Ints:
        return self.local_s % DAY_S

    @property
    def hour(self) -> Ints:
        return self.second_of_day // HOUR_S

    @property
    def weekday(self) -> Ints:
        return get_weekday(self.day)

    @property
    def month(self) -> Ints:
        """The local month, in months since January 1970; ``month % 12`` is 0 in January."""
        return self.day.view("datetime64[D]").astype("datetime64[M]").view(np.int64)


def regrid(values: Floats, source: Grid, target: Grid) -> Floats:
    """Time-weighted means of ``values`` on another grid, which conserves energy.

    A gap is never read as zero: an interval that is at least half measured takes the mean of its
    measured part, and any other is a gap.
    """
    tick_s = math.gcd(source.step_s, target.step_s, source.start_s - target.start_s)
    first = max((target.start_s - source.start_s) // source.step_s, 0)
    overlap = values[first : max(math.ceil((target.end_s - source.start_s) / source.step_s), 0)]
    ticks = overlap if tick_s == source.step_s else np.repeat(overlap, source.step_s // tick_s)
    lead = (source.start_s + first * source.step_s - target.start_s) // tick_s
    width = target.step_s // tick_s
    table = np.full(target.count * width, np.nan)
    inside = table[max(lead, 0) :]
    ticks = ticks[max(-lead, 0) :][: len(inside)]
    inside[: len(ticks)] = ticks
    if width == 1:
        return table
    missing = np.isnan(table)
    table[missing] = 0.0
    measured = width - missing.reshape(-1, width).sum(axis=1)
    sums = table.reshape(-1, width).sum(axis=1)
    return np.where(2 * measured >= width, sums / np.maximum(measured, 1), np.nan)
