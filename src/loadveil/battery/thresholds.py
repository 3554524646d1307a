"""The cheapest operation of a battery on a known load, as thresholds of stored energy.

This solves the battery's linear programme in one backward pass. The value of stored energy is
concave in the level, so it is kept as slices sorted by marginal value. Merging in a step's cost
curve, and trimming both ends to the capacity, gives the value one step earlier. Where export pays
more than import costs, or a price is negative, the curve's lower convex hull is used: a battery
reaches that by alternating between charging and discharging.
"""

import math

import numpy as np

from loadveil.battery.plant import (
    Plant,
    apply_losses,
    compute_cost,
    compute_meter_range,
    grant,
    limit_import,
    remove_losses,
    restrict_plant,
)
from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats, Ints
from loadveil.trace import Watts

type Steps = tuple[Watts, Watts, Watts, Floats, Floats, Watts]
"""The net load, its pass-through part, that part rounded up, both prices, and the import limit."""

RULE_SIZE = 6
FROM_GRID, FROM_SURPLUS, KEEP, EXPORT_ABOVE, CYCLES, IMPORT_LIMIT = range(RULE_SIZE)
"""Charge from the grid, or from a surplus, up to this many kWh; serve the load, or export, down to
this many; whether buying in order to export at once pays; and the import limit in W."""

_KWH, _COST, _POWER = range(3)
_TIE_TOLERANCE = 1e-10
_MIN_CYCLE_COST = 1e-8  # per kWh, so that a lossless battery does not cycle for nothing


@subroutine
def _build_hull(hull: Floats, rated: Plant, steps: Steps, i: int, wear: float) -> int:
    """Fill ``hull`` with the vertices of step i's cost by stored kWh, and return their count."""
    net_w, own_w = steps[0][i], steps[0][i] - steps[1][i]
    plant = restrict_plant(limit_import(rated, steps[5][i]), steps[2][i])
    lowest_w = compute_meter_range(plant, plant.capacity_kwh, own_w)[0] - own_w
    highest_w = compute_meter_range(plant, 0.0, own_w)[1] - own_w
    balance_w, count = min(max(-net_w, lowest_w), highest_w), 0
    for charge_w in (lowest_w, min(balance_w, 0.0), max(balance_w, 0.0), highest_w):
        kwh = apply_losses(plant, charge_w * plant.kwh_per_w)
        cost = compute_cost(net_w + charge_w, steps[3][i], steps[4][i])
        cost = (cost + (wear + _MIN_CYCLE_COST) * max(-charge_w, 0.0)) * plant.kwh_per_w
        if count and kwh <= hull[count - 1, _KWH] + 1e-15:
            continue
        hull[count, _KWH], hull[count, _COST], hull[count, _POWER] = kwh, cost, charge_w
        while count > 1 and _get_slope(hull, count - 1) < _get_slope(hull, count - 2) - 1e-9:
            count -= 1
            hull[count, _KWH], hull[count, _COST], hull[count, _POWER] = kwh, cost, charge_w
        count += 1
    return count


@subroutine
def _get_slope(hull: Floats, k: int) -> float:
    slope: float = (hull[k + 1, _COST] - hull[k, _COST]) / (hull[k + 1, _KWH] - hull[k, _KWH])
    return slope


@kernel
def _solve_backward(plant: Plant, steps: Steps, wear: float, prices: Floats) -> Floats:
    """Return the kWh after each step that are worth more than each of its ``prices``.

    A price of NaN stands for the slope of that segment of the step's hull.
    """
    thresholds, hull = np.zeros(prices.shape), np.empty((4, 3))
    slices = np.empty((3 * len(prices) + 1, 2))  # marginal value (descending), and kWh
    slices[0, 0], slices[0, 1], count = 0.0, plant.capacity_kwh, 1
    for i in range(len(prices) - 1, -1, -1):
        if math.isnan(steps[0][i]):
            continue
        segments = _build_hull(hull, plant, steps, i, wear) - 1
        for j in range(prices.shape[1]):
            price = prices[i, j]
            if math.isnan(price) and j < segments:
                price = _get_slope(hull, j) + _TIE_TOLERANCE
            for k in range(count):
                thresholds[i, j] += slices[k, 1] * (slices[k, 0] > price)
        for j in range(segments):
            kwh = hull[j + 1, _KWH] - hull[j, _KWH]
            count = _insert_slice(slices, count, _get_slope(hull, j), kwh)
        count = _trim_slices(slices, count, hull[segments, _KWH], plant.capacity_kwh)
    return thresholds


def operate_optimally(plant: Plant, steps: Steps, wear: float) -> Floats:
    """Return each step's mean import, export and discharge in W, and the kWh stored after it."""
    thresholds = _solve_backward(plant, steps, wear, np.full((len(steps[0]), 3), np.nan))
    return _operate_forward(plant, steps, wear, thresholds)


@kernel
def _operate_forward(plant: Plant, steps: Steps, wear: float, thresholds: Floats) -> Floats:
    net_w = steps[0]
    flows, hull, stored_kwh = np.full((4, len(net_w)), np.nan), np.empty((4, 3)), 0.0
    for i in range(len(net_w)):
        if not math.isnan(net_w[i]):
            segments, k, share = _build_hull(hull, plant, steps, i, wear) - 1, 0, 0.0
            for j in range(segments):
                missing_kwh = max(thresholds[i, j] - stored_kwh - hull[j, _KWH], 0.0)
                size_kwh = hull[j + 1, _KWH] - hull[j, _KWH]
                if missing_kwh < size_kwh:
                    share = missing_kwh / size_kwh
                    break
                k = j + 1
            flows[0, i] = flows[1, i] = flows[2, i] = 0.0
            for vertex, weight in ((k, 1 - share), (min(k + 1, segments), share)):
                charge_w = hull[vertex, _POWER]
                flows[0, i] += weight * max(net_w[i] + charge_w, 0.0)
                flows[1, i] += weight * max(-net_w[i] - charge_w, 0.0)
                flows[2, i] += weight * max(-charge_w, 0.0)
                stored_kwh += weight * hull[vertex, _KWH]
        flows[3, i] = stored_kwh = min(max(stored_kwh, 0.0), plant.capacity_kwh)
    return flows


def compute_least_cost(
    plant: Plant, net_w: Watts, buy: Floats, sell: Floats, limits_w: Watts, wear: float
) -> float:
    """Return the least cost of energy and wear on a known load."""
    zeros = np.zeros(len(net_w))
    flows_w = operate_optimally(plant, (net_w, zeros, zeros, buy, sell, limits_w), wear)
    return float((flows_w[0] * buy - flows_w[1] * sell + flows_w[2] * wear).sum() * plant.kwh_per_w)


def plan_thresholds(
    plant: Plant, loads_w: Watts, buy: Floats, sell: Floats, limits_w: Watts, wear: float
) -> Floats:
    """Return the thresholds for ``follow_thresholds``, for each row of ``loads_w``."""
    bought_kwh, delivered_kwh = remove_losses(plant, 1.0), -remove_losses(plant, -1.0)
    serve, export = ((price - wear - _MIN_CYCLE_COST) * delivered_kwh for price in (buy, sell))
    prices = np.column_stack([buy * bought_kwh, sell * bought_kwh, serve, export])
    cycles = (export > buy * bought_kwh) & (plant.export_limit_w > 0)
    prices += _TIE_TOLERANCE * np.array([1, -1, 1, -1])
    zeros, plans = np.zeros(len(buy)), np.empty((*loads_w.shape, RULE_SIZE))
    for plan, net_w in zip(plans, loads_w, strict=True):
        steps = net_w, zeros, zeros, buy, sell, limits_w
        plan[:, :CYCLES] = _solve_backward(plant, steps, wear, prices)
    plans[..., CYCLES], plans[..., IMPORT_LIMIT] = cycles, limits_w
    return plans


@subroutine
def _insert_slice(slices: Floats, count: int, value: float, kwh: float) -> int:
    if kwh <= 0:
        return count
    position = 0
    while position < count and slices[position, 0] > value + _TIE_TOLERANCE:
        position += 1
    if position < count and slices[position, 0] > value - _TIE_TOLERANCE:
        slices[position, 1] += kwh
        return count
    for k in range(count, position, -1):
        slices[k, 0], slices[k, 1] = slices[k - 1, 0], slices[k - 1, 1]
    slices[position, 0], slices[position, 1] = value, kwh
    return count + 1


@subroutine
def _trim_slices(slices: Floats, count: int, skip_kwh: float, keep_kwh: float) -> int:
    kept = 0
    for k in range(count):
        skipped_kwh = min(slices[k, 1], skip_kwh)
        kwh = min(slices[k, 1] - skipped_kwh, keep_kwh)
        skip_kwh -= skipped_kwh
        keep_kwh -= kwh
        if kwh > 0:
            slices[kept, 0], slices[kept, 1] = slices[k, 0], kwh
            kept += 1
    return kept


@kernel
def follow_thresholds(
    plant: Plant,
    stored_kwh: float,
    net_w: Watts,
    thresholds: Floats,
    row: Ints,
    pass_through_w: float,
) -> tuple[Watts, float]:
    """Return the targets that obey ``thresholds[row[i]]`` at reading i, and the final level."""
    target_w = np.zeros(len(net_w))
    for i in range(len(net_w)):
        if math.isnan(net_w[i]):
            continue
        rule = thresholds[row[i]]
        surplus_w = remove_losses(plant, rule[FROM_SURPLUS] - stored_kwh) / plant.kwh_per_w
        grid_w = remove_losses(plant, rule[FROM_GRID] - stored_kwh) / plant.kwh_per_w
        serve_w = remove_losses(plant, min(rule[KEEP] - stored_kwh, 0.0)) / plant.kwh_per_w
        export_w = remove_losses(plant, min(rule[EXPORT_ABOVE] - stored_kwh, 0.0)) / plant.kwh_per_w
        charge_w = max(grid_w, min(surplus_w, -net_w[i]))
        if rule[CYCLES] and plant.export_limit_w:
            full_w = min(plant.discharge_w, net_w[i] + plant.export_limit_w)
            is_full = stored_kwh > 0.99 * plant.capacity_kwh
            charge_w = export_w if is_full or export_w < -0.75 * full_w else plant.charge_w
        elif charge_w <= 0 or (export_w < 0 and plant.export_limit_w):
            charge_w = min(max(serve_w, -max(net_w[i], 0.0)), export_w)
        level_w = min(net_w[i] + charge_w, max(rule[IMPORT_LIMIT] - pass_through_w, net_w[i]))
        target_w[i], stored_kwh = grant(plant, stored_kwh, net_w[i], level_w)
    return target_w, stored_kwh
