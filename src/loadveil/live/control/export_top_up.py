"""Record the inverter's lag, and top each meter interval's export up in its last seconds."""

from loadveil.battery.lag.export_mask import ExportMask
from loadveil.grid import Grid

MAX_TOP_UP_W = 2500.0
"""The most that the top-up exports, whatever the battery's export limit."""
_WINDOW_S = 30


class LagRecorder:
    """Adds each interval's unintended export to the history of ``mask``."""

    def __init__(self, mask: ExportMask) -> None:
        self.mask = mask
        self._interval: Grid | None = None
        self._lag_ws, self._seconds = 0.0, 0

    def begin_interval(self, interval: Grid, is_away: bool) -> None:
        """Record the last interval's lag, unless the home was away."""
        if (last := self._interval) and self._seconds > last.step_s / 2 and not is_away:
            self.mask.record_export(int(last.day[0]), get_column(last), self._lag_ws / last.step_s)
        self._interval, self._lag_ws, self._seconds = interval, 0.0, 0

    def record_power(self, grid_w: float, seconds: int, is_intended: bool) -> None:
        self._seconds += seconds
        if grid_w < 0 and not is_intended:
            self._lag_ws -= grid_w * seconds


class ExportTopUp:
    """``window_s`` is how long before an interval's end the top-up takes over the set-point.

    It grows with the target, so that ``power_w`` is enough whatever the load.
    """

    def __init__(self, mask: ExportMask, settle_s: float, power_w: float) -> None:
        self._mask, self._settle_s, self._power_w = mask, settle_s, power_w
        self.window_s = self._missing_ws = 0.0

    def begin_interval(self, interval: Grid) -> None:
        target_w = float(self._mask.draw_targets_w()[get_column(interval)])
        self._missing_ws = target_w * interval.step_s
        window_s = max(_WINDOW_S, 3 * self._settle_s) + self._missing_ws / self._power_w
        self.window_s = min(window_s, interval.step_s / 3)

    def record_power(self, grid_w: float, seconds: int) -> None:
        if grid_w < 0:
            self._missing_ws = max(self._missing_ws + grid_w * seconds, 0.0)

    def compute_setpoint_w(self, interval_left_s: int) -> float:
        spread_s = max(interval_left_s - self._settle_s, self._settle_s)
        return -min(self._missing_ws / spread_s, MAX_TOP_UP_W)


def get_column(interval: Grid) -> int:
    """Return the interval's index within its local day."""
    return int(interval.second_of_day[0]) // interval.step_s
