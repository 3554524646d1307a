"""Counterflow: import and export that a meter recorded within the same interval.

Holding the meter constant through such an interval means storing the export and returning it as
import is needed. That is limited by the battery's capacity and power, and costs losses and wear.
The remainder stays in both registers, so netting them never counts as a saving.
"""

from dataclasses import replace

import numpy as np

from loadveil.battery.plant import Battery
from loadveil.grid import Mask
from loadveil.trace import Trace, Watts


class Counterflow:
    """Splits the counterflow of ``home`` into what ``battery`` can buffer and a remainder.

    ``net_w`` is the load that the battery is simulated on: the net flow plus the buffering losses.
    Intervals outside ``allowed`` are never buffered.
    """

    def __init__(self, home: Trace, battery: Battery, allowed: Mask | bool = True) -> None:
        if home.export is None and battery.export_limit_kw:
            home = replace(home, export=home.mains * 0)
        self._home, self._efficiency = home, battery.efficiency
        self._total_w = (
            0.0 if home.export is None else np.nan_to_num(np.minimum(home.mains, home.export))
        )
        # Charging and discharging share the interval, so each has half of the inverter's time.
        plant = battery.build_plant(home.step_s)
        limit_w = min(
            plant.charge_w / 2, plant.discharge_w / 2, plant.capacity_kwh / plant.kwh_per_w
        )
        self._buffered_w = np.minimum(self._total_w, limit_w) * allowed
        self.net_w: Watts = home.net_w + (1 - battery.efficiency) * self._buffered_w

    def compute_flows(
        self, meter_w: Watts, is_active: Mask | bool, dump_w: Watts | float = 0.0
    ) -> tuple[Trace, float]:
        """Return the meter's registers and the kWh discharged, for a simulated net ``meter_w``.

        Where the battery is not active, the registers are the home's own.
        """
        buffered_w = self._buffered_w * is_active
        meter = self._home.metered(np.where(is_active, meter_w, self._home.net_w))
        if meter.export is not None:
            remainder_w = self._total_w - buffered_w
            meter = replace(
                meter, mains=meter.mains + remainder_w, export=meter.export + remainder_w
            )
        discharged_w = (
            np.maximum(self.net_w + dump_w - meter_w, 0.0) + self._efficiency * buffered_w
        )
        return meter, meter.grid.sum_kwh(discharged_w)
