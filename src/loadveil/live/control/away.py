"""Decide whether the home is away, from dates, a switch and a presence sensor."""

import numpy as np
from pydantic import Field

from loadveil.battery.away.periods import DateRanges, parse_date_range
from loadveil.grid import HOUR_S, Floats
from loadveil.settings import Settings

_LEFT_S, _SWITCH = range(2)


class AwaySettings(Settings):
    """When away mode runs, besides while its switch is on."""

    dates: DateRanges = ()
    """Days away, as "2027-07-01..2027-07-14". Both days are included."""
    after_hours: float = Field(14.0, ge=1, le=240)
    """How long the presence entity must show an empty home. Keep it above a working day."""


class AwayDetector:
    """``memory`` holds when the home became empty and the switch, and survives a restart.

    A presence sensor that shows someone in overrides the dates and the switch.
    """

    def __init__(self, settings: AwaySettings, memory: Floats | None = None) -> None:
        self._ranges = [parse_date_range(text) for text in settings.dates]
        self._after_s = settings.after_hours * HOUR_S
        self.memory = np.zeros(2) if memory is None else memory
        self.is_away = False

    @property
    def is_switched_on(self) -> bool:
        return bool(self.memory[_SWITCH])

    def set_switch(self, is_on: bool) -> None:
        self.memory[_SWITCH] = is_on

    def update_presence(self, is_empty: bool | None, now_s: int, local_day: int) -> None:
        left_s = self.memory[_LEFT_S]
        if is_empty is False:
            # A return from away turns the switch off. An errand before the trip does not.
            if left_s and now_s - left_s >= self._after_s:
                self.set_switch(False)
            self.memory[_LEFT_S], self.is_away = 0.0, False
            return
        if is_empty and not left_s:
            left_s = self.memory[_LEFT_S] = now_s
        is_planned = self.is_switched_on or any(local_day in days for days in self._ranges)
        self.is_away = is_planned or bool(is_empty and now_s - left_s >= self._after_s)
