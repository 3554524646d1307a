"""A conventional home optimiser, which minimises the bill and ignores privacy."""

from abc import abstractmethod

import numpy as np

from loadveil.battery.controller import Chunk, State
from loadveil.battery.import_limits import plan_import_limits_w
from loadveil.battery.load_history import choose_slot_s, get_net_days_w, iterate_segments
from loadveil.battery.plant import Plant
from loadveil.battery.thresholds import RULE_SIZE, follow_thresholds, plan_thresholds
from loadveil.grid import Floats
from loadveil.settings import Settings
from loadveil.tariff import Prices
from loadveil.trace import Watts

_SCENARIOS = 14


class ThresholdController(Settings):
    """A controller that plans thresholds of stored energy once a day, and then follows them."""

    @abstractmethod
    def plan_day(
        self, chunk: Chunk, plant: Plant, loads_w: Watts, prices: Prices, limits_w: Watts
    ) -> Floats:
        """Return the thresholds of each slot, given recent days' net load in each."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        target_w = np.zeros(len(chunk.net_w))
        plant, stored_kwh = chunk.plant, chunk.stored_kwh
        for segment in iterate_segments(state, chunk, choose_slot_s(chunk.grid.step_s, 1800)):
            horizon = segment.horizon
            if segment.is_new or state["thresholds"].shape[1] != RULE_SIZE:
                prices = chunk.tariff.forecast(horizon, segment.start_s)
                state["thresholds"] = self.plan_day(
                    chunk,
                    chunk.battery.build_plant(horizon.step_s),
                    get_net_days_w(state, chunk, horizon, _SCENARIOS),
                    prices,
                    plan_import_limits_w(state, chunk, segment, prices),
                )
            slot = (chunk.grid[segment.rows].epoch_s - horizon.start_s) // horizon.step_s
            target_w[segment.rows], stored_kwh = follow_thresholds(
                plant,
                stored_kwh,
                chunk.net_w[segment.rows],
                state["thresholds"],
                slot,
                chunk.pass_through_w,
            )
        return target_w


class CostOnly(ThresholdController):
    """Cuts the bill with no regard for privacy, as a home optimiser does."""

    def plan_day(
        self, chunk: Chunk, plant: Plant, loads_w: Watts, prices: Prices, limits_w: Watts
    ) -> Floats:
        """Optimise each recent day as a scenario, and take a high quantile of the thresholds.

        A shortfall costs the peak price, while unused energy is only deferred. But it displaces
        solar surplus, so the quantile falls as the surplus grows.
        """
        plans = plan_thresholds(
            plant, loads_w, *prices, limits_w, chunk.battery.get_wear_per_kwh(chunk.tariff)
        )
        surplus_kwh = np.maximum(-loads_w, 0).sum(axis=1).mean() * plant.kwh_per_w / 2
        covered = 1 - 0.4 * min(2 * surplus_kwh / plant.capacity_kwh, 1)
        return np.asarray(np.sort(plans, axis=0)[round(covered * (len(plans) - 1))])
