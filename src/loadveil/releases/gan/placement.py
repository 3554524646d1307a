"""Where to draw a decoy. This step is ours, not the paper's.

A decoy of exactly the true power leaves the readings as they were, and so misleads no one. But a
real appliance does not draw exactly its state's mean either. So each decoy is drawn at the level,
within its states' own spread and the threshold, that least points to the appliances it replaces.
"""

import numpy as np
from numpy.typing import NDArray

from loadveil.appliances import ON_W
from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats, Ints, Mask
from loadveil.releases.obfuscation_plan import DecoyPlan
from loadveil.releases.spans import SPREADS, sum_states
from loadveil.trace import Trace, Watts

type OnProbabilities = NDArray[np.float32]
"""``[appliance, watts]``: the probability that it is on, given a reading of that power."""

_MAX_WATTS = 2**16
_KERNEL_WIDTHS_W = (1, 9, 41)
_LEVEL_COUNT = 41
_MAX_SAMPLE_COUNT = 256
_ENERGY_ERROR_WEIGHT = 0.1  # the on-probability that a lower energy error is worth


def learn_on_probabilities(labelled: Trace, names: list[str]) -> OnProbabilities:
    """The share of similar readings in which each appliance was on, as a mean over kernels."""
    present = labelled.present
    watts = np.clip(np.rint(labelled.mains[present]), 0, _MAX_WATTS).astype(np.int64)
    size = int(watts.max()) + 2 * max(_KERNEL_WIDTHS_W)
    counts = np.bincount(watts, minlength=size)
    table = np.zeros((len(names), size), np.float32)
    for row, name in zip(table, names, strict=True):
        on = np.bincount(watts, labelled.appliances[name][present] >= ON_W, size)
        for window in (np.bartlett(width + 2) for width in _KERNEL_WIDTHS_W):
            row += np.convolve(on, window, "same") / (np.convolve(counts, window, "same") + 1)
    return table / np.float32(len(_KERNEL_WIDTHS_W))


def place_decoys(
    plan: DecoyPlan, mains_w: Watts, resolution_w: float, on_probabilities: OnProbabilities | None
) -> Watts:
    """Move each replaced span to its least revealing level within the threshold.

    Without ``on_probabilities``, the spans are only clipped to the threshold.
    """
    spans = np.flatnonzero(plan.hidden.any(axis=1))
    slack_w, ideal_w = plan.slack_w[spans], plan.shift_w[spans]
    shift_w, no_decoy = np.clip(ideal_w, -slack_w, slack_w), np.abs(ideal_w) > slack_w
    std_w = np.sqrt(sum_states(plan.inventory.spread_w**2, plan.decoys[spans]))
    max_shift_w = np.where(no_decoy, np.inf, SPREADS * std_w)
    if on_probabilities is None:
        max_shift_w[:], on_probabilities = 0, np.zeros((len(plan.kept), 1), np.float32)
    min_w = np.maximum(-max_shift_w, -slack_w - shift_w)
    max_w = np.minimum(max_shift_w, slack_w - shift_w)
    mains_w, limits_w = mains_w.copy(), np.stack(plan.compute_bounds_w(), axis=1)
    rows = plan.active.starts[spans], plan.active.lengths[spans], plan.hidden[spans]
    _place_spans(mains_w, limits_w, resolution_w, *rows, min_w, max_w, on_probabilities)
    return mains_w


@kernel
def _place_spans(
    mains_w: Watts,
    limits_w: Floats,
    resolution_w: float,
    starts: Ints,
    lengths: Ints,
    hidden: Mask,
    min_w: Watts,
    max_w: Watts,
    on_probabilities: OnProbabilities,
) -> None:
    """Between levels of similar on-probability, take the one that lowers the energy error."""
    excess = 0.0
    for span in range(len(starts)):
        first, end = starts[span], starts[span] + lengths[span]
        sampled = range(first, end, lengths[span] // _MAX_SAMPLE_COUNT + 1)
        best_w, lowest = 0.0, np.inf
        for level in range(_LEVEL_COUNT):
            height = level / (_LEVEL_COUNT - 1)
            move_w = min_w[span] + height * (max_w[span] - min_w[span])
            evidence = 0.0
            for row in sampled:
                watts = _clip_to_limits(mains_w[row] + move_w, limits_w[row], resolution_w)
                column = min(max(round(watts), 0), on_probabilities.shape[1] - 1)
                for appliance in range(len(on_probabilities)):
                    if hidden[span, appliance]:
                        evidence += on_probabilities[appliance, column]
            cost = (
                evidence / len(sampled)
                + (_ENERGY_ERROR_WEIGHT if excess > 0 else -_ENERGY_ERROR_WEIGHT) * height
            )
            if cost < lowest:
                best_w, lowest = move_w, cost
        for row in range(first, end):
            mains_w[row] = _clip_to_limits(mains_w[row] + best_w, limits_w[row], resolution_w)
            excess += mains_w[row] - (limits_w[row, 0] + limits_w[row, 1]) / 2


@subroutine
def _clip_to_limits(watts: float, limits_w: Floats, resolution_w: float) -> float:
    """A reading past the threshold comes back by whole steps of the meter, where one fits."""
    lower_w, upper_w = limits_w[0], limits_w[1]
    if resolution_w and watts > upper_w:
        watts -= np.ceil((watts - upper_w) / resolution_w) * resolution_w
    elif resolution_w and watts < lower_w:
        watts += np.ceil((lower_w - watts) / resolution_w) * resolution_w
    return min(max(watts, lower_w), upper_w)
