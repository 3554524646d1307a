"""The share of the load's large on/off steps that still show at the meter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loadveil.attacks.public_supply import PublicSupply
from loadveil.evaluation.findings import Finding, describe_shortfall
from loadveil.grid import DAY_S, Floats, Ints, regrid
from loadveil.metrics import intervals
from loadveil.metrics.alignment import find_best_delay
from loadveil.metrics.intervals import Estimate
from loadveil.trace import Trace

LARGE_STEP_W = 500.0
VISIBLE_STEP_W = 100.0
_MIN_STEPS = 10
_ALIGNED_READINGS = 1 << 19
_MIN_CORRELATION = 0.3  # a weaker best match among thousands of delays may be chance
_STEPS = "large steps", "share that show at the meter"


@dataclass(frozen=True)
class StepAttack:
    """Looks for the large steps of the household's own load in the protected meter."""

    pass_through: Sequence[str] = ()

    def run(self, raw: Trace, protected: Trace | None) -> dict[str, Finding]:
        if protected is None:
            return {}
        public = PublicSupply.from_trace(raw, self.pass_through)
        return {"steps_shown": steps_shown(*map(public.compute_load, (raw, protected)))}


def steps_shown(raw: Trace, protected: Trace) -> Finding:
    """A step of 500 W shows if the meter moves the same way by 100 W at the same reading.

    ``without_meter`` is how often the meter does so by chance: at that time on nearby days.
    """
    grid = raw.grid if protected.step_s <= raw.step_s else raw.grid.with_step(protected.step_s)
    load_w, meter_w = (np.diff(regrid(t.net_w, t.grid, grid)) for t in (raw, protected))
    step_rows = np.flatnonzero((np.abs(load_w) >= LARGE_STEP_W) & ~np.isnan(meter_w))
    if len(step_rows) < _MIN_STEPS:
        needs = describe_shortfall(
            f"{_MIN_STEPS} steps of {LARGE_STEP_W:.0f} W or more", len(step_rows)
        )
        return Finding.from_missing_data(*_STEPS, needs)
    sample = slice(step_rows[0], step_rows[0] + _ALIGNED_READINGS)
    delay, match = find_best_delay(load_w[sample], meter_w[sample], len(load_w[sample]) // 2)
    meter_rows = step_rows + (delay if match > _MIN_CORRELATION else 0)

    def find_visible(rows: Ints) -> Floats:
        moved_w = np.where(
            (rows >= 0) & (rows < len(meter_w)), meter_w[rows % len(meter_w)], np.nan
        )
        return np.where(
            np.isnan(moved_w), np.nan, moved_w * np.sign(load_w[step_rows]) >= VISIBLE_STEP_W
        )

    day = (grid.start_s + grid.get_offset_s(grid.start_s) + step_rows * grid.step_s) // DAY_S
    others = [find_visible(meter_rows + days * DAY_S // grid.step_s) for days in (-2, -1, 1, 2)]
    baseline = intervals.estimate_mean(np.tile(day, len(others)), np.concatenate(others))
    everything = Estimate(1.0, 1.0, 1.0)
    return Finding(
        *_STEPS, everything, intervals.estimate_mean(day, find_visible(meter_rows)), baseline
    )
