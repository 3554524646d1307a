"""Validate sensor readings; raise ``Fault`` for stale or inconsistent values."""

from typing import NamedTuple

from loadveil.battery.plant import Battery, apply_losses
from loadveil.live.drivers.device import Fault, Reading

_NOISE_W = 50.0
_SIGNIFICANT_W = 300.0  # above any sensor's noise or rounding
_FROZEN_PERCENT, _FROZEN_KWH = 15.0, 0.5  # flows that any charge reading would have noticed
_SENSOR_LAG_S = 60.0


class Sample(NamedTuple):
    """A reading in the controller's terms."""

    grid_w: float
    net_w: float  # the load minus any solar
    stored_kwh: float  # above the battery's own minimum
    conflict: str | None
    solar_w: float | None = None
    pass_through_w: float = 0.0  # a part of net_w
    dump_w: float = 0.0  # a part of net_w
    is_empty: bool | None = None

    @property
    def own_w(self) -> float:
        """The net load that the controller hides."""
        return self.net_w - self.pass_through_w - self.dump_w


class SensorValidator:
    """Checks each reading against the battery's ratings and against those before it."""

    def __init__(self, battery: Battery, stale_s: float, has_lag: bool) -> None:
        self._battery, self._stale_s, self._has_lag = battery, stale_s, has_lag
        self._plant = battery.build_plant(1)
        self._last: Reading | None = None
        self._last_s = self._grid_changed_s = 0.0
        self._drift_kwh = 0.0  # into the battery since the charge reading last changed
        self._flow_kwh = self._rise_percent = 0.0  # since the two were last compared
        self._has_wrong_sign = False
        self._pending_move: tuple[float, float] | None = None  # its time and initial grid power
        self._setpoint_w = 0.0

    def validate_reading(self, reading: Reading, monotonic_s: float, dump_w: float = 0.0) -> Sample:
        """``dump_w`` is the power at which the dump load is switched on."""
        self._check_ranges(reading)
        self._track_changes(reading, monotonic_s)
        if monotonic_s - self._grid_changed_s > self._stale_s:
            raise Fault("the grid power reading is frozen")
        kwh_per_percent = self._battery.capacity_kwh / (100 - reading.minimum_percent)
        self._check_charge(kwh_per_percent)
        # A charge reading is coarse and late. Adding what has flowed since it changed errs towards
        # empty while discharging, and towards full while charging.
        above_kwh = (reading.charge_percent - reading.minimum_percent) * kwh_per_percent
        drift_kwh = self._drift_kwh if above_kwh > 0 else 0.0
        stored_kwh = min(max(above_kwh + drift_kwh, 0.0), self._battery.capacity_kwh)
        net_w = (
            reading.grid_w + reading.battery_w - self._estimate_unreported_w(reading, monotonic_s)
        )
        conflict = reading.conflict
        if (
            reading.charge_percent >= 99
            and min(reading.dc_solar_w, -reading.grid_w) > _SIGNIFICANT_W
        ):
            conflict = conflict or "the battery is full, and the inverter exports its solar"
        # Sensors report at different times, and a dump load's thermostat may have opened.
        load_w = max(net_w + (reading.solar_w or 0.0), 0.0)
        pass_through_w = min(max(reading.pass_through_w or 0.0, 0.0), load_w)
        parts = reading.solar_w, pass_through_w, min(dump_w, load_w - pass_through_w)
        return Sample(reading.grid_w, net_w, stored_kwh, conflict, *parts, reading.is_away)

    def record_setpoint(self, setpoint_w: float) -> None:
        """Note a set-point, whose effect may show in the grid power before the battery's."""
        self._setpoint_w = setpoint_w
        last = self._last
        if self._has_lag and last and not self._pending_move:
            is_move = abs(setpoint_w - last.grid_w) > _NOISE_W
            self._pending_move = (self._last_s, last.grid_w) if is_move else None

    def _estimate_unreported_w(self, reading: Reading, monotonic_s: float) -> float:
        """How far the grid has moved to the set-point while the battery's sensor stood still.

        Taken for a change of load, it would move the limits, then the set-point, and run away.
        """
        if not self._pending_move:
            return 0.0
        since_s, initial_grid_w = self._pending_move
        requested_w = self._setpoint_w - initial_grid_w
        moved_w = min(
            max(reading.grid_w - initial_grid_w, min(requested_w, 0.0)), max(requested_w, 0.0)
        )
        if monotonic_s - since_s > _SENSOR_LAG_S:
            if abs(moved_w) > _SIGNIFICANT_W:
                raise Fault("the battery power reading is frozen")
            self._pending_move = None
        return moved_w

    def _check_ranges(self, reading: Reading) -> None:
        if not 0 <= reading.charge_percent <= 100:
            raise Fault("the charge reading is not between 0 and 100%")
        if not 0 <= reading.minimum_percent < 100:
            raise Fault("the battery's minimum charge leaves nothing to use")
        # The ratings may be set well below what the hardware can do.
        max_w = max(50e3, 5000 * (self._battery.grid_limit_kw + self._battery.max_power_kw))
        for name, watts in (
            ("grid", reading.grid_w),
            ("solar", reading.solar_w),
            ("solar", reading.dc_solar_w),
            ("pass-through", reading.pass_through_w),
        ):
            if watts and not abs(watts) <= max_w:  # NaN fails too
                raise Fault(f"the {name} power reading is impossible: check its unit")
        if not abs(reading.battery_w) <= max(20e3, 5000 * self._battery.max_power_kw):
            raise Fault("the battery power reading is impossible: check its unit")

    def _track_changes(self, reading: Reading, monotonic_s: float) -> None:
        last, elapsed_s = self._last, min(monotonic_s - self._last_s, 15.0)
        self._last, self._last_s = reading, monotonic_s
        if not last or reading.grid_w != last.grid_w:
            self._grid_changed_s = monotonic_s
        if not last:
            return
        if reading.battery_w != last.battery_w:
            self._pending_move = None
        if abs(flow_w := apply_losses(self._plant, -last.battery_w) + last.dc_solar_w) > _NOISE_W:
            flow_kwh = flow_w * self._plant.kwh_per_w * elapsed_s
            self._drift_kwh += flow_kwh
            self._flow_kwh += flow_kwh
        if reading.charge_percent != last.charge_percent or not self._has_lag:
            self._drift_kwh = 0.0
            self._rise_percent += reading.charge_percent - last.charge_percent
        elif reading.charge_percent >= 99:  # cells balance for hours at the top
            self._drift_kwh, self._flow_kwh = min(self._drift_kwh, 0.0), min(self._flow_kwh, 0.0)

    def _check_charge(self, kwh_per_percent: float) -> None:
        if abs(self._drift_kwh) > max(_FROZEN_PERCENT * kwh_per_percent, _FROZEN_KWH):
            raise Fault("the charge reading is frozen")
        if abs(rise := self._rise_percent) >= 4:
            # A jump when the battery recalibrates comes with little flow, and proves nothing.
            agreement = self._flow_kwh / (rise * kwh_per_percent)
            self._has_wrong_sign = agreement < -0.5 and abs(rise) < 8
            self._flow_kwh = self._rise_percent = 0.0
        if self._has_wrong_sign:
            raise Fault("the charge moves against the battery power: check that sensor's sign")
