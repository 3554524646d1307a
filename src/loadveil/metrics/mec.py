"""The Multi-state Energy Classifier metric (Desai et al., Sensors 2019, 19, 5236)."""

import math

import numpy as np

from loadveil.appliances import Appliance
from loadveil.grid import Floats, Mask
from loadveil.trace import Watts

_RATE = 3.0  # a window ends at a relative step of this many times the state's relative spread


def mec(
    true_w: Watts, estimate_w: Watts, appliance: Appliance | None = None, epsilon: float = 0.5
) -> float:
    """How well an estimate follows one appliance's states and energy: 1 at best, 0 at worst.

    ``epsilon`` weighs wrong states against wrong energy. The paper gives neither it nor the step
    from a penalty to a score. Here MEC = 1 - penalty / worst penalty, so that "always off" scores
    0, and the values are not comparable with the paper's. The states are learned from ``true_w``
    unless given. Gaps are left out, and an appliance that is never on has no MEC: NaN.
    """
    if np.isnan(true_w).all():
        return math.nan
    if appliance is None:
        appliance = Appliance.learn("the appliance", true_w)
    true, estimate = appliance.classify_states(true_w), appliance.classify_states(estimate_w)
    known = (true >= 0) & (estimate >= 0)
    if not np.any(known & (true > 0)):
        return math.nan
    both_on = np.flatnonzero((true > 0) & (estimate > 0))
    one_on = np.count_nonzero(known & ((true > 0) != (estimate > 0)))
    wrong_states = np.count_nonzero(known & (true != estimate))

    tolerances = np.append(0.0, appliance.spreads_w[1:] / appliance.levels_w[1:])
    true_w, estimate_w = true_w[both_on], estimate_w[both_on]
    tolerance = tolerances[true[both_on]]
    starts = np.ones(len(both_on), dtype=bool)
    starts[1:] = (
        (np.diff(both_on) > 1)
        | _find_window_breaks(true_w, tolerance)
        | _find_window_breaks(estimate_w, tolerances[estimate[both_on]])
    )
    window = np.cumsum(starts) - 1
    lower, upper = np.minimum(true_w, estimate_w), np.maximum(true_w, estimate_w)
    penalties = 1 - np.bincount(window, lower) / np.bincount(window, upper)
    wrong_energy = penalties[window[upper - lower > tolerance * true_w]].sum()

    penalty = epsilon * wrong_states + (1 - epsilon) * wrong_energy
    return float(1 - penalty / (len(both_on) + epsilon * one_on))


def _find_window_breaks(watts: Watts, tolerance: Floats) -> Mask:
    """Whether each reading after the first leaves the window of the one before it."""
    return np.abs(np.diff(watts)) > _RATE * tolerance[:-1] * watts[:-1]
