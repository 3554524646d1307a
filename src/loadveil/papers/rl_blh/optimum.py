"""The best saving of any pulse policy, from the Bellman equations (eq. 9 and 10)."""

import math

import numpy as np

from loadveil.battery.plant import Plant, grant
from loadveil.compiling import kernel
from loadveil.grid import DAY_S, Floats, Grid
from loadveil.papers.rl_blh.setting import (
    CAPACITY_KWH,
    PAPER,
    PULSE_S,
    TARIFF,
    DayMatrix,
    build_ideal_battery,
)
from loadveil.trace import Watts

_LEVEL_COUNT = 101
_SAMPLE_COUNT = 40
_DAY_COUNT = 8  # of value iteration; the last adds the long-run saving of one day


def compute_optimal_saving(days: DayMatrix) -> float:
    """Return the dollars a day saved at 5 kWh by the best policy that keeps the guard bands.

    ``days`` has one reading a pulse, and its readings must be independent, as on drawn days.
    """
    ordered_w = np.sort(days.watts, axis=0)  # gaps sort last
    counts = np.count_nonzero(~np.isnan(ordered_w), axis=0)
    loads_w = np.full((len(counts), _SAMPLE_COUNT), np.nan)
    for index in np.flatnonzero(counts):  # the means of equally likely strata keep the mean load
        repeated_w = np.repeat(ordered_w[: counts[index], index], _SAMPLE_COUNT)
        loads_w[index] = repeated_w.reshape(_SAMPLE_COUNT, -1).mean(axis=1)
    grid = Grid(0, PULSE_S, DAY_S // PULSE_S, "UTC")
    prices = TARIFF.prices(grid, np.zeros(grid.count, dtype=np.bool_))[0]
    plant = build_ideal_battery().build_plant(PULSE_S)
    pulses_w = np.linspace(0, 1000 * PAPER.peak_kw, PAPER.levels)
    values = np.zeros(_LEVEL_COUNT)
    for _ in range(_DAY_COUNT):
        previous = values
        for index in np.flatnonzero(counts)[::-1]:
            values = _back_up_values(values, plant, pulses_w, loads_w[index], prices[index])
    return float(np.median(values - previous))


@kernel
def _back_up_values(
    next_values: Floats, plant: Plant, pulses_w: Watts, loads_w: Watts, price: float
) -> Floats:
    """Return each battery level's value one pulse earlier. Export earns nothing."""
    values = np.full(len(next_values), -math.inf)
    step_kwh, band_kwh = CAPACITY_KWH / (len(values) - 1), pulses_w[-1] * plant.kwh_per_w
    for level in range(len(values)):
        stored_kwh = level * step_kwh
        first = len(pulses_w) - 1 if stored_kwh < band_kwh - 1e-9 else 0
        end = 1 if stored_kwh > CAPACITY_KWH - band_kwh + 1e-9 else len(pulses_w)
        for action in range(first, end):
            total = 0.0
            for load_w in loads_w:
                meter_w, next_kwh = grant(plant, stored_kwh, load_w, pulses_w[action])
                below = min(int(next_kwh / step_kwh), len(values) - 2)
                share = next_kwh / step_kwh - below
                total += (1 - share) * next_values[below] + share * next_values[below + 1]
                total += price * (max(load_w, 0.0) - max(meter_w, 0.0)) * plant.kwh_per_w
            values[level] = max(values[level], total / len(loads_w))
    return values
