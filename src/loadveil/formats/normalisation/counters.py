"""Detect cumulative energy counters, and repair their glitches and resets."""

import numpy as np

from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables.vocabulary import KILOWATT_HOUR, Unit
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints, Mask

_MAX_W = 100e3
"""Above the rating of any domestic connection."""


def is_counter(time_s: Ints, values: Floats, unit: Unit | None, is_labelled: bool) -> bool | None:
    """Whether the values are a running total; None if there are too few to tell.

    Interval readings fall about as often as they rise. Even a counter that restarts each day
    rises several times as often as it falls.
    """
    known = np.flatnonzero(~np.isnan(values[:200_000]))
    known = known[np.argsort(time_s[known], kind="stable")]
    if len(known) < 2:
        return False
    changes = np.diff(values[known])
    increases, decreases = int((changes > 0).sum()), int((changes < 0).sum())
    if is_labelled or increases < 2 * decreases:
        return increases >= 2 * decreases
    spacing_s = max(float(np.median(np.diff(time_s[known]))), 1.0)
    is_too_large = (
        unit is not None and np.median(values[known]) * unit.scale / spacing_s > _MAX_W / 2
    )
    if is_too_large:
        return increases >= 3 * decreases
    # No home uses the same in every interval, so an even ramp says little.
    is_irregular = increases > 0 and np.ptp(changes[changes > 0]) > 0.1 * changes.max()
    if not decreases:
        return True if increases >= 20 and is_irregular else None if increases >= 7 else False
    span_days = (time_s[known[-1]] - time_s[known[0]]) / (24 * HOUR_S)
    has_restarts = values[known][1:][changes < 0].min() <= changes.max()
    return bool(
        is_irregular
        and has_restarts
        and increases >= max(20, 8 * decreases)
        and decreases <= 1.5 * span_days + 2
    )


def difference_counter(time_s: Ints, joules: Floats, context: ReadContext) -> tuple[Ints, Floats]:
    """Return the times of the valid readings, and the energy between them, NaN if unknown.

    A temporary decrease is a glitch, and a lasting one is a reset.
    """
    known = ~np.isnan(joules)
    known[known] = ~_find_false_zeros(time_s[known], joules[known], context)
    time_s, joules = time_s[known], joules[known]
    if 3 * (np.diff(joules) < 0).sum() > len(joules) + 3:
        raise context.make_question(
            "the values fall too often for a running total: check `unit`, or add `values=interval`",
            "values",
            ["interval"],
        )
    is_valid = _find_valid_readings(time_s, joules)
    context.count_repair("counter readings that dipped or spiked were dropped", (~is_valid).sum())
    time_s, joules = _drop_stale_readings(time_s[is_valid], joules[is_valid])
    energy, maximum = np.diff(joules), _compute_max_energy(np.diff(time_s))
    is_reset = energy < 0
    context.count_repair("counter resets were bridged", is_reset.sum())
    from_zero = joules[1:] < np.minimum(0.5 * joules[:-1], maximum)
    energy[is_reset] = np.where(from_zero, joules[1:], np.nan)[is_reset]
    is_jump = energy > maximum
    context.count_repair("counter jumps too large for a home were left as gaps", is_jump.sum())
    energy[is_jump] = np.nan
    return time_s, energy


def _find_false_zeros(time_s: Ints, joules: Floats, context: ReadContext) -> Mask:
    """Mark the zeros at either end that stand for no reading: the count jumps from or to them."""
    is_false = np.zeros(len(joules), bool)
    rows = np.flatnonzero(joules)
    if len(rows) > 2 and (rows[0] or rows[-1] < len(joules) - 1):
        # A counter that restarts daily, or a new meter, stays within a few days' energy of zero.
        increases = np.maximum(np.diff(joules[rows]), 0)
        daily_joules = increases.sum() * min(DAY_S / max(int(np.ptp(time_s[rows])), 1), 1)
        is_false[: rows[0]] = joules[rows[0]] > max(daily_joules, 10 * KILOWATT_HOUR.scale)
        is_false[rows[-1] + 1 :] = joules[rows[-1]] > max(
            3 * daily_joules, 50 * KILOWATT_HOUR.scale
        )
    context.count_repair("zeros before or after a counter's readings were dropped", is_false.sum())
    return is_false


def _compute_max_energy(length_s: Ints) -> Floats:
    return _MAX_W * length_s + 1.01 * KILOWATT_HOUR.scale  # some counters count whole kWh


def _find_valid_readings(time_s: Ints, joules: Floats) -> Mask:
    is_valid = np.ones(len(joules), bool)
    highest_later = np.maximum.accumulate(joules[::-1])[::-1]
    next_index = 0
    for drop in (np.flatnonzero(np.diff(joules) < 0) + 1).tolist():
        if drop < next_index:
            continue
        level = joules[drop - 1]
        depth = level - joules[drop]
        if highest_later[drop] >= level:
            recovery = _find_first_at_least(joules, drop, level)
            is_flat = joules[recovery - 1] <= joules[drop]
            is_jump = (
                depth > 50 * KILOWATT_HOUR.scale
                and joules[recovery] - joules[recovery - 1] > 0.9 * depth
            )
            is_shallow = depth < 0.1 * level and time_s[recovery] - time_s[drop] <= 24 * HOUR_S
            if is_flat or is_jump or is_shallow:
                is_valid[drop:recovery], next_index = False, recovery
                continue
        if drop >= 2 and is_valid[drop - 2] and 0 < joules[drop - 2] <= joules[drop]:
            is_valid[drop - 1] = False  # the reading before was a spike
    return is_valid


def _find_first_at_least(values: Floats, start: int, level: float) -> int:
    width = 64
    while not (reached := values[start : start + width] >= level).any():
        start, width = start + width, 2 * width
    return start + int(reached.argmax())


def _drop_stale_readings(time_s: Ints, joules: Floats) -> tuple[Ints, Floats]:
    """Drop the repeats of a stuck reading that then catches up, so that its energy is spread."""
    run = np.cumsum(np.diff(joules, prepend=np.nan) != 0)
    is_jump = np.diff(joules) > _compute_max_energy(np.diff(time_s))
    is_stale = np.isin(run, run[:-1][is_jump & (joules[:-1] > 0)]) & (np.diff(run, prepend=0) == 0)
    return time_s[~is_stale], joules[~is_stale]
