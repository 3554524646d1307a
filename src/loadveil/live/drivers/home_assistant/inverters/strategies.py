"""What to write for a grid set-point, and when: one strategy for each kind of inverter."""

import math
from abc import ABC, abstractmethod

from loadveil.grid import HOUR_S, QUARTER_S
from loadveil.live.control.setpoint_log import SetpointLog
from loadveil.live.drivers.device import Clock, SetpointCommand
from loadveil.live.drivers.home_assistant.inverters.profile import InverterProfile

MAX_SLOT_S = 4 * HOUR_S
_RAMP_W_PER_S = 400.0
_MIN_CHANGE_W = 4.0  # a smaller change waits for the next refresh
_NOISE_W = 50.0
_DEADBAND_W = 100.0
_HEADROOM_W = 300.0
_DEBOUNCE_S = 150.0


class WriteStrategy(ABC):
    """Its state lasts for one period of control. ``log`` holds that period's writes."""

    def __init__(self, clock: Clock, profile: InverterProfile) -> None:
        self._clock, self.log = clock, SetpointLog()
        self._delay_s, self._refresh_s = profile.delay_s, profile.refresh_s

    @abstractmethod
    def convert_command(self, command: SetpointCommand, grid_w: float) -> SetpointCommand | None:
        """Return ``command`` in the inverter's terms, or None for its normal operation."""

    def is_write_due(self, setting_w: float, command: SetpointCommand, step_w: float) -> bool:
        if (last_w := self.log.last_w) is None:
            return True
        is_within_limits = command.lowest_w - step_w <= last_w <= command.highest_w + step_w
        if not is_within_limits and setting_w != last_w:
            return True
        return self._elapsed_s >= self._delay_s and self._is_update_due(setting_w, last_w, command)

    def record_write(self, setting_w: float) -> None:
        self.log.record_write(setting_w, self._clock.get_monotonic_s())

    def get_held_w(self, command: SetpointCommand) -> float:
        """Return the grid power that should result from the writes so far."""
        return command.setpoint_w

    def reset(self) -> None:
        self.log = SetpointLog()

    @property
    def _elapsed_s(self) -> float:
        return self._clock.get_monotonic_s() - self.log.last_s

    def _is_update_due(self, setting_w: float, last_w: float, command: SetpointCommand) -> bool:
        is_changed = abs(setting_w - last_w) >= _MIN_CHANGE_W
        return is_changed or self.log.is_refresh_due(self._clock.get_monotonic_s(), self._refresh_s)


class GridStrategy(WriteStrategy):
    """The inverter holds a grid set-point, in RAM."""

    def convert_command(self, command: SetpointCommand, grid_w: float) -> SetpointCommand:
        return command


class FlashGridStrategy(WriteStrategy):
    """The inverter holds a grid set-point, and each write wears its flash."""

    _in_deadband_s = 0.0

    def convert_command(self, command: SetpointCommand, grid_w: float) -> SetpointCommand:
        """Keep a margin from a binding limit, so that load noise does not cause writes."""
        setpoint_w, lowest_w, highest_w, net_w = command[:4]
        if setpoint_w <= lowest_w > 0:
            setpoint_w = min(lowest_w + _HEADROOM_W, highest_w)
        elif setpoint_w >= highest_w:
            setpoint_w = max(highest_w - _HEADROOM_W, lowest_w)
        # At 0 W the inverter exports a solar surplus by itself, so only a discharge needs less.
        is_selling = command.setpoint_w < min(net_w, 0.0) - _DEADBAND_W
        return command._replace(setpoint_w=setpoint_w if is_selling else max(setpoint_w, 0.0))

    def get_held_w(self, command: SetpointCommand) -> float:
        return command.setpoint_w if self.log.last_w is None else self.log.last_w

    def _is_update_due(self, setting_w: float, last_w: float, command: SetpointCommand) -> bool:
        now_s = self._clock.get_monotonic_s()
        margin_w = min(command.highest_w - setting_w, setting_w - command.lowest_w)
        if abs(setting_w - last_w) < (_HEADROOM_W if margin_w <= _HEADROOM_W else _DEADBAND_W):
            self._in_deadband_s = now_s
            return False
        # Pulses start on a quarter-hour. Veil's brief jumps between them are not worth two writes.
        is_new_pulse = self._clock.get_time_s() % QUARTER_S < 60
        return is_new_pulse or now_s - max(self._in_deadband_s, self.log.last_s) > _DEBOUNCE_S


class BatteryStrategy(WriteStrategy):
    """The inverter holds a battery power, so the feedback on the grid power is closed here.

    The load is estimated as the grid power plus the power last written, which needs no battery
    sensor and absorbs its losses. A reading counts only if it changed after the inverter had time
    to settle, so slow polling delays the loop but cannot make it oscillate.
    """

    def __init__(self, clock: Clock, profile: InverterProfile) -> None:
        super().__init__(clock, profile)
        self._poll_s, self._gain = profile.poll_s, profile.gain
        self._load_w = self._grid_w = self._power_w = 0.0
        self._settled_s = self._observed_s = -math.inf

    def convert_command(self, command: SetpointCommand, grid_w: float) -> SetpointCommand:
        now_s = self._clock.get_monotonic_s()
        if self.log.last_w is None:
            self._load_w, self._power_w = command.net_w, command.net_w - grid_w
        elif grid_w != self._grid_w and now_s >= self._settled_s:
            self._load_w += self._gain * (grid_w + self._power_w - self._load_w)
            self._observed_s = now_s
        self._grid_w = grid_w
        min_w, max_w = command.net_w - command.highest_w, command.net_w - command.lowest_w
        power_w = min(max(self._load_w - command.setpoint_w, min_w), max_w)
        return SetpointCommand(power_w, min_w, max_w, 0.0)

    def record_write(self, setting_w: float) -> None:
        if (move_w := abs(setting_w - self._power_w)) > _NOISE_W:
            self._settled_s = self._clock.get_monotonic_s() + self._delay_s + move_w / _RAMP_W_PER_S
            self._observed_s = self._settled_s + 2 * self._poll_s  # unless a reading comes first
        self._power_w = setting_w
        super().record_write(setting_w)

    def _is_update_due(self, setting_w: float, last_w: float, command: SetpointCommand) -> bool:
        is_observed = self._clock.get_monotonic_s() >= self._observed_s
        return is_observed and super()._is_update_due(setting_w, last_w, command)


class SlotStrategy(WriteStrategy):
    """The inverter cannot follow the load at any level but 0 W, which is its normal operation.

    A forced charge shows the load, so each slot charges as fast as the limits allow and ends as
    soon as the battery is full. Slots start ``interval_s`` apart or more, so that a
    controller that keeps topping up cannot spend the day's writes in its first hours.
    """

    def __init__(
        self, clock: Clock, profile: InverterProfile, power_w: float, interval_s: float
    ) -> None:
        super().__init__(clock, profile)
        self._min_power_w, self._interval_s = max(power_w / 4, _HEADROOM_W), interval_s
        self._started_s = self._requested_s = self._confirmed_start_s = -math.inf
        self._grid_w = 0.0

    def convert_command(self, command: SetpointCommand, grid_w: float) -> SetpointCommand | None:
        now_s, self._grid_w = self._clock.get_monotonic_s(), grid_w
        requested_w = command.setpoint_w - max(command.net_w, 0.0)
        if requested_w > _DEADBAND_W:
            self._requested_s = now_s
        max_w = command.highest_w - command.net_w
        if self.log.last_w is None:
            if (
                requested_w < self._min_power_w
                or now_s - self._confirmed_start_s < self._interval_s
            ):
                return None
            self._started_s = now_s
        elif (
            max_w < _HEADROOM_W
            or now_s - self._requested_s > _DEBOUNCE_S
            or now_s - self._started_s > MAX_SLOT_S
        ):
            return None
        else:
            self._confirmed_start_s = self._started_s  # a slot whose write failed does not count
        # After a limit has cut the power, halve it, so that the next load needs no further write.
        power_w = max_w if self.log.last_w is None else max_w / 2
        return SetpointCommand(-power_w, -max_w, 0.0, 0.0)

    def get_held_w(self, command: SetpointCommand) -> float:
        return self._grid_w if self.log.last_w is None else command.net_w - self.log.last_w

    def _is_update_due(self, setting_w: float, last_w: float, command: SetpointCommand) -> bool:
        return False
