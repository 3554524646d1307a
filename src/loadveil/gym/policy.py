"""Run a policy from the environment as a controller. This needs no Gymnasium."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from loadveil.battery.controller import Chunk, State
from loadveil.battery.plant import grant
from loadveil.gym.observations import (
    Observations,
    build_observations,
    compute_inputs,
    convert_actions,
)
from loadveil.trace import Watts


class PolicyController:
    """Follows a policy that was trained in the Gymnasium environment.

    ``policy`` maps one observation to one action, and keeps no state of its own.
    """

    def __init__(self, policy: Callable[[Observations], ArrayLike]) -> None:
        self.policy = policy

    def advance(self, state: State, chunk: Chunk) -> Watts:
        last_meter_w = state.setdefault("last_meter_w", np.zeros(1))
        battery, plant, stored_kwh = chunk.battery, chunk.plant, chunk.stored_kwh
        target_w, rows = np.zeros(len(chunk.net_w)), np.flatnonzero(~np.isnan(chunk.net_w))
        for row, inputs in zip(rows, compute_inputs(chunk), strict=True):
            observation = build_observations(
                inputs, battery, stored_kwh, last_meter_w[0], chunk.rng
            )
            target_w[row] = convert_actions(self.policy(observation), battery, 1)[0]
            last_meter_w[0], stored_kwh = grant(plant, stored_kwh, chunk.net_w[row], target_w[row])
        return target_w
