"""Scores of a disaggregator's estimates, as Tables 2 and 6 report them."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loadveil.appliances import ON_W, Appliance
from loadveil.attacks.nilm.model import Disaggregator
from loadveil.metrics.mec import mec
from loadveil.metrics.scores import compute_f1, score_predictions
from loadveil.trace import Trace


def average_defined(values: Iterable[float]) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


@dataclass(frozen=True)
class Score:
    """MEC by appliance, NaN for one that is never on, and its mean over the obfuscated ones.

    ``kept_mean`` is over the always-active appliances. ``f1`` and ``false_positive_rate`` are for
    on or off, and are means over the obfuscated ones.
    """

    by_appliance: Mapping[str, float]
    mean: float
    kept_mean: float
    f1: float = math.nan
    false_positive_rate: float = math.nan

    @classmethod
    def from_mec(cls, by_appliance: Mapping[str, float], kept: Collection[str]) -> Self:
        mean, kept_mean = (
            average_defined(value for name, value in by_appliance.items() if (name in kept) == side)
            for side in (False, True)
        )
        return cls(by_appliance, mean, kept_mean)


class Scorer:
    """Scores disaggregators against the appliance columns of ``truth``."""

    def __init__(self, truth: Trace, states: int, kept: Collection[str]) -> None:
        self.truth, self.kept = truth, kept
        self.appliances = {
            name: Appliance.learn(name, watts, states) for name, watts in truth.appliances.items()
        }

    def score_attacker(self, attacker: Disaggregator, meter: Trace) -> Score:
        estimates_w = attacker.estimate(meter.unlabelled())
        by_appliance, f1s, rates = {}, [], []
        for name, true_w in self.truth.appliances.items():
            estimate_w = estimates_w[name]
            by_appliance[name] = mec(true_w, estimate_w, self.appliances[name])
            if name not in self.kept:
                is_known = ~np.isnan(true_w + estimate_w)
                is_on, is_detected = true_w[is_known] >= ON_W, estimate_w[is_known] >= ON_W
                f1s.append(score_predictions(compute_f1, is_on, is_detected))
                rates.append(math.nan if is_on.all() else float(is_detected[~is_on].mean()))
        score = Score.from_mec(by_appliance, self.kept)
        return replace(score, f1=average_defined(f1s), false_positive_rate=average_defined(rates))

    def compute_change(self, meter: Trace) -> float:
        """Return the summed absolute change of the readings, as a share of their sum."""
        true_w = self.truth.mains
        return float(np.nansum(np.abs(meter.mains - true_w)) / np.nansum(true_w))
