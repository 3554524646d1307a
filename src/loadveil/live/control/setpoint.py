"""Convert the controller's target to a set-point that keeps each meter interval's energy on target.

An inverter lags, so every load change shows at the meter for some seconds. That error is integrated
and cancelled before the interval ends. The residual is tiny, but readable beside a flat pulse, so
each interval's target is dithered by a few random watts. A meter cannot run backwards, so a target
of 0 W is raised to a secret floor instead. Extra energy is drawn near the interval's end, less what
the lag has already drawn.
"""

from functools import lru_cache

import numpy as np

from loadveil.battery.lag.export_mask import ExportMask
from loadveil.battery.plant import Plant, compute_meter_range, restrict_plant, round_pass_through
from loadveil.grid import WATT_SECONDS_PER_KWH, Floats, Grid
from loadveil.live.config import Config
from loadveil.live.control.export_top_up import MAX_TOP_UP_W, ExportTopUp, LagRecorder, get_column
from loadveil.live.control.sensor_validation import Sample
from loadveil.live.drivers.device import Device, SetpointCommand

CLOSING_S = 60
_SETTLE_S = 5  # a correction ends this long before the interval does, and is never sharper
_DITHER_W_PER_FEEDBACK_S = 3.0
_POWER_SHARE = 0.7  # of the rating, that masking counts on beside the load
_RAMP_DOWN_S = 15  # a lagging inverter ramps down this long before the battery is empty or full


class SetpointRegulator:
    """Integrates one meter interval's energy error: the target minus the measured import."""

    def __init__(
        self,
        config: Config,
        device: Device,
        rng: np.random.Generator,
        export_history_w: Floats | None,
    ) -> None:
        self._plant = config.battery.build_plant(1)
        self._rng = rng
        self._allows_rewrites = device.allows_rewrites
        feedback_s, interval_s = config.device.feedback_s, 60 * config.meter_minutes
        self._dither_w = config.dither_w if device.has_lag else 0.0
        self._is_dither_fixed = "dither_w" in config.model_fields_set
        if not self._is_dither_fixed:  # a longer lag leaves more to mask
            self._dither_w = max(self._dither_w, _DITHER_W_PER_FEEDBACK_S * feedback_s)
        self._ramp_down_s = _RAMP_DOWN_S if device.has_lag else 0
        # A correction that is sharper than the device's feedback would overshoot.
        self._settle_s = max(_SETTLE_S, 1.5 * feedback_s)
        self._closing_s = self._min_closing_s = max(CLOSING_S, 6 * feedback_s)
        self.lag: LagRecorder | None = None
        self.top_up: ExportTopUp | None = None
        if device.has_lag and device.allows_rewrites and config.device.follows_load:
            mask = ExportMask(interval_s, rng.spawn(1)[0], export_history_w)
            self.lag = LagRecorder(mask)
            if config.masks_export:
                power_w = _POWER_SHARE * min(self._plant.discharge_w, MAX_TOP_UP_W)
                self.top_up = ExportTopUp(mask, self._settle_s, power_w)
        self._is_topping_up = False
        self._offset_w = self._floor_w = 0.0
        self._requested_w = self._target_w = 0.0
        self._error_ws = self._padding_ws = self._step_ws = 0.0

    @property
    def shortfall_w(self) -> float:
        """How far the battery's limits keep the meter above the request. Negative is below."""
        return self._target_w - self._requested_w

    def compute_command(
        self, requested_w: float, sample: Sample, step_left_s: int, interval_left_s: int
    ) -> SetpointCommand:
        """``requested_w`` excludes the pass-through load, which the set-point then follows."""
        lowest_w, highest_w = self._compute_range(sample, step_left_s)
        self._requested_w = requested_w + sample.pass_through_w
        self._target_w = setpoint_w = min(max(self._requested_w, lowest_w), highest_w)
        top_up = self.top_up if self._target_w >= 0 and not _get_bound_w(sample) else None
        import_left_s = interval_left_s - (top_up.window_s if top_up else 0.0)
        self._is_topping_up = import_left_s <= 0
        if top_up and self._is_topping_up:
            lowest_w = self._compute_range(sample, step_left_s, MAX_TOP_UP_W)[0]
            setpoint_w = min(max(top_up.compute_setpoint_w(interval_left_s), lowest_w), highest_w)
        elif self._allows_rewrites:
            due_ws = self._error_ws + self._padding_ws * (import_left_s <= self._closing_s)
            setpoint_w += due_ws / max(import_left_s - self._settle_s, self._settle_s)
            # Export would not take back import.
            setpoint_w = min(max(setpoint_w, lowest_w, min(self._target_w, 0.0)), highest_w)
        return SetpointCommand(setpoint_w, lowest_w, highest_w, sample.net_w)

    def record_power(self, grid_w: float, seconds: int) -> None:
        """Integrate the error since the last command."""
        target_w = self._target_w
        if self.lag:
            self.lag.record_power(grid_w, seconds, self._is_topping_up or target_w < 0)
        if self.top_up:
            self.top_up.record_power(grid_w, seconds)
        self._step_ws += target_w * seconds
        self._error_ws += (target_w - (grid_w if target_w < 0 else max(grid_w, 0.0))) * seconds
        extra_w, requested_w = self._offset_w, self._requested_w
        if requested_w >= 0:
            extra_w *= requested_w / self._dither_w if requested_w < self._dither_w else 1.0
            extra_w = max(extra_w, self._floor_w - requested_w)
        if (extra_ws := extra_w * seconds) > 0:
            self._padding_ws += extra_ws
        else:
            self._error_ws += extra_ws

    def end_step(self, requested_w: float, mean: Sample, seconds: int) -> None:
        """Correct the step's target to the simulator's clipped one for its ``mean`` load."""
        lowest_w, highest_w = self._compute_range(mean, seconds)
        clipped_w = min(max(requested_w + mean.pass_through_w, lowest_w), highest_w)
        self._error_ws += clipped_w * seconds - self._step_ws
        self._step_ws = 0.0

    def begin_interval(self, interval: Grid, is_away: bool) -> None:
        """Reset the error: carried over, it would show in two intervals."""
        self._error_ws = self._padding_ws = 0.0
        self._offset_w = self._rng.uniform(-self._dither_w, self._dither_w)
        self._floor_w = self._dither_w + self._offset_w
        if self.lag:
            self.lag.begin_interval(interval, is_away)
            if not self._is_dither_fixed:
                self._floor_w = float(self.lag.mask.draw_import_floors_w()[get_column(interval)])
        floor_s = self._floor_w * interval.step_s / (_POWER_SHARE * self._plant.charge_w)
        self._closing_s = self._min_closing_s + floor_s
        if self.top_up:
            self.top_up.begin_interval(interval)

    def _compute_range(
        self, sample: Sample, seconds: int, extra_export_w: float = 0.0
    ) -> tuple[float, float]:
        plant = _derive_plant(
            self._plant, seconds + self._ramp_down_s, extra_export_w, _get_bound_w(sample)
        )
        pass_through_w = sample.pass_through_w
        lowest_w, highest_w = compute_meter_range(
            plant, sample.stored_kwh, sample.net_w - pass_through_w
        )
        return lowest_w + pass_through_w, highest_w + pass_through_w


@lru_cache(maxsize=256)
def _derive_plant(
    plant: Plant, seconds: int, extra_export_w: float, pass_through_w: float
) -> Plant:
    """Return the limits over ``seconds``, beside a load of at most ``pass_through_w``."""
    plant = plant._replace(
        export_limit_w=max(plant.export_limit_w, extra_export_w),
        kwh_per_w=seconds / WATT_SECONDS_PER_KWH,
    )
    restricted: Plant = restrict_plant(plant, pass_through_w)
    return restricted


def _get_bound_w(sample: Sample) -> float:
    return float(round_pass_through(sample.pass_through_w)) if sample.pass_through_w else 0.0
