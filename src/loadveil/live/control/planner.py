"""Run a controller in real time, one minute per step.

A controller may use a step's load to choose its target, but that load is known only when the step
ends. So each step first runs on a copy of the state with the initial load, and is then repeated
with the mean load and the same random numbers.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loadveil.battery.away.mode import AwayMode
from loadveil.battery.controller import Chunk, Controller, State
from loadveil.battery.plant import Battery, round_pass_through
from loadveil.grid import Grid
from loadveil.live.control.sensor_validation import Sample
from loadveil.tariff import Tariff
from loadveil.trace import Trace, Watts

STEP_S = 60
AWAY_MODE = AwayMode(math.inf)
"""The device applies its own dump load's limits."""


class Checkpoint(NamedTuple):
    """A controller's state up to ``until_s``, its last targets, and away mode's state."""

    state: State
    until_s: int = 0
    target_w: float = 0.0
    away_state: Mapping[str, NDArray[Any]] = frozendict()
    dump_w: float = 0.0


class StepConditions(NamedTuple):
    """A step's inputs, apart from the readings."""

    tariff: Tariff
    solar_forecast: Trace | None
    is_away: bool


class Planner:
    """``checkpoint`` always includes the step under way, so saving it saves the present pulse."""

    def __init__(
        self,
        controller: Controller,
        battery: Battery,
        zone: str,
        checkpoint: Checkpoint,
        rng: np.random.Generator,
    ) -> None:
        self._controller, self._battery, self._zone, self.rng = controller, battery, zone, rng
        self.checkpoint = checkpoint
        self._trial: tuple[Checkpoint, Chunk, bool, object] | None = None

    def begin_step(self, start_s: int, sample: Sample, conditions: StepConditions) -> None:
        """Choose the targets for the step from ``start_s``."""
        if start_s + STEP_S == self.checkpoint.until_s:  # restarted within this very step
            return
        chunk = Chunk(
            Grid(start_s, STEP_S, 1, self._zone),
            _make_reading_array(sample.own_w),
            sample.stored_kwh,
            self._battery,
            conditions.tariff,
            self.rng,
            None if sample.solar_w is None else _make_reading_array(sample.solar_w),
            conditions.solar_forecast,
            float(round_pass_through(sample.pass_through_w)),
        )
        self._trial = self.checkpoint, chunk, conditions.is_away, self.rng.bit_generator.state
        state, away_state = (
            {name: values.copy() for name, values in arrays.items()}
            for arrays in (self.checkpoint.state, self.checkpoint.away_state)
        )
        self._advance_states(state, away_state, chunk, conditions.is_away)

    def end_step(self, mean: Sample) -> float:
        """Return the target that the simulator would have chosen for the finished step."""
        if self._trial:
            (before, trial, is_away, rng_state), self._trial = self._trial, None
            chunk = replace(trial, net_w=_make_reading_array(mean.own_w))
            if trial.solar_w is not None:
                chunk = replace(chunk, solar_w=_make_reading_array(mean.solar_w or 0.0))
            changes_w = chunk.net_w - trial.net_w, chunk.get_solar_w() - trial.get_solar_w()
            if np.abs(changes_w).max() > 1e-6:
                self.rng.bit_generator.state = rng_state  # type: ignore[assignment]
                self._advance_states(before.state, dict(before.away_state), chunk, is_away)
        return self.checkpoint.target_w

    def _advance_states(self, state: State, away_state: State, chunk: Chunk, is_away: bool) -> None:
        """Update both states in place, and make them the checkpoint."""
        meter_w, dump_w = AWAY_MODE.advance(self._controller, (state, away_state), chunk, is_away)
        if not math.isfinite(target_w := float(meter_w[0])):
            raise ValueError("the controller did not return a finite meter level")
        self.checkpoint = Checkpoint(
            state, chunk.grid.end_s, target_w, away_state, float(dump_w[0])
        )


def _make_reading_array(watts: float) -> Watts:
    """Read-only like the simulator's chunks, so that both use the same compiled code."""
    readings = np.array([watts], dtype=np.float64)
    readings.flags.writeable = False
    return readings
