"""RL-BLH (Koo, Lin and Bagchi 2017): rectangular pulses whose height is learned by Q-learning.

Equation numbers are the paper's. Where it is silent or misprinted:

- The maximum in eq. 17 ranges over the actions that the guard bands allow in the next state.
- Reused and synthetic days move a copy of the battery, never the real one. Each starts at a
  random level, which learned more than starting from the real level or from the last replay's.
- A synthetic day draws each minute's load from that minute of a random earlier day.
- A gap freezes the battery, so the pulse before one still leads to the next index of its day.
- Load above ``peak_kw`` voids the guard bands' promise. The plant lets it through, and counts it.

There is one addition, in ``validation``.
"""

import math

import numpy as np
from pydantic import Field

from loadveil.battery.controller import (
    Chunk,
    State,
    get_record,
)
from loadveil.battery.controller import make_record_dtype as make_record_dtype
from loadveil.battery.plant import Plant as Plant
from loadveil.battery.plant import apply_losses
from loadveil.battery.plant import grant as grant
from loadveil.battery.rl_blh.learner import (
    FEATURES,
    KernelSettings,
    LearnerArrays,
)
from loadveil.battery.rl_blh.learner import choose_action as choose_action
from loadveil.battery.rl_blh.learner import compute_saving as compute_saving
from loadveil.battery.rl_blh.learner import find_best_action as find_best_action
from loadveil.battery.rl_blh.learner import train_offline as train_offline
from loadveil.battery.rl_blh.learner import update_weights as update_weights
from loadveil.battery.rl_blh.pulses import MEMORY, VALIDATION_MEMORY, run_pulses
from loadveil.battery.rl_blh.validation import VALIDATION_DAYS
from loadveil.battery.rl_blh.validation import validate_policy as validate_policy
from loadveil.compiling import kernel as kernel
from loadveil.compiling import subroutine as subroutine
from loadveil.errors import InputError
from loadveil.grid import DAY_S
from loadveil.grid import Floats as Floats
from loadveil.grid import Ints as Ints
from loadveil.settings import Settings
from loadveil.trace import Watts


class RlBlh(Settings):
    """Learns by trial which steady pulses cut the bill (Koo, Lin and Bagchi, 2017).

    Every number's default is the paper's.
    """

    peak_kw: float = Field(4.8, ge=1e-3, le=10_000)
    """The highest pulse, x_M. It is a rating: a peak measured from the trace would leak."""
    pulse_minutes: int = Field(15, ge=1, le=720)
    """The pulse width n_D, rounded up to a whole number of readings."""
    levels: int = Field(8, ge=2, le=256)
    """The number of pulse heights, a_M."""
    alpha: float = Field(0.05, ge=0, le=0.3)
    """The learning rate on day 1. It falls as 1 / sqrt(day)."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The share of random pulses on day 1. It falls as 1 / sqrt(day)."""
    reuse_days: int = Field(20, ge=0, le=1000)
    """Replay each of this many first days, d_R. 0 turns reuse off."""
    reuse_repeats: int = Field(100, ge=0, le=100_000)
    """Replays of each such day, t_R."""
    synthetic_every: int = Field(10, ge=1, le=100_000)
    """Days between bouts of synthetic training, d_G."""
    synthetic_until: int = Field(50, ge=0, le=1000)
    """The last day with synthetic training, d_G^M. 0 turns it off."""
    synthetic_days: int = Field(500, ge=0, le=100_000)
    """Synthetic days in each bout, t_G."""
    skip_validation: bool = False
    """Always act on the latest weights, as published. The saving can then decay to nothing."""

    def advance(self, state: State, chunk: Chunk) -> Watts:
        settings = self._build_kernel_settings(chunk)
        if "weights" not in state:
            kept_days = max(self.reuse_days, self.synthetic_until)
            minutes = max(settings.pulse_s // max(settings.step_s, 60), 1)
            state["weights"] = np.zeros((self.levels, FEATURES))
            state["loads"] = np.zeros((kept_days, settings.pulses, minutes, 2))
            state["prices"] = np.zeros((kept_days, settings.pulses, 3))
        memory = get_record(state, "rl_blh", MEMORY)
        validation = get_record(state, "rl_blh_validation", VALIDATION_MEMORY)
        if self.skip_validation or "policy" not in state:
            validation[0] = memory[0]["action"], chunk.stored_kwh
        state.setdefault("policy", state["weights"].copy())
        state.setdefault("recent", np.zeros((VALIDATION_DAYS, settings.pulses, 4)))
        arrays = LearnerArrays(*(state[name] for name in LearnerArrays._fields))
        grid = chunk.grid
        buy, sell = chunk.tariff.prices(grid, np.zeros(grid.count, dtype=np.bool_))
        return run_pulses(
            (memory, validation),
            arrays._replace(policy=arrays.weights) if self.skip_validation else arrays,
            settings,
            (chunk.plant, chunk.battery.build_plant(settings.pulse_s)),
            chunk.stored_kwh,
            (chunk.net_w, np.nan_to_num(buy), np.nan_to_num(sell), grid.local_s, grid.start_s),
            chunk.rng,
        )

    @staticmethod
    def get_day_error(state: State) -> tuple[float, float]:
        """Eq. 23 for the last finished day, as printed and with each term's absolute value."""
        record = get_record(state, "rl_blh", MEMORY)[0]
        return float(record["last_error"]), float(record["last_absolute_error"])

    def _build_kernel_settings(self, chunk: Chunk) -> KernelSettings:
        step_s, capacity_kwh = chunk.grid.step_s, chunk.battery.capacity_kwh
        pulse_s = math.ceil(60 * self.pulse_minutes / step_s) * step_s
        pulse_kwh = self.peak_kw * pulse_s / 3600  # scaled for losses by the paper's footnote 2
        reserve_kwh, headroom_kwh = (
            abs(apply_losses(chunk.plant, sign * pulse_kwh)) for sign in (-1, 1)
        )
        if capacity_kwh < (needed_kwh := reserve_kwh + headroom_kwh - 1e-9):
            peak_kw = math.floor(100 * self.peak_kw * capacity_kwh / needed_kwh) / 100
            raise InputError(
                f"RL-BLH's guard bands do not fit {capacity_kwh:g} kWh with pulses of "
                f"{pulse_s / 60:g} minutes: use `capacity={math.ceil(100 * needed_kwh) / 100:g}` "
                f"or more, or `rl_blh.peak_kw={peak_kw:g}` or less"
            )
        return KernelSettings(
            1000 * self.peak_kw / (self.levels - 1),
            reserve_kwh,
            capacity_kwh - headroom_kwh,
            capacity_kwh,
            pulse_s,
            math.ceil(DAY_S / pulse_s),
            step_s,
            self.alpha,
            self.epsilon,
            self.reuse_days,
            self.reuse_repeats,
            self.synthetic_every,
            self.synthetic_until,
            self.synthetic_days,
            self.skip_validation,
        )
