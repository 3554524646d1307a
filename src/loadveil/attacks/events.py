"""Detect large appliance events without labels: intervals of load well above the daily base."""

from dataclasses import dataclass

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Ints
from loadveil.metrics.days import compute_row_quantiles
from loadveil.trace import Trace

FINE_STEP_S = 300
"""With longer readings a kettle cannot be told from an oven, and a smaller rise counts."""
_RISE_W, _COARSE_RISE_W = 1000.0, 500.0
_MAX_PAUSE_S = 300  # a thermostat's off period does not end an event
_MIN_DURATION_S = 20
_SHOWER_W = 6000.0

KINDS = {
    "burst": "kettle, toaster or microwave",
    "run": "cooking, washing machine, dishwasher or dryer",
    "surge": "electric shower or water heater",
    "long run": "heating, cooling, hot water or charging a car",
}
"""Each kind of event, and what usually causes it."""


@dataclass(frozen=True, eq=False)
class Events:
    """One entry per event. ``start_local_s`` is the wall clock, and power is that above base."""

    start_local_s: Ints
    minutes: Floats
    power_w: Floats
    kind: Ints  # an index into KINDS

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def hour(self) -> Ints:
        return self.start_local_s % DAY_S // HOUR_S

    def select_kind(self, name: str) -> Events:
        chosen = self.kind == list(KINDS).index(name)
        return Events(**{field: values[chosen] for field, values in vars(self).items()})


def find_events(trace: Trace) -> Events:
    meter = Trace(trace.grid, trace.mains)
    meter = meter.resample(10) if meter.step_s < 10 else meter
    step_s = meter.step_s
    rise_w = meter.mains - _compute_base_w(meter)
    high = np.flatnonzero(rise_w >= (_RISE_W if step_s <= FINE_STEP_S else _COARSE_RISE_W))
    apart = 1 + _MAX_PAUSE_S // step_s
    firsts = np.flatnonzero(np.diff(high, prepend=-apart - 1) > apart)
    counts = np.diff(firsts, append=len(high))
    span_s = (high[firsts + counts - 1] - high[firsts] + 1) * step_s
    power_w = np.bincount(np.repeat(np.arange(len(firsts)), counts), rise_w[high]) / counts
    brief = (span_s <= max(480, 2 * step_s)) & (step_s <= FINE_STEP_S)
    surge = (power_w >= _SHOWER_W) & (span_s <= 1800)
    kind = np.select([span_s > 3 * HOUR_S, surge, brief], [3, 2, 0], default=1)
    kept = span_s >= _MIN_DURATION_S
    return Events(
        meter.grid.local_s[high[firsts]][kept], span_s[kept] / 60, power_w[kept], kind[kept]
    )


def _compute_base_w(meter: Trace) -> Floats:
    """Return, for each reading, the 20th percentile of its 24-hour block."""
    per_day = max(DAY_S // meter.step_s, 1)
    days_w = np.pad(meter.mains, (0, -len(meter) % per_day), constant_values=np.nan)
    return np.repeat(compute_row_quantiles(days_w.reshape(-1, per_day), [0.2]), per_day)[
        : len(meter)
    ]
