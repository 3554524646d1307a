"""The search for a decoy: inactive states, at most one per appliance, that add up to a power.

Desai et al. (2022, section 4.3) list every combination, which is exponential in the appliances.
A subset-sum table gives the same answer in appliances x states x watts steps.
"""

import numpy as np
from numpy.typing import NDArray

from loadveil.appliances import States
from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats, Ints

type _Costs = NDArray[np.float32]
_MAX_SUMS = 2**16  # whole watts up to 65 kW of appliances, and coarser steps beyond


def find_closest_combinations(active: States, power_w: Floats) -> States:
    """For each row of ``active``, the inactive states closest in power, then fewest in number.

    ``active`` has a column for each appliance. ``power_w[appliance, state]`` is what the state
    adds to off, and NaN past the last state. Powers are compared in whole watts. Switching
    everything off counts as a combination.
    """
    one_each = np.ones((1, *power_w.shape))
    nowhere = np.full(len(active), -1.0)
    return find_likeliest_combinations(
        active, power_w, nowhere, one_each, np.zeros(len(active), int)
    )


def find_likeliest_combinations(
    active: States, power_w: Floats, slack_w: Floats, surprise: Floats, period: Ints
) -> States:
    """Find the closest combinations, but within ``slack_w`` a likelier combination is preferred.

    A combination costs the sum of its ``surprise[period, appliance, state]``, plus the share of
    the slack that it uses. Where none is within the slack, the closest is returned.
    """
    if active.size == 0:
        return np.zeros_like(active)
    unit_w = max(1.0, float(np.nanmax(power_w, axis=1).sum()) / _MAX_SUMS)
    power = np.where(np.isnan(power_w), -1, np.rint(np.maximum(power_w, 0) / unit_w))
    # Rows with the same states and period become neighbours, and share one table.
    order = np.lexsort((period, *active.T))
    decoys = np.empty_like(active)
    decoys[order] = _search_rows(
        np.ascontiguousarray(active[order]),
        power.astype(np.int64),
        slack_w[order] / unit_w,
        surprise.astype(np.float32),
        period[order].astype(np.int64),
    )
    return decoys


@kernel
def _search_rows(
    active: States, power: Ints, slack: Floats, surprise: _Costs, period: Ints
) -> States:
    rows, appliances = active.shape
    maximum = 0
    for appliance in range(appliances):
        maximum += power[appliance].max()
    table = np.empty((appliances + 1, maximum + 1), np.float32)
    decoys = np.zeros((rows, appliances), np.int8)
    limit = 0
    for row in range(rows):
        target, fresh = 0, row == 0 or period[row] != period[row - 1]
        for appliance in range(appliances):
            target += power[appliance, active[row, appliance]]
            fresh = fresh or active[row, appliance] != active[row - 1, appliance]
        costs = surprise[period[row]]
        if fresh:
            limit = min(2 * target, maximum)  # any larger sum is further off than "nothing"
            _fill_table(table, limit + 1, active[row], power, costs)
        total = _find_best_sum(table[appliances], limit, target, slack[row])
        _trace_back(table, total, active[row], power, costs, decoys[row])
    return decoys


@subroutine
def _fill_table(table: _Costs, sums: int, active: States, power: Ints, costs: _Costs) -> None:
    """``table[n, total]`` becomes the least cost of ``total`` from the first ``n`` appliances."""
    table[0, :sums] = np.inf
    table[0, 0] = 0.0
    for appliance in range(len(active)):
        before, after = table[appliance], table[appliance + 1]
        for total in range(sums):
            after[total] = before[total]
        for state in range(1, power.shape[1]):
            added, cost = power[appliance, state], costs[appliance, state]
            if state != active[appliance] and 0 <= added < sums:
                shifted = after[added:sums]
                for total in range(sums - added):
                    shifted[total] = min(shifted[total], before[total] + cost)


@subroutine
def _find_best_sum(cost_of: _Costs, limit: int, target: int, slack: float) -> int:
    best, minimum = -1, np.inf
    for gap in range(target + 1):
        if gap > slack and best >= 0:
            break
        for total in (target - gap, target + gap):
            cost = cost_of[total] + gap / max(slack, 1.0) if total <= limit else np.inf
            if cost < minimum:
                best, minimum = total, cost
    return best


@subroutine
def _trace_back(
    table: _Costs, total: int, active: States, power: Ints, costs: _Costs, decoy: States
) -> None:
    for appliance in range(len(active) - 1, -1, -1):
        before, reached = table[appliance], table[appliance + 1, total]
        if before[total] == reached:
            continue
        for state in range(1, power.shape[1]):
            added = power[appliance, state]
            usable = state != active[appliance] and 0 <= added <= total
            if usable and before[total - added] + costs[appliance, state] == reached:
                decoy[appliance] = state
                total -= added
                break
