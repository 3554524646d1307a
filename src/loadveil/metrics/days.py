"""Readings laid out by local day and time of day."""

from dataclasses import dataclass

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Grid, Ints, Mask, regrid
from loadveil.trace import Trace, Watts

_MIN_DARK_HOURS = 8


@dataclass(frozen=True, eq=False)
class DayTable:
    """Mean watts by local day (rows, from ``first_day``) and time of day (columns)."""

    first_day: int
    watts: Watts

    @classmethod
    def from_trace(cls, trace: Trace, slots: Grid) -> DayTable:
        """The net flow by the wall clock: a repeated hour is averaged, a skipped one is a gap."""
        net_w = regrid(trace.net_w, trace.grid, slots)
        first_day, per_day = int(slots.day.min()), DAY_S // slots.step_s
        cell = (slots.local_s // slots.step_s - first_day * per_day)[known := ~np.isnan(net_w)]
        size = (int(slots.day.max()) - first_day + 1) * per_day
        counts = np.bincount(cell, minlength=size)
        means_w = np.bincount(cell, net_w[known], size) / np.where(counts, counts, np.nan)
        return cls(first_day, means_w.reshape(-1, per_day))

    @property
    def slot_s(self) -> int:
        return DAY_S // int(self.watts.shape[1])

    @property
    def day(self) -> Ints:
        return self.first_day + np.arange(len(self.watts))

    @property
    def is_complete(self) -> Mask:
        """The days of which at least three quarters were measured."""
        return np.asarray(np.isnan(self.watts).mean(axis=1) <= 0.25)


def find_dark_hours(hours: DayTable) -> Mask:
    """Return the hours that seldom have solar export."""
    return np.asarray((hours.watts[hours.is_complete] < 0).mean(axis=0) < 0.05)


def compute_base_load_w(hours: DayTable, share: float) -> Watts:
    """Return each day's quantile ``share`` of its dark hours, or of all if too few are dark."""
    is_dark = find_dark_hours(hours)
    dark_w = hours.watts[:, is_dark | (is_dark.sum() < _MIN_DARK_HOURS)]
    return compute_row_quantiles(dark_w, [share])[:, 0]


def build_day_table(trace: Trace, slot_s: int = HOUR_S) -> DayTable:
    return DayTable.from_trace(trace, trace.grid.with_step(slot_s))


def compute_row_quantiles(rows: Watts, shares: list[float]) -> Watts:
    """Each row's nearest value to each quantile, gaps left out; far quicker than NumPy's own."""
    last = np.maximum(np.count_nonzero(~np.isnan(rows), axis=1) - 1, 0)
    ranks = np.rint(np.outer(last, shares)).astype(np.intp)
    return np.take_along_axis(np.sort(rows, axis=1), ranks, axis=1)  # gaps sort last


def round_to_hour_divisor(step_s: int) -> int:
    """The shortest step of at least ``step_s`` that divides an hour; an hour at most."""
    return next(size for size in range(min(step_s, HOUR_S), HOUR_S + 1) if HOUR_S % size == 0)
