"""Infer the daily routine from a meter, without labels."""

from dataclasses import dataclass

import numpy as np

from loadveil.grid import HOUR_S, Floats, Mask
from loadveil.metrics.days import DayTable, compute_base_load_w
from loadveil.trace import Watts

_MIN_PROFILE_DAYS = 2
_MIN_CONTRAST = 0.2  # in log load: a profile that rises by less shows no routine
_AWAKE_SHARE = 0.4
_MIN_NIGHT_HOURS = 4.5
_MAX_EXPORT_SHARE = 0.25  # of days: above it, sunshine masks the load at that time of day
_MAX_DISAGREEMENT_HOURS = 1.5


def compute_activity_w(hours: DayTable) -> Watts:
    """How far each day's three busiest hours after 06:00 rise above its quiet ones."""
    rise_w = np.full(len(hours.watts), np.nan)
    if hours.is_complete.any():
        days_w = hours.watts[hours.is_complete]
        base_w = compute_base_load_w(hours, 0.25)[hours.is_complete]
        busiest_w = np.sort(np.nan_to_num(days_w[:, 6:]), axis=1)[:, -3:].mean(axis=1)
        rise_w[hours.is_complete] = np.maximum(busiest_w - base_w, 0)
    return rise_w


@dataclass(frozen=True, eq=False)
class DailyRoutine:
    """A usual day. Times are in hours after its midnight, and None where nothing stands out."""

    profile_w: Watts
    waking_hour: float | None
    bed_hour: float | None


def estimate_routine(slots: DayTable, days: Mask) -> DailyRoutine | None:
    """Estimate waking and bed times on ``days``, from where the load leaves its night level."""
    if days.sum() < _MIN_PROFILE_DAYS:
        return None
    exported_w = np.nansum(np.maximum(-slots.watts, 0), axis=1)
    # Solar generation masks the morning rise
    low_export = days & (exported_w <= np.quantile(exported_w[days], 0.25))
    days = low_export if low_export.sum() >= 2 * _MIN_PROFILE_DAYS else days
    logs = np.log(np.maximum(slots.watts, 0) + 30)
    logs = np.hstack([logs, np.roll(logs, -1, axis=0)])[days]  # each day, and the one after it
    profile = _compute_profile(logs)
    mornings, nights = np.split(profile, 2)
    if np.isnan(mornings).any():
        return None
    level = np.concatenate([mornings, np.where(np.isnan(nights), mornings, nights)])
    hour = (np.arange(len(level)) + 0.5) * slots.slot_s / HOUR_S
    is_sunny = np.tile((slots.watts[days] < 0).mean(axis=0) > _MAX_EXPORT_SHARE, 2)
    times = _find_times(hour, level, is_sunny)
    if len(logs) >= 2 * _MIN_PROFILE_DAYS:  # a time must hold on odd and even days alike
        halves = (_compute_profile(logs[first::2]) for first in (0, 1))
        odd, even = (_find_times(hour, np.where(np.isnan(x), level, x), is_sunny) for x in halves)
        times[~(np.abs(odd - even) <= _MAX_DISAGREEMENT_HOURS)] = np.nan
    if 24 + times[0] - times[1] < _MIN_NIGHT_HOURS:
        times[:] = np.nan  # that is heating or charging at night, not a person
    waking, bed = (None if np.isnan(time) else float(time) for time in times)
    return DailyRoutine(np.exp(mornings) - 30, waking, bed)


def _find_times(hour: Floats, level: Floats, is_sunny: Mask) -> Floats:
    """Return the waking and bed times, each NaN if unclear, from the slots without sunshine."""

    def find_rise(hours_on: Floats, step: int, span: Mask, quiet_within: float) -> float:
        rows = np.flatnonzero(span)[::step]
        rows = rows[np.argmin(is_sunny[rows]) :]
        rows = rows[np.cumsum(is_sunny[rows]) == 0]
        return _find_rise_hour(hours_on[rows], level[rows], quiet_within)

    waking = find_rise(hour, 1, (hour > 3) & (hour < 12), quiet_within=7)
    return np.array([waking, 30 - find_rise(30 - hour, -1, (hour > 18) & (hour < 30), 6)])


def _compute_profile(days: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(days), axis=0)
    return np.asarray(np.nansum(days, axis=0) / np.where(counts, counts, np.nan))


def _find_rise_hour(hour: Floats, level: Floats, quiet_within: float) -> float:
    """Return the hour at which ``level`` crosses ``_AWAKE_SHARE`` of its rise from the minimum."""
    if not (hour < quiet_within).any():
        return np.nan
    quiet = int(np.argmin(level[hour < quiet_within]))
    hour, level = hour[quiet:], level[quiet:]
    if (contrast := level.max() - level[0]) < _MIN_CONTRAST:
        return np.nan
    awake = level[0] + _AWAKE_SHARE * contrast
    crossing = slice((first := int(np.argmax(level >= awake))) - 1, first + 1)
    return float(np.interp(awake, level[crossing], hour[crossing]))
