"""The simplest private controller: one import level a day."""

import numpy as np
from pydantic import Field

from loadveil.battery.controller import Chunk, State
from loadveil.battery.import_limits import plan_import_limits_w
from loadveil.battery.load_history import choose_slot_s, get_net_days_w, iterate_segments
from loadveil.battery.plant import Plant, remove_losses, simulate_plant
from loadveil.grid import Floats
from loadveil.settings import Settings
from loadveil.trace import Watts

_HISTORY_DAYS = 14


class DailyConstant(Settings):
    """Imports at one level each day, chosen to fill the battery by the peak, and nothing in it."""

    fill: float = Field(0.75, gt=0, le=1)
    """The share of the capacity to have stored when the peak starts."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        target_w, stored_kwh = np.zeros(len(chunk.net_w)), chunk.stored_kwh
        for segment in iterate_segments(state, chunk, choose_slot_s(chunk.grid.step_s, 1800)):
            horizon, rows = segment.horizon, segment.rows
            if segment.is_new:
                prices = chunk.tariff.forecast(horizon, segment.start_s)
                net_w = get_net_days_w(state, chunk, horizon, _HISTORY_DAYS).mean(axis=0)
                plant = chunk.battery.build_plant(horizon.step_s)
                state["levels_w"] = np.minimum(
                    self._plan_day(plant, stored_kwh, net_w, prices.buy),
                    plan_import_limits_w(state, chunk, segment, prices),
                )
            slot = (chunk.grid[rows].epoch_s - horizon.start_s) // horizon.step_s
            target_w[rows] = state["levels_w"][slot]
            levels_kwh = simulate_plant(chunk.plant, stored_kwh, chunk.net_w[rows], target_w[rows])
            stored_kwh = levels_kwh[1][-1]
        return target_w

    def _plan_day(self, plant: Plant, stored_kwh: float, net_w: Watts, buy: Floats) -> Watts:
        """The peak is the slots above the day's mean price. Without one, the day's end serves."""
        slot_count = len(buy) // 2
        is_cheap = buy <= buy[:slot_count].mean() + 1e-9
        peak_starts = np.flatnonzero(np.diff(is_cheap[: slot_count + 1].astype(int)) < 0) + 1
        end = peak_starts[-1] if len(peak_starts) else slot_count
        missing_w = (
            remove_losses(plant, self.fill * plant.capacity_kwh - stored_kwh) / plant.kwh_per_w
        )
        level_w = (missing_w + net_w[:end].sum()) / is_cheap[:end].sum()
        return np.asarray(np.clip(level_w, 0, plant.grid_limit_w) * is_cheap)
