"""Which cells a disclosure has: one that would rest on too few readings joins its neighbour."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loadveil.grid import Floats, Ints, Mask
from loadveil.releases.decoy.layout import CellLayout

MIN_DAYS_IN_PERIOD = 7
MIN_DAYS_IN_CELL = 3


class Extent(NamedTuple):
    """The intervals that lie in one of ``periods`` and one of ``bands``."""

    periods: tuple[int, ...]
    bands: tuple[int, ...]
    name: str


def iterate_extents(layout: CellLayout, measured: Mask, channel: str) -> Iterator[Extent]:
    """The cells for readings that were measured there, in order of time.

    Whole periods merge, never single cells: which of its hours were thinly measured would show
    when a meter was off. Bands are pooled only where no neighbour can make up their days.
    """
    shape = len(layout.dates), layout.band_count
    index = layout.day * shape[1] + layout.band
    slots, readings = (
        np.bincount(rows, minlength=shape[0] * shape[1]).reshape(shape)
        for rows in (index, index[measured])
    )
    band_names = layout.format_band_names(channel)
    if layout.keep == "daily":
        for day, band in np.argwhere(readings).tolist():
            yield Extent((day,), (band,), band_names[band])
        return
    groupings = layout.list_groupings(band_names)
    covers = [_count_days_measured(layout, slots, readings, pool) for pool, _ in groupings]
    for group in _merge_periods(covers[0], covers[-1][:, 0]):
        pooled = [_sum_days(cover, group) for cover in covers]
        enough = [level for level, days in enumerate(pooled) if not _is_sparse(days).any()]
        level = enough[0] if enough else -1
        pool, names = groupings[level]
        for number in np.flatnonzero(~np.isnan(pooled[level])):
            bands = np.flatnonzero(pool == number).tolist()
            yield Extent(tuple(group), tuple(bands), names[number])


def _count_days_measured(layout: CellLayout, slots: Ints, readings: Ints, pool: Ints) -> Floats:
    """Days' worth of readings by period and pool; NaN where the grid has no such interval."""
    member = np.eye(pool.max() + 1)[pool]
    slots_each, readings_each = slots @ member, readings @ member
    usual = [np.median(day[day > 0]) if day.any() else 1 for day in slots_each.T]
    firsts = np.flatnonzero(np.diff(layout.period_of_day, prepend=-1))
    days = np.add.reduceat(readings_each / np.maximum(slots_each, usual), firsts)
    return np.where(np.add.reduceat(slots_each, firsts) > 0, days, np.nan)


def _sum_days(cover: Floats, group: list[int]) -> Floats:
    return np.where(np.isnan(cover[group]).all(axis=0), np.nan, np.nansum(cover[group], axis=0))


def _is_sparse(days: Floats) -> Mask:
    return days < MIN_DAYS_IN_CELL - 0.1  # a clock change, or a few lost readings, is no matter


def _merge_periods(cover: Floats, days: Floats) -> list[list[int]]:
    """The periods that hold readings, in groups that hold enough."""
    groups = [[period] for period in np.flatnonzero(days > 0).tolist()]
    index = 0
    while index < len(groups):
        group = groups[index]
        is_sparse_band = _is_sparse(_sum_days(cover, group))
        short = days[group].sum() < MIN_DAYS_IN_PERIOD - 0.1
        choices = []
        for other in (index - 1, index + 1):
            if 0 <= other < len(groups):
                helps = (_sum_days(cover, groups[other])[is_sparse_band] > 0).any()
                distance = max(groups[other][0] - group[-1], group[0] - groups[other][-1])
                if helps or short:
                    choices.append((not helps, distance, len(groups[other]), other))
        if choices:
            index = min(index, min(choices)[-1])
            groups[index : index + 2] = [groups[index] + groups[index + 1]]
        else:
            index += 1
    return groups
