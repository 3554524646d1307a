"""A home's secret load by hours and days, and what an attacker knows without the meter."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from loadveil.attacks.features.meter import MeterFeatures, compute_group_means
from loadveil.attacks.public_supply import PublicSupply
from loadveil.attacks.regression import FeatureSet, compute_log_load
from loadveil.grid import HOUR_S, YEAR_DAYS, is_weekend
from loadveil.metrics.days import build_day_table
from loadveil.trace import Trace, Watts


class HomeFeatures:
    """``load`` and ``table`` hold the secret. ``day`` is each hour's row of ``table``."""

    def __init__(self, raw: Trace, pass_through: Sequence[str] = ()) -> None:
        self.raw, self.pass_through = raw, raw.find_pass_through(pass_through)
        self.hours = raw.grid.with_step(HOUR_S)
        self.flat_meter = Trace(self.hours, np.zeros(self.hours.count))
        self.public = PublicSupply.from_trace(raw, self.pass_through)
        self.load = self.build_meter_features(raw)
        self.table = build_day_table(self.public.compute_load(raw))
        self.day = self.hours.day - self.table.first_day

    def build_meter_features(self, meter: Trace) -> MeterFeatures:
        return MeterFeatures(meter, self.hours, self.public)

    @cached_property
    def day_mean_w(self) -> Watts:
        means_w = self.load.compute_daily_means(self.load.mean_w)
        return np.where(self.table.is_complete, means_w, np.nan)

    @cached_property
    def three_days_w(self) -> Watts:
        """For each hour, the true mean load of the day before, its own day, and the day after."""
        days_w: Watts = np.pad(self.day_mean_w, 1, mode="edge")[self.day[:, None] + np.arange(3)]
        return np.where(np.isnan(days_w), np.nan_to_num(days_w[:, [1]]), days_w)

    def build_hourly_baseline(self) -> FeatureSet:
        """Return the hour of day, the true daily totals and the public supply."""
        hour, totals_w = self.hours.hour, self.three_days_w
        public_w = self.public.build_hourly_columns(self.hours)
        return FeatureSet.from_columns(
            [hour.astype(float), totals_w, compute_log_load(totals_w), *public_w], np.eye(24)[hour]
        )

    def build_daily_baseline(self) -> FeatureSet:
        """Return each day's weekday, season and public supply, and its month's true total."""
        hours, first = self.hours, self.load.first_hours
        month_w = compute_group_means(hours.month[first], self.day_mean_w)
        weekday, season = hours.weekday[first], 2 * np.pi * hours.day[first] / YEAR_DAYS
        columns = [weekday, is_weekend(hours.day[first]), np.sin(season), np.cos(season)]
        columns += [month_w, compute_log_load(month_w)]
        if self.public.watts is not None:
            columns.append(self.load.compute_daily_means(self.public.resample_w(hours)))
        return FeatureSet.from_columns(columns, np.eye(7)[weekday])
