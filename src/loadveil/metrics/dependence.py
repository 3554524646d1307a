"""How closely a meter follows the load: the privacy figures of Koo et al. 2017, section VII-A.

Both compare whole days at the paper's one-minute step, or the coarser trace's step if longer.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.grid import Floats, Ints
from loadveil.metrics import intervals
from loadveil.metrics.days import DayTable, round_to_hour_divisor
from loadveil.metrics.intervals import Estimate
from loadveil.trace import Trace, Watts

MIN_DAYS = 10
"""For mutual information. Its jackknife leaves out as many blocks of days."""
_FLAT_W = 1e-6


@dataclass(frozen=True)
class MutualInformation:
    """Equation 20 as ``measured``, and with the meter's days ``shuffled``, which is pure bias.

    ``excess`` is their difference. On a year of data the bias can exceed it many times.
    """

    measured: float
    shuffled: float
    excess: Estimate
    bins: int

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"excess": self.excess.summary()}


def correlation(raw: Trace, protected: Trace) -> Estimate:
    """The mean of each day's Pearson coefficient (eq. 21, CC). A flat meter scores 0."""
    load_w, meter_w = (
        days - np.nanmean(days, axis=1)[:, None] for days in _align_days(raw, protected)
    )
    load_size, meter_size = (np.sqrt(np.nansum(days**2, axis=1)) for days in (load_w, meter_w))
    sizes = np.where(meter_size > _FLAT_W, load_size * meter_size, np.inf)
    varies = load_size > _FLAT_W
    coefficients = np.nansum(load_w * meter_w, axis=1)[varies] / sizes[varies]
    return intervals.estimate_mean(np.flatnonzero(varies), coefficients)


def mutual_information(raw: Trace, protected: Trace, bins: int = 4) -> MutualInformation:
    """Return the share of two successive loads' entropy that two meter readings remove (eq. 20).

    The paper gives no bins. Here each trace is cut into ``bins`` equally filled ones, so that its
    scale does not matter. Undefined with fewer than ``MIN_DAYS`` days.
    """
    load, meter = (_encode_pairs(days, bins) for days in _align_days(raw, protected))
    if len(load) < MIN_DAYS:
        return MutualInformation(math.nan, math.nan, Estimate(math.nan), bins)
    block = np.arange(len(load)) * MIN_DAYS // len(load)
    order = np.random.default_rng(0).permutation(len(load))
    other_day = np.empty_like(order)
    other_day[order] = np.roll(order, 1)  # no day meets itself
    measured, shuffled = (
        _compute_jackknife(load, days, block, bins**2) for days in (meter, meter[other_day])
    )
    excess, *left_out = (measured - shuffled).tolist()
    margin = intervals.compute_t_quantile(MIN_DAYS - 1, 0.025) * math.sqrt(
        (MIN_DAYS - 1) * np.var(left_out)
    )
    estimate = Estimate(excess, excess - margin, excess + margin)
    return MutualInformation(float(measured[0]), float(shuffled[0]), estimate, bins)


def _align_days(raw: Trace, protected: Trace) -> tuple[Watts, Watts]:
    slots = raw.grid.with_step(round_to_hour_divisor(max(raw.step_s, protected.step_s, 60)))
    load_w, meter_w = (DayTable.from_trace(trace, slots).watts for trace in (raw, protected))
    gaps = np.isnan(load_w + meter_w)
    load_w[gaps] = meter_w[gaps] = np.nan
    complete = DayTable(0, load_w).is_complete
    return load_w[complete], meter_w[complete]


def _encode_pairs(days_w: Watts, bins: int) -> Ints:
    """The bins of each reading and the next as one number, and -1 at a gap."""
    rest_w, code = np.sort(days_w[~np.isnan(days_w)]), np.zeros(days_w.shape, dtype=np.int64)
    for bins_left in range(bins, 1, -1):  # a much repeated value must not use up several bins
        if rest_w.size:
            edge_w = rest_w[(len(rest_w) - 1) // bins_left]
            code += days_w > edge_w
            rest_w = rest_w[np.searchsorted(rest_w, edge_w, side="right") :]
    return np.where(np.isnan(days_w[:, 1:] + days_w[:, :-1]), -1, code[:, :-1] * bins + code[:, 1:])


def _compute_jackknife(load: Ints, meter: Ints, block: Ints, codes: int) -> Floats:
    """Equation 20 on all days, and then without each block of them."""
    slots = load.shape[1]
    cell = (np.arange(slots) * codes + load) * codes + meter
    known = (load >= 0) & (meter >= 0)
    count_range = np.arange(len(load) + 1)
    n_log_n = count_range * np.log(np.maximum(count_range, 1))

    def count_joint(days: Any) -> Ints:
        found = np.bincount(cell[days][known[days]], minlength=slots * codes**2)
        return found.reshape(slots, codes, codes)

    def compute_share(joint: Ints) -> float:
        loads, meters = joint.sum(axis=2), joint.sum(axis=1)
        entropy = n_log_n[loads.sum(axis=1)] - n_log_n[loads].sum(axis=1)
        conditional = n_log_n[meters].sum(axis=1) - n_log_n[joint].sum(axis=(1, 2))
        is_uncertain = entropy > 1e-9
        return (
            float(np.mean(1 - conditional[is_uncertain] / entropy[is_uncertain]))
            if is_uncertain.any()
            else math.nan
        )

    in_all = count_joint(slice(None))
    parts = (in_all - count_joint(block == held_out) for held_out in range(MIN_DAYS))
    return np.array([compute_share(in_all), *map(compute_share, parts)])
