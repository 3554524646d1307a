"""When a price applies: recurring periods, and the clock and holidays that they follow."""

from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache

import numpy as np

from loadveil.grid import Grid, Ints

DAY_MINUTES = 1440
SUNDAY = 6
TABLE_SHAPE = (12, 7, DAY_MINUTES)
"""The shape of a lookup table by month, weekday and minute."""


@dataclass(frozen=True)
class TariffPeriod:
    """From ``start_minute`` to ``end_minute`` of the day, with the same fields as a ``Band``."""

    start_minute: int = 0
    end_minute: int = DAY_MINUTES
    weekdays: tuple[int, ...] = tuple(range(7))
    months: tuple[int, ...] = tuple(range(1, 13))

    def get_cells(self) -> tuple[Ints, ...]:
        """Return the period's index into a table of ``TABLE_SHAPE``."""
        length = (self.end_minute - self.start_minute - 1) % DAY_MINUTES + 1
        minutes = (self.start_minute + np.arange(length)) % DAY_MINUTES
        return np.ix_(np.subtract(self.months, 1), np.array(self.weekdays), minutes)


@dataclass(frozen=True)
class TariffCalendar:
    """Periods follow the clock of ``zone``, or else the home's. ``holidays`` count as Sundays."""

    zone: str | None = None
    holidays: tuple[date, ...] = ()

    def localise_grid(self, grid: Grid) -> Grid:
        """Return ``grid`` in the zone that the periods follow."""
        zone = self.zone or grid.require_zone("a time-of-use tariff")
        return grid if zone == grid.zone else replace(grid, zone=zone)

    def locate_cells(self, grid: Grid) -> Ints:
        """Return the flat index of each interval's start in a table of ``TABLE_SHAPE``."""
        return _locate_cells(self.localise_grid(grid), self.holidays)


HOME_CALENDAR = TariffCalendar()


@lru_cache(maxsize=2)  # a run prices one grid several times, and the wall clock is the slow part
def _locate_cells(grid: Grid, holidays: tuple[date, ...]) -> Ints:
    weekday = grid.weekday
    if holidays:
        weekday[np.isin(grid.day, np.array(holidays, "datetime64[D]").view(np.int64))] = SUNDAY
    return (grid.month % 12 * 7 + weekday) * DAY_MINUTES + grid.second_of_day // 60
