"""Scores of appliance estimates and of binary predictions."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from loadveil.appliances import DEFAULT_STATES, ON_W, Appliance
from loadveil.grid import Floats, Mask
from loadveil.metrics.mec import mec
from loadveil.trace import Watts

type BinaryMetric = Callable[[Floats, Floats, Floats, Floats], Floats]
"""A score from counts of hits, false alarms, misses and correct rejections, element by element."""


def classify_outcomes(true: Mask, prediction: Mask) -> tuple[Mask, Mask, Mask, Mask]:
    """Return masks of true positives, false positives, false negatives and true negatives."""
    return true & prediction, ~true & prediction, true & ~prediction, ~true & ~prediction


def compute_f1(hits: Floats, false_alarms: Floats, misses: Floats, rejections: Floats) -> Floats:
    """The harmonic mean of precision and recall: NaN if there is nothing to find."""
    return 2 * hits / np.where(hits + misses > 0, 2 * hits + false_alarms + misses, np.nan)


def compute_mcc(hits: Floats, false_alarms: Floats, misses: Floats, rejections: Floats) -> Floats:
    """Matthews' correlation: 0 for a guess that never changes, NaN for a truth that never does."""
    truths = (hits + misses) * (false_alarms + rejections)
    predictions = (hits + false_alarms) * (misses + rejections)
    scale = np.sqrt(
        np.where(truths > 0, truths, np.nan) * np.where(predictions > 0, predictions, 1.0)
    )
    correlation: Floats = (hits * rejections - false_alarms * misses) / scale
    return correlation


def score_predictions(
    measure: BinaryMetric, true: Mask, prediction: Mask, weights: Floats | None = None
) -> float:
    """Return ``measure`` of a prediction, with optional per-reading ``weights``."""
    weights = np.ones(len(true)) if weights is None else weights
    return float(
        measure(*(np.asarray(weights @ item) for item in classify_outcomes(true, prediction)))
    )


def compute_finite_state_f(true_w: Watts, estimate_w: Watts, appliance: Appliance) -> float:
    """F1 in which a hit loses credit for each state that it is out (Makonin and Popowich 2015)."""
    true, estimate = appliance.classify_states(true_w), appliance.classify_states(estimate_w)
    known = (true >= 0) & (estimate >= 0)
    true, estimate = true[known], estimate[known]
    if not true.any():
        return math.nan
    states_out = np.abs(true - estimate)[(true > 0) & (estimate > 0)]
    credit = len(states_out) - states_out.sum() / len(appliance)
    return float(2 * credit / (np.count_nonzero(true) + np.count_nonzero(estimate)))


@dataclass(frozen=True)
class Scores:
    """One estimate of one appliance. A score that the readings do not define is NaN."""

    mec: float
    f1: float
    mcc: float
    finite_state_f: float
    mean_error_w: float

    def summary(self) -> dict[str, float]:
        return asdict(self)


@dataclass(frozen=True)
class Scorecard:
    """An estimate's scores, beside those for guessing "always off" at the same readings."""

    estimate: Scores
    always_off: Scores

    def summary(self) -> dict[str, dict[str, float]]:
        return asdict(self)


def score_appliance(
    true_w: Watts, estimate_w: Watts, max_states: int = DEFAULT_STATES
) -> Scorecard:
    """Score the readings that both have, with states learned from the truth."""
    true_w = np.where(np.isnan(estimate_w), np.nan, true_w)
    known = ~np.isnan(true_w)
    if not known.any():
        return Scorecard(*[Scores(*[math.nan] * 5)] * 2)
    appliance = Appliance.learn("the appliance", true_w, max_states)

    def compute_scores(guess_w: Watts) -> Scores:
        on = true_w[known] >= ON_W, guess_w[known] >= ON_W
        return Scores(
            mec(true_w, guess_w, appliance),
            score_predictions(compute_f1, *on),
            score_predictions(compute_mcc, *on),
            compute_finite_state_f(true_w, guess_w, appliance),
            float(np.abs(true_w - guess_w)[known].mean()),
        )

    return Scorecard(compute_scores(estimate_w), compute_scores(np.zeros(len(true_w))))
