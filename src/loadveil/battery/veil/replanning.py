"""Correct Veil's plan during the day, as the sunshine and the household's use depart from it.

Both corrections use only what an observer knows, so they leak nothing.
"""

import math

import numpy as np

from loadveil.battery.plant import Plant, remove_losses
from loadveil.battery.veil.actions import Actions
from loadveil.battery.veil.load_model import ROUTINE
from loadveil.battery.veil.planner import NOISE, SOLAR, USUAL, Plan, solve_values
from loadveil.compiling import subroutine

REPLANNING_FIELDS = (
    *("solar_seen_w", "solar_expected_w", "solar_replans", "solar_factor"),
    *("apparent_ws", "apparent_s", "believed_kwh", "slot_routine_w"),
    *("recent_excess_w", "recent_routine_w", "load_excess", "is_solved", "is_revised"),
)
_REPLAN_SHARES = np.array([0.12, 0.35, 0.6, np.inf])  # of the forecast's energy for the day
_MIN_TRUST, _MAX_TRUST = 0.35, 0.8  # the weight of today's output so far, against the forecast
_MAX_SOLAR_RATIO = 1.6

_LOAD_HALF_LIFE_HOURS = 24.0
_MIN_LOAD_RATIO, _MAX_LOAD_RATIO = 0.3, 3.0

_REPLAN_LOG_RATIO = 0.12
_REPLAN_DAYS = 0.75


@subroutine
def _track_solar(record: np.void, plan: Plan, index: int, solar_w: float) -> bool:
    """Compare today's output with the forecast. Return whether a correction is due."""
    total_w = peak_w = 0.0
    for slot in range(len(plan.bins) if plan.outlook[SOLAR, index] else 0):
        total_w += plan.outlook[SOLAR, slot]
        peak_w = max(peak_w, plan.outlook[SOLAR, slot])
    if plan.outlook[SOLAR, index] <= 0.01 * peak_w:
        record["solar_seen_w"] = record["solar_expected_w"] = record["solar_replans"] = 0.0
        return False
    record["solar_seen_w"] += solar_w
    record["solar_expected_w"] += plan.outlook[SOLAR, index]
    share = record["solar_expected_w"] / total_w
    if not share >= _REPLAN_SHARES[min(int(record["solar_replans"]), len(_REPLAN_SHARES) - 1)]:
        return False
    ratio = min(record["solar_seen_w"] / record["solar_expected_w"], _MAX_SOLAR_RATIO)
    record["solar_factor"] = 1 + min(_MIN_TRUST + share, _MAX_TRUST) * (ratio - 1)
    record["solar_replans"] += 1
    return True


@subroutine
def _track_load(record: np.void, plan: Plan, plant: Plant, index: int, believed_kwh: float) -> bool:
    """Estimate the last slot's load from the meter and from the change in the observer's belief.

    Return whether the recent excess over the routine has moved enough for a correction.
    """
    if record["apparent_s"]:
        charge_w = remove_losses(plant, believed_kwh - record["believed_kwh"]) / plant.kwh_per_w
        load_w = record["apparent_ws"] / record["apparent_s"] - charge_w
        routine_w = record["slot_routine_w"]
        weight = 1 - 0.5 ** (24 / len(plan.bins) / _LOAD_HALF_LIFE_HOURS)
        record["recent_excess_w"] += weight * (load_w - routine_w - record["recent_excess_w"])
        record["recent_routine_w"] += weight * (abs(routine_w) - record["recent_routine_w"])
    record["apparent_ws"] = record["apparent_s"] = 0.0
    record["believed_kwh"] = believed_kwh
    record["slot_routine_w"] = plan.profile[index % len(plan.bins), ROUTINE]
    ratio = 1 + record["recent_excess_w"] / max(record["recent_routine_w"], plan.terms[USUAL] / 2)
    log_ratio = math.log(min(max(ratio, _MIN_LOAD_RATIO), _MAX_LOAD_RATIO))
    log_ratio *= log_ratio**2 / (log_ratio**2 + plan.terms[NOISE] ** 2)
    if abs(log_ratio - math.log1p(record["load_excess"])) < _REPLAN_LOG_RATIO:
        return False
    record["load_excess"] = math.expm1(log_ratio)
    return True


@subroutine
def update_plan(
    record: np.void,
    plan: Plan,
    actions: Actions,
    plant: Plant,
    index: int,
    public: tuple[float, float],
) -> None:
    """Solve ``plan.values`` from slot ``index`` on, as far as they are new or out of date.

    ``public`` is the solar output, and the stored energy that the observer expects.
    """
    (solar_w, believed_kwh), slot_count = public, len(plan.bins)
    is_solar_due = _track_solar(record, plan, index, solar_w)
    is_load_due = _track_load(record, plan, plant, index, believed_kwh)
    if record["is_solved"] and not (is_solar_due or is_load_due):
        return
    end = index
    while record["solar_replans"] and end < slot_count and plan.outlook[SOLAR, end] > 0:
        end += 1
    sunshine = record["solar_factor"], end
    if not record["is_solved"]:
        end = 2 * slot_count
    elif is_load_due:
        end = min(max(end, index + int(_REPLAN_DAYS * slot_count)), 2 * slot_count)
    record["is_revised"], record["is_solved"] = record["is_solved"] or index > 0, True
    solve_values(plan, actions, plant, sunshine, record["load_excess"], (index, end))
