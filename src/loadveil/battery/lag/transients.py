"""Add an inverter's lag to a simulated meter, by formula, as the live loop would leave it.

After each change of load the battery keeps its old power for ``lag_s``, and then ramps. Readings
that are minutes apart hide most such changes, so they understate the effect.
"""

from dataclasses import replace

import numpy as np

from loadveil.battery.lag.export_mask import DITHER_W, ExportMask
from loadveil.battery.options import HomeOptions
from loadveil.grid import DAY_S, Floats, Grid
from loadveil.trace import Trace, Watts

_INTERVAL_S = 900
_UNTRIMMED_S = 30  # a change this late in an interval cannot be compensated


def compute_transient_ws(start_w: Watts, end_w: Watts, lag_s: float, ramp: float) -> Floats:
    """Return the extra import in W s of a meter that goes from ``start_w`` to ``end_w``."""
    excess_w = np.maximum(start_w, 0.0) - np.maximum(end_w, 0.0)
    return np.asarray(np.where(excess_w > 0, excess_w * lag_s + excess_w**2 / (2 * ramp), 0.0))


def add_lag(meter: Trace, load_w: Watts, options: HomeOptions, rng: np.random.Generator) -> Trace:
    """Return ``meter`` with each interval's extra import and export spread over its readings."""
    grid, net_w = meter.grid, meter.net_w
    interval_s = max(_INTERVAL_S, grid.step_s)
    intervals = grid.with_step(interval_s)
    index = (grid.epoch_s - intervals.start_s) // interval_s

    def average(values: Floats) -> Floats:
        return np.bincount(index, np.nan_to_num(values), intervals.count) * grid.step_s / interval_s

    start_w = np.r_[net_w[0], net_w[:-1] + np.diff(load_w)]
    is_late = rng.random(grid.count) < _UNTRIMMED_S / interval_s
    flows_w = [meter.mains, meter.mains * 0 if meter.export is None else meter.export]
    planned_w, lags_w = [average(flow_w) for flow_w in flows_w], []
    for sign in (1, -1):
        transient_ws = compute_transient_ws(
            sign * start_w, sign * net_w, options.lag_s or 0.0, options.ramp_w_per_s
        )
        lags_w.append([average(transient_ws * part / grid.step_s) for part in (~is_late, is_late)])
    is_importing = planned_w[1] == 0
    masks_w = _draw_masks_w(intervals, np.sum(lags_w[1], axis=0) * is_importing, rng)
    floors_w = masks_w[0] * is_importing, masks_w[1] * options.export_mask
    for side, (early_w, late_w) in enumerate(lags_w):
        dithered_w = planned_w[side] + rng.uniform(-1, 1, intervals.count) * DITHER_W
        target_w = np.where(planned_w[side] > 0, dithered_w, floors_w[side])
        extra_w = np.maximum(target_w, early_w) + late_w - planned_w[side]
        flows_w[side] = np.maximum(flows_w[side] + extra_w[index], 0.0)
    return replace(meter, mains=_balance_import_w(meter, *flows_w), export=flows_w[1])


def _draw_masks_w(intervals: Grid, lag_w: Watts, rng: np.random.Generator) -> Watts:
    """Return a row of import floors and a row of export targets, given the lag's export."""
    mask, day = ExportMask(intervals.step_s, rng), intervals.day - intervals.day[0]
    column = intervals.second_of_day // intervals.step_s
    table_w = np.zeros((day.max() + 1, -(-DAY_S // intervals.step_s)))
    table_w[day, column] = lag_w
    masks_w = np.empty((2, *table_w.shape))
    for number, row_w in enumerate(table_w):
        masks_w[:, number] = mask.draw_import_floors_w(), mask.draw_targets_w()
        mask.record_export(number, slice(None), row_w)
    return np.asarray(masks_w[:, day, column])


def _balance_import_w(meter: Trace, import_w: Watts, export_w: Watts) -> Watts:
    """The battery absorbs the extra flows, so scale all import to keep the net energy."""
    missing_w = np.nansum(meter.net_w - import_w + export_w)
    return np.asarray(import_w * max(1 + missing_w / max(np.nansum(import_w), 1.0), 0.0))
