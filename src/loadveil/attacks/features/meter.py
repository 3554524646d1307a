"""Hourly and daily meter features for the load regression."""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loadveil.attacks.features.filters import filter_maximum, filter_mean, filter_minimum
from loadveil.attacks.public_supply import PublicSupply, compute_window_means
from loadveil.attacks.regression import FeatureSet, compute_log_load
from loadveil.grid import HOUR_S, Floats, Grid, Ints, Mask, regrid
from loadveil.metrics.alignment import find_best_delay
from loadveil.metrics.days import compute_row_quantiles, round_to_hour_divisor
from loadveil.trace import Trace, Watts

CONTEXT_HOURS = 48
_BLOCK_READINGS = 1 << 20  # bounds the memory that a year of seconds takes
_CONSTANT_W = 1.0
_RIPPLE_W = 100.0
_MIN_COPY_CORRELATION = 0.1
_MIN_COPY_DEVIATIONS = 8.0  # of a chance correlation
_NET_EDGES_H = np.array([-6, -2, -1, 0, 1, 2, 3, 7])


class MeterFeatures:
    """Features of the load that a meter implies, given ``public``, on the hourly grid ``hours``."""

    def __init__(self, meter: Trace, hours: Grid, public: PublicSupply) -> None:
        self._meter, self._public = meter, public
        self.hours = hours
        self._delays_s: dict[bytes, tuple[int, bool]] = {}
        self.first_hours = np.unique(hours.day, return_index=True)[1]
        step_s = round_to_hour_divisor(meter.step_s)
        self._fine = Grid(hours.start_s, step_s, hours.count * HOUR_S // step_s, hours.zone)
        self._fine_w = self._resample_net_w(self._fine) + public.resample_w(self._fine)
        self.mean_w = regrid(self._fine_w, self._fine, hours)
        self.usual_w = compute_group_means(hours.hour, self.mean_w)
        # Impute gaps. They come from the logger, and as NaN they would identify dates.
        self.filled_w = np.where(np.isnan(self.mean_w), self.usual_w, self.mean_w)

    @cached_property
    def texture(self) -> Floats:
        return self._compute_texture(self._fine_w)

    def _compute_texture(self, fine_w: Watts) -> Floats:
        rows = fine_w.reshape(self.hours.count, -1)
        blocks = np.array_split(rows, 1 + rows.size // _BLOCK_READINGS)
        return np.vstack([_compute_variability(block) for block in blocks])

    def _resample_net_w(self, grid: Grid) -> Watts:
        return regrid(self._meter.net_w, self._meter.grid, grid)

    def resample_w(self, step_s: int) -> Watts:
        return regrid(self._fine_w, self._fine, self._build_grid(step_s))

    def compute_delayed_w(self, delay_s: int) -> Watts:
        """Each hour's implied load, from the meter as read ``delay_s`` later."""
        if not delay_s:
            return self.mean_w
        later = Grid(self.hours.start_s + delay_s, HOUR_S, self.hours.count)
        return self._resample_net_w(later) + self._public.resample_w(self.hours)

    def estimate_delay_s(self, load: MeterFeatures, known: Mask) -> tuple[int, bool]:
        """Return the lag behind ``load`` over its ``known`` hours, and whether it is a copy's.

        A copy repeats the load's steps, at any lag, scale and sign. Failing that, the lag is the
        one within ``CONTEXT_HOURS`` at which the levels correlate most.
        """
        if (key := known.tobytes()) in self._delays_s:
            return self._delays_s[key]
        step_s = round_to_hour_divisor(max(min(self._fine.step_s, load._fine.step_s, 900), 60))
        per_hour, stride = HOUR_S // step_s, max(self._fine.step_s, load._fine.step_s, 60) // step_s
        load_w, meter_w = (side._compute_net_anomaly_w(step_s) for side in (load, self))
        load_w[~np.repeat(known, per_hour)] = np.nan
        load_steps, steps = (_compute_clipped_steps(watts, stride) for watts in (load_w, meter_w))
        delay, correlation = find_best_delay(load_steps, steps, len(steps) - 1)
        chance = np.sqrt(stride / len(load_w))
        if not (is_copy := correlation > max(_MIN_COPY_CORRELATION, _MIN_COPY_DEVIATIONS * chance)):
            delay, _ = find_best_delay(load_w, meter_w, CONTEXT_HOURS * per_hour)
        return self._delays_s.setdefault(key, (delay * step_s, bool(is_copy)))

    def _compute_net_anomaly_w(self, step_s: int) -> Watts:
        """The net flow minus its mean for the hour of day."""
        usual_w = compute_group_means(self.hours.hour, self._resample_net_w(self.hours))
        return self._resample_net_w(self._build_grid(step_s)) - np.repeat(usual_w, HOUR_S // step_s)

    def _build_register_columns(self) -> list[Floats]:
        """Import and export apart: a lagging inverter exports a little as each load stops."""
        meter, columns = self._meter, []
        export_w = np.zeros(len(meter)) if meter.export is None else meter.export
        has_public = self._public.watts is not None
        for register_w in (export_w, meter.mains)[: 1 + has_public]:
            quarters_w = regrid(register_w, meter.grid, self._build_grid(HOUR_S // 4))
            quarters_w = np.nan_to_num(quarters_w).reshape(-1, 4)
            columns += [quarters_w, np.log1p(np.abs(quarters_w).sum(axis=1))]
        if has_public:
            net_w = np.nan_to_num(self._resample_net_w(self.hours))
            texture = self._compute_texture(self._resample_net_w(self._fine))
            columns += [compute_window_means(net_w, _NET_EDGES_H), np.nan_to_num(texture)]
        return columns

    def build_hourly_features(self, true_days_w: Watts) -> FeatureSet:
        """The hour's own readings, those two days either side, and its week's and month's.

        ``true_days_w`` holds the true mean load of each hour's day and its two neighbours.
        """
        hours = self.hours
        around_w = _build_windows(self.filled_w, CONTEXT_HOURS, self.usual_w).astype(np.float32)
        before_w, after_w = around_w[:, CONTEXT_HOURS - 1 :: -1], around_w[:, CONTEXT_HOURS + 1 :]
        spans = np.array([2, 3, 4, 6, 9, 12, 18, 24, 48])
        spans_w = [
            side.cumsum(axis=1, dtype=float)[:, spans - 1] / spans for side in (before_w, after_w)
        ]
        unusual_w = _build_windows(self.filled_w - self.usual_w, 3, np.zeros(hours.count))
        averages_w = [_compute_same_hour_mean(self.filled_w, days) for days in (7, 31)]
        texture = np.where(np.isnan(self.texture), np.nanmedian(self.texture, axis=0), self.texture)
        neighbours = np.pad(texture, ((1, 1), (0, 0)), mode="edge")
        near = np.abs(np.arange(-CONTEXT_HOURS, CONTEXT_HOURS + 1) - 2) <= 8
        strong = [
            *(
                compute_log_load(self.mean_w),
                self.texture,
                self._compute_quarters_w(),
                neighbours[:-2],
                neighbours[2:],
            ),
            *(around_w[:, near], *spans_w, unusual_w, unusual_w.mean(axis=1)),
            *(*averages_w, *map(compute_log_load, averages_w)),
            *_find_nearest_changes(texture[:, 0] > _CONSTANT_W, self.filled_w),
            *self._compute_energy_balance(true_days_w),
            *self._build_register_columns(),
            self._compute_six_hour_means()[hours.day - hours.day[0], 1:-2],
        ]
        return FeatureSet.from_columns(strong, around_w[:, ~near])

    def build_sequence_columns(self, true_day_w: Watts) -> list[Floats]:
        """Each hour's own readings, for a model that reads the neighbouring hours by itself.

        The running surplus over ``true_day_w``, each day's mean load, tracks a battery's level.
        """
        surplus_w = np.where(true_day_w != 0, np.nan_to_num(self.mean_w - true_day_w), 0.0)
        stored_wh, quarters_w = np.cumsum(surplus_w), self._compute_quarters_w()
        windows = (filter_mean, 49), (filter_mean, 145)
        extremes = (filter_minimum, 97), (filter_maximum, 97)
        return [
            *(compute_log_load(self.mean_w), self.texture, surplus_w),
            *(quarters_w, compute_log_load(quarters_w), *self._build_register_columns()),
            *(stored_wh - window(stored_wh, hours) for window, hours in (*windows, *extremes)),
        ]

    def _compute_quarters_w(self) -> Watts:
        quarters_w = self.resample_w(HOUR_S // 4).reshape(-1, 4)
        return np.where(np.isnan(quarters_w), self.filled_w[:, None], quarters_w)

    def _compute_energy_balance(self, true_days_w: Watts) -> list[Floats]:
        """What the battery must have stored over these days, and so far today."""
        day = self.hours.day - self.hours.day[0]
        day_w = compute_group_means(day, self.filled_w)
        days_w = np.pad(day_w[self.first_hours], 1, mode="edge")[day[:, None] + np.arange(3)]

        def accumulate_by_day(watts: Watts) -> Floats:
            running = np.cumsum(watts)
            return np.asarray(running - (running - watts)[self.first_hours[day]])

        return [
            days_w - true_days_w,
            accumulate_by_day(self.filled_w - day_w),
            accumulate_by_day(self.filled_w - self.usual_w),
            compute_log_load(self.filled_w)
            - compute_log_load(day_w)
            + compute_log_load(true_days_w[:, 1]),
        ]

    def compute_daily_means(self, hourly: Floats) -> Floats:
        """The mean of each local day from the first."""
        return compute_group_means(self.hours.day, hourly)[self.first_hours]

    def build_daily_features(self) -> Floats:
        """For each local day from the first: its totals and texture, and two days either side."""
        first_hours, daily = self.first_hours, self.compute_daily_means
        measured_w, filled_w = daily(self.mean_w), daily(self.filled_w)
        hourly_w = np.pad(self.filled_w, (24, 72), mode="edge")
        later_w = sliding_window_view(hourly_w, 24).mean(axis=1)
        totals_w = np.column_stack(
            [
                measured_w,
                _build_windows(filled_w, 2, filled_w),
                later_w[first_hours[:, None] + 24 + np.array([-6, 3, 6, 12, 18])],
            ]
        )
        return np.column_stack(
            [
                *(totals_w, compute_log_load(totals_w)),
                self._compute_six_hour_means(),
                *(daily(column) for column in self.texture.T),
            ]
        )

    def _compute_six_hour_means(self) -> Watts:
        """For each day, six-hour means from noon the day before to the end of the next."""
        means_w = sliding_window_view(np.pad(self.filled_w, (12, 48), mode="edge"), 6).mean(axis=1)
        return np.asarray(means_w[self.first_hours[:, None] + np.arange(0, 60, 6)])

    def _build_grid(self, step_s: int) -> Grid:
        return Grid(self.hours.start_s, step_s, self.hours.count * HOUR_S // step_s)


def compute_group_means(group: Ints, values: Floats) -> Floats:
    """For each value, the mean of its group's values that are not NaN."""
    index, known = group - group.min(), ~np.isnan(values)
    sums, counts = np.bincount(index, np.where(known, values, 0)), np.bincount(index, known)
    return np.asarray((sums / np.where(counts, counts, np.nan))[index])


def _compute_clipped_steps(watts: Watts, stride: int) -> Floats:
    """Return the changes over ``stride`` rows, clipped so that a few cannot fake a match."""
    steps_w = np.nan_to_num(watts[stride:] - watts[:-stride]).round(6)
    return np.asarray(steps_w.clip(-3 * steps_w.std(), 3 * steps_w.std()))


def _build_windows(values: Floats, reach: int, fill: Floats) -> Floats:
    """Return windows of ``reach`` values on each side, padded with the row's ``fill`` value."""
    windows = sliding_window_view(np.pad(values, reach, constant_values=np.nan), 2 * reach + 1)
    return np.where(np.isnan(windows), fill[:, None], windows)


def _compute_same_hour_mean(values: Floats, days: int) -> Floats:
    """The mean of each hour and the same hour on the days around it."""
    table = np.pad(values, (0, -len(values) % 24), mode="edge").reshape(-1, 24)
    sums = np.vstack([np.zeros(24), table.cumsum(axis=0)])
    day = np.arange(len(table))
    first, last = np.maximum(day - days // 2, 0), np.minimum(day + days // 2 + 1, len(table))
    return np.ravel((sums[last] - sums[first]) / (last - first)[:, None])[: len(values)]


def _compute_variability(rows_w: Floats) -> Floats:
    """Return statistics of the variation within each hour, where a battery's limits show."""
    counts = np.count_nonzero(~np.isnan(rows_w), axis=1)
    quantiles_w = compute_row_quantiles(rows_w, [0, 0.25, 0.5, 0.75, 1])
    jumps_w = np.nan_to_num(np.diff(rows_w, axis=1, prepend=rows_w[:, :1]))
    moves_w = np.abs(jumps_w[:, 1:])
    # Pulses change by plan on the half-hour. A move at any other time was forced by the load.
    jumps_w[:, rows_w.shape[1] // 2] = 0.0

    def compute_mean(values: Floats | Mask) -> Floats:
        return np.asarray(np.nansum(values, axis=1) / np.where(counts > 0, counts, np.nan))

    return np.column_stack(
        [
            quantiles_w[:, -1] - quantiles_w[:, 0],
            compute_log_load(quantiles_w),
            compute_log_load(rows_w[:, [0, -1]]),
            compute_log_load(compute_mean(moves_w)),
            compute_mean(moves_w > _CONSTANT_W),
            compute_mean((moves_w > _CONSTANT_W) & (moves_w < _RIPPLE_W)),
            compute_mean(np.abs(rows_w) < _CONSTANT_W),
            compute_mean(compute_log_load(rows_w)),
            *(compute_log_load(jumps_w.max(axis=1)), compute_log_load(jumps_w.min(axis=1))),
            *(compute_mean(jumps_w > _CONSTANT_W), compute_mean(jumps_w < -_CONSTANT_W)),
        ]
    ).round(6)


def _find_nearest_changes(moving: Mask, level_w: Watts) -> list[Floats]:
    """Return the hours since the last change and until the next, and the meter's level there.

    A level that is held until the battery is full or empty gives the mean load in between.
    """
    hour = np.arange(len(moving))
    last = np.maximum.accumulate(np.where(moving, hour, -len(hour)))
    following = np.minimum.accumulate(np.where(moving, hour, 2 * len(hour))[::-1])[::-1]
    columns = []
    for other, fill in ((last, -1), (following, 1)):
        in_reach = np.abs(other - hour) <= CONTEXT_HOURS
        columns.append(np.where(in_reach, np.abs(other - hour), CONTEXT_HOURS).astype(float))
        there_w = level_w[np.clip(other + fill, 0, len(hour) - 1)]
        columns.append(np.where(in_reach, there_w - level_w, 0.0))
    return columns
