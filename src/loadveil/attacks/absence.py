"""Detect the days on which a home was empty, without labels.

People raise the load at the same waking hours on most days, and keep it up for hours. A timer makes
brief blocks that repeat from day to day, so those are discounted first.
"""

import numpy as np

from loadveil.attacks.features.filters import filter_maximum, filter_mean, remove_peaks
from loadveil.grid import Floats, Mask
from loadveil.metrics.days import (
    DayTable,
    compute_base_load_w,
    compute_row_quantiles,
    find_dark_hours,
)
from loadveil.trace import Watts

MIN_DAYS = 7
_TIMER_W = 200.0
_TIMER_HOURS = 2
_TIMER_DAYS = 3
_FLOOR_W = 30.0
_IDLE_RANGE_W = 60.0  # less than a television or a kettle adds to an hour
_SOLAR_PEAK_W = 150.0
_OCCUPIED_SHARE = 0.6  # of the usual day's energy
_WEIGHTS = np.array([-1.77, -3.06, -1.02, -0.38, -4.78])
"""For ``compute_day_features`` and a constant: a logistic fit to absences in 61 London homes."""
_SCORE_RANGE = -3.0, 2.5
_BUSY_PENALTY = 0.75  # for a day that used more than the median
_MAX_ADJUSTMENT = 1.5  # of a day's score, towards its neighbours'


def detect_away_days(hours: DayTable) -> Mask:
    """Return the days whose load looks like that of an empty home."""
    return np.asarray((score_days(hours) > 0) & ~_find_interpolated_days(hours))


def score_days(hours: DayTable) -> Floats:
    """Return a score that is above 0 for a likely day away, and 0 for an incomplete day."""
    if (is_complete := hours.is_complete).sum() < MIN_DAYS:
        return np.zeros(len(is_complete))
    scores = (compute_day_features(hours) @ _WEIGHTS[:-1] + _WEIGHTS[-1]).clip(*_SCORE_RANGE)
    # A home that is nearly always empty has no routine to compare a day with.
    mean_w = (load_w := _remove_timed_loads(hours)).mean(axis=1)
    range_w, (at_home, away) = np.ptp(load_w, axis=1), _SCORE_RANGE
    scores[(range_w < _IDLE_RANGE_W) & (mean_w <= np.median(mean_w[is_complete]))] = away
    # Sunshine masks most of the day's activity, so any peak that remains counts against.
    scores[(hours.watts < 0).any(axis=1) & (range_w > _SOLAR_PEAK_W)] = at_home
    # Absences tend to last, so each day moves towards the best three days that include it.
    means = filter_mean(scores * is_complete, 3)
    nearby = filter_maximum(means, 3).clip(scores - _MAX_ADJUSTMENT, scores + _MAX_ADJUSTMENT)
    # A day with discounted blocks needs an absence of at least ``_TIMER_DAYS``.
    lasting = remove_peaks(np.where(is_complete, nearby, np.inf), _TIMER_DAYS)
    nearby = np.where((load_w < hours.watts).any(axis=1), lasting, nearby)
    total_w = np.nansum(hours.watts, axis=1)
    nearby -= _BUSY_PENALTY * (total_w > np.median(total_w[is_complete]))
    return np.where(is_complete, nearby, 0.0)


def compute_day_features(hours: DayTable) -> Floats:
    """Return four columns that are about 0 on a usual day at home, and negative on a day away.

    They compare the day with the usual one: its level at the usually busy hours, its contrast
    between those and the quiet hours, its sustained load, and its evening load.
    """
    load_w = _remove_timed_loads(hours)
    base_w = compute_row_quantiles(load_w, [0.3])[:, 0]
    sustained_w = remove_peaks(load_w, _TIMER_HOURS + 1)[:, 6:].max(axis=1) - base_w
    evening_w = np.sort(load_w[:, 17:23], axis=1)[:, 1]
    logs = np.log(load_w + _FLOOR_W)
    deviation = logs - (profile := np.median(logs[hours.is_complete], axis=0))
    busy, contrast = profile - profile.min() + 0.02, profile - profile.mean()
    columns = [deviation @ busy / (busy @ busy), logs @ contrast / (contrast @ contrast + 0.2) - 1]
    for watts in (sustained_w.clip(0) + _FLOOR_W, evening_w + _FLOOR_W):
        columns.append(np.log(watts / np.median(watts[hours.is_complete])))
    return np.column_stack(columns)


def _remove_timed_loads(hours: DayTable) -> Watts:
    """Return the load, with the day's base in gaps, under timers and under solar generation."""
    base_w = np.nan_to_num(compute_base_load_w(hours, 0.3)).clip(0)[:, None]
    load_w = np.where(find_dark_hours(hours), hours.watts.clip(0), np.maximum(hours.watts, base_w))
    is_high = load_w > base_w + _TIMER_W
    is_brief = is_high & ~_keep_long_runs(is_high, _TIMER_HOURS + 1)
    repeats = _keep_long_runs(filter_maximum(is_high, 3).T, _TIMER_DAYS).T
    return np.where(np.isnan(load_w) | is_brief & repeats, base_w, load_w)


def _keep_long_runs(table: Mask, min_length: int) -> Mask:
    """Unlike in ``remove_peaks``, a run at the end of a row does not count its mirror image."""
    return remove_peaks(np.pad(table, ((0, 0), (1, 1))), min_length)[:, 1:-1]


def _find_interpolated_days(hours: DayTable) -> Mask:
    """Return the days with normal energy and constant power, as an unread counter produces."""
    low_w, high_w = compute_row_quantiles(hours.watts[:, 6:], [0.0, 1.0]).T
    flat = high_w - low_w <= 1e-3 * high_w
    if not (shaped := hours.is_complete & ~flat).any():
        return np.asarray(flat)
    usual_w = np.median(np.nanmean(hours.watts[shaped], axis=1))
    return np.asarray(flat & (low_w > _OCCUPIED_SHARE * usual_w))
