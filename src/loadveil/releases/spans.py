"""Split readings into spans of constant states, and into steady levels plus a residual."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from loadveil.appliances import States
from loadveil.compiling import kernel
from loadveil.grid import Floats, Ints
from loadveil.trace import Watts

SPREADS = 3.0
"""How many standard deviations from its mean a state's readings are taken to reach."""
_MAX_RESIDUAL_SHARE = 0.1  # of the level: a state that spans more is several levels in turn


@dataclass(frozen=True, eq=False)
class StateSpans:
    """``states[span, appliance]`` holds for ``lengths[span]`` readings from ``starts[span]``."""

    states: States
    starts: Ints
    lengths: Ints

    @classmethod
    def from_states(cls, states: States) -> Self:
        """From one row of states for each appliance."""
        changed = np.zeros(states.shape[1], dtype=bool)
        changed[:1] = True
        for row in states:
            changed[1:] |= row[1:] != row[:-1]
        starts = np.flatnonzero(changed)
        return cls(states.T[starts], starts, np.diff(starts, append=len(changed)))

    def expand_spans(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each span's value, repeated for each of its readings."""
        return np.repeat(values, self.lengths, axis=0)

    def compute_levels_w(self, mains_w: Watts, std_w: Floats) -> Watts:
        """The mains without its appliances' residual, given ``std_w[appliance, state]``.

        A level holds while the readings stay within three spreads of it. A larger step is load
        that no known appliance explains, and starts a new level. Each level is one of its own
        readings, so the residual is made of whole steps of the meter.
        """
        tolerance_w = SPREADS * np.sqrt(sum_states(std_w**2, self.states))
        return _find_steady_levels(mains_w, self.starts, self.lengths, tolerance_w)


def sum_states(table: Floats, states: States) -> Floats:
    """For each row of ``states``, the sum of ``table[appliance, state]``. A gap counts as off."""
    sums: Floats = table[np.arange(len(table)), np.maximum(states, 0)].sum(axis=1)
    return sums


@kernel
def _find_steady_levels(mains_w: Watts, starts: Ints, lengths: Ints, tolerance_w: Floats) -> Watts:
    levels_w = np.empty(len(mains_w))
    for span in range(len(starts)):
        first, end = starts[span], starts[span] + lengths[span]
        while first < end:
            last, mean_w = first + 1, mains_w[first]
            while last < end:
                step_w = mains_w[last] - mean_w
                if not abs(step_w) <= min(tolerance_w[span], _MAX_RESIDUAL_SHARE * mean_w):
                    break
                last += 1
                mean_w += step_w / (last - first)
            level_w = mains_w[first]
            for row in range(first + 1, last):
                if abs(mains_w[row] - mean_w) < abs(level_w - mean_w):
                    level_w = mains_w[row]
            levels_w[first:last] = level_w
            first = last
    return levels_w
