"""The meter levels that Veil may choose in one slot, with their costs and effects on the battery.

An action is an apparent load: the meter shows that minus the solar output. The sunshine is public,
so following it reveals nothing. The first action holds the meter at zero instead.
Stored energy is a grid of ``CELLS`` points.
"""

import math
from typing import NamedTuple

import numpy as np

from loadveil.battery.plant import (
    Plant,
    apply_losses,
    compute_cost,
    compute_meter_range,
    remove_losses,
)
from loadveil.battery.veil.load_model import BIN_WEIGHTS, HIGHEST, MEAN, PLANNED, VARIANCE
from loadveil.battery.veil.rows import CELLS, Float32s, Row, load_row, store_row
from loadveil.compiling import subroutine
from loadveil.grid import Floats

MAX_ACTIONS = 20
CELL_INDICES = np.arange(CELLS, dtype=np.float32)
_BIN_COUNT = len(BIN_WEIGHTS)

_SPIKE_SHARE = 0.2  # of an overload's cost, for a brief one, which cover pulses disguise
_IMPORT_LEVEL_COUNT = 12
_EXPORT_SHARES = np.array([1.0, 0.94, 0.8, 0.55, 0.3, 0.12])


class Slot(NamedTuple):
    """What is public about one slot. Prices are per kWh, and the others' costs per event."""

    buy: float
    sell: float
    wear: float
    solar_w: float
    pass_through_w: float
    load_excess: float  # the share by which the load is expected to exceed the routine
    usual_w: float  # the home's mean load, which sets the lowest level
    empty_cost: float
    full_cost: float
    overload_cost: float


class Actions(NamedTuple):
    """Work arrays, by action."""

    levels_w: Floats
    slot_costs: Floats  # the expected cost within the slot
    shifts: Floats  # by load bin and action: the change of stored energy, in cells
    costs: Float32s  # by action and cell: the expected cost from now on
    padded: Float32s


def allocate_actions() -> Actions:
    return Actions(
        np.zeros(MAX_ACTIONS),
        np.zeros(MAX_ACTIONS),
        np.zeros((_BIN_COUNT, MAX_ACTIONS)),
        np.zeros((MAX_ACTIONS, CELLS), np.float32),
        np.zeros(3 * CELLS, np.float32),
    )


@subroutine(forceinline=True, fastmath=True)
def get_offset_w(slot: Slot, bins: Floats, k: int) -> float:
    """Return what turns the routine's load in bin ``k`` into the net load that is expected."""
    offset_w: float = slot.load_excess * abs(bins[k, MEAN]) - slot.solar_w
    return offset_w


@subroutine
def _list_levels(levels_w: Floats, plant: Plant, slot: Slot, lowest_load_w: float) -> int:
    """Fill ``levels_w``, and return the level count."""
    low_w = 100 * math.floor(lowest_load_w / 100)
    most_in_w = min(plant.charge_w, plant.capacity_kwh / plant.kwh_per_w)
    top_w = max(min(most_in_w + max(low_w, 0.0), plant.grid_limit_w + slot.solar_w), 1.0)
    step = min(0.3 * slot.usual_w / top_w, 1 / 8) ** (1 / (_IMPORT_LEVEL_COUNT - 1))
    # Without a known solar output, the load itself may be negative.
    bottom_w = min(low_w, -min(plant.export_limit_w - slot.solar_w, plant.discharge_w))
    levels_w[0], count, apparent_w = 0.0, 1, top_w
    for _ in range(_IMPORT_LEVEL_COUNT):
        if apparent_w > low_w - plant.discharge_w:
            levels_w[count], count = math.floor(apparent_w) - slot.solar_w, count + 1
        apparent_w *= step
    if slot.solar_w > 0 and bottom_w <= 0 and plant.export_limit_w > slot.solar_w:
        levels_w[count], count = -slot.solar_w, count + 1
    for share in _EXPORT_SHARES:
        if bottom_w < 0:
            levels_w[count], count = math.ceil(share * bottom_w) - slot.solar_w, count + 1
    return count


@subroutine(fastmath=True)
def describe_actions(actions: Actions, plant: Plant, slot: Slot, bins: Floats) -> int:
    """Fill the levels, slot costs and shifts of ``actions``, and return the action count."""
    levels_w, slot_costs, shifts = actions.levels_w, actions.slot_costs, actions.shifts
    lowest_load_w = bins[0, MEAN] + get_offset_w(slot, bins, 0) + slot.solar_w
    count = _list_levels(levels_w, plant, slot, lowest_load_w)
    cells_per_w = plant.kwh_per_w * (CELLS - 1) / plant.capacity_kwh
    unbounded, scale = Plant(1e12, *plant[1:]), 1 + slot.load_excess
    for a in range(MAX_ACTIONS):
        slot_costs[a] = 0.0
    for k in range(_BIN_COUNT):
        offset_w = get_offset_w(slot, bins, k)
        net_w, weight = bins[k, MEAN] + offset_w, BIN_WEIGHTS[k]
        variance, planned_w = 0.5 * scale * bins[k, VARIANCE], scale * bins[k, PLANNED]
        lowest_w, highest_w = compute_meter_range(unbounded, 5e11, net_w)
        peak_w = compute_meter_range(unbounded, 5e11, bins[k, HIGHEST] + offset_w)[0]
        for a in range(MAX_ACTIONS):
            level_w = levels_w[a]
            meter_w = min(max(level_w, lowest_w), highest_w)
            charge_w = meter_w - net_w
            # Variation within the slot makes the battery both charge and discharge.
            discharge_w = (math.sqrt(charge_w * charge_w + variance) - charge_w) / 2
            money = compute_cost(meter_w + slot.pass_through_w, slot.buy, slot.sell)
            cost = (money + slot.wear * discharge_w) * plant.kwh_per_w
            severity = _SPIKE_SHARE if peak_w > level_w + 1 else 0.0
            severity = 1.0 if abs(meter_w - level_w) > 1 else severity
            slot_costs[a] += weight * (cost + slot.overload_cost * severity)
            stored_w = apply_losses(plant, charge_w + discharge_w)
            stored_w += apply_losses(plant, -discharge_w)
            stored_w -= planned_w if meter_w == level_w else 0.0
            shifts[k, a] = min(max(stored_w * cells_per_w, -CELLS), CELLS - 1e-6)
    return count


@subroutine(forceinline=True, fastmath=True)
def split_shift(shift: float, weight: float) -> tuple[int, float, float]:
    """Return the offset into a padded row, and the weights of that offset and of the next."""
    offset = int(CELLS + shift)
    upper = weight * (CELLS + shift - offset)
    return offset, weight - upper, upper


@subroutine(forceinline=True, fastmath=True)
def _compute_costs(meter_kwh: Row, slot: Slot) -> Row:
    """``compute_cost`` for a row."""
    return slot.buy * meter_kwh + (slot.sell - slot.buy) * np.fmin(meter_kwh, 0)


@subroutine(fastmath=True)
def evaluate_actions(
    actions: Actions, count: int, plant: Plant, slot: Slot, values: Float32s
) -> None:
    """Fill ``actions.costs``, given the cost from the next slot on for each cell."""
    levels_w, slot_costs, shifts, costs, padded = actions
    store_row(padded, CELLS, load_row(values, 0))
    cell_kwh = plant.capacity_kwh / (CELLS - 1)
    missing_kwh = (CELLS - load_row(CELL_INDICES, 0)) * -remove_losses(plant, -cell_kwh)
    excess_kwh = (1 + load_row(CELL_INDICES, 0)) * remove_losses(plant, cell_kwh)
    empty_cost, full_cost = values[0] + slot.empty_cost, values[CELLS - 1] + slot.full_cost
    for a in range(count):
        # Beyond either end, the meter takes the energy that is missing or does not fit.
        meter_kwh = (levels_w[a] + slot.pass_through_w) * plant.kwh_per_w
        money = compute_cost(meter_kwh, slot.buy, slot.sell)
        below = _compute_costs(meter_kwh + missing_kwh, slot) - money - slot.wear * missing_kwh
        store_row(padded, 0, empty_cost - np.fmin(0 - below, 0))
        above = _compute_costs(meter_kwh - excess_kwh, slot) - money
        store_row(padded, 2 * CELLS, full_cost + above)
        total = 0 * above + slot_costs[a]
        for k in range(_BIN_COUNT):
            offset, lower, upper = split_shift(shifts[k, a], BIN_WEIGHTS[k])
            total += lower * load_row(padded, offset) + upper * load_row(padded, offset + 1)
        store_row(costs, a, total)


@subroutine(forceinline=True)
def compute_minimum(costs: Float32s, count: int) -> Row:
    """Return each cell's least cost over the first ``count`` actions."""
    least = load_row(costs, 0)
    for a in range(1, count):
        least = np.fmin(least, load_row(costs, a))
    return least
