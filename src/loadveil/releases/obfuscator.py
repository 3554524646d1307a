"""The obfuscator of Desai et al. (2022, section 4.3): inactive states stand in for active ones.

The paper leaves three things open. Load that no known appliance explains is carried over. Readings
in which only always-active appliances run are left as they are. And where no combination is
within the threshold, the reading moves towards the closest one as far as the threshold allows.
"""

import numpy as np
from pydantic import Field

from loadveil.appliances import DEFAULT_STATES, MAX_STATES
from loadveil.errors import InputError
from loadveil.releases.protocol import Request, Rewritten
from loadveil.settings import Settings
from loadveil.trace import Trace
lazy from loadveil.releases.combinations import (
    find_closest_combinations,
    find_likeliest_combinations,
)
lazy from loadveil.releases.inventory import Inventory
lazy from loadveil.releases.obfuscation_plan import DecoyPlan
lazy from loadveil.releases.spans import StateSpans


class Obfuscator(Settings):
    """Replaces the appliances that are running by others that would draw nearly the same power."""

    threshold_pct: float = Field(5.0, gt=0, le=100, alias="threshold")
    """How far a released reading may be from the true one, in percent."""
    always_active: tuple[str, ...] | None = None
    """The appliances to leave alone. By default, those that run around the clock."""
    states: int = Field(DEFAULT_STATES, ge=2, le=MAX_STATES)
    """The most states an appliance may have, off included."""
    plausible: bool = True
    """Within the threshold, prefer decoys that this home uses at that time of day."""

    def rewrite(self, trace: Trace, request: Request) -> Rewritten:
        plan = self.make_plan(
            trace, Inventory.learn(select_training_trace(trace, request), self.states)
        )
        return plan.build_release(plan.planned_w)

    def make_plan(self, trace: Trace, inventory: Inventory) -> DecoyPlan:
        """Find the active states, and choose a decoy each time that one of them changes."""
        kept = inventory.get_kept_mask(self.always_active)
        if kept.all():
            raise InputError(
                "every known appliance is always active, so nothing would be hidden: "
                "name fewer with `always_active`, or train on more appliances"
            )
        active = StateSpans.from_states(inventory.decode_active_states(trace.mains))
        mean_w = np.add.reduceat(trace.mains, active.starts) / active.lengths
        slack_w = np.abs(mean_w) * self.threshold_pct / 100
        hidden = (active.states[:, ~kept] > 0).any(axis=1)
        states, added_w = active.states[np.ix_(hidden, ~kept)], inventory.added_w[~kept]
        if self.plausible:
            hour = inventory.get_hours(trace.grid, (active.starts + active.lengths // 2)[hidden])
            surprise = inventory.surprise[:, ~kept]
            chosen = find_likeliest_combinations(states, added_w, slack_w[hidden], surprise, hour)
        else:
            chosen = find_closest_combinations(states, added_w)
        decoys = active.states.copy()
        decoys[np.ix_(hidden, ~kept)] = chosen
        return DecoyPlan(trace, inventory, kept, self.threshold_pct, active, decoys, slack_w)


def select_training_trace(trace: Trace, request: Request) -> Trace:
    """The readings to learn appliances from, averaged to ``trace``'s step if theirs is shorter."""
    labelled = trace if request.train is None else request.train
    if not labelled.appliances:
        raise InputError(
            "this method needs to know the home's appliances: give `train` a file with mains "
            "and one column of watts for each appliance"
        )
    return labelled.resample(trace.step_s) if labelled.step_s < trace.step_s else labelled
