"""Best-effort (Kalogridis et al. 2010), which the RL-BLH paper calls "low-pass"."""

import math

import numpy as np

from loadveil.battery.controller import Chunk, State
from loadveil.battery.plant import Plant, grant
from loadveil.compiling import kernel
from loadveil.grid import Floats
from loadveil.settings import Settings
from loadveil.trace import Watts


class BestEffort(Settings):
    """Holds the meter still for as long as the battery lasts."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        last_w = state.setdefault("meter_w", np.zeros(1))
        return _hold_level(last_w, chunk.plant, chunk.stored_kwh, chunk.net_w)


@kernel
def _hold_level(last_w: Floats, plant: Plant, stored_kwh: float, net_w: Watts) -> Watts:
    target_w = np.empty(len(net_w))
    for i in range(len(net_w)):
        target_w[i] = last_w[0]
        if not math.isnan(net_w[i]):
            last_w[0], stored_kwh = grant(plant, stored_kwh, net_w[i], target_w[i])
    return target_w
