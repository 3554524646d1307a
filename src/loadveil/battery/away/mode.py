"""Run any controller as if the household were at home, and use up the difference.

While the home is empty, the controller drives a virtual battery behind a surrogate load, and the
real meter copies the virtual one. The dump load keeps the real battery at the virtual one's level.
The controller never sees the true load of a day away, so that never enters its routine.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loadveil.battery.away.surrogate import get_surrogate_w, record_home_days
from loadveil.battery.controller import Chunk, Controller, State, request_targets
from loadveil.battery.plant import Plant, grant, remove_losses, simulate_plant
from loadveil.compiling import kernel
from loadveil.grid import Floats, Ints
from loadveil.trace import Watts

_MAX_CREDIT_KWH = 5.0
_VIRTUAL_KWH, _CREDIT_KWH, _DUMP_DAY, _DUMPED_KWH = range(4)


class Targets(NamedTuple):
    meter_w: Watts
    dump_w: Watts  # the dump load's power, plus any curtailed solar


@dataclass(frozen=True)
class AwayMode:
    """Its state is separate from the controller's, and holds for any battery and settings."""

    dump_load_w: float = 0.0
    daily_limit_kwh: float = math.inf
    curtails: bool = False

    def advance(
        self, controller: Controller, states: tuple[State, State], chunk: Chunk, is_away: bool
    ) -> Targets:
        """``states`` are the controller's and this mode's."""
        (state, own), solar_w = states, chunk.get_solar_w()
        if not is_away:
            own.pop("absence", None)
            record_home_days(own, chunk.grid, chunk.net_w + solar_w)
            return Targets(request_targets(controller, state, chunk), np.zeros(len(solar_w)))
        absence = own.setdefault("absence", np.array([chunk.stored_kwh, 0.0, 0.0, 0.0]))
        plant, surrogate_w = chunk.plant, get_surrogate_w(own, chunk.grid, chunk.rng) - solar_w
        net_w = _raise_to_true_load(absence, surrogate_w, chunk.net_w, plant.kwh_per_w)
        net_w.flags.writeable = False
        virtual = replace(
            chunk, net_w=net_w, stored_kwh=min(absence[_VIRTUAL_KWH], plant.capacity_kwh)
        )
        target_w = request_targets(controller, state, virtual)
        meter_w, virtual_kwh = simulate_plant(plant, virtual.stored_kwh, net_w, target_w)
        absence[_VIRTUAL_KWH] = virtual_kwh[-1]
        readings = chunk.net_w, solar_w * self.curtails, meter_w, virtual_kwh, chunk.grid.day
        limits = self.dump_load_w, self.daily_limit_kwh
        return Targets(meter_w, _plan_dump_w(absence, plant, chunk.stored_kwh, readings, limits))


@kernel
def _raise_to_true_load(
    absence: Floats, surrogate_w: Watts, true_w: Watts, kwh_per_w: float
) -> Watts:
    """Automatic loads keep running. Their excess over the surrogate is deducted from it later."""
    raised_w = np.full(len(true_w), np.nan)
    for i in range(len(true_w)):
        if not math.isnan(true_w[i]):
            raised_w[i] = max(true_w[i], surrogate_w[i] - absence[_CREDIT_KWH] / kwh_per_w)
            excess_kwh = (raised_w[i] - surrogate_w[i]) * kwh_per_w
            absence[_CREDIT_KWH] = min(absence[_CREDIT_KWH] + excess_kwh, _MAX_CREDIT_KWH)
    return raised_w


@kernel
def _plan_dump_w(
    absence: Floats,
    plant: Plant,
    stored_kwh: float,
    readings: tuple[Watts, Watts, Watts, Floats, Ints],
    limits: tuple[float, float],
) -> Watts:
    """Return the extra load that brings the stored energy down to the virtual battery's."""
    (net_w, curtailable_w, meter_w, virtual_kwh, day), (rated_w, daily_kwh) = readings, limits
    dump_w = np.zeros(len(net_w))
    for i in range(len(net_w)):
        if math.isnan(net_w[i]):
            continue
        if day[i] != absence[_DUMP_DAY]:
            absence[_DUMP_DAY], absence[_DUMPED_KWH] = day[i], 0.0
        charge_w = remove_losses(plant, virtual_kwh[i] - stored_kwh) / plant.kwh_per_w
        surplus_w = meter_w[i] - net_w[i] - max(charge_w, -plant.discharge_w)
        available_w = min(rated_w, (daily_kwh - absence[_DUMPED_KWH]) / plant.kwh_per_w)
        dump_w[i] = max(min(surplus_w, curtailable_w[i] + available_w), 0.0)
        absence[_DUMPED_KWH] += max(dump_w[i] - curtailable_w[i], 0.0) * plant.kwh_per_w
        stored_kwh = grant(plant, stored_kwh, net_w[i] + dump_w[i], meter_w[i])[1]
    return dump_w
