"""What every tariff has: prices on a time grid, monthly terms, and the bill."""

import calendar
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints, Mask
from loadveil.tariff.demand import DemandCharge
from loadveil.trace import Trace


class Prices(NamedTuple):
    """Money per kWh for each interval of a grid: paid for import, and earned by export."""

    buy: Floats
    sell: Floats


@dataclass(frozen=True)
class Tier:
    """``extra`` is added to the price of each kWh that a month uses beyond ``above_kwh``.

    A ``daily`` limit is multiplied by the days billed. ``months`` count from 1 for January.
    """

    above_kwh: float
    extra: float
    daily: bool = False
    months: tuple[int, ...] = tuple(range(1, 13))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Tariff(ABC):
    """What energy costs. ``currency`` is the sign written before an amount, and may be empty.

    Tiers, demand charges, the monthly charge and the minimums are billed by local calendar month.
    They shrink with the share of the month that was measured, and ``prices`` leaves them out.
    Under ``net_metering`` a month's export counts against its tiers. Under ``hourly_netting``
    only the balance of each clock hour is bought or sold.
    """

    name: str = "tariff"
    currency: str = ""
    daily_charge: float = 0.0
    monthly_charge: float = 0.0
    daily_minimum: float = 0.0
    monthly_minimum: float = 0.0
    tiers: tuple[Tier, ...] = ()
    demand_charges: tuple[DemandCharge, ...] = ()
    net_metering: bool = False
    hourly_netting: bool = False

    def __repr__(self) -> str:
        price = f"{self.currency}{self.mean_price:.4g} a kWh on average"
        return f"{type(self).__name__}({self.name}: {price})"

    @property
    @abstractmethod
    def mean_price(self) -> float:
        """The import price averaged over time."""

    @abstractmethod
    def prices(self, grid: Grid, needed: Mask | None = None) -> Prices:
        """Each interval's mean prices. Intervals outside ``needed`` may be NaN."""

    @property
    def planning_hour(self) -> float:
        """The local hour at which tomorrow's prices become known, or else midnight."""
        return 0.0

    def get_published_until_s(self, now_s: int, zone: str | None) -> int | None:
        """How far prices are known at ``now_s``; None if they are fixed in advance."""
        return None

    def forecast(self, grid: Grid, now_s: int) -> Prices:
        """The prices that a household would expect at ``now_s``, from those published by then."""
        return self.prices(grid)

    @property
    def has_monthly_terms(self) -> bool:
        """Whether an interval's cost depends on the rest of its calendar month."""
        charges = self.monthly_charge, self.daily_minimum, self.monthly_minimum
        return bool(self.tiers or self.demand_charges or self.hourly_netting or any(charges))

    def compute_cost_w(self, trace: Trace, prices: Prices | None = None) -> Floats:
        """Return each interval's import times its price, minus the same for export."""
        buy, sell = prices or self.prices(trace.grid, trace.present)
        if self.hourly_netting:
            elapsed_s = np.arange(len(trace)) * trace.step_s + trace.grid.local_s[:1] % HOUR_S
            hour = elapsed_s // HOUR_S
            balance_w = np.bincount(hour, np.nan_to_num(trace.net_w))[hour]
            return trace.net_w * np.where(balance_w > 0, buy, sell)
        return trace.mains * buy - (
            0 if trace.export is None else np.nan_to_num(trace.export) * sell
        )

    def bill(self, trace: Trace, prices: Prices | None = None) -> float:
        """Return the cost of the measured intervals, minus what their export earns.

        This is the only billing function. Import and export are netted only by ``hourly_netting``.
        ``prices`` replaces the tariff's own interval prices, for a caller that must estimate them.
        """
        trace = self.fill_priceable(trace)
        cost_w = self.compute_cost_w(trace, prices)
        if self.has_monthly_terms:
            return self._bill_by_month(trace, cost_w)
        return trace.grid.sum_kwh(cost_w) + self.daily_charge * trace.measured_days

    def fill_priceable(self, trace: Trace) -> Trace:
        """Fill the unresolved spans that have a single price, whose cost needs no load shape."""
        if trace.unresolved_mains is None:
            return trace
        is_unresolved = ~np.isnan(trace.unresolved_mains)
        is_first = np.diff(is_unresolved, prepend=~is_unresolved[0])
        span = np.cumsum(is_first) - 1
        prices = np.array(self.prices(trace.grid, trace.present))
        differs = ~np.isclose(prices, prices[:, is_first][:, span]).all(axis=0)
        return trace.fill_unresolved(is_unresolved & (np.bincount(span, differs) == 0)[span])

    def _bill_by_month(self, trace: Trace, cost_w: Floats) -> float:
        grid, total = trace.grid, 0.0
        months = grid.month
        tiered_w = trace.net_w if self.net_metering else trace.mains
        edges = [0, *(np.flatnonzero(np.diff(months)) + 1), grid.count]
        for rows in map(slice, edges, edges[1:], strict=False):
            year, month = divmod(int(months[rows.start]), 12)
            days = int((~np.isnan(trace.mains[rows])).sum()) * grid.step_s / DAY_S
            share = days / calendar.monthrange(1970 + year, month + 1)[1]
            cost = (
                grid.sum_kwh(cost_w[rows]) + self.daily_charge * days + self.monthly_charge * share
            )
            for tier in self.tiers:
                if month + 1 in tier.months:
                    limit_kwh = tier.above_kwh * (days if tier.daily else share)
                    cost += tier.extra * max(grid.sum_kwh(tiered_w[rows]) - limit_kwh, 0.0)
            for charge in self.demand_charges:
                cost += share * charge.compute_month_cost(grid[rows], trace.mains[rows])
            minimum = self.daily_minimum * days + self.monthly_minimum * share
            total += max(cost, minimum) if minimum else cost
        return total


def average_prices(edges_s: Ints, prices: Prices, grid: Grid) -> Prices:
    """Prices that hold between ``edges_s`` as means over a grid; NaN where any part lacks one."""
    lower, upper = edges_s.searchsorted((grid.start_s, grid.end_s), side="right").tolist()
    # Piece k lies before edge lower + k; the pieces before and after the series have no price.
    pieces, first = np.full((2, upper - lower + 1), np.nan), max(lower - 1, 0)
    for row, series in zip(pieces[:, first + 1 - lower :], prices, strict=True):
        held = series[first:upper]
        row[: len(held)] = held
    edge_row, into_s = np.divmod(edges_s[lower:upper] - grid.start_s, grid.step_s)
    first_rows = np.concatenate(([0], edge_row + (into_s > 0), [grid.count]))
    means = pieces.repeat(first_rows[1:] - first_rows[:-1], axis=1)
    if (splits := into_s.nonzero()[0]).size:
        changes = (pieces[:, splits + 1] - pieces[:, splits]) * (1 - into_s[splits] / grid.step_s)
        for mean, change in zip(means, changes, strict=True):
            np.add.at(mean, edge_row[splits], change)
    return Prices(*means)
