"""A simulated battery with delay, ramp and losses, and the fast clock that it runs on."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from loadveil.battery.plant import Battery, compute_power_limits, compute_stored_kwh
from loadveil.grid import DAY_S, to_local_datetime
from loadveil.live.drivers.connections import ConfigPath
from loadveil.live.drivers.device import CheckResult, Clock, Device, Fault, Reading, SetpointCommand
from loadveil.live.drivers.protocol import Driver, Site
from loadveil.live.drivers.victron import VictronSettings
from loadveil.trace import Trace
lazy from loadveil.household import simulate_home

MINIMUM_PERCENT = 10.0
_MAX_SKIP_S = 10


class SimulatedSettings(Driver):
    """A simulated battery in a simulated or recorded home, run in fast time."""

    is_simulated: ClassVar[bool] = True

    days: float = Field(7.0, gt=0, le=1100)
    """How long to run."""
    load: ConfigPath | None = None
    """A meter file to replay, repeated if it is too short. The default is a simulated home."""
    delay_s: int = Field(1, ge=0, le=10, alias="delay")
    """Seconds before the inverter reacts."""
    ramp_w_per_s: float = Field(400.0, ge=0, alias="ramp")
    """Watts per second by which its power can change. 0 means instantly."""
    whole_percent: bool = True
    """Report the state of charge in whole per cent."""
    dump_load_kw: float = Field(0.0, ge=0, le=100, alias="dump_load")
    """A dump load for days away. With it, the load's occupied column is the presence sensor."""

    @model_validator(mode="before")
    @classmethod
    def _drop_connection_keys(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Let a Victron config be simulated by changing only its kind."""
        unused = {"stale", *VictronSettings.model_fields}
        return {key: value for key, value in fields.items() if key not in unused}

    @property
    def duration_s(self) -> int:
        return round(self.days * DAY_S)

    def prepare_home(
        self, zone: str, read: Callable[[Path], Trace], start_s: float, seed: int | None
    ) -> Trace:
        if self.load:
            return read(self.load)
        start = to_local_datetime(start_s, zone).date()
        home = simulate_home(math.ceil(self.days) + 1, seed=seed, zone=zone, start=start)
        return replace(home, appliances={})

    def connect(self, site: Site) -> SimulatedDevice:
        assert site.home is not None
        inverter = Inverter(self, site.battery, min(site.stored_kwh, site.battery.capacity_kwh))
        return SimulatedDevice(self, inverter, site.home, site.resume_s or site.home.grid.start_s)


class Inverter:
    """Holds the grid at ``setpoint_w``; at 0 W, its normal operation, while that is None."""

    def __init__(self, settings: SimulatedSettings, battery: Battery, stored_kwh: float) -> None:
        self._plant, self._whole_percent = battery.build_plant(1), settings.whole_percent
        self._ramp_w = settings.ramp_w_per_s or math.inf
        self._demands_w = deque([0.0] * settings.delay_s, maxlen=settings.delay_s)
        self._before_w = 0.0
        self._plants = [battery.build_plant(seconds) for seconds in range(_MAX_SKIP_S + 1)]
        self.stored_kwh, self.load_w = stored_kwh, 0.0
        self.setpoint_w: float | None = None

    @property
    def battery_w(self) -> float:
        """Its power for the coming second. Positive discharges."""
        demand_w = self._demands_w[0] if self._demands_w else self._demand_w
        ramp_w, before_w = self._ramp_w, self._before_w
        return self._clip_power(min(max(demand_w, before_w - ramp_w), before_w + ramp_w), 1)

    def read_sensors(self) -> Reading:
        battery_w, share = self.battery_w, self.stored_kwh / self._plant.capacity_kwh
        percent = MINIMUM_PERCENT + share * (100 - MINIMUM_PERCENT)
        displayed = float(round(percent)) if self._whole_percent else percent
        return Reading(self.load_w - battery_w, battery_w, displayed, MINIMUM_PERCENT)

    def is_steady(self, seconds: int) -> bool:
        """Whether its power would stay as it is for that long."""
        demand_w = self._demand_w
        is_settled = self._demands_w.count(demand_w) == len(self._demands_w)
        return is_settled and self.battery_w == self._clip_power(demand_w, seconds)

    def run(self, seconds: int = 1) -> float:
        """Let time pass, more than a second only while it is steady, and return the grid power."""
        self._before_w = self.battery_w
        self.stored_kwh = compute_stored_kwh(
            self._plants[seconds], self.stored_kwh, -self._before_w
        )
        self._demands_w.append(self._demand_w)
        return self.load_w - self._before_w

    @property
    def _demand_w(self) -> float:
        return self.load_w - (self.setpoint_w or 0.0)

    def _clip_power(self, battery_w: float, seconds: int) -> float:
        discharge_w, charge_w = compute_power_limits(self._plants[seconds], self.stored_kwh)
        return float(min(max(battery_w, -charge_w), discharge_w))


class SimulatedDevice(Clock, Device):
    """The device and its clock. Seconds in which nothing would change pass in one tick."""

    allows_rewrites = True
    stale_s = math.inf  # a replayed load stays the same for a whole reading

    def __init__(
        self, settings: SimulatedSettings, inverter: Inverter, home: Trace, start_s: int
    ) -> None:
        self.inverter, self._grid, self._net_w = inverter, home.grid, home.net_w
        self._solar_w = None if home.solar is None else np.nan_to_num(home.solar)
        self._pass_through_w = (
            home.sum_appliances_w(names) if (names := home.find_pass_through()) else None
        )
        self._occupied = home.occupied if settings.dump_load_kw else None
        self._rated_dump_w, self._dump_w = 1000 * settings.dump_load_kw, 0.0
        self.has_lag = bool(settings.delay_s or settings.ramp_w_per_s)
        self._now_s, self._end_s = start_s, start_s + settings.duration_s
        self.clock: Clock = self
        self._is_gap = False
        self._set_load()

    def get_time_s(self) -> float:
        return self._now_s

    def get_monotonic_s(self) -> float:
        return self._now_s

    def wait(self) -> bool:
        step_s, max_s = self._grid.step_s, _MAX_SKIP_S - self._now_s % _MAX_SKIP_S
        seconds = step_s - (self._now_s - self._grid.start_s) % step_s
        while seconds < max_s and self._get_load_w(self._now_s + seconds) == self.inverter.load_w:
            seconds += step_s
        seconds = min(seconds, max_s)
        if not self._is_gap:
            seconds = seconds if self.inverter.is_steady(seconds) else 1
            self.inverter.run(seconds)
        self._now_s += seconds
        self._set_load()
        return self._now_s < self._end_s

    def read(self) -> Reading:
        if self._is_gap:
            raise Fault("the replayed load has a gap")
        row = self._get_row(self._now_s)
        solar_w, pass_through_w, occupied = (
            None if column is None else column.item(row)
            for column in (self._solar_w, self._pass_through_w, self._occupied)
        )
        is_away = None if occupied is None else occupied == 0
        return self.inverter.read_sensors()._replace(
            solar_w=solar_w, pass_through_w=pass_through_w, is_away=is_away
        )

    def apply_dump_load(self, watts: float) -> float:
        self._dump_w = min(watts, self._rated_dump_w)
        return self._dump_w

    def apply_setpoint(self, command: SetpointCommand) -> float:
        self.inverter.setpoint_w = round(command.setpoint_w) if self.has_lag else command.setpoint_w
        return self.inverter.setpoint_w

    def relinquish_control(self) -> None:
        self.inverter.setpoint_w = None

    def inspect(self) -> list[CheckResult]:
        return [CheckResult("note", "The battery is simulated: no hardware is checked.")]

    def close(self) -> None:
        self.relinquish_control()

    def _get_row(self, time_s: int) -> int:
        return (time_s - self._grid.start_s) // self._grid.step_s % self._grid.count

    def _get_load_w(self, time_s: int) -> float:
        return self._net_w.item(self._get_row(time_s)) + self._dump_w

    def _set_load(self) -> None:
        self._is_gap = math.isnan(load_w := self._get_load_w(self._now_s))
        if not self._is_gap:
            self.inverter.load_w = load_w
