"""Demand and capacity charges, which bill a month's peak import."""

import calendar
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from loadveil.grid import YEAR_DAYS, Floats, Grid, Mask, regrid
from loadveil.tariff.periods import HOME_CALENDAR, TABLE_SHAPE, TariffCalendar, TariffPeriod

WindowMinutes = Literal[1, 5, 10, 15, 20, 30, 60]
MONTH_DAYS = YEAR_DAYS / 12
_HOUSEHOLD_PEAK_KW = 15.0  # higher steps are for businesses, and would distort the average slope


class CapacityStep(NamedTuple):
    """A month whose billed demand is at least ``from_kw`` costs ``monthly_charge``."""

    from_kw: float
    monthly_charge: float


@dataclass(frozen=True)
class DemandCharge:
    """``price_per_kw`` a month for the billed demand, beyond any ``above_kw``.

    Import is averaged over windows of ``window_minutes``, aligned to the clock. The billed demand
    is the mean of the ``peak_count`` highest daily peaks within ``periods`` (at any time if there
    are none), and at least ``minimum_kw``. A ``daily`` charge is quoted per day: ``price_per_kw``
    is for a month of average length.

    ``steps``, in ascending order, replace ``price_per_kw`` in the bill. It is then their average
    marginal price, for planners: see ``from_steps``.
    """

    price_per_kw: float
    window_minutes: int = 15
    minimum_kw: float = 0.0
    periods: tuple[TariffPeriod, ...] = ()
    peak_count: int = 1
    above_kw: float = 0.0
    daily: bool = False
    steps: tuple[CapacityStep, ...] = ()
    calendar: TariffCalendar = HOME_CALENDAR

    @classmethod
    def from_steps(
        cls, steps: tuple[CapacityStep, ...], window_minutes: int = 60, peak_count: int = 3
    ) -> Self:
        """Build a stepped charge from two or more ``steps``. The defaults are Norway's."""
        first = steps[0]
        last = max((step for step in steps if step.from_kw <= _HOUSEHOLD_PEAK_KW), default=first)
        last = max(last, steps[1])
        slope = (last.monthly_charge - first.monthly_charge) / (last.from_kw - first.from_kw)
        return cls(slope, window_minutes, peak_count=peak_count, steps=steps)

    @cached_property
    def _table(self) -> Mask:
        table = np.zeros(TABLE_SHAPE, bool)
        for period in self.periods:
            table[period.get_cells()] = True
        return table

    def get_mask(self, grid: Grid) -> Mask:
        """Return which intervals count towards the peak, judged by their start times."""
        if not self.periods:
            return np.ones(grid.count, bool)
        return self._table.take(self.calendar.locate_cells(grid))

    def compute_demand_kw(self, grid: Grid, import_w: Floats) -> float | None:
        """Return the billed demand of one month's readings, or None if none of them counts.

        Readings that are longer than the window understate it: they show only their mean.
        """
        windows = grid.with_step(60 * self.window_minutes)
        mean_w = regrid(import_w, grid, windows)
        is_counted = self.get_mask(windows) & ~np.isnan(mean_w)
        if not is_counted.any():
            return None
        day_starts = np.unique(windows.day[is_counted], return_index=True)[1]
        peaks_w = np.sort(np.maximum.reduceat(mean_w[is_counted], day_starts))
        return max(float(peaks_w[-self.peak_count :].mean()) / 1000, self.minimum_kw)

    def compute_month_cost(self, grid: Grid, import_w: Floats) -> float:
        """Return the charge for the whole calendar month that contains ``grid``."""
        if (demand_kw := self.compute_demand_kw(grid, import_w)) is None:
            return 0.0
        if self.steps:
            reached = (step for step in self.steps if step.from_kw <= round(demand_kw, 6))
            return max(reached, default=CapacityStep(0.0, 0.0)).monthly_charge
        day_count = calendar.monthrange(grid.start.year, grid.start.month)[1]
        scale = day_count / MONTH_DAYS if self.daily else 1.0
        return scale * self.price_per_kw * max(demand_kw - self.above_kw, 0.0)
