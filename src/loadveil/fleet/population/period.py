"""The period, step and time zone of a release, which the guarantee treats as public."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from loadveil.errors import InputError
from loadveil.grid import DAY_S, YEAR_DAYS, Floats, Grid, Ints, is_weekend, load_time_zone

MAX_INTERVALS = 600_000
_MIN_DEFAULT_STEP_S = 60
_MIN_ANNUAL_DAYS, _MIN_TREND_DAYS = 240, 28


@dataclass(frozen=True)
class PublicPeriod:
    """Whole local days. A *slot* is one step of the local clock, counted from midnight."""

    first_day: date
    last_day: date
    step_s: int
    zone: str | None

    def __post_init__(self) -> None:
        if self.day_count < 1:
            raise InputError(f"`first_day` {self.first_day} is after `last_day` {self.last_day}")
        if DAY_S % self.step_s:
            raise InputError(f"a step of {self.step_s} s does not divide a day: give `step`")
        if (count := self.day_count * self.slot_count) > MAX_INTERVALS:
            raise InputError(
                f"{self.first_day} to {self.last_day} has {count:,} intervals, and the limit is "
                f"{MAX_INTERVALS:,}: give a longer `step`, or `first_day` and `last_day`"
            )

    @property
    def day_count(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def slot_count(self) -> int:
        return DAY_S // self.step_s

    @cached_property
    def grid(self) -> Grid:
        start_s, last_s = (
            int(datetime.combine(day, clock, load_time_zone(self.zone)).timestamp())
            for day, clock in [(self.first_day, time.min), (self.last_day, time(23, 59, 59))]
        )
        return Grid(start_s, self.step_s, (last_s - start_s) // self.step_s + 1, self.zone)

    @cached_property
    def days(self) -> Ints:
        """Each interval's day, from 0."""
        return (self.grid.day - int(self.grid.day[0])).clip(0, self.day_count - 1)

    @cached_property
    def slots(self) -> Ints:
        return self.grid.second_of_day // self.step_s

    @cached_property
    def cells(self) -> Ints:
        """Each interval's flat index in a table with a row for each day and a column per slot."""
        return self.days * self.slot_count + self.slots

    @cached_property
    def day_basis(self) -> Floats:
        """Orthogonal columns over the days, of mean square 1: constant, weekend and season."""
        days = self.grid.day[0] + np.arange(self.day_count)
        weekend, angle = is_weekend(days), 2 * np.pi * days / YEAR_DAYS
        columns: list[Any] = [np.ones(self.day_count)]
        if weekend.any() and not weekend.all():
            columns.append(weekend)
        if self.day_count >= _MIN_ANNUAL_DAYS:
            columns += [np.cos(angle), np.sin(angle)]
        elif self.day_count >= _MIN_TREND_DAYS:
            columns.append(days - days[0])
        orthonormal, triangle = np.linalg.qr(np.column_stack(columns))
        basis: Floats = orthonormal * np.sign(np.diag(triangle)) * np.sqrt(self.day_count)
        return basis

    def summary(self) -> dict[str, Any]:
        days = {"first_day": self.first_day.isoformat(), "last_day": self.last_day.isoformat()}
        return days | {"step_s": self.step_s, "time_zone": self.zone}


def infer_period(
    grids: Sequence[Grid], first_day: date | None, last_day: date | None
) -> PublicPeriod:
    """Return the commonest step and zone of ``grids``, and their span unless the days are given.

    The earliest and the latest tenth of the homes are ignored, so that no outlier sets the span.
    """
    step_s = Counter(max(grid.step_s, _MIN_DEFAULT_STEP_S) for grid in grids).most_common(1)[0][0]
    zone = Counter(grid.zone for grid in grids).most_common(1)[0][0]
    outlier_count, clock = (len(grids) + 7) // 10, load_time_zone(zone)
    start = sorted(grid.start for grid in grids)[outlier_count].astimezone(clock)
    end = sorted(grid.end for grid in grids)[-1 - outlier_count].astimezone(clock)
    return PublicPeriod(
        first_day or start.date(), last_day or (end - timedelta(seconds=1)).date(), step_s, zone
    )
