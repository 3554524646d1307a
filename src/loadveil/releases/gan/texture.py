"""The conditioned form: a generator that adds real appliances' residual to a plan of states."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from loadveil.appliances import States
from loadveil.attacks.nilm.model import compute_true_states
from loadveil.grid import Floats, Grid, Ints
from loadveil.releases.gan.network import EXAMPLES, REACH, WINDOW, Array, TrainingWindows
from loadveil.releases.inventory import Inventory
from loadveil.releases.spans import StateSpans
from loadveil.trace import Trace, Watts

_MIN_RESOLUTION_W = 0.05
_OUTPUT_RANGE = 0.45  # of the sigmoid's range on each side of its middle


@dataclass(frozen=True)
class Scale:
    """Between a residual in W and the generator's 0 to 1: linear to ``unit_w``, then logarithmic.

    ``resolution_w`` is the step in which the meter counts, or 0 if its readings are continuous.
    """

    unit_w: float
    widest_w: float
    resolution_w: float

    @classmethod
    def from_residual(cls, residual_w: Watts) -> Self:
        resolution_w = estimate_meter_resolution_w(residual_w)
        unit_w = max(float(np.abs(residual_w).mean()), resolution_w, _MIN_RESOLUTION_W)
        return cls(unit_w, max(float(np.abs(residual_w).max()), unit_w), resolution_w)

    def encode(self, residual_w: Watts, rng: np.random.Generator) -> Floats:
        """Each reading is spread over its step, or the steps alone would mark it as real."""
        dithered_w = residual_w + self.resolution_w * rng.uniform(-0.5, 0.5, residual_w.shape)
        return 0.5 + np.arcsinh(dithered_w / self.unit_w) / self._stretch

    def decode(self, output: Floats) -> Watts:
        residual_w = self.unit_w * np.sinh((output - 0.5) * self._stretch)
        if not self.resolution_w:
            return residual_w
        return np.rint(residual_w / self.resolution_w) * self.resolution_w

    @property
    def _stretch(self) -> float:
        return float(np.arcsinh(self.widest_w / self.unit_w)) / _OUTPUT_RANGE


def estimate_meter_resolution_w(residual_w: Watts) -> float:
    """The commonest step between readings, if almost none is a fraction of it; or else 0."""
    steps_w = np.abs(np.diff(residual_w))
    steps_w = steps_w[steps_w > _MIN_RESOLUTION_W]
    if not len(steps_w):
        return 0.0
    tenths, counts = np.unique(np.rint(steps_w * 10), return_counts=True)
    ratio = steps_w * 10 / tenths[counts.argmax()]
    is_whole, is_fraction = np.abs(ratio - 1) < 0.1, np.abs(ratio % 1 - 0.5) < 0.25
    if np.count_nonzero(is_fraction & (ratio < 2)) >= 0.1 * np.count_nonzero(is_whole):
        return 0.0
    return float(steps_w[is_whole].mean())


def encode_one_hot(states: States, inventory: Inventory) -> Array:
    """A channel for each on-state of each appliance, from ``states[..., appliance]``."""
    appliance, state = np.nonzero(~np.isnan(inventory.added_w[:, 1:]))
    return states[..., appliance] == state + 1


def compute_ticks(grid: Grid, rows: Ints) -> Array:
    """The second of the hour for 1-second readings, and the like count for any other step."""
    return ((grid.start_s // grid.step_s + rows) % 3600).astype(np.int32)


def sample_training_windows(
    labelled: Trace, inventory: Inventory, rng: np.random.Generator
) -> tuple[TrainingWindows, Scale]:
    """Windows of the home's true states and its measured residual.

    Every state gets an equal share of the windows: a decoy is often a state that is seldom used.
    """
    states, _ = compute_true_states(labelled, inventory.decoder.appliances)
    residual_w = labelled.mains - StateSpans.from_states(states).compute_levels_w(
        labelled.mains, inventory.spread_w
    )
    known = np.flatnonzero(states[0] >= 0)
    states, residual_w = states[:, known], residual_w[known]
    groups = (np.flatnonzero(row == state) for row in states for state in range(row.max() + 1))
    middles = np.concatenate([rng.choice(group, EXAMPLES) for group in groups if len(group)])
    rows = rng.choice(middles, EXAMPLES)[:, None] + np.arange(-REACH, WINDOW) - WINDOW // 2
    rows %= len(known)
    windows_w = residual_w[rows[:, REACH:]]
    scale = Scale.from_residual(windows_w)
    readings = scale.encode(windows_w, rng).astype(np.float32)
    plan = encode_one_hot(states.T[rows], inventory)
    return TrainingWindows(readings, plan, compute_ticks(labelled.grid, known[rows])), scale
