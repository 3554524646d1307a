"""What hiding the days away cost, and how long it held."""

from dataclasses import dataclass

import numpy as np

from loadveil.grid import HOUR_S, Grid, Mask, find_true_runs
from loadveil.trace import Watts

_VISIBLE_KWH = 2.0  # a shortfall of about a fifth of a usual day


@dataclass(frozen=True)
class AwaySummary:
    """``hidden_hours`` is the shortest time for which an absence held, or None if all did."""

    days: float
    extra_kwh_per_day: float
    extra_cost_per_day: float | None
    hidden_hours: float | None


def compute_hidden_hours(grid: Grid, is_away: Mask, shortfall_w: Watts) -> float | None:
    """``shortfall_w`` is how far the meter stayed below the surrogate's."""
    hours = []
    for first, end in find_true_runs(is_away):
        shortfall_kwh = np.nancumsum(shortfall_w[first:end]) * grid.kwh_per_w
        day_count = np.maximum(np.arange(end - first) * grid.step_s / (24 * HOUR_S) / 2, 1)
        if (is_visible := shortfall_kwh > _VISIBLE_KWH * day_count).any():
            hours.append(float(is_visible.argmax()) * grid.step_s / HOUR_S)
    return min(hours, default=None)
