"""The RL-BLH paper's measure of saving."""

import numpy as np

from loadveil.billing import select_shared_intervals
from loadveil.grid import DAY_S
from loadveil.metrics import intervals
from loadveil.metrics.intervals import Estimate
from loadveil.tariff import Tariff
from loadveil.trace import Trace


def saving_ratio(raw: Trace, protected: Trace, tariff: Tariff) -> Estimate:
    """Return the mean of each complete day's saving on energy (Koo et al. 2017, eq. 22, SR).

    A cheap day has the same weight as an expensive one, so this does not predict a real bill.
    """
    raw, protected = select_shared_intervals(raw, protected)
    costs = tariff.compute_cost_w(raw), tariff.compute_cost_w(protected)
    without, with_, readings = intervals.sum_by_group(raw.grid.day, *costs, raw.present)
    counted = (readings * raw.step_s >= 0.75 * DAY_S) & (without > 0)
    return intervals.estimate_mean(np.flatnonzero(counted), 1 - with_[counted] / without[counted])
