"""Veil: pulses that minimise the bill plus a price on the information that they leak.

RL-BLH leaks because each pulse depends on the stored energy, which integrates the load. Veil learns
the household's routine, and lets a pulse depend on the stored energy only where the saving exceeds
the price of that information. docs/reference/veil.md has the method and its limits.
"""

import math
from operator import itemgetter
from typing import Any

import numpy as np
from pydantic import Field

from loadveil.battery.controller import Chunk, State, get_record
from loadveil.battery.import_limits import plan_import_limits_w
from loadveil.battery.load_history import (
    PlanSegment,
    choose_slot_s,
    get_past_load,
    get_solar_days_w,
    iterate_segments,
)
from loadveil.battery.veil.actions import MAX_ACTIONS
from loadveil.battery.veil.load_model import LoadModel, fit_load_model
from loadveil.battery.veil.planner import Plan, make_plan
from loadveil.battery.veil.policy import MEMORY, allocate_buffers, execute_plan
from loadveil.battery.veil.rows import CELLS
from loadveil.grid import DAY_S
from loadveil.settings import Settings
from loadveil.trace import Watts

_FIRST_DAYS = 4  # the routine is refitted daily at first,
_REFIT_DAYS = 7  # and then this often
_SOLAR_WEIGHTS = 0.5 ** (np.arange(14) / 6)  # of the recent days in the solar forecast
_SOLAR_WEIGHTS /= _SOLAR_WEIGHTS.sum()
_get_plan_arrays = itemgetter(*Plan._fields)
BOUND_EXCLUSIONS = (
    "forced jumps, exposed minutes, and what the levels and refits tell of the routine"
)


class Veil(Settings):
    """Plans the cheapest meter levels that say little about the load."""

    privacy: float = Field(1.0, ge=0.1, le=10)
    """Veil's price of information, as a multiple of the default. Higher saves less."""
    slot_minutes: int = Field(30, ge=15, le=60)
    """How long a level is held. It is rounded up to 15, 20, 30 or 60, and to the data's step."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        target_w, buffers = np.zeros(len(chunk.net_w)), allocate_buffers()
        stored_kwh, step_s = chunk.stored_kwh, chunk.grid.step_s
        slot_s = choose_slot_s(step_s, 60 * self.slot_minutes)
        plant, slot_plant = (*chunk.battery.build_plant(step_s),), chunk.battery.build_plant(slot_s)
        plan_key, solar_w = np.array([*slot_plant, self.privacy]), chunk.get_solar_w()
        has_plan = all(name in state for name in Plan._fields)
        is_stale = not (has_plan and np.array_equal(state["made_for"], plan_key))
        arrays = (
            get_record(state, "veil", MEMORY),
            state.setdefault("belief", np.full(CELLS, 1 / CELLS, np.float32)),
            state.setdefault("slot_levels_w", np.zeros(MAX_ACTIONS)),
        )
        for segment in iterate_segments(state, chunk, slot_s):
            if segment.is_new or is_stale:
                self._update_plan(state, chunk, segment, arrays[0][0], is_stale)
                state["made_for"], is_stale = plan_key, False
            plan, rows = _get_plan_arrays(state), segment.rows
            readings = chunk.net_w[rows], solar_w[rows], chunk.pass_through_w
            clock = segment.start_s, step_s, segment.horizon.start_s, slot_s
            stored_kwh = execute_plan(
                target_w[rows], buffers, arrays, plan, plant, stored_kwh, readings, clock, chunk.rng
            )
        return target_w

    def facts(self, state: State) -> dict[str, Any]:
        """The information bound: the KL summed over the states that were really visited."""
        record = get_record(state, "veil", MEMORY)[0]
        return {
            "bits_per_day": float(record["nats"] / math.log(2) * DAY_S / max(record["seconds"], 1)),
            "bound_leaves_out": BOUND_EXCLUSIONS,
            "forced_jumps": int(record["forced_jumps"]),
            "cover_pulses": int(record["cover_pulses"]),
        }

    def _update_plan(
        self, state: State, chunk: Chunk, segment: PlanSegment, record: np.void, is_stale: bool
    ) -> None:
        """Refit the routine when that is due, and start a new plan if any of its inputs changed."""
        horizon = segment.horizon
        days = state.setdefault("days", np.zeros(1))
        days[0] = day_count = days.item() + segment.is_new
        is_due = is_stale or day_count <= _FIRST_DAYS or day_count % _REFIT_DAYS == 0
        if is_due:
            state.update(fit_load_model(get_past_load(state, chunk, horizon))._asdict())
        prices = chunk.tariff.forecast(horizon, segment.start_s)
        solar_w = _SOLAR_WEIGHTS @ get_solar_days_w(state, chunk, horizon, len(_SOLAR_WEIGHTS))
        outlook = np.array([*prices, plan_import_limits_w(state, chunk, segment, prices), solar_w])
        if is_due or record["is_revised"] or state["outlook"].tobytes() != outlook.tobytes():
            plant = chunk.battery.build_plant(horizon.step_s)
            model = LoadModel(*(state[name] for name in LoadModel._fields))
            wear = chunk.battery.get_wear_per_kwh(chunk.tariff)
            plan = make_plan(model, plant, outlook, wear, self.privacy)
            for name in ("habit", "outcome", "levels_w", "prices"):  # format version 1's plan
                state.pop(name, None)
            state.update(plan._asdict())
            record["is_solved"] = False
