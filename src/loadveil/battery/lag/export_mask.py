"""Secret targets that hide what a lagging inverter exports or imports whenever a load switches.

Each meter interval's export is topped up to its target, so the register shows that and not the lag.
Where the meter is held at 0 W, so is its import. The targets are resampled from the home's own
lag, so a large transient that exceeds its target looks like another interval's target.
"""

import numpy as np

from loadveil.grid import DAY_S, Floats

DITHER_W = 20.0
"""The default for how far each interval's mean import is moved at random."""
_HISTORY_DAYS = 28
_MAX_SHIFT_S = 1800
_MAX_DRAW_COUNT = 32
_PRIOR_W = 3.0
_MAX_DRAW_W = 150.0  # a rare large export, such as a fault, must not be repeated for weeks


class ExportMask:
    """``history_w`` is the lag's mean export, by day number modulo 28 and interval of the day."""

    def __init__(
        self, interval_s: int, rng: np.random.Generator, history_w: Floats | None = None
    ) -> None:
        shape, self._rng = (_HISTORY_DAYS, -(-DAY_S // interval_s)), rng
        if history_w is None or history_w.shape != shape:
            history_w = rng.exponential(_PRIOR_W, shape).round(1)
        self.history_w, self._max_shift = history_w, _MAX_SHIFT_S // interval_s

    def draw_targets_w(self) -> Floats:
        """Return a mean export for each interval of a day."""
        return self._draw_maxima_w(min_draw_count=8, budget_w=18.0, floor_w=2.0)

    def draw_import_floors_w(self) -> Floats:
        """Return the least mean import for each interval of a day.

        A load's start imports about what its stop exports. The meter is held at 0 W when import is
        expensive, so the budget is smaller.
        """
        return self._draw_maxima_w(min_draw_count=4, budget_w=15.0, floor_w=5.0)

    def record_export(self, day: int, interval: int | slice, export_w: Floats | float) -> None:
        self.history_w[day % _HISTORY_DAYS, interval] = np.round(export_w, 1)

    def _draw_maxima_w(self, min_draw_count: int, budget_w: float, floor_w: float) -> Floats:
        """Take the largest of as many draws near each time of day as average ``budget_w``."""
        rng, count = self._rng, self.history_w.shape[1]
        shape = _MAX_DRAW_COUNT, count
        days = rng.integers(_HISTORY_DAYS, size=shape)
        columns = np.arange(count) + rng.integers(-self._max_shift, self._max_shift + 1, shape)
        draws_w = np.minimum(self.history_w[days, columns % count], _MAX_DRAW_W)
        maxima_w = np.maximum.accumulate(draws_w)
        draw_count = max(int(np.sum(maxima_w.mean(axis=1) <= budget_w)), min_draw_count)
        scaled_w = maxima_w[draw_count - 1] * rng.uniform(0.5, 1.5, count)
        return np.asarray(np.maximum(scaled_w, rng.uniform(floor_w, 2 * floor_w, count)))
