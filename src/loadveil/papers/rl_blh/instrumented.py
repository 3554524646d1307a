"""RL-BLH with instrumentation, which records its error and can freeze its weights."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from loadveil.battery.controller import Chunk, State
from loadveil.battery.plant import simulate_plant
from loadveil.battery.rl_blh import RlBlh
from loadveil.grid import DAY_S
from loadveil.trace import Watts


@dataclass
class InstrumentedRlBlh:
    """Runs ``learner`` on a ``DayMatrix.trace``, whose days are numbered from 1.

    ``errors`` gains eq. 23 for each of ``error_days``, once the day after it has ended. After day
    ``frozen_after`` the weights stay as they are.
    """

    learner: RlBlh
    error_days: Collection[int] = ()
    frozen_after: int | None = None
    errors: list[tuple[float, float]] = field(default_factory=list)

    def advance(self, state: State, chunk: Chunk) -> Watts:
        grid, stored_kwh = chunk.grid, chunk.stored_kwh
        read_at_s = {(day + 1) * DAY_S for day in self.error_days}
        frozen_at_s = grid.end_s if self.frozen_after is None else self.frozen_after * DAY_S
        stops_s = [
            time_s for time_s in (*read_at_s, frozen_at_s) if grid.start_s < time_s < grid.end_s
        ]
        frozen = self.learner.model_copy(update={"alpha": 0.0})
        target_w = np.empty(len(grid))
        for since_s, until_s in pairwise(sorted({grid.start_s, *stops_s, grid.end_s})):
            rows = slice(*((time_s - grid.start_s) // grid.step_s for time_s in (since_s, until_s)))
            part = replace(chunk, grid=grid[rows], net_w=chunk.net_w[rows], stored_kwh=stored_kwh)
            target_w[rows] = (self.learner if since_s < frozen_at_s else frozen).advance(
                state, part
            )
            stored_kwh = float(
                simulate_plant(part.plant, stored_kwh, part.net_w, target_w[rows])[1][-1]
            )
            if until_s in read_at_s:
                self.errors.append(RlBlh.get_day_error(state))
        return target_w
