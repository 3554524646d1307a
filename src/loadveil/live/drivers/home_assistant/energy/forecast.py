"""The solar forecast that Home Assistant's Energy dashboard shows."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Grid
from loadveil.live.drivers.device import Clock
from loadveil.live.drivers.home_assistant.client import HomeAssistantClient, PolledRequest
from loadveil.trace import Trace

_MAX_DISTANCE_S = 16 * DAY_S


class SolarForecast:
    """Keeps the last forecast while Home Assistant gives none."""

    def __init__(self, client: HomeAssistantClient, clock: Clock, zone: str) -> None:
        self._request, self._clock, self._zone = PolledRequest(client, clock), clock, zone
        self._trace: Trace | None = None

    def get_trace(self) -> Trace | None:
        if result := self._request.poll({"type": "energy/solar_forecast"}):
            with suppress(AttributeError, KeyError, TypeError, ValueError):
                self._trace = self._parse_forecasts(result)
        return self._trace

    def _parse_forecasts(self, forecasts: dict[str, Any]) -> Trace:
        """Sum every array's energy by the hour, as the dashboard does. Nights are not listed."""
        wh_by_start: defaultdict[int, float] = defaultdict(float)
        for forecast in forecasts.values():
            for time, wh in forecast["wh_hours"].items():
                start_s = int(datetime.fromisoformat(time).replace(minute=0, second=0).timestamp())
                if abs(start_s - self._clock.get_time_s()) < _MAX_DISTANCE_S:
                    wh_by_start[start_s] += max(float(wh), 0.0)
        first_s = min(wh_by_start)
        hours = [(start_s - first_s) // HOUR_S for start_s in wh_by_start]
        watts = np.bincount(hours, list(wh_by_start.values())).astype(float)
        return Trace(Grid(first_s, HOUR_S, len(watts), self._zone), watts)
