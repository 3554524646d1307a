"""Sort a block's rows, merge those with one time, and drop totals and outlying dates."""

from dataclasses import replace

import numpy as np

from loadveil.formats.readers.channels import Block, ReadContext
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints, Mask

_TOTALS_REPAIR = "rows that total shorter rows were dropped"


def sort_block(block: Block, context: ReadContext) -> tuple[Block, Ints]:
    """The block in order with one row per instant, and the seconds from each row to the next."""
    if block.length_s is not None and (median_s := np.median(block.length_s)) <= HOUR_S:
        starts_s = np.sort(block.time_s[block.length_s <= median_s])
        long_rows = np.flatnonzero(block.length_s >= 2 * median_s)
        start_s, length_s = block.time_s[long_rows], block.length_s[long_rows]
        first, end = np.searchsorted(starts_s, [start_s, start_s + length_s])
        if len(totals := long_rows[end > first]):
            context.count_repair(_TOTALS_REPAIR, len(totals))
            block = _select_rows(block, np.delete(np.arange(len(block.time_s)), totals))
    spacing_s = np.diff(block.time_s)
    if len(spacing_s) and spacing_s.min() <= 0:
        if spacing_s.min() < 0:
            context.add_note("The rows were put in order of time.")
            block = _select_rows(block, np.argsort(block.time_s, kind="stable"))
        block = _merge_duplicates(block, context)
        spacing_s = np.diff(block.time_s)
    if len(totals := _find_off_grid_totals(block, spacing_s)):
        context.count_repair(_TOTALS_REPAIR, len(totals))
        block = _select_rows(block, np.delete(np.arange(len(block.time_s)), totals))
        spacing_s = np.diff(block.time_s)
    if len(spacing_s) > 1 and spacing_s.max() > 366 * DAY_S:
        # A few timestamps over a year from the rest come from a clock that was not yet set.
        cluster = np.append(0, np.cumsum(spacing_s > 366 * DAY_S))
        sizes = np.bincount(cluster)
        is_outlier = (sizes <= np.clip(sizes.max() // 100, 1, 1000)) & (sizes < sizes.max())
        context.count_repair(
            "rows dated over a year from all others were dropped", sizes[is_outlier].sum()
        )
        block = _select_rows(block, ~is_outlier[cluster])
        spacing_s = np.diff(block.time_s)
    return block, spacing_s


def _select_rows(block: Block, rows: Ints | Mask) -> Block:
    return replace(
        block,
        time_s=block.time_s[rows],
        length_s=None if block.length_s is None else block.length_s[rows],
        channels=[replace(channel, values=channel.values[rows]) for channel in block.channels],
    )


def _merge_duplicates(block: Block, context: ReadContext) -> Block:
    """Keep the last of the rows with one time; sum or average those within one second."""
    is_duplicate = np.diff(block.time_s) == 0
    if not is_duplicate.any():
        return block
    if is_duplicate.all() and len(is_duplicate) > 1:
        raise context.make_error(
            "every row has the same time: the meter's clock is stuck, so set it"
        )
    first_rows = np.flatnonzero(np.append(True, ~is_duplicate))
    steps_s = np.diff(block.time_s[first_rows])
    is_subsecond = block.is_rounded and len(steps_s) and np.median(steps_s) <= 1
    channels = []
    for channel in block.channels:
        values = channel.values
        is_known = ~np.isnan(values)
        if is_subsecond and not channel.counter and not block.hold_s:
            counts = np.add.reduceat(is_known.astype(np.int64), first_rows)
            divisors = np.minimum(counts, 1) if channel.unit.is_energy else counts
            merged = np.add.reduceat(np.where(is_known, values, 0), first_rows) / np.where(
                counts, divisors, np.nan
            )
        else:
            last_rows = np.maximum.reduceat(
                np.where(is_known, np.arange(len(values)), -1), first_rows
            )
            merged = np.where(last_rows < 0, np.nan, values[last_rows])
            low, high = np.fmin.reduceat(values, first_rows), np.fmax.reduceat(values, first_rows)
            is_total = (high > low) & (channel.unit.is_energy and not channel.counter)
            is_total &= _find_period_totals(block.time_s[first_rows], low, high)
            context.count_repair(_TOTALS_REPAIR, is_total.sum())
            merged = np.where(is_total, low, merged)
            conflict_count = int(((high > low) & ~is_total).sum())
            if conflict_count > max(len(first_rows) // 5, 1) and not block.hold_s:
                raise context.make_error(
                    f"{conflict_count:,} times each have several different readings: the file "
                    "mixes meters or registers, or its times have lost their minutes or seconds"
                )
            context.count_repair(
                "times had two different readings, of which the later was kept", conflict_count
            )
        channels.append(replace(channel, values=merged))
    context.count_repair("rows with the time of another were merged into it", is_duplicate.sum())
    return replace(_select_rows(block, first_rows), channels=channels)


def _find_off_grid_totals(block: Block, spacing_s: Ints) -> Ints:
    """Return the rows, such as one at 23:59, that lie between the intervals and total them."""
    channel = block.channels[0]
    step_s = int(np.median(spacing_s[:1000])) if len(spacing_s) else 0
    if channel.counter or not channel.unit.is_energy or step_s < 300 or spacing_s.min() == step_s:
        return np.array([], np.int64)
    on_grid = np.where(block.time_s % 300 == 0, channel.values, 0)
    return np.flatnonzero(_find_period_totals(block.time_s, on_grid, channel.values))


def _find_period_totals(time_s: Ints, low: Floats, high: Floats) -> Mask:
    """Mark where ``high`` sums ``low`` over the hour or day that starts or ends at that time."""
    is_total, rows = np.zeros(len(low), bool), np.flatnonzero(high > low)
    before = np.append(0, np.nancumsum(low))
    for period_s in (HOUR_S, 23 * HOUR_S, DAY_S, 25 * HOUR_S):
        for offset_s in (0, 1 - period_s):
            start_s = time_s[rows] + offset_s
            first, end = np.searchsorted(time_s, [start_s, start_s + period_s])
            is_total[rows] |= np.isclose(before[end] - before[first], high[rows], rtol=0.01)
    # A revised reading may equal such a sum by chance, but most of them do not.
    return is_total if 2 * is_total.sum() > len(rows) else np.zeros(len(low), bool)
