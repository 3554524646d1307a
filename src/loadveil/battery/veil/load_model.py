"""Veil's model of the load: a few weighted quantiles for each slot of the day."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from loadveil.battery.load_history import PEAK, SECONDS, SQUARES, SUM
from loadveil.compiling import kernel
from loadveil.grid import Floats

BIN_WEIGHTS = np.array([0.12, 0.2, 0.22, 0.19, 0.13, 0.08, 0.045, 0.015])
"""The probability of each bin, by ascending load. The bins narrow towards the heavy tail."""
MEAN, PLANNED, VARIANCE, HIGHEST = range(4)
"""A bin's mean load; what the plan adds to that; its variance within the slot; and its peak."""

ROUTINE, INFORMATION = range(2)
"""A slot's mean load, and its price of information relative to the day's mean."""

_HALF_LIFE_DAYS = 16
_NEIGHBOUR_WEIGHT = 0.7
# The plan takes slots as independent, but a heavy slot is usually followed by more of them.
_SPREAD = 1.3
_PRIOR_LOADS_W = (150.0, 250.0, 400.0, 1200.0)
_COVER_DAYS = 28
_CORRELATIONS, _NOISE_LOG_RATIOS = (0.1, 0.5), (0.35, 0.03)
_FRESH_HOURS = 4.0
_RELATIVE_PRICE_RANGE = 0.1, 3.0


class LoadModel(NamedTuple):
    bins: Floats  # by slot, bin and statistic
    profile: Floats  # by slot: ROUTINE and INFORMATION
    scales: Floats  # the usual load in W, and the log ratio to it that is only noise
    peaks_w: Floats  # by recent day and slot, for cover pulses to imitate


def fit_load_model(history: Floats) -> LoadModel:
    """Fit ``history``, newest day first. Each slot also uses its two neighbours' readings."""
    days = history[history[..., SECONDS].any(axis=1)]
    if not len(days):
        prior = [(1.0, load_w, load_w**2, load_w) for load_w in _PRIOR_LOADS_W]
        days = np.repeat(np.array(prior)[:, None], history.shape[1], axis=1)
    is_measured = days[..., SECONDS] > 0
    mean_w, square = (days[..., at] / np.maximum(days[..., SECONDS], 1) for at in (SUM, SQUARES))
    # A slot that was never measured takes the overall mean.
    mean_w = np.where(is_measured, mean_w, overall_w := mean_w[is_measured].mean())
    peak_w = np.where(is_measured, days[..., PEAK], overall_w)
    noise = _estimate_noise(mean_w.mean(axis=1))
    weights = (is_measured + 1e-6) * 0.5 ** (np.arange(len(days))[:, None] / _HALF_LIFE_DAYS)
    variance = np.maximum(square - mean_w**2, 0.0)

    bins = np.empty((history.shape[1], len(BIN_WEIGHTS), 4))
    bins[..., MEAN], bins[..., VARIANCE] = _average_bins(weights, mean_w, variance)
    (bins[..., HIGHEST],) = _average_bins(weights, peak_w)
    routine_w = (bins[..., MEAN] * BIN_WEIGHTS).sum(axis=1)
    excess_w = bins[..., MEAN] - routine_w[:, None]
    bins[..., PLANNED] = (_SPREAD - 1) * excess_w
    information = _compute_information_price((excess_w**2 * BIN_WEIGHTS).sum(axis=1))
    magnitude_w = max((np.abs(bins[..., MEAN]) * BIN_WEIGHTS).sum() / len(bins), 50)
    usual_w = 2 ** (round(3 * math.log2(magnitude_w)) / 3)  # rounded, so no day's use shows in it
    profile = np.column_stack([routine_w, information])
    return LoadModel(bins, profile, np.array([usual_w, noise]), days[:_COVER_DAYS, :, PEAK].copy())


def _estimate_noise(daily_w: Floats) -> float:
    """Return the log ratio to the routine below which a departure is unlikely to last.

    It is small where one day's use predicts the next, as with electric heating or cooling.
    """
    deviation_w = daily_w - daily_w.mean()
    correlation = (deviation_w[1:] * deviation_w[:-1]).sum() / ((deviation_w**2).sum() + 1.0)
    return float(np.interp(correlation, _CORRELATIONS, _NOISE_LOG_RATIOS))


def _compute_information_price(variance: Floats) -> Floats:
    """Return the price of information in each slot, given the load's ``variance`` in each.

    After an unpredictable hour, the stored energy reveals that hour's load. After a quiet night it
    reveals only yesterday's total, so corrections are cheapest then.
    """
    recent = _compute_freshness(len(variance)) @ np.maximum(variance, 1.0)
    return np.asarray(np.clip(recent / recent.mean(), *_RELATIVE_PRICE_RANGE))


@cache
def _compute_freshness(slot_count: int) -> Floats:
    """Return the weight at each slot's start of each slot's latest load."""
    slots = np.arange(slot_count)
    hours_ago = (slots[:, None] - slots - 1) % slot_count * 24 / slot_count
    return np.asarray(np.exp(-hours_ago / _FRESH_HOURS))


def _average_bins(weights: Floats, *columns: Floats) -> Floats:
    """Return each column's weighted mean, by slot and by quantile bin of the first column.

    The arguments are by day and slot. Each slot's quantiles include its two neighbours' days.
    """
    table = np.array([weights.T, *(column.T for column in columns)], order="C")
    # Each slot's days in ascending order, and then a sentinel that loses every comparison.
    ordered = np.full((*table.shape[:2], len(weights) + 1), np.inf)
    order = table[1].argsort() + len(weights) * np.arange(table.shape[1])[:, None]
    ordered[..., :-1] = table.reshape(len(table), -1).take(order, axis=1)
    means = np.zeros((len(columns), table.shape[1], len(BIN_WEIGHTS)))
    _merge_into_bins(means, ordered.reshape(len(table), -1), weights.sum(axis=0))
    means /= BIN_WEIGHTS
    return means


@kernel
def _merge_into_bins(sums: Floats, ordered: Floats, totals: Floats) -> None:
    """Merge three slots' days, and share each day's weight among the bins that it spans."""
    weights, keys, slot_count = ordered[0], ordered[1], len(totals)
    width = len(keys) // slot_count
    for slot in range(slot_count):
        before, after = (slot - 1) % slot_count, (slot + 1) % slot_count
        scale = 1 / (totals[slot] + _NEIGHBOUR_WEIGHT * (totals[before] + totals[after]))
        own, left, right = slot * width, before * width, after * width
        k, room = 0, BIN_WEIGHTS[0]
        for _ in range(3 * (width - 1)):
            # Arithmetic in place of branches, which would be mispredicted half of the time.
            is_left = keys[left] <= keys[right]
            neighbour = right + (left - right) * is_left
            is_own = keys[own] <= keys[neighbour]
            i = neighbour + (own - neighbour) * is_own
            own = own + is_own
            left = left + (is_left > is_own)
            right = right + (not is_left | is_own)
            weight = weights[i] * scale * (_NEIGHBOUR_WEIGHT + (1 - _NEIGHBOUR_WEIGHT) * is_own)
            while weight > room and k < len(BIN_WEIGHTS) - 1:
                for column in range(len(sums)):
                    sums[column, slot, k] += room * ordered[column + 1, i]
                weight, k, room = weight - room, k + 1, BIN_WEIGHTS[k + 1]
            for column in range(len(sums)):
                sums[column, slot, k] += weight * ordered[column + 1, i]
            room -= weight
