"""The modes that an inverter has without any optimiser."""

import numpy as np

from loadveil.battery.baselines.cost_only import ThresholdController
from loadveil.battery.controller import Chunk, State
from loadveil.battery.plant import Plant, simulate_plant
from loadveil.battery.thresholds import (
    EXPORT_ABOVE,
    FROM_GRID,
    FROM_SURPLUS,
    IMPORT_LIMIT,
    KEEP,
    RULE_SIZE,
    follow_thresholds,
)
from loadveil.grid import Floats, Mask
from loadveil.settings import Settings
from loadveil.tariff import Prices
from loadveil.trace import Watts

_FILL_SHARES = np.linspace(0, 1, 11)


class SelfConsumption(Settings):
    """Charges from a solar surplus and covers the load, as an inverter does by itself."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        zeros = np.zeros(len(chunk.net_w))
        meter_w: Watts = simulate_plant(chunk.plant, chunk.stored_kwh, chunk.net_w, zeros)[0]
        return meter_w


class ScheduledCharge(ThresholdController):
    """Self-consumption, which also charges from the grid in the cheapest window of the day."""

    def plan_day(
        self, chunk: Chunk, plant: Plant, loads_w: Watts, prices: Prices, limits_w: Watts
    ) -> Floats:
        """Charge to the level that would have been cheapest on the recent days."""
        buy, sell = (side[: len(side) // 2] for side in prices)
        slot_count = int(np.ceil(plant.capacity_kwh / (plant.charge_w * plant.kwh_per_w)))
        rules = np.zeros((len(_FILL_SHARES), len(buy), RULE_SIZE))
        rules[..., IMPORT_LIMIT] = limits_w[: len(buy)]
        rules[..., [FROM_SURPLUS, EXPORT_ABOVE]] = plant.capacity_kwh
        window = _find_cheapest_window(buy, min(slot_count, len(buy)))
        for column in (FROM_GRID, KEEP):
            rules[..., column] = np.outer(_FILL_SHARES * plant.capacity_kwh, window)
        net_w = loads_w[::-1, : len(buy)].ravel()
        slot = np.arange(len(net_w)) % len(buy)
        wear = chunk.battery.get_wear_per_kwh(chunk.tariff)

        def compute_cost(rule: Floats) -> float:
            meter_w, stored_kwh = follow_thresholds(plant, 0.0, net_w, rule, slot, 0.0)
            cost_w = meter_w * np.where(meter_w > 0, buy[slot], sell[slot])
            cost_w += wear * np.maximum(net_w - meter_w, 0)
            return float(cost_w.sum() * plant.kwh_per_w - stored_kwh * buy.min())

        return np.tile(min(rules, key=compute_cost), (2, 1))


def _find_cheapest_window(buy: Floats, slot_count: int) -> Mask:
    """Return the cheapest ``slot_count`` consecutive slots, with any others that cost no more."""
    windows = (np.arange(len(buy))[:, None] + np.arange(slot_count)) % len(buy)
    cheapest = windows[buy[windows].sum(axis=1).argmin()]
    window: Mask = buy <= buy[cheapest].min()
    window[cheapest] = True
    return window
