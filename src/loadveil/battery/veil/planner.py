"""Veil's plan: the expected cost from each slot and stored energy onwards."""

from typing import NamedTuple

import numpy as np

from loadveil.battery.plant import Plant, limit_import
from loadveil.battery.veil.actions import (
    Actions,
    Slot,
    compute_minimum,
    describe_actions,
    evaluate_actions,
)
from loadveil.battery.veil.load_model import LoadModel
from loadveil.battery.veil.rows import CELLS, Float32s, store_row, sum_row
from loadveil.compiling import subroutine
from loadveil.grid import Floats
from loadveil.trace import Watts

BUY, SELL, IMPORT_LIMIT, SOLAR = range(4)
"""The rows of ``Plan.outlook``, which holds what is public about each slot of two days."""
WEAR, USUAL, NOISE, NAT, EMPTY, FULL, OVERLOAD = range(7)
"""The items of ``Plan.terms``: wear per kWh, the load model's two ``scales``, and event costs."""

_NAT_SHARE_OF_DAILY_BILL = 0.0135
_DYNAMIC_PRICE_COUNT, _DYNAMIC_DISCOUNT = 8, 0.35  # more distinct prices mean thinner margins
_MIN_BOUGHT_SHARE = 0.4  # of a solar home's load
# Running empty or full forces a jump. A load beyond the battery's power shows as it is.
_EMPTY_NATS, _FULL_NATS, _OVERLOAD_NATS = 1.6, 1.25, 10.0


class Plan(NamedTuple):
    outlook: Floats
    terms: Floats
    bins: Floats  # this and the next two are the load model's
    profile: Floats
    peaks_w: Watts
    values: Float32s  # by slot of two days and cell: the expected cost from that slot on


def make_plan(model: LoadModel, plant: Plant, outlook: Floats, wear: float, privacy: float) -> Plan:
    """Return a plan for ``outlook``, with only its last row of values solved.

    The plan never sees the stored energy, so it tells an observer nothing about that.
    """
    usual_w, noise = model.scales.tolist()
    buy, slot_count = outlook[BUY].tolist(), len(model.bins)
    bought_w = max(usual_w - outlook[SOLAR].sum() / len(buy), _MIN_BOUGHT_SHARE * usual_w)
    daily_kwh = min(bought_w * slot_count * plant.kwh_per_w, 2 * plant.capacity_kwh)
    nat = privacy * _NAT_SHARE_OF_DAILY_BILL * (sum(map(abs, buy)) / len(buy) or 1.0) * daily_kwh
    if len(set(buy)) > _DYNAMIC_PRICE_COUNT:
        nat *= _DYNAMIC_DISCOUNT
    costs = nat, nat * _EMPTY_NATS, nat * _FULL_NATS, nat * _OVERLOAD_NATS
    values = np.zeros((len(buy) + 1, CELLS), np.float32)
    values[-1] = np.arange(CELLS) * (-plant.capacity_kwh / (CELLS - 1) * max(min(buy), 0))
    terms = np.array([wear, usual_w, noise, *costs])
    return Plan(outlook, terms, model.bins, model.profile, model.peaks_w, values)


@subroutine(forceinline=True)
def get_slot(plan: Plan, index: int, loads: tuple[float, float, float]) -> Slot:
    """``loads`` is the solar output, the pass-through load and the load excess."""
    terms = plan.terms
    prices = plan.outlook[BUY, index], plan.outlook[SELL, index], terms[WEAR]
    return Slot(*prices, *loads, terms[USUAL], terms[EMPTY], terms[FULL], terms[OVERLOAD])


@subroutine
def solve_values(
    plan: Plan,
    actions: Actions,
    rated: Plant,
    sunshine: tuple[float, int],
    load_excess: float,
    slots: tuple[int, int],
) -> None:
    """Fill ``plan.values`` over the range ``slots``, backwards from the row after it.

    ``sunshine`` is a factor for the solar forecast, and the slot before which it applies.
    """
    (first, end), (solar_factor, sunset), values = slots, sunshine, plan.values
    for index in range(end - 1, first - 1, -1):
        solar_w = plan.outlook[SOLAR, index] * (solar_factor if index < sunset else 1.0)
        slot = get_slot(plan, index, (solar_w, 0.0, load_excess))
        plant = limit_import(rated, plan.outlook[IMPORT_LIMIT, index])
        count = describe_actions(actions, plant, slot, plan.bins[index % len(plan.bins)])
        evaluate_actions(actions, count, plant, slot, values[index + 1])
        least = compute_minimum(actions.costs, count)
        store_row(values, index, least - sum_row(least) / CELLS)  # centred, to keep the precision
