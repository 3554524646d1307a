"""Daily confusion counts, and the findings computed from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loadveil.evaluation.findings import Finding
from loadveil.grid import Floats, Ints, Mask
from loadveil.metrics.intervals import Estimate, bootstrap_sums
from loadveil.metrics.scores import BinaryMetric, classify_outcomes

_ROLES = ("raw", "without_meter", "protected", "unaware")


@dataclass(frozen=True)
class ConfusionCounts:
    """Each attacker's TP, FP, FN and TN counts, by day."""

    attack: str
    raw: Floats
    without_meter: Floats
    protected: Floats | None = None
    unaware: Floats | None = None


def count_by_day(
    day: Ints, days: int, true: Mask, prediction: Mask, weights: Floats | float = 1.0
) -> Floats:
    """The four outcomes' counts on each day, as an array of outcomes x days."""
    return np.array(
        [np.bincount(day, item * weights, days) for item in classify_outcomes(true, prediction)]
    )


def pool_counts(counts: Sequence[ConfusionCounts]) -> ConfusionCounts:
    """Sum the counts of folds that test different days."""
    sums = {
        role: np.sum([getattr(item, role) for item in counts], axis=0)
        for role in _ROLES
        if getattr(counts[0], role) is not None
    }
    return ConfusionCounts(**sums, attack=_find_commonest_attack(counts))


def _find_commonest_attack(counts: Sequence[ConfusionCounts]) -> str:
    return Counter(item.attack for item in counts).most_common(1)[0][0]


def build_finding(
    name: str, label: str, measure: BinaryMetric, counts: Sequence[ConfusionCounts]
) -> Finding:
    """Return the mean score over ``counts``, with intervals from resampling the test days."""

    def compute_mean(*totals: Floats) -> Floats:
        scores = measure(*np.reshape(totals, (len(counts), 4, -1)).swapaxes(0, 1))
        means: Floats = np.nansum(scores, axis=0) / np.count_nonzero(~np.isnan(scores), axis=0)
        return means

    scores: dict[str, Estimate] = {}
    for role in _ROLES:
        if getattr(counts[0], role) is not None:
            sums = np.vstack([getattr(item, role) for item in counts])
            scores[role] = bootstrap_sums(sums[:, sums.any(axis=0)], compute_mean)
    return Finding(
        name,
        label,
        raw=scores["raw"],
        protected=scores.get("protected"),
        without_meter=scores["without_meter"],
        unaware=scores.get("unaware"),
        attack=_find_commonest_attack(counts),
    )
