"""Import limits under a demand charge, which bills the month's highest import."""

from collections.abc import Callable

import numpy as np

from loadveil.battery.controller import Chunk, State
from loadveil.battery.load_history import PlanSegment, get_net_days_w
from loadveil.battery.thresholds import compute_least_cost
from loadveil.grid import DAY_S, Grid
from loadveil.tariff import Prices
from loadveil.tariff.demand import MONTH_DAYS, DemandCharge
from loadveil.trace import Watts

_HISTORY_DAYS, _TRIAL_DAYS = 28, 7
_OWN_PEAK_QUANTILE = 0.85  # of the daily peaks: a month's own peak is nearly always higher
_STEP_W = 500.0
_MARGIN_W = 50.0  # stays below the round powers at which stepped charges rise


def plan_import_limits_w(state: State, chunk: Chunk, segment: PlanSegment, prices: Prices) -> Watts:
    """Return the highest import for each slot of the horizon. The limits are chosen weekly."""
    charges, horizon = chunk.tariff.demand_charges, segment.horizon
    limits_w = np.full(horizon.count, np.inf)
    if not charges:
        return limits_w
    days_w = get_net_days_w(state, chunk, horizon, _HISTORY_DAYS)
    is_due = len(days_w) < _TRIAL_DAYS or horizon.start_s // DAY_S % _TRIAL_DAYS == 0
    if is_due or len(state.get("import_limits_w", ())) != len(charges):
        state["import_limits_w"] = np.array(
            [_choose_limit_w(charge, chunk, horizon, days_w, prices) for charge in charges]
        )
    for charge, limit_w in zip(charges, state["import_limits_w"], strict=True):
        limits_w = np.where(charge.get_mask(horizon), np.minimum(limits_w, limit_w), limits_w)
    return limits_w


def _choose_limit_w(
    charge: DemandCharge, chunk: Chunk, horizon: Grid, days_w: Watts, prices: Prices
) -> float:
    """Return the limit with the least monthly cost of energy and demand, on the recent days."""
    slot_count = horizon.count // 2
    week = Grid(horizon.start_s, horizon.step_s, _TRIAL_DAYS * slot_count, horizon.zone)
    is_charged, days_w = charge.get_mask(week), days_w[::-1, :slot_count]
    is_ever_charged = is_charged.reshape(-1, slot_count).any(axis=0)
    own_peak_w = np.quantile((days_w * is_ever_charged).max(axis=1), _OWN_PEAK_QUANTILE)
    net_w = np.resize(days_w[-_TRIAL_DAYS:], week.count)
    buy, sell = (np.resize(side[:slot_count], week.count) for side in prices)
    plant = chunk.battery.build_plant(week.step_s)
    wear = chunk.battery.get_wear_per_kwh(chunk.tariff)

    def compute_month_cost(limit_w: float) -> float:
        limits_w = np.where(is_charged, limit_w, np.inf)
        energy_cost = compute_least_cost(plant, net_w, buy, sell, limits_w, wear)
        demand_cost = charge.compute_month_cost(week, np.full(week.count, max(limit_w, own_peak_w)))
        return round(energy_cost * MONTH_DAYS / _TRIAL_DAYS + demand_cost, 6)

    return _find_highest_minimum(compute_month_cost, plant.grid_limit_w)


def _find_highest_minimum(compute_cost: Callable[[float], float], top_w: float) -> float:
    step_w = max(_STEP_W, top_w / 40)
    candidates_w = np.arange(step_w, top_w + step_w, step_w)[::-1] - _MARGIN_W
    return float(min(candidates_w, key=compute_cost))
