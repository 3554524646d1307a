"""Execute Veil's plan: one random action per slot, and a jump where the battery cannot hold it.

A load above the inverter's power forces a brief jump, which would reveal each kettle. Cover pulses
add the same jumps at random, sampled from this slot's peaks on other days.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loadveil.battery.controller import make_record_dtype
from loadveil.battery.plant import Plant, compute_meter_range, grant, limit_import, restrict_plant
from loadveil.battery.veil.actions import (
    CELL_INDICES,
    MAX_ACTIONS,
    Actions,
    allocate_actions,
    describe_actions,
    evaluate_actions,
    get_offset_w,
)
from loadveil.battery.veil.belief import (
    advance_belief,
    explain_jump,
    reset_belief,
)
from loadveil.battery.veil.blahut_arimoto import compute_weights, solve_policy
from loadveil.battery.veil.load_model import BIN_WEIGHTS, INFORMATION, MEAN
from loadveil.battery.veil.planner import IMPORT_LIMIT, NAT, Plan, get_slot
from loadveil.battery.veil.replanning import REPLANNING_FIELDS, update_plan
from loadveil.battery.veil.rows import CELLS, Float32s, load_row, store_row, sum_row
from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats
from loadveil.trace import Watts

MEMORY = make_record_dtype(
    *("slot_start_s", "solar_w", "top_w", "planned", "action", "action_count"),
    *("jump_until_s", "jump_until_kwh", "cover_at_s", "cover_w"),
    *("seconds", "nats", "forced_jumps", "cover_pulses"),
    *REPLANNING_FIELDS,
)

_SPIKE_S = 120
_RESERVE = 0.08  # a jump from empty ends at this charge, to limit buying at peak prices
# Days imitated in each slot, on average. Cover is nearly free while the plan is buying anyway.
_COVER_DRAWS, _CHEAP_COVER_DRAWS = 1.25, 4.0
_MAX_COVER_STEP_S = 300  # beyond this a spike lasts so long that imitating it costs too much
_TOLERANCE_W = 1e-6


class Memory(NamedTuple):
    """What Veil keeps from one reading to the next."""

    records: NDArray[np.void]  # one, of dtype MEMORY
    belief: Float32s  # the observer's, by cell
    levels_w: Watts  # this slot's, by action


class SlotBuffers(NamedTuple):
    """What is worked out at a slot's start, and needed only within its first reading."""

    actions: Actions
    start_belief: Float32s  # given the chosen action
    net_w: Watts  # by load bin
    policy: Float32s  # by action and cell
    marginal: Float32s  # by action


def allocate_buffers() -> tuple[Any, ...]:
    """Return ``SlotBuffers`` as plain tuples."""
    start_belief, marginal = (np.zeros(count, np.float32) for count in (CELLS, MAX_ACTIONS))
    policy = np.zeros((MAX_ACTIONS, CELLS), np.float32)
    return (*allocate_actions(),), start_belief, np.zeros(len(BIN_WEIGHTS)), policy, marginal


@subroutine(forceinline=True)
def _interpolate(by_cell: Float32s, share_full: float) -> float:
    position = min(max(share_full, 0.0), 1 - 1e-9) * (CELLS - 1)
    cell = int(position)
    value: float = (cell + 1 - position) * by_cell[cell] + (position - cell) * by_cell[cell + 1]
    return value


@subroutine
def _choose_action(
    memory: Memory, work: SlotBuffers, price: float, share_full: float, draw: float
) -> None:
    """Sample this slot's action, count the information that it leaks, and update the belief."""
    record, actions = memory.records[0], work.actions
    count, chosen = int(record["action_count"]), 0
    policy, marginal = work.policy[:count], work.marginal[:count]
    compute_weights(policy, actions.costs, price)
    solve_policy(policy, marginal, memory.belief)
    for action in range(count):
        probability = _interpolate(policy[action], share_full)
        record["nats"] += probability * math.log(probability / marginal[action] + 1e-30)
        if draw >= 0:
            chosen = action
        draw -= probability
        memory.levels_w[action] = actions.levels_w[action]
    likelihood = load_row(policy, chosen) * (1 / marginal[chosen])
    store_row(work.start_belief, 0, load_row(memory.belief, 0) * likelihood)
    advance_belief(memory.belief, work.start_belief, actions.shifts[:, chosen], actions.padded)
    record["planned"] = record["action"] = chosen


@subroutine
def _begin_slot(
    memory: Memory,
    plan: Plan,
    work: SlotBuffers,
    rated: Plant,
    index: int,
    present: tuple[float, float, float],
    draw: float,
) -> None:
    """``present`` is the stored energy, the solar output and the pass-through load."""
    record, (stored_kwh, solar_w, pass_through_w) = memory.records[0], present
    believed_cell = sum_row(load_row(memory.belief, 0) * load_row(CELL_INDICES, 0))
    believed_kwh = believed_cell * rated.capacity_kwh / (CELLS - 1)
    update_plan(record, plan, work.actions, rated, index, (solar_w, believed_kwh))
    record["top_w"], slot_of_day = plan.outlook[IMPORT_LIMIT, index], index % len(plan.bins)
    plant = limit_import(restrict_plant(rated, pass_through_w), record["top_w"] - pass_through_w)
    bins = plan.bins[slot_of_day]
    slot = get_slot(plan, index, (solar_w, pass_through_w, record["load_excess"]))
    count = describe_actions(work.actions, plant, slot, bins)
    evaluate_actions(work.actions, count, plant, slot, plan.values[index + 1])
    for k in range(len(BIN_WEIGHTS)):
        work.net_w[k] = bins[k, MEAN] + get_offset_w(slot, bins, k)
    record["action_count"], record["solar_w"] = count, solar_w
    record["jump_until_s"] = record["cover_w"] = 0.0
    price = plan.terms[NAT] * plan.profile[slot_of_day, INFORMATION]
    _choose_action(memory, work, price, stored_kwh / plant.capacity_kwh, draw)


@subroutine
def _draw_peak_w(memory: Memory, peaks_w: Watts, rng: np.random.Generator) -> float:
    """Return the highest of a few other days' ``peaks_w`` in this slot."""
    is_buying = memory.levels_w[int(memory.records[0]["planned"])] > 0
    peak_w = 0.0
    for _ in range(int((_CHEAP_COVER_DRAWS if is_buying else _COVER_DRAWS) + rng.random())):
        peak_w = max(peak_w, peaks_w[int(rng.random() * len(peaks_w))])
    return peak_w


@subroutine(forceinline=True)
def _get_level_w(memory: Memory, action: int, solar_w: float, top_w: float) -> float:
    """Follow the sun from the slot's start, but do not turn an export into an import."""
    level_w: float = memory.levels_w[action]
    moved_w: float = level_w + memory.records[0]["solar_w"] - solar_w
    return min(moved_w, top_w if level_w >= 0 else 0.0) if action else 0.0


@subroutine
def _find_jump(
    memory: Memory,
    costs: Float32s,
    allowed_w: tuple[float, float],
    public_w: tuple[float, float],
    near_w: float,
) -> int:
    """Return the action within ``allowed_w`` that is nearest to ``near_w``, or -1 if there is none.

    If ``near_w`` is NaN, return the one with the least of ``costs`` under the observer's belief.
    ``public_w`` is the solar output and the import limit.
    """
    best, best_cost = -1, math.inf
    for action in range(int(memory.records[0]["action_count"])):
        level_w = _get_level_w(memory, action, public_w[0], public_w[1])
        cost = abs(level_w - near_w)
        if math.isnan(near_w):
            cost = sum_row(load_row(memory.belief, 0) * load_row(costs, action))
        if allowed_w[0] <= level_w <= allowed_w[1] and cost < best_cost:
            best, best_cost = action, cost
    return best


@kernel
def execute_plan(
    target_w: Watts,
    buffers: tuple[Any, ...],
    state: tuple[NDArray[np.void], Float32s, Floats],
    arrays: tuple[Floats, Floats, Floats, Floats, Watts, Float32s],
    limits: tuple[float, ...],
    stored_kwh: float,
    readings: tuple[Watts, Watts, float],
    clock: tuple[int, int, int, int],
    rng: np.random.Generator,
) -> float:
    """Fill ``target_w`` for these readings, and return the final stored energy.

    ``state``, ``arrays`` and ``limits`` are a ``Memory``, a ``Plan`` and a ``Plant`` as plain
    tuples, which Numba checks far faster. ``readings`` are the net load, the solar output and the
    pass-through load. ``clock`` is the first reading's instant and the step, then the plan's start
    and slot.
    """
    memory, plan, plant = Memory(*state), Plan(*arrays), restrict_plant(Plant(*limits), readings[2])
    work = SlotBuffers(Actions(*buffers[0]), *buffers[1:])
    (net_w, solar_w, pass_through_w), (start_s, step_s, plan_start_s, slot_s) = readings, clock
    slot_plant = Plant(*(limits[:-1] + (plant.kwh_per_w * slot_s / step_s,)))  # noqa: RUF005
    record, fills_slot = memory.records[0], step_s >= slot_s
    for i in range(len(net_w)):
        if math.isnan(net_w[i]):
            continue
        time_s = start_s + i * step_s
        if not (record["seconds"] and 0 <= time_s - record["slot_start_s"] < slot_s):
            index = (time_s - plan_start_s) // slot_s
            record["slot_start_s"] = plan_start_s + index * slot_s
            present = stored_kwh, solar_w[i], pass_through_w
            _begin_slot(memory, plan, work, slot_plant, index, present, rng.random())
            if step_s <= _MAX_COVER_STEP_S:
                peak_w = _draw_peak_w(memory, plan.peaks_w[:, index % len(plan.bins)], rng)
                record["cover_w"] = max(peak_w - solar_w[i] - plant.discharge_w, 0.0)
                record["cover_at_s"] = time_s + rng.random() * (slot_s - step_s)
        if time_s >= record["jump_until_s"] or stored_kwh >= record["jump_until_kwh"]:
            record["action"] = record["planned"]

        top_w = max(min(plant.grid_limit_w, record["top_w"] - pass_through_w), 0.0)
        level_w = _get_level_w(memory, int(record["action"]), solar_w[i], top_w)
        lowest_w, highest_w = compute_meter_range(plant, stored_kwh, net_w[i])
        is_forced = not lowest_w - _TOLERANCE_W <= level_w <= highest_w + _TOLERANCE_W
        # Beyond the inverter's power or the export limit, more stored energy would not help.
        is_brief = compute_meter_range(plant, np.inf, net_w[i])[0] > level_w + _TOLERANCE_W
        if record["cover_w"] and time_s >= record["cover_at_s"]:
            if not is_forced and record["cover_w"] > level_w:
                lowest_w, is_brief = record["cover_w"], True
            record["cover_w"] = 0.0
        if is_forced or is_brief:
            ran_empty = level_w < lowest_w and not is_brief
            planned_w = level_w
            if fills_slot:
                explain_jump(
                    memory.belief, work.start_belief, plant, work.net_w, (planned_w, np.nan)
                )
            elif not is_brief:
                reset_belief(memory.belief, not ran_empty)
            allowed_w, near_w = (lowest_w, highest_w), np.nan if fills_slot else level_w
            jump = _find_jump(memory, work.actions.costs, allowed_w, (solar_w[i], top_w), near_w)
            if jump >= 0:
                level_w, record["action"] = _get_level_w(memory, jump, solar_w[i], top_w), jump
                record["jump_until_kwh"] = _RESERVE * plant.capacity_kwh if ran_empty else np.inf
                record["jump_until_s"] = time_s + (_SPIKE_S if is_brief else slot_s)
                record["forced_jumps"] += is_forced
                record["cover_pulses"] += not is_forced
            if fills_slot:
                levels_w = planned_w, min(max(level_w, lowest_w), highest_w)
                explain_jump(memory.belief, work.start_belief, plant, work.net_w, levels_w)
        meter_w, stored_kwh = grant(plant, stored_kwh, net_w[i], level_w)
        target_w[i] = level_w
        record["apparent_ws"] += (meter_w + solar_w[i]) * step_s
        record["apparent_s"] += step_s
        record["seconds"] += step_s
    return stored_kwh
