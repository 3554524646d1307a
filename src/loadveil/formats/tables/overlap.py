"""Find series that repeat the energy of others, by their values and whatever their labels."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from loadveil.formats.normalisation.flows import is_exclusive
from loadveil.formats.tables.series import SeriesValues, TableSeries
from loadveil.formats.tables.vocabulary import KILOWATT_HOUR
from loadveil.grid import Floats, Ints, Mask


class _Resolution(NamedTuple):
    step_s: float
    joules: float


def drop_coarser_series(group: list[TableSeries], cells: SeriesValues) -> list[TableSeries]:
    """Drop each series that holds the energy of another at a longer step.

    An hourly value in quarter-hourly rows stands between blanks or zeros, or is repeated.
    """
    if len(group) < 2:
        return group
    nonzero, distinct = {}, {}
    for series in group:
        time_s, values = cells.sample_series(series)
        is_positive = values > 0
        is_new = is_positive & np.append(True, values[1:] != values[:-1])
        nonzero[series] = _measure_resolution(series, time_s, values, is_positive)
        distinct[series] = _measure_resolution(series, time_s, values, is_new)
    return [
        series
        for series in group
        if not any(
            coarse.step_s > 1.9 * fine.step_s
            and abs(coarse.joules - fine.joules) < fine.joules / 20
            for coarse in (nonzero[series], distinct[series])
            for other, fine in nonzero.items()
            if other != series
        )
    ]


def _measure_resolution(
    series: TableSeries, time_s: Ints, values: Floats, rows: Mask
) -> _Resolution:
    """Return the usual spacing and the energy of the selected ``rows``."""
    steps_s = np.diff(time_s[np.flatnonzero(rows)[:2000]])
    step_s = float(np.median(steps_s) if len(steps_s) else time_s[-1] - time_s[0] or np.inf)
    unit, total = series.unit or KILOWATT_HOUR, float(values.sum(where=rows))
    return _Resolution(step_s, total * unit.scale * (1 if unit.is_energy else step_s))


def drop_uninformative_series(group: list[TableSeries], cells: SeriesValues) -> list[TableSeries]:
    """Drop series that are empty or zero throughout, row numbers, and copies or counters of one."""
    kept: dict[bytes, TableSeries] = {}
    for series in group:
        cells.parse_column(series.column)  # invalid text raises here, and is not taken for empty
        time_s, values = cells.sample_series(series)
        if np.nan_to_num(values).any() and not (np.abs(np.diff(values)) == 1).all():
            kept.setdefault(time_s.tobytes() + values.tobytes(), series)
    matches = (match_counter(series, group, cells) for series in kept.values())
    counters = {match.counter for match in matches if match}
    return [series for series in kept.values() if series not in counters] or group


def _is_close(actual: Floats, expected: Floats) -> bool:
    """Whether two series are equal but for rounding and a few outliers."""
    tolerance = 0.02 * np.abs(expected).mean()
    return bool(np.mean(np.abs(actual - expected) < tolerance) > 0.95)


def find_total(group: list[TableSeries], cells: SeriesValues) -> TableSeries | None:
    """Return the series that is the sum of all the others, if two or more of those hold energy."""
    if len(group) < 3 or len({series.unit for series in group}) > 1:
        return None
    values = cells.align_series(group)
    largest = int(values.sum(axis=1).argmax())
    parts = np.delete(values, largest, axis=0)
    is_total = parts.min() >= 0 and parts.any(axis=1).sum() > 1
    return group[largest] if is_total and _is_close(parts.sum(axis=0), values[largest]) else None


def find_directions(
    group: list[TableSeries], cells: SeriesValues
) -> tuple[TableSeries, TableSeries] | None:
    """Return the import and export among three series, if the third is their signed difference."""
    if len(group) != 3:
        return None
    values = cells.align_series(group)
    for indices in permutations(range(3)):
        imported, exported, net = values[list(indices)]
        if (
            net.min() < 0 <= min(imported.min(), exported.min())
            and _is_close(imported - exported, net)
            and is_exclusive(exported, imported)  # unlike a load and its solar output
            and cells.is_daytime_only(group[indices[1]])
        ):
            return group[indices[0]], group[indices[1]]
    return None


class CounterMatch(NamedTuple):
    """A counter that advances by ``ratio`` times each value of a series.

    ``at_end`` says whether it has done so by that value's row, and is None if both orders fit.
    """

    counter: TableSeries
    ratio: float
    at_end: bool | None


def match_counter(
    series: TableSeries, others: list[TableSeries], cells: SeriesValues
) -> CounterMatch | None:
    """Find a counter in the same rows whose differences are proportional to ``series``."""
    for other in others:
        if other.group != series.group or other == series or not cells.is_counter(other):
            continue
        values, counts = cells.sample_series(series)[1], cells.sample_series(other)[1]
        advance = np.diff(counts)
        start_fit, end_fit = _fit_ratio(values[:-1], advance), _fit_ratio(values[1:], advance)
        (error, ratio), (other_error, _) = sorted([start_fit, end_fit])
        if error < 0.1:
            # A running sum that the download computed starts with the first value, at either end.
            is_derived = np.isclose(counts[0], ratio * values[0], rtol=0.05)
            is_decisive = other_error > 2 * error + 0.01 and not is_derived
            return CounterMatch(other, ratio, end_fit < start_fit if is_decisive else None)
    return None


def _fit_ratio(values: Floats, advance: Floats) -> tuple[float, float]:
    """Return the mean relative error of ``advance = ratio * values``, and that ratio."""
    is_positive = (values > 0) & (advance > 0)
    if is_positive.sum() < 6:
        return 1.0, 0.0
    ratios = advance[is_positive] / values[is_positive]
    ratio = float(np.median(ratios))
    return float(np.minimum(np.abs(ratios / ratio - 1), 1).mean()), ratio
