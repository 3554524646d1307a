"""Non-intrusive load levelling (McLaughlin et al. 2011)."""

import math

import numpy as np
from numpy.typing import NDArray

from loadveil.battery.controller import Chunk, State, get_record, make_record_dtype
from loadveil.battery.plant import Plant, apply_losses, grant
from loadveil.compiling import kernel
from loadveil.settings import Settings
from loadveil.trace import Watts

_STABLE, _HIGH_RECOVERY, _LOW_RECOVERY = 0, 1, 2
_UNDERCUT_W = 115.0  # the paper's 0.5 A, at 230 V
_SURGE_W = 1150.0  # its 5 A
_MEMORY = make_record_dtype("mode", "target_w", "recovery_w", "load_sum_w", "readings")


class Nill(Settings):
    """Holds a target level, and pauses to refill or drain the battery."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        memory = get_record(state, "nill", _MEMORY)
        return _level_load(memory, chunk.plant, chunk.stored_kwh, chunk.net_w)


@kernel
def _level_load(memory: NDArray[np.void], plant: Plant, stored_kwh: float, net_w: Watts) -> Watts:
    record = memory[0]
    output_w = np.zeros(len(net_w))
    for i in range(len(net_w)):
        load_w = net_w[i]
        if math.isnan(load_w):
            continue
        share = stored_kwh / plant.capacity_kwh
        drained = share <= 0.5 or load_w > record["recovery_w"] + _SURGE_W
        if (record["mode"] == _HIGH_RECOVERY and drained) or (
            record["mode"] == _LOW_RECOVERY and share >= 0.8
        ):
            record["target_w"] = (
                record["target_w"] + record["load_sum_w"] / record["readings"]
            ) / 2
            record["mode"] = _STABLE
        if record["mode"] == _STABLE:
            record["load_sum_w"] = record["readings"] = 0.0
        held_w = record["target_w"] if record["mode"] == _STABLE else record["recovery_w"]
        next_kwh = stored_kwh + apply_losses(plant, (held_w - load_w) * plant.kwh_per_w)
        if next_kwh > plant.capacity_kwh:
            record["mode"], record["recovery_w"] = _HIGH_RECOVERY, load_w - _UNDERCUT_W
        elif next_kwh < 0:
            record["mode"] = _LOW_RECOVERY
            record["recovery_w"] = min(plant.charge_w, plant.grid_limit_w)
        record["load_sum_w"] += load_w
        record["readings"] += 1
        output_w[i] = record["target_w"] if record["mode"] == _STABLE else record["recovery_w"]
        stored_kwh = grant(plant, stored_kwh, load_w, output_w[i])[1]
    return output_w
