"""The load history of a planning controller, and its replanning schedule."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loadveil.battery.controller import Chunk, State
from loadveil.compiling import kernel
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints
from loadveil.trace import Watts

MEMORY_DAYS = 56
_USUAL_SOLAR_DAYS = 14
HISTORIES = ("history", "solar_history")
"""The keys of the state that hold for any battery and any settings."""
SECONDS, SUM, SQUARES, PEAK = 0, 1, 2, 3
"""The last axis of the history: a slot's measured time, its W s and W² s, and its highest W."""


class PlanSegment(NamedTuple):
    """Readings between two plans. The first is measured, and is at ``start_s``."""

    rows: slice
    start_s: int
    horizon: Grid
    is_new: bool


def choose_slot_s(step_s: int, min_s: int) -> int:
    """The first slot that divides an hour, and holds whole readings if any such slot does."""
    slots = [slot_s for slot_s in (900, 1200, 1800, 3600) if slot_s >= max(min_s, step_s)]
    return next((slot_s for slot_s in slots if slot_s % step_s == 0), slots[0] if slots else 3600)


def iterate_segments(state: State, chunk: Chunk, slot_s: int) -> Iterator[PlanSegment]:
    """Split a chunk at the daily planning time, and record each segment after yielding it.

    The day's plan is made when tomorrow's prices come out, or else at midnight. Its horizon is
    two days. When a segment is yielded, ``state["history"]`` holds only earlier readings: the
    last ``MEMORY_DAYS`` measured days, newest first, by slot of the day. It is the home's own load
    where the solar output was known, which ``state["solar_history"]`` then holds.
    """
    grid, slots = chunk.grid, DAY_S // slot_s
    recorded = ("history",) if chunk.solar_w is None else HISTORIES
    names = [name for name in HISTORIES if name in recorded or name in state]
    for name in names:
        if state.setdefault(name, np.zeros((MEMORY_DAYS, slots, 4))).shape[1] != slots:
            state[name] = _resample_slots(state[name], slots)
            state.pop("horizon", None)
    plan = state.setdefault("horizon", np.full(2, -1))  # the plan's local day and first instant
    planning_s = math.ceil(chunk.tariff.planning_hour * HOUR_S / slot_s) * slot_s
    local_s = grid.local_s
    # A clock that is set back across the planning time must not reopen yesterday.
    day = np.maximum.accumulate((local_s - planning_s) // DAY_S)
    cuts = [0, *(np.flatnonzero(day[1:] != day[:-1]) + 1).tolist(), grid.count]
    is_measured, solar_w = ~np.isnan(chunk.net_w), chunk.get_solar_w()
    series = list(zip(recorded, (chunk.net_w + solar_w, solar_w + 0 * chunk.net_w), strict=False))
    for first, last in pairwise(cuts):
        if not is_measured[first:last].any():
            continue
        first += int(is_measured[first:last].argmax())
        rows, start_s = slice(first, last), grid.start_s + first * grid.step_s
        plan_day, plan_start_s = plan.tolist()
        is_new = int(day[first]) > plan_day or not 0 <= start_s - plan_start_s < DAY_S + 3 * HOUR_S
        if is_new:
            plan_start_s = start_s - (int(local_s[first]) - planning_s) % DAY_S
            plan[0], plan[1] = day[first], plan_start_s
            for name in names:
                state[name] = np.concatenate((np.zeros((1, slots, 4)), state[name][:-1]))
        yield PlanSegment(rows, start_s, Grid(plan_start_s, slot_s, 2 * slots, grid.zone), is_new)
        for name, watts in series:
            _record_readings(state[name][0], watts[rows], local_s[rows], slot_s, grid.step_s)


def get_past_load(state: State, chunk: Chunk, horizon: Grid) -> Floats:
    """Return the past days as the own load if ``chunk`` has the solar output, or else as net load.

    Days from before a solar sensor was added or removed are converted.
    """
    days = _get_past_days(state, horizon, "history")
    if "solar_history" not in state:
        return days
    solar = _get_past_days(state, horizon, "solar_history")
    if chunk.solar_w is None:
        offset_w = -compute_means_w(solar, 0.0)
    else:
        offset_w = _compute_usual_w(solar[:_USUAL_SOLAR_DAYS]) * (solar[..., SECONDS] == 0)
    days = days.copy()
    days[..., SQUARES] += offset_w * (2 * days[..., SUM] + offset_w * days[..., SECONDS])
    days[..., SUM] += offset_w * days[..., SECONDS]
    days[..., PEAK] += offset_w
    return days


def _compute_usual_w(days: Floats) -> Watts:
    return np.asarray(days[..., SUM].sum(axis=0) / np.maximum(days[..., SECONDS].sum(axis=0), 1))


def _get_past_days(state: State, horizon: Grid, name: str, day_count: int = MEMORY_DAYS) -> Floats:
    """The history of finished days, with its slots turned to start where ``horizon`` does."""
    first_slot = (horizon.start_s + horizon.get_offset_s(horizon.start_s)) % DAY_S // horizon.step_s
    days = state[name][1 : 1 + day_count]
    return np.concatenate((days[:, first_slot:], days[:, :first_slot]), 1) if first_slot else days


def compute_means_w(days: Floats, default_w: Watts | float) -> Watts:
    """Return the mean power by day and slot, with ``default_w`` where nothing was measured."""
    seconds = days[..., SECONDS]
    return np.where(seconds > 0, days[..., SUM] / np.maximum(seconds, 1), default_w)


def get_solar_days_w(state: State, chunk: Chunk, horizon: Grid, day_count: int) -> Watts:
    """Return the solar output of the last days as scenarios for ``horizon``, newest first.

    Where the chunk has an external forecast, that replaces every scenario.
    """
    if chunk.solar_w is None:
        return np.zeros((day_count, horizon.count))
    days = _get_past_days(state, horizon, "solar_history", max(day_count, _USUAL_SOLAR_DAYS))
    solar_w = compute_means_w(days[:day_count], _compute_usual_w(days[:_USUAL_SOLAR_DAYS]))
    solar_w = np.concatenate((solar_w, solar_w), axis=1)
    if chunk.solar_forecast is None:
        return solar_w
    forecast_w = chunk.solar_forecast.on(horizon).mains
    return np.where(np.isnan(forecast_w), solar_w, forecast_w)


def get_net_days_w(state: State, chunk: Chunk, horizon: Grid, day_count: int) -> Watts:
    """Return up to ``day_count`` recent days' net load over ``horizon``, and at least one row."""
    days = get_past_load(state, chunk, horizon)[:day_count]
    days = days[: max(np.count_nonzero(days[..., SECONDS].any(axis=1)), 1)]
    loads_w = compute_means_w(days, 1000 * chunk.battery.capacity_kwh / 8)
    return np.tile(loads_w, 2) - get_solar_days_w(state, chunk, horizon, len(days))


def _resample_slots(history: Floats, slots: int) -> Floats:
    """The same history with the day cut into another number of slots."""
    parts = math.lcm(history.shape[1], slots) // history.shape[1]
    fine = np.repeat(history, parts, axis=1).reshape(len(history), slots, -1, 4)
    merged = fine.sum(axis=2) / parts
    peaks_w = np.where(fine[..., SECONDS] > 0, fine[..., PEAK], -np.inf).max(axis=2)
    merged[..., PEAK] = np.where(merged[..., SECONDS] > 0, peaks_w, 0.0)
    return np.asarray(merged)


@kernel
def _record_readings(day: Floats, net_w: Watts, local_s: Ints, slot_s: int, step_s: int) -> None:
    for i in range(len(net_w)):
        if not math.isnan(net_w[i]):
            slot = day[np.uint32(local_s[i] % DAY_S) // np.uint32(slot_s)]
            slot[PEAK] = max(slot[PEAK], net_w[i]) if slot[SECONDS] else net_w[i]
            slot[SECONDS] += step_s
            slot[SUM] += net_w[i] * step_s
            slot[SQUARES] += net_w[i] ** 2 * step_s
