"""The batteries on offer, and the result of one controller on one of them."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from loadveil.evaluation.findings import Finding
from loadveil.settings import Settings

_MAX_PRICE = 1e12


class Offer(Settings):
    """The batteries to compare, and what they cost."""

    sizes_kwh: tuple[Annotated[float, Field(ge=1e-6, le=10_000)], ...] = Field((), alias="sizes")
    """Usable capacities in kWh. The default is 5, 10 and 13.5, or the capacity if one is given."""
    price_per_kwh: float | None = Field(None, ge=0, le=_MAX_PRICE)
    """Purchase price per usable kWh. The recommendation weighs it against the saving."""
    install_price: float = Field(0.0, ge=0, le=_MAX_PRICE)
    """The part of the purchase price that does not depend on the size."""
    life_years: float = Field(15.0, ge=1, le=50)
    """The battery's life, within which the saving must repay the purchase price."""

    def compute_price(self, capacity_kwh: float) -> float | None:
        if self.price_per_kwh is None and not self.install_price:
            return None
        return self.install_price + (self.price_per_kwh or 0.0) * capacity_kwh


@dataclass(frozen=True)
class Option:
    """One controller on one battery. Yearly figures scale the measured days to a year.

    ``share_of_limit`` is the saving after wear over that of perfect foresight. ``payback_years`` is
    ``price`` over the yearly saving, and is infinite where nothing is saved. ``yearly_gain`` is the
    yearly saving minus the price spread over the battery's life or, without a price, minus wear:
    wear is the depreciation of that same price. Money is None without a tariff.
    """

    method: str
    capacity_kwh: float
    saving: float | None
    yearly_saving: float | None
    yearly_wear: float | None
    share_of_limit: float | None
    payback_years: float | None
    yearly_cycles: float
    exposed_minutes_a_day: float
    timing: Finding
    daily: Finding
    price: float | None = None
    yearly_gain: float | None = None

    @property
    def leak(self) -> float:
        """The timing leak, which is never below zero, or NaN if it was not measured."""
        return max(self.timing.headline.value, 0)

    def summary(self) -> dict[str, Any]:
        leaks = {"timing_leak": self.timing.summary(), "daily_leak": self.daily.summary()}
        return {name: x for name, x in vars(self).items() if not isinstance(x, Finding)} | leaks
