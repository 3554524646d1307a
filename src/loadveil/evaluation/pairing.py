"""Check that a protected trace can be the raw one's, before a saving is claimed for it."""

from typing import Literal

import numpy as np

from loadveil.billing import align_traces, select_shared_intervals
from loadveil.grid import HOUR_S, regrid
from loadveil.trace import Trace, Watts

type Mismatch = Literal["swapped", "battery column", "energy missing", "energy added"]
type BatteryColumns = tuple[Watts | None, Watts | None]
"""The ``battery`` columns of the raw and the protected file, each on its trace's grid."""

_MAX_STORED_KWH = 60.0  # more than a home battery holds
_METERING_ERROR_SHARE = 0.01
_MAX_ADDED_SHARE = 0.4  # of the energy metered: losses, and any dump load
_TOLERANCE_W = 50.0


def find_mismatch(raw: Trace, protected: Trace, battery_w: BatteryColumns) -> Mismatch | None:
    """Return the evidence that ``protected`` is not ``raw`` after a defence, if there is any."""
    in_raw_w, in_protected_w = battery_w
    if in_protected_w is not None and _explains_difference(raw, protected, in_protected_w):
        return None
    if in_raw_w is not None and _explains_difference(protected, raw, in_raw_w):
        return "swapped"
    if in_protected_w is not None and in_raw_w is None:
        return "battery column"
    # A release may spread its energy over the raw trace's gaps, so either balance will do.
    shared = _check_balance(*select_shared_intervals(raw, protected))
    return shared if _check_balance(*align_traces(raw, protected)) else None


def _explains_difference(load: Trace, meter: Trace, battery_w: Watts) -> bool:
    """Whether ``load`` equals ``meter`` plus ``battery_w`` in most shared hours."""
    hours = load.grid.with_step(max(load.step_s, meter.step_s, HOUR_S))
    implied_w = regrid(meter.net_w + battery_w, meter.grid, hours)
    error_w = np.abs(regrid(load.net_w, load.grid, hours) - implied_w)
    return bool(np.sum(error_w > _TOLERANCE_W) <= np.sum(error_w <= _TOLERANCE_W) / 3)


def _check_balance(raw: Trace, protected: Trace) -> Mismatch | None:
    """A battery cannot create energy, and loses only some. Releases keep each month's total."""
    grid = raw.grid
    added_w = np.nan_to_num(protected.net_w) - np.nan_to_num(raw.net_w)
    added_kwh = np.r_[0, np.bincount(grid.month - grid.month[0], added_w).cumsum()] * grid.kwh_per_w
    metered_kwh = grid.sum_kwh(np.abs(raw.net_w))
    missing_kwh = np.max(np.maximum.accumulate(added_kwh) - added_kwh)
    if missing_kwh > _MAX_STORED_KWH + _METERING_ERROR_SHARE * metered_kwh:
        return "energy missing"
    is_excessive = added_kwh[-1] > _MAX_STORED_KWH + _MAX_ADDED_SHARE * metered_kwh
    return "energy added" if is_excessive else None
