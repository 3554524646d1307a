"""Flat and time-of-use tariffs, and the presets."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from loadveil.grid import QUARTER_S, Floats, Grid, Mask
from loadveil.tariff.periods import (
    DAY_MINUTES,
    HOME_CALENDAR,
    SUNDAY,
    TABLE_SHAPE,
    TariffCalendar,
    TariffPeriod,
)
from loadveil.tariff.pricing import Prices, Tariff, average_prices

_MAX_FORECASTS = 4096  # about ten years of daily plans


@dataclass(frozen=True)
class Band:
    """A price that holds from ``start_minute`` to ``end_minute`` of the local day.

    A band that ends at or before its start runs past midnight. ``weekdays`` (0 is Monday) and
    ``months`` (1 is January) are those of the moment that is priced.
    """

    price: float
    start_minute: int = 0
    end_minute: int = DAY_MINUTES
    weekdays: tuple[int, ...] = tuple(range(7))
    months: tuple[int, ...] = tuple(range(1, 13))
    export_price: float | None = None

    @property
    def period(self) -> TariffPeriod:
        return TariffPeriod(self.start_minute, self.end_minute, self.weekdays, self.months)


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Tariff):
    """A flat or time-of-use tariff: ``price`` holds outside the bands, and a later band wins."""

    price: float
    bands: tuple[Band, ...] = ()
    export_price: float = 0.0
    calendar: TariffCalendar = HOME_CALENDAR

    @cached_property
    def _table(self) -> Floats:
        """Import and export prices by month, weekday and minute."""
        table = np.empty((2, *TABLE_SHAPE))
        table[0], table[1] = self.price, self.export_price
        for band in self.bands:
            cells = band.period.get_cells()
            table[0][cells] = band.price
            if band.export_price is not None:
                table[1][cells] = band.export_price
        return table

    @cached_property
    def _edge_s(self) -> int:
        """The longest span, up to an hour, that no change of price falls within."""
        edges = [minute for band in self.bands for minute in (band.start_minute, band.end_minute)]
        return 60 * int(np.gcd.reduce([60, *edges]))

    @cached_property
    def mean_price(self) -> float:
        return float(self._table[0].mean())

    def prices(self, grid: Grid, needed: Mask | None = None) -> Prices:
        if not self.bands:
            return Prices(np.full(grid.count, self.price), np.full(grid.count, self.export_price))
        grid = self.calendar.localise_grid(grid)
        fine = grid.with_step(math.gcd(self._edge_s, QUARTER_S))
        if grid.step_s > fine.step_s and not np.any(grid.local_s % grid.step_s):
            fine = fine if self._edge_s % grid.step_s else grid
        prices = Prices(*self._table.reshape(2, -1).take(self.calendar.locate_cells(fine), axis=1))
        if fine == grid:
            return prices
        return average_prices(np.append(fine.epoch_s, fine.end_s), prices, grid)

    @cached_property
    def _forecasts(self) -> dict[tuple[object, ...], Prices]:
        return {}

    def forecast(self, grid: Grid, now_s: int) -> Prices:
        """A planner asks every day, and a fleet's homes ask for the same days."""
        if not 1 <= grid.days <= 7:  # the live loop's single intervals would fill the memory
            return self.prices(grid)
        if len(self._forecasts) > _MAX_FORECASTS:
            self._forecasts.clear()
        key = grid.start_s, grid.step_s, grid.count, grid.zone
        if (prices := self._forecasts.get(key)) is None:
            prices = self._forecasts[key] = self._forecast_by_weekday(grid)
        return Prices(prices.buy.copy(), prices.sell.copy())

    def _forecast_by_weekday(self, grid: Grid) -> Prices:
        """Within a month, the same weekdays get the same answer."""
        grid = replace(grid, zone=self.calendar.zone or grid.zone)
        first, last = grid.start, grid.end
        if (first.month, first.utcoffset()) != (last.month, last.utcoffset()):
            return self.prices(grid)
        days = (first.date() + timedelta(days=offset) for offset in range(math.ceil(grid.days) + 1))
        weekdays = tuple(SUNDAY if day in self.calendar.holidays else day.weekday() for day in days)
        key = first.month, weekdays, first.time(), grid.step_s, grid.count, grid.zone
        if (prices := self._forecasts.get(key)) is None:
            prices = self._forecasts[key] = self.prices(grid)
        return prices


PRESETS: dict[str, Tariff] = {
    "flat": Schedule(0.15, name="flat (a nominal 0.15 a kWh; give your own, as in `tariff=0.28`)"),
    "srp-2016": Schedule(0.0704, (Band(0.2109, 17 * 60),), name="srp-2016", currency="$"),
}
