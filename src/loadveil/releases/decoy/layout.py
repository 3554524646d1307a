"""How a time grid divides into periods and bands. Nothing here depends on a reading."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from loadveil.grid import Floats, Grid, Ints, is_weekend
from loadveil.tariff import Prices, Schedule, Tariff

Keep = Literal["bill", "profile", "daily"]


def compute_profile_band(grid: Grid) -> Ints:
    """Each interval's local hour: 0 to 23 on a weekday, and 24 to 47 at the weekend."""
    return 24 * is_weekend(grid.day) + grid.hour


@dataclass(frozen=True)
class CellLayout:
    """A period is a billing month, or a day. A band is a price, or an hour of a kind of day."""

    grid: Grid
    keep: Keep
    tariff: Tariff | None = None
    billing_day: int = 1

    @cached_property
    def day(self) -> Ints:
        """Each interval's local day, counted from the first."""
        day = self.grid.day
        return np.asarray(day - day.min())

    @cached_property
    def dates(self) -> Ints:
        """Each day's date, in days since 1970."""
        return np.arange(self.day.max() + 1) + int(self.grid.day.min())

    @cached_property
    def period_of_day(self) -> Ints:
        """A month too short to hold the billing day turns over on its last day."""
        if self.keep == "daily":
            return np.arange(len(self.dates))
        month = self.dates.view("datetime64[D]").astype("datetime64[M]")
        first, following = (
            value.astype("datetime64[D]").view(np.int64)
            for value in (month, month + np.timedelta64(1, "M"))
        )
        turnover = np.minimum(first + self.billing_day, following) - 1
        period = month.view(np.int64) - (self.dates < turnover)
        return np.asarray(period - period[0])

    @cached_property
    def period(self) -> Ints:
        return self.period_of_day[self.day]

    @cached_property
    def prices(self) -> Prices | None:
        """The prices whose bill is kept, with NaN where a series has none."""
        if self.tariff is None or self.keep == "profile":
            return None
        prices = self.tariff.prices(self.grid, np.zeros(self.grid.count, dtype=np.bool_))
        # Round away floating-point error, which would split one price into two bands.
        return Prices(prices.buy.round(12), prices.sell.round(12))

    def get_price(self, channel: str) -> Floats | None:
        if self.prices is None:
            return None
        return self.prices.buy if channel == "mains" else self.prices.sell

    @property
    def band(self) -> Ints:
        return self._bands[0]

    @property
    def band_count(self) -> int:
        return len(self.format_band_names("mains"))

    def format_band_names(self, channel: str) -> list[str]:
        """Name each band by the channel's own price, and by the other's too if that varies."""
        if self.keep == "profile":
            return [f"{kind}: {hour:02}h" for kind in ("weekday", "weekend") for hour in range(24)]
        if self.tariff is None or (prices := self._bands[1]) is None:
            return ["all day"]
        own, other = prices if channel == "mains" else prices[::-1]
        other_name = "export" if channel == "mains" else "import"
        return [
            f"at {self.tariff.currency}{price:g}"
            + (f" ({other_name} {other_price:g})" if np.ptp(other) else "")
            for price, other_price in zip(own, other, strict=True)
        ]

    @cached_property
    def _bands(self) -> tuple[Ints, Prices | None]:
        """Each interval's band and, where the bands are prices, each band's prices."""
        if self.keep == "profile":
            return compute_profile_band(self.grid), None
        if self.prices is None or not isinstance(self.tariff, Schedule):
            return np.zeros(self.grid.count, dtype=np.int64), None
        pair = self.prices.buy + 1j * self.prices.sell
        starts = np.flatnonzero(np.append(True, pair[1:] != pair[:-1]))
        pairs, band = np.unique(pair[starts], return_inverse=True)
        return np.repeat(band, np.diff(starts, append=len(pair))), Prices(pairs.real, pairs.imag)

    def list_groupings(self, band_names: list[str]) -> list[tuple[Ints, list[str]]]:
        """Return the ways to pool bands, finest first: each band's pool, and the pools' names."""
        bands = np.arange(len(band_names))
        hours = [(bands % 24, [f"{hour:02}h" for hour in range(24)])] * (self.keep == "profile")
        return [(bands, band_names), *hours, (0 * bands, ["all day"])]

    def format_span(self, periods: tuple[int, ...]) -> str:
        """The dates of those periods, such as ``2025-04-07 to 2025-04-30``."""
        dates = self.dates[np.isin(self.period_of_day, periods)]
        segments = np.split(dates.view("datetime64[D]"), np.flatnonzero(np.diff(dates) > 1) + 1)
        return " and ".join(
            str(days[0]) if len(days) == 1 else f"{days[0]} to {days[-1]}" for days in segments
        )
