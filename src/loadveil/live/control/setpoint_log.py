"""The set-points written since control was taken, to verify that the device retains them."""

import math
from collections import deque

from loadveil.live.drivers.device import RETRY_S, Fault

REWRITE_S = 10.0
READ_BACK_TIMEOUT_S = 40.0  # some integrations read the inverter only every 30 seconds


class SetpointLog:
    def __init__(self) -> None:
        self.last_w: float | None = None
        self.last_s = -math.inf
        self._recent_w: deque[float] = deque(maxlen=round(READ_BACK_TIMEOUT_S))
        self._confirmed_s = math.inf

    def record_write(self, watts: float, monotonic_s: float) -> None:
        self.last_w, self.last_s = watts, monotonic_s
        self._recent_w.append(watts)
        self._confirmed_s = min(self._confirmed_s, monotonic_s)

    def is_refresh_due(self, monotonic_s: float, refresh_s: float = REWRITE_S) -> bool:
        """Whether to write it again, since an inverter may let a set-point lapse."""
        return monotonic_s - self.last_s >= refresh_s

    def check_read_back(
        self, displayed_w: float | None, monotonic_s: float, tolerance_w: float = 1.0
    ) -> None:
        """Raise a ``Fault`` if the device has long shown none of the recent set-points."""
        if displayed_w is not None and any(
            abs(displayed_w - written_w) <= tolerance_w for written_w in self._recent_w
        ):
            self._confirmed_s = monotonic_s
        elif monotonic_s - self._confirmed_s > READ_BACK_TIMEOUT_S:
            raise Fault("the set-point does not stay: is something else writing it?", RETRY_S)
