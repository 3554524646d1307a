"""The battery's physics: power and capacity limits, and losses."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import Field

from loadveil.compiling import kernel, subroutine
from loadveil.grid import WATT_SECONDS_PER_KWH, Floats
from loadveil.settings import Settings
from loadveil.tariff import Tariff
from loadveil.trace import Watts

_STANDBY_W = 50.0


class Plant(NamedTuple):
    """A battery's limits over one step, in the form that compiled code takes."""

    capacity_kwh: float
    charge_w: float
    discharge_w: float
    one_way: float  # efficiency of charging, and of discharging
    grid_limit_w: float
    export_limit_w: float
    kwh_per_w: float  # energy of one watt held for the step


class Battery(Settings):
    """A home battery. The papers' ideal one has efficiency 1, power 20 kW and no wear."""

    capacity_kwh: float = Field(10.0, ge=1e-9, le=10_000, alias="capacity")
    """Usable capacity in kWh."""
    power_kw: float = Field(5.0, ge=1e-9, le=10_000, alias="power")
    """Most that the inverter charges or discharges, in kW."""
    efficiency: float = Field(0.9, ge=0.01, le=1)
    """Round-trip efficiency, as a fraction."""
    wear_per_kwh: float | None = Field(None, ge=0, le=1e9, alias="wear")
    """Cost of wear per kWh discharged. The default is a tenth of the mean price."""
    grid_limit_kw: float = Field(9.0, ge=1e-9, le=10_000, alias="grid_limit")
    """Import in kW that charging never exceeds."""

    charge_power_kw: float | None = Field(None, ge=1e-9, le=10_000, alias="charge_power")
    """Most that it charges, in kW, if that differs from the power."""
    discharge_power_kw: float | None = Field(None, ge=1e-9, le=10_000, alias="discharge_power")
    """Most that it discharges, in kW, if that differs from the power."""
    export_limit_kw: float = Field(0.0, ge=0, le=10_000, alias="export_limit")
    """Export in kW, at the meter, up to which the battery may discharge into the grid."""

    @property
    def max_power_kw(self) -> float:
        """The higher of the charge and discharge limits."""
        return max(self.charge_power_kw or self.power_kw, self.discharge_power_kw or self.power_kw)

    def build_plant(self, step_s: int) -> Plant:
        return Plant(
            self.capacity_kwh,
            1000 * (self.charge_power_kw or self.power_kw),
            1000 * (self.discharge_power_kw or self.power_kw),
            math.sqrt(self.efficiency),
            1000 * self.grid_limit_kw,
            1000 * self.export_limit_kw,
            step_s / WATT_SECONDS_PER_KWH,
        )

    def get_wear_per_kwh(self, tariff: Tariff) -> float:
        """The cost per kWh discharged."""
        return max(tariff.mean_price, 0) / 10 if self.wear_per_kwh is None else self.wear_per_kwh


def round_pass_through(pass_through_w: Watts | float) -> Watts:
    """Round up to whole kW, so that the plant's limits seldom change. Standby power counts as 0."""
    return np.where(pass_through_w > _STANDBY_W, 1000 * np.ceil(pass_through_w / 1000), 0.0)


@subroutine
def restrict_plant(plant: Plant, pass_through_w: float) -> Plant:
    """Return the limits beside a pass-through load, which shares the grid limit.

    Any export from the battery would serve that load, so there is none while it runs.
    """
    return Plant(
        plant.capacity_kwh,
        plant.charge_w,
        plant.discharge_w,
        plant.one_way,
        plant.grid_limit_w - pass_through_w,
        0.0 if pass_through_w else plant.export_limit_w,
        plant.kwh_per_w,
    )


@subroutine
def limit_import(plant: Plant, limit_w: float) -> Plant:
    """Return ``plant`` with a grid limit of at most ``limit_w``."""
    return Plant(
        plant.capacity_kwh,
        plant.charge_w,
        plant.discharge_w,
        plant.one_way,
        min(plant.grid_limit_w, limit_w),
        plant.export_limit_w,
        plant.kwh_per_w,
    )


@subroutine
def apply_losses(plant: Plant, terminal: float) -> float:
    """Convert energy or power at the terminals to its effect on the cells. Positive charges."""
    return terminal * (plant.one_way if terminal > 0 else 1 / plant.one_way)


@subroutine
def remove_losses(plant: Plant, cells: float) -> float:
    """The inverse of ``apply_losses``."""
    return cells * (1 / plant.one_way if cells > 0 else plant.one_way)


@subroutine
def compute_stored_kwh(plant: Plant, stored_kwh: float, charge_w: float) -> float:
    """Return the stored energy after one step of charging at ``charge_w``."""
    stored_kwh += apply_losses(plant, charge_w * plant.kwh_per_w)
    return min(max(stored_kwh, 0.0), plant.capacity_kwh)


@subroutine
def compute_power_limits(plant: Plant, stored_kwh: float) -> tuple[float, float]:
    """Return the highest discharge and charge power in W that can be held for one step."""
    available_w = stored_kwh * (plant.one_way / plant.kwh_per_w)
    headroom_w = (plant.capacity_kwh - stored_kwh) * (1 / (plant.one_way * plant.kwh_per_w))
    return min(plant.discharge_w, available_w), min(plant.charge_w, headroom_w)


@subroutine
def compute_meter_range(plant: Plant, stored_kwh: float, net_w: float) -> tuple[float, float]:
    """Return the lowest and highest meter power that the battery can hold for one step.

    Discharging never takes the meter past the export limit, nor charging past the grid limit.
    """
    discharge_w, charge_w = compute_power_limits(plant, stored_kwh)
    discharge_w = min(discharge_w, net_w + plant.export_limit_w)
    charge_w = min(charge_w, plant.grid_limit_w - net_w)
    return net_w - max(discharge_w, 0.0), net_w + max(charge_w, 0.0)


@subroutine
def compute_cost(meter_w: float, buy: float, sell: float) -> float:
    """Return the meter power times the price of its direction."""
    return meter_w * (buy if meter_w > 0 else sell)


@subroutine
def grant(plant: Plant, stored_kwh: float, net_w: float, wish_w: float) -> tuple[float, float]:
    """Simulate one step: return the meter power nearest to ``wish_w``, and the energy stored."""
    lowest_w, highest_w = compute_meter_range(plant, stored_kwh, net_w)
    meter_w = min(max(wish_w, lowest_w), highest_w)
    return meter_w, compute_stored_kwh(plant, stored_kwh, meter_w - net_w)


@kernel
def simulate_plant(
    plant: Plant, stored_kwh: float, net_w: Watts, target_w: Watts
) -> tuple[Watts, Floats]:
    """The meter, and the energy stored after each step. In a gap the battery is frozen."""
    meter_w = np.full(len(net_w), np.nan)
    after_kwh = np.empty(len(net_w))
    for i in range(len(net_w)):
        if not math.isnan(net_w[i]):
            meter_w[i], stored_kwh = grant(plant, stored_kwh, net_w[i], target_w[i])
        after_kwh[i] = stored_kwh
    return meter_w, after_kwh
