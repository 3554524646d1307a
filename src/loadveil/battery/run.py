"""The result of a battery simulation."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from loadveil.battery.away.summary import AwaySummary
from loadveil.battery.plant import Battery, apply_losses
from loadveil.billing import BillComparison, compare_shared_bills
from loadveil.grid import Floats, format_days
from loadveil.tariff import Tariff
from loadveil.trace import Trace, Watts


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A simulated battery run. Only ``meter`` is safe to share: the rest gives the load away.

    The battery starts empty, so no energy is free. ``stored_kwh`` is its level after each
    interval. ``exposed_minutes`` is the time in which it could not hold the level that the
    controller asked for, so that the load showed. ``facts`` are the controller's own figures.
    ``dump_w`` is away mode's extra load, and ``without_away`` the same run without that mode.
    Without a tariff, every amount of money is None.
    """

    method: str
    home: Trace
    meter: Trace
    stored_kwh: Floats
    discharged_kwh: float
    battery: Battery
    tariff: Tariff | None
    exposed_minutes: float
    facts: Mapping[str, Any] = field(default_factory=dict)
    pass_through: tuple[str, ...] = ()
    dump_w: Watts | float = 0.0
    away: AwaySummary | None = None
    without_away: Run | None = None

    def __repr__(self) -> str:
        saving = "no saving claimed" if self.saving is None else f"saving {self.saving:.1%}"
        return (
            f"Run({self.method}, {self.battery.capacity_kwh:g} kWh, {format_days(self.days)}, "
            f"{saving}, {self.exposed_minutes:.0f} exposed minutes)"
        )

    @property
    def battery_w(self) -> Watts:
        """Positive discharges."""
        return self.home.net_w + self.dump_w - self.meter.net_w

    @cached_property
    def days(self) -> float:
        """The measured time, gaps left out."""
        return self.home.measured_days

    @property
    def cycles(self) -> float:
        """Equivalent full cycles."""
        drawn_kwh = abs(apply_losses(self.battery.build_plant(1), -self.discharged_kwh))
        return float(drawn_kwh / self.battery.capacity_kwh)

    @cached_property
    def bills(self) -> BillComparison | None:
        return compare_shared_bills(self.home, self.meter, self.tariff) if self.tariff else None

    @property
    def bill_without(self) -> float | None:
        return self.bills.bill_without if self.bills else None

    @property
    def bill_with(self) -> float | None:
        return self.bills.bill_with if self.bills else None

    @property
    def wear_cost(self) -> float | None:
        return (
            self.battery.get_wear_per_kwh(self.tariff) * self.discharged_kwh
            if self.tariff
            else None
        )

    @property
    def saved(self) -> float | None:
        """Money off the bill."""
        return self.bills.saved if self.bills else None

    @property
    def saved_after_wear(self) -> float | None:
        return None if self.saved is None else self.saved - (self.wear_cost or 0.0)

    @property
    def saving(self) -> float | None:
        """1 - bill with the battery / bill without; None unless the bill without is positive."""
        return self.compute_bill_share(self.saved)

    @property
    def saving_after_wear(self) -> float | None:
        return self.compute_bill_share(self.saved_after_wear)

    def compute_bill_share(self, money: float | None) -> float | None:
        if money is None or self.bill_without is None or self.bill_without <= 0:
            return None
        return money / self.bill_without

    def get_detail_columns(self) -> dict[str, Floats]:
        """The columns that ``hide`` with details adds."""
        stored_kwh = np.where(self.home.present, self.stored_kwh, np.nan)
        return {"battery": self.battery_w, "stored_kwh": stored_kwh}

    def summary(self) -> dict[str, Any]:
        money = ("bill_without", "bill_with", "wear_cost", "saving", "saving_after_wear")
        return {
            "method": self.method,
            "battery": self.battery.model_dump(),
            "tariff": self.tariff.name if self.tariff else None,
            "days": self.days,
            **{name: getattr(self, name) for name in money},
            "cycles": self.cycles,
            "exposed_minutes": self.exposed_minutes,
            "pass_through": list(self.pass_through),
            **({"away": asdict(self.away)} if self.away else {}),
            **self.facts,
        }
