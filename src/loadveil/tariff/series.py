"""Dynamic prices, and what a household knows of them in advance."""

import math
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints, Mask, to_local_datetime
from loadveil.tariff.pricing import Prices, Tariff, average_prices
from loadveil.tariff.schedule import Schedule

_PAST_DAYS = 7


@dataclass(frozen=True, eq=False, repr=False)
class PriceSeries(Tariff):
    """Dynamic prices: ``buy[i]`` holds from ``edges_s[i]`` to ``edges_s[i + 1]``, NaN if missing.

    By default prices up to 23:00 tomorrow become known at 16:00 local time. That is Octopus
    Agile's rule, and later than the European day-ahead auctions publish. With ``published_hour``
    None, all that the series holds is known already. The import price of ``fees``, such as a
    time-of-use network fee, is added to ``buy``.
    """

    edges_s: Ints
    buy: Floats
    sell: Floats
    published_hour: float | None = 16.0
    fees: Schedule | None = None

    @cached_property
    def mean_price(self) -> float:
        known = ~np.isnan(self.buy)
        mean = float(np.average(self.buy[known], weights=np.diff(self.edges_s)[known]))
        return mean + (self.fees.mean_price if self.fees else 0.0)

    def prices(self, grid: Grid, needed: Mask | None = None) -> Prices:
        prices = average_prices(self.edges_s, Prices(self.buy, self.sell), grid)
        unpriced = np.isnan(prices.buy + prices.sell)
        missing = np.flatnonzero(unpriced if needed is None else unpriced & needed)
        if missing.size:
            priced_again = np.flatnonzero(~unpriced[missing[0] :])
            last = missing[0] + priced_again[0] if priced_again.size else missing[-1] + 1
            since, until = (
                f"{grid.to_datetime(grid.start_s + int(row) * grid.step_s):%Y-%m-%d %H:%M %Z}"
                for row in (missing[0], last)
            )
            more = " and later spans" if missing[-1] >= last else ""
            raise InputError(
                f"{self.name} has no prices from {since} to {until}{more}: "
                "give prices that cover the readings"
            )
        return self._add_fees(prices, grid)

    def _add_fees(self, prices: Prices, grid: Grid) -> Prices:
        return prices._replace(buy=prices.buy + self.fees.prices(grid).buy) if self.fees else prices

    @property
    def planning_hour(self) -> float:
        return self.published_hour or 0.0

    def get_published_until_s(self, now_s: int, zone: str | None) -> int:
        if self.published_hour is None:
            return int(self.edges_s[-1])
        now = to_local_datetime(now_s, zone)
        published = now.hour * HOUR_S + now.minute * 60 + now.second >= self.published_hour * HOUR_S
        return int(
            (now.replace(hour=23, minute=0, second=0) + timedelta(days=published)).timestamp()
        )

    def forecast(self, grid: Grid, now_s: int) -> Prices:
        """An unpublished price is guessed from the same time on the last week's published days."""
        per_day = max(DAY_S // grid.step_s, 1)
        past, days = _PAST_DAYS * per_day, _PAST_DAYS + math.ceil(grid.count / per_day)
        wide = Grid(grid.start_s - past * grid.step_s, grid.step_s, days * per_day, grid.zone)
        table = np.array(average_prices(self.edges_s, Prices(self.buy, self.sell), wide))
        known_s = min(self.get_published_until_s(now_s, grid.zone), grid.end_s) - wide.start_s
        is_known = ~np.isnan(table[0] + table[1])
        is_known[max(known_s // grid.step_s, 0) :] = False
        table, is_known = table.reshape(2, days, per_day), is_known.reshape(days, per_day)
        sums, counts = np.where(is_known, table, 0.0).sum(axis=1), is_known.sum(axis=0)
        overall = sums.sum(axis=1, keepdims=True) / max(counts.sum(), 1)
        usual = np.where(counts, sums / np.maximum(counts, 1), overall)
        table = np.where(is_known, table, usual[:, None]).reshape(2, -1)
        return self._add_fees(Prices(*table[:, past : past + grid.count]), grid)
