"""The obfuscator's choice of decoys, and the release that is built from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loadveil.appliances import States
from loadveil.grid import Mask
from loadveil.releases.inventory import Inventory
from loadveil.releases.protocol import Rewritten
from loadveil.releases.spans import StateSpans, sum_states
from loadveil.trace import Trace, Watts


@dataclass(frozen=True, eq=False)
class DecoyPlan:
    """The states found in ``trace`` and, span by span, the ``decoys`` that stand in for them.

    ``decoys`` includes the always-active appliances' own states. ``slack_w`` is the threshold
    at each span's mean power.
    """

    trace: Trace
    inventory: Inventory
    kept: Mask
    threshold_pct: float
    active: StateSpans
    decoys: States
    slack_w: Watts

    @cached_property
    def shift_w(self) -> Watts:
        """How much more each span's decoy draws than what it replaces."""
        added_w = self.inventory.added_w
        return sum_states(added_w, self.decoys) - sum_states(added_w, self.active.states)

    @property
    def hidden(self) -> Mask:
        """``[span, appliance]``: whether it runs, and is not always active."""
        return (self.active.states > 0) & ~self.kept

    @cached_property
    def replaced(self) -> Mask:
        """The readings in which an appliance that is not always active runs."""
        return self.active.expand_spans(np.count_nonzero(self.hidden, axis=1) > 0)

    @cached_property
    def levels_w(self) -> Watts:
        """The true mains without its appliances' residual."""
        return self.active.compute_levels_w(self.trace.mains, self.inventory.spread_w)

    @cached_property
    def planned_w(self) -> Watts:
        """The flat decoys, on top of the kept appliances and the unexplained load."""
        shift_w = self.active.expand_spans(np.clip(self.shift_w, -self.slack_w, self.slack_w))
        return np.where(self.replaced, self.levels_w + shift_w, self.trace.mains)

    def compute_bounds_w(self) -> tuple[Watts, Watts]:
        """The least and the most that each reading may become."""
        # The margin keeps a reading inside even after it has been stored in single precision.
        slack_w = np.abs(self.trace.mains) * max(self.threshold_pct / 100 - 1e-6, 0.0)
        return self.trace.mains - slack_w, self.trace.mains + slack_w

    def build_release(self, mains_w: Watts) -> Rewritten:
        """``mains_w`` brought within the threshold, with what a user should know of it."""
        meter = Trace(
            self.trace.grid, np.clip(mains_w, *self.compute_bounds_w()), self.trace.export
        )
        facts = self._compute_facts(meter)
        notes = (
            f"Kept as always active: {', '.join(facts['always_active']) or 'none'}.",
            f"Other known appliances ran for {facts['replaced_time_share']:.1%} of the time, and "
            f"{facts['unchanged_time_share']:.1%} of the released readings are the true ones.",
            f"No decoy was within {self.threshold_pct:g}% for {facts['no_decoy_time_share']:.1%} "
            f"of the time and {facts['no_decoy_energy_share']:.1%} of the energy.",
            "An attacker who retrains still finds most appliances, and when someone is in: "
            "`method=decoy` hides far more.",
        )
        return Rewritten(meter, facts, notes)

    def _compute_facts(self, meter: Trace) -> dict[str, Any]:
        mains_w, present = self.trace.mains, self.trace.present
        readings, energy = max(int(present.sum()), 1), float(mains_w.sum(where=present))
        names = self.inventory.names
        no_decoy = self.active.expand_spans(np.abs(self.shift_w) > self.slack_w)
        return {
            "threshold_pct": self.threshold_pct,
            "always_active": [names[index] for index in np.flatnonzero(self.kept)],
            "replaced_time_share": int(self.replaced.sum()) / readings,
            "unchanged_time_share": int((meter.mains == mains_w).sum()) / readings,
            "no_decoy_time_share": int(no_decoy.sum()) / readings,
            "no_decoy_energy_share": float(mains_w.sum(where=no_decoy)) / (energy or 1.0),
        }
