"""Weekly features that identify a home, computed without labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loadveil.grid import Floats, Ints
from loadveil.metrics.days import build_day_table, compute_row_quantiles
from loadveil.trace import Trace, Watts

MAX_WEEKS = 104
_SLOT_S = 1800
_WEEK_SLOTS = 7 * 48
_KNEE_W = 30.0  # powers are compared as ratios above this, and as differences below
_LEVELS = [0.0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0]
_STEPS = [0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
_LAGS = (1, 2, 3, 4, 5, 6, 8, 48)


class Fingerprint(NamedTuple):
    """A row of ``features`` for each whole week, and the import of each measured month.

    ``week`` counts from the Monday before 1970, and ``month`` from January 1970.
    """

    week: Ints
    features: NDArray[np.float32]
    month: Ints
    month_kwh: Floats


def compute_fingerprint(trace: Trace) -> Fingerprint:
    """The latest two years of weeks, Monday to Sunday, of which nine tenths were measured."""
    table = build_day_table(trace, _SLOT_S)
    first_week, lead = divmod(table.first_day + 3, 7)
    days_w = np.pad(
        table.watts, ((lead, -(lead + len(table.watts)) % 7), (0, 0)), constant_values=np.nan
    )
    weeks_w = days_w.reshape(-1, _WEEK_SLOTS)
    complete = np.flatnonzero(np.isnan(weeks_w).mean(axis=1) <= 0.1)[-MAX_WEEKS:]
    features = _compute_features(_fill_gaps(weeks_w[complete])).astype(np.float32)
    month, index = np.unique(trace.grid.month[trace.present], return_inverse=True)
    month_kwh = np.bincount(index, trace.mains[trace.present]) * trace.grid.kwh_per_w
    return Fingerprint(first_week + complete, features, month, np.asarray(month_kwh, float))


def _scale_log(watts: Watts) -> Floats:
    """A logarithm that takes zero and export too."""
    return np.arcsinh(watts / _KNEE_W)


def _fill_gaps(weeks_w: Watts) -> Watts:
    """A gap takes the same time on an earlier day of its week, or else the week's mean."""
    for _ in range(6):
        weeks_w = np.where(np.isnan(weeks_w), np.roll(weeks_w, 48, axis=1), weeks_w)
    return np.where(np.isnan(weeks_w), np.nanmean(weeks_w, axis=1, keepdims=True), weeks_w)


def _compute_features(weeks_w: Watts) -> Floats:
    """The base load, the levels and steps, the rhythm of cycling loads, and the routine."""
    count, level = len(weeks_w), _scale_log(weeks_w)
    step = np.abs(np.diff(level, axis=1))
    by_hour = level.reshape(count, 7, 24, 2)
    nights = level.reshape(count, 7, 48)[:, :, 2:10]
    night_steps = np.abs(np.diff(nights, axis=2)).reshape(count, 7 * 7)
    return np.column_stack(
        [
            _scale_log(np.mean(weeks_w, axis=1)),
            compute_row_quantiles(level, _LEVELS),
            np.log(compute_row_quantiles(step, _STEPS) + 0.01),
            compute_row_quantiles(nights.reshape(count, 7 * 8), _STEPS),
            np.log(compute_row_quantiles(night_steps, _STEPS) + 0.01),
            *(_compute_median_change(level, lag) for lag in _LAGS),
            np.mean(by_hour[:, :5], axis=(1, 3)),
            np.mean(by_hour[:, 5:].reshape(count, 2, 8, 6), axis=(1, 3)),
            np.min(level.reshape(count, 7, 12, 4), axis=(1, 3)),
            np.std(level.reshape(count, 7, 8, 6), axis=(1, 3)),
        ]
    )


def _compute_median_change(level: Floats, lag: int) -> Floats:
    return np.log(compute_row_quantiles(np.abs(level[:, lag:] - level[:, :-lag]), [0.5]) + 0.01)
