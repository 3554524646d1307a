"""Lazy stepping (Yang et al. 2012)."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from loadveil.battery.controller import Chunk, State
from loadveil.battery.plant import Plant, compute_meter_range, grant
from loadveil.compiling import kernel
from loadveil.errors import InputError
from loadveil.grid import Floats
from loadveil.settings import Settings
from loadveil.trace import Watts


class Stepping(Settings):
    """Rounds the meter to coarse steps, and changes the step only when it must."""

    step_kw: float | None = Field(None, ge=1e-3, le=10_000)
    """The step size. The default is the largest that the battery and the grid limit allow."""
    rule: Literal["ls1", "ls2"] = "ls2"
    """Step up or down by the battery's level (ls1), or by a coin (ls2)."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        plant = chunk.plant
        largest_w = min(
            plant.charge_w,
            plant.discharge_w,
            plant.grid_limit_w,
            plant.capacity_kwh / plant.kwh_per_w / 2,
        )
        step_w = largest_w if self.step_kw is None else 1000 * self.step_kw
        if step_w > largest_w:
            raise InputError(
                f"this battery cannot make steps of {self.step_kw:g} kW: "
                f"use `stepping.step_kw={math.floor(largest_w) / 1000:g}` or less"
            )
        last_w = state.setdefault("wish_w", np.zeros(1))
        is_random = self.rule == "ls2"
        return _step_load(
            last_w, step_w, is_random, plant, chunk.stored_kwh, chunk.net_w, chunk.rng
        )


@kernel
def _step_load(
    last_w: Floats,
    step_w: float,
    is_random: bool,
    plant: Plant,
    stored_kwh: float,
    net_w: Watts,
    rng: np.random.Generator,
) -> Watts:
    target_w = np.zeros(len(net_w))
    for i in range(len(net_w)):
        load_w = net_w[i]
        if math.isnan(load_w):
            continue
        lowest_w, highest_w = compute_meter_range(plant, stored_kwh, load_w)
        if abs(last_w[0] - load_w) >= step_w or not lowest_w <= last_w[0] <= highest_w:
            below_w = math.floor(load_w / step_w) * step_w
            up = rng.random() < 0.5 if is_random else stored_kwh < plant.capacity_kwh / 2
            if below_w < lowest_w:
                up = True
            elif below_w + step_w > highest_w:
                up = False
            last_w[0] = below_w + step_w if up else below_w
        target_w[i] = last_w[0]
        stored_kwh = grant(plant, stored_kwh, load_w, target_w[i])[1]
    return target_w
