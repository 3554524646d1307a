"""Take control of the battery while that is safe, and relinquish it on a fault."""

import math

from loadveil.battery.plant import Battery
from loadveil.live.control.sensor_validation import Sample
from loadveil.live.drivers.device import RETRY_S, Device, Fault, SetpointCommand

OPPOSITION_TIMEOUT_S = 30.0
NOT_FOLLOWING = "the battery does not reach the set-point"
_FOLLOW_TIMEOUT_S = 300.0
_TOLERANCE_W = 200.0


class Interlock:
    """Passes set-points to the device, unless the battery opposes or ignores them."""

    def __init__(self, device: Device, battery: Battery, feedback_s: float = 0.0) -> None:
        self._device, self._power_w = device, 1000 * battery.max_power_kw
        self._is_holding = self._has_held = False  # the first start need not wait
        # With slow polling, two load changes in a row must not pass for opposition.
        self._opposition_s = max(OPPOSITION_TIMEOUT_S, 5 * feedback_s)
        self._reason, self._blocked_until_s = "", -math.inf
        self._unopposed_s = self._followed_s = self._held_w = 0.0

    def apply_setpoint(self, command: SetpointCommand, sample: Sample, monotonic_s: float) -> float:
        """Apply the set-point and return the level held, or raise the ``Fault`` that forbids it."""
        if monotonic_s < self._blocked_until_s:
            raise Fault(self._reason, wait_s=0.0)
        if sample.conflict:
            raise Fault(sample.conflict)
        error_w, battery_w = sample.grid_w - self._held_w, sample.net_w - sample.grid_w
        is_opposing = error_w * battery_w < 0 and min(abs(error_w), abs(battery_w)) > _TOLERANCE_W
        is_over_rating = abs(battery_w) > 1.1 * self._power_w + _TOLERANCE_W
        if not self._is_holding or abs(error_w) <= _TOLERANCE_W:
            self._followed_s = monotonic_s
        if not self._is_holding or not (is_opposing or is_over_rating):
            self._unopposed_s = monotonic_s
        elif monotonic_s - self._unopposed_s > self._opposition_s:
            reason = "the battery works against the set-point: check the signs and its schedule"
            raise Fault(reason, RETRY_S)
        if monotonic_s - self._followed_s > _FOLLOW_TIMEOUT_S:
            raise Fault(NOT_FOLLOWING)  # its mode may have been changed, so take control afresh
        self._held_w = self._device.apply_setpoint(command)
        self._is_holding = self._has_held = True
        return self._held_w

    def is_followed(self, monotonic_s: float) -> bool:
        return monotonic_s - self._followed_s <= OPPOSITION_TIMEOUT_S + self._opposition_s

    def handle_fault(self, fault: Fault, monotonic_s: float) -> None:
        if self._has_held and monotonic_s + fault.wait_s > max(self._blocked_until_s, monotonic_s):
            self._reason, self._blocked_until_s = str(fault), monotonic_s + fault.wait_s
        self._is_holding = False
        self._device.relinquish_control()
