"""Patterns that move readings within the threshold, and a policy that assigns them to readings.

This step is ours, not the paper's. ``policy_search`` chooses the policy.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loadveil.grid import DAY_S, HOUR_S, Floats, Ints
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.trace import Watts

type Policy = NDArray[np.uint8]
"""An index into ``PATTERNS`` for each class of ``classify_readings``.

The shape is ``[block, row, cell]``, or ``[row, cell]`` for a policy that all blocks share.
"""

MAX_SEARCHED_READINGS = 7 * DAY_S
"""A longer trace is one block, and is searched on a sample, so the search's time is bounded."""

_MAX_BLOCK_COUNT = 28
_MIN_BLOCK_S = 6 * HOUR_S  # longer than a disaggregator's context
_CELL_COUNT = 128
_CELL_WIDTH = 0.07  # in log watts, so the last cell starts at 145 kW
_KNEE_W = 20.0


class Pattern(NamedTuple):
    """An offset that alternates between ``low`` and ``high``, in multiples of the threshold.

    Run lengths are geometric, with means ``low_readings`` and ``high_readings``. The offset is
    added to the generator's output or, with ``is_flat``, to the true steady level. The sum is
    clipped to the threshold, so an offset of 2 saturates.
    """

    low: float
    high: float
    low_readings: float = 1.0
    high_readings: float = 1.0
    is_flat: bool = False

    def sample_offsets(self, count: int, rng: np.random.Generator) -> Floats:
        lengths = np.array([self.low_readings, self.high_readings])
        runs = rng.geometric(1 / lengths, size=(int(count / lengths.sum()) + 1, 2))
        return np.resize(np.repeat(np.tile([self.low, self.high], len(runs)), runs.ravel()), count)


PATTERNS = (
    Pattern(0, 0),
    # Constant offsets move a level towards that of another combination of states.
    Pattern(-2, -2),
    Pattern(2, 2),
    # Flat levels also remove the residual, which identifies an appliance to a window classifier.
    Pattern(-1, -1, is_flat=True),
    Pattern(-0.75, -0.75, is_flat=True),
    Pattern(0.75, 0.75, is_flat=True),
    # Square waves imitate the steps of other appliances.
    Pattern(-2, 2),
    Pattern(-2, 0),
    Pattern(0, 2),
    Pattern(-0.75, 0.75, is_flat=True),
    Pattern(-0.75, -0.4, is_flat=True),
    Pattern(-0.5, 0.5),
    # Pulses shift the mean and the range separately.
    Pattern(-2, 2, 3, 1),
    Pattern(-2, 2, 1, 3),
    Pattern(-2, 2, 300, 1),
    Pattern(-2, 2, 1, 25),
)
"""Saved models hold indices into this table: only append to it."""


@dataclass(frozen=True, eq=False)
class Modulator:
    """Applies policies to the generator's output. Every call draws the same random runs."""

    true_w: Watts
    rendered_w: Watts
    levels_w: Watts
    classes: Ints
    threshold_pct: float
    seed: int

    @classmethod
    def from_plan(cls, plan: DecoyPlan, rendered_w: Watts, rng: np.random.Generator) -> Self:
        series = plan.trace.mains, rendered_w, plan.levels_w, classify_readings(plan)
        return cls(*series, plan.threshold_pct, int(rng.integers(2**63)))

    def select_rows(self, rows: Ints) -> Self:
        series = self.true_w, self.rendered_w, self.levels_w
        true_w, rendered_w, levels_w = (watts[rows] for watts in series)
        return type(self)(
            true_w, rendered_w, levels_w, self.classes[rows], self.threshold_pct, self.seed
        )

    def apply_policy(self, policy: Policy) -> Watts:
        chosen, mains_w = policy.take(self.classes, mode="wrap"), self.rendered_w.copy()
        threshold = self.threshold_pct / 100
        for index in np.unique(chosen[chosen > 0]).tolist():
            pattern, rows = PATTERNS[index], np.flatnonzero(chosen == index)
            offsets = pattern.sample_offsets(len(chosen), np.random.default_rng([self.seed, index]))
            true_w, level_w = self.true_w[rows], self.levels_w[rows]
            base_w = level_w if pattern.is_flat else mains_w[rows]
            slack_w = threshold * np.abs(true_w)
            moved_w = base_w + threshold * offsets[rows] * level_w
            mains_w[rows] = np.clip(moved_w, true_w - slack_w, true_w + slack_w)
        return mains_w


def create_identity_policy(appliance_count: int) -> Policy:
    """Return the policy that leaves the generator's output unchanged."""
    return np.zeros((appliance_count + 1, _CELL_COUNT), np.uint8)


def classify_readings(plan: DecoyPlan) -> Ints:
    """Return each reading's flat index in a policy.

    The block is a span of time. The row is the rarest hidden appliance that runs, or the last row
    if none does. The cell is the logarithm of the steady level.
    """
    rarity = np.array([appliance.shares[0] for appliance in plan.inventory.decoder.appliances])
    row = np.where(plan.hidden.any(axis=1), np.argmax(plan.hidden * rarity, axis=1), len(rarity))
    cell = np.minimum(np.log1p(np.fmax(plan.levels_w, 0) / _KNEE_W) / _CELL_WIDTH, _CELL_COUNT - 1)
    count = len(plan.trace)
    block_count = np.clip(count * plan.trace.step_s // _MIN_BLOCK_S, 1, _MAX_BLOCK_COUNT)
    block = np.arange(count) * block_count // count if count <= MAX_SEARCHED_READINGS else 0
    row = block * (len(rarity) + 1) + plan.active.expand_spans(row)
    classes: Ints = row * _CELL_COUNT + cell.astype(np.int64)
    return classes
