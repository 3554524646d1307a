"""The observer's belief about the stored energy: a filter that is fed only what the meter shows.

The effects of sunshine, prices and earlier actions are therefore free, and the policy pays only
for news about the load.
"""

import numpy as np

from loadveil.battery.plant import Plant, compute_meter_range, grant
from loadveil.battery.veil.actions import split_shift
from loadveil.battery.veil.load_model import BIN_WEIGHTS
from loadveil.battery.veil.rows import CELLS, Float32s, Row, load_row, store_row, sum_row
from loadveil.compiling import subroutine
from loadveil.grid import Floats
from loadveil.trace import Watts

# The least probability of a cell, since real loads have heavier tails than the bins.
_MIN_PROBABILITY = np.float32(2e-4)
# The likelihood of an observation that no load bin explains, since real loads lie between bins.
_UNEXPLAINED_FAILURE, _UNEXPLAINED_JUMP = 1e-3, 1e-2


@subroutine(forceinline=True, fastmath=True)
def _normalise_into(belief: Float32s, weights: Row) -> None:
    store_row(belief, 0, weights * (1 / (sum_row(weights) + 1e-30)) + _MIN_PROBABILITY)


@subroutine(fastmath=True)
def advance_belief(belief: Float32s, start: Float32s, shifts: Floats, padded: Float32s) -> None:
    """Set ``belief`` to that at the slot's end, given that the battery held the action until then.

    ``start`` is the unnormalised belief at the slot's start. ``shifts`` is the action's change of
    stored energy in cells, by load bin. ``padded`` is a buffer of three rows.
    """
    store_row(padded, 0, 0.0)
    store_row(padded, 2 * CELLS, 0.0)
    store_row(padded, CELLS, load_row(start, 0))
    moved = load_row(padded, 0)
    for k in range(len(BIN_WEIGHTS)):
        offset, lower, upper = split_shift(shifts[k], BIN_WEIGHTS[k])
        origin = 2 * CELLS - offset
        moved += lower * load_row(padded, origin) + upper * load_row(padded, origin - 1)
    _normalise_into(belief, moved)


@subroutine
def explain_jump(
    belief: Float32s,
    start: Float32s,
    plant: Plant,
    net_w: Watts,
    levels_w: tuple[float, float],
) -> None:
    """Set ``belief`` given that the battery could not hold the first of ``levels_w`` for a slot.

    The result is for the slot's end if the meter showed the second level instead, and for the
    slot's start if that is NaN. ``net_w`` is the net load by bin.
    """
    planned_w, shown_w = levels_w
    store_row(belief, 0, 0.0)
    cell_kwh = plant.capacity_kwh / (CELLS - 1)
    for k in range(len(BIN_WEIGHTS)):
        for b in range(CELLS):
            lowest_w, highest_w = compute_meter_range(plant, b * cell_kwh, net_w[k])
            weight, position = (start[b] + _MIN_PROBABILITY) * BIN_WEIGHTS[k], float(b)
            weight *= _UNEXPLAINED_FAILURE if lowest_w <= planned_w <= highest_w else 1.0
            if not np.isnan(shown_w):
                weight *= 1.0 if lowest_w <= shown_w <= highest_w else _UNEXPLAINED_JUMP
                position = grant(plant, b * cell_kwh, net_w[k], shown_w)[1] / cell_kwh
            cell = int(position)
            belief[cell] += weight * (cell + 1 - position)
            if cell + 1 < CELLS:
                belief[cell + 1] += weight * (position - cell)
    _normalise_into(belief, load_row(belief, 0))


@subroutine
def reset_belief(belief: Float32s, is_full: bool) -> None:
    """Assume that the observer saw the battery run full, or else empty."""
    for b in range(CELLS):
        belief[b] = 0.5 if (CELLS - 1 - b if is_full else b) <= 1 else _MIN_PROBABILITY
