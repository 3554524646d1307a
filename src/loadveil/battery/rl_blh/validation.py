"""Keep RL-BLH's best policy.

Eq. 18 keeps the weights bounded, but its features cannot fit a step in the price, so the greedy
policy can drift to one that saves nothing while the error falls. The real battery therefore follows
a copy of the weights, ``policy``, which is replaced only when the latest weights save more in a
replay of the last days. The learner drives a simulated battery of its own on the real load, exactly
as published: off-policy, its weights would diverge.
"""

import math

from loadveil.battery.plant import Plant, grant
from loadveil.battery.rl_blh.learner import (
    FEATURES,
    KernelSettings,
    LearnerArrays,
    compute_saving,
    find_best_action,
)
from loadveil.compiling import subroutine
from loadveil.grid import Floats

VALIDATION_DAYS = 14
_VALIDATION_INTERVAL_DAYS = 7
_MIN_GAIN = 0.1  # without a margin, noise accepts each small step of a slow decline


@subroutine
def _evaluate_policy(
    weights: Floats, settings: KernelSettings, plant: Plant, recent: Floats, start_kwh: float
) -> float:
    """The greedy policy's saving on ``recent``, with the change of level at the lowest price."""
    stored_kwh, saving, lowest_price = start_kwh, 0.0, math.inf
    for day in range(len(recent)):
        for index in range(settings.pulses):
            sums = recent[day, index]
            if sums[2] == 0:
                continue
            buy, sell, load_w = sums[0] / sums[2], sums[1] / sums[2], sums[3] / sums[2]
            action = find_best_action(weights, settings, index, stored_kwh)[0]
            meter_w, stored_kwh = grant(plant, stored_kwh, load_w, action * settings.level_step_w)
            saving += compute_saving(plant, load_w, meter_w, buy, sell)
            lowest_price = min(lowest_price, buy)
    return saving + (stored_kwh - start_kwh) * lowest_price


@subroutine
def validate_policy(
    arrays: LearnerArrays, settings: KernelSettings, plant: Plant, days: int, stored_kwh: float
) -> None:
    """Adopt the latest weights if they save more: daily while the heuristics run, then weekly."""
    if settings.skip_validation or (days > len(arrays.loads) and days % _VALIDATION_INTERVAL_DAYS):
        return
    current = _evaluate_policy(arrays.policy, settings, plant, arrays.recent, stored_kwh)
    latest = _evaluate_policy(arrays.weights, settings, plant, arrays.recent, stored_kwh)
    if latest > current + _MIN_GAIN * abs(current):
        for action in range(len(arrays.policy)):
            for i in range(FEATURES):
                arrays.policy[action, i] = arrays.weights[action, i]
