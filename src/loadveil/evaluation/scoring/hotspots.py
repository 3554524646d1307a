"""Find the hours, weekdays and weeks with the largest timing leak, which an average can hide."""

from dataclasses import dataclass

import numpy as np

from loadveil.attacks.regression import compute_log_load
from loadveil.evaluation.findings import LITTLE_SHARE, Dimension, Hotspot
from loadveil.grid import Floats, Ints, Mask, get_weekday
from loadveil.metrics.intervals import Estimate, compute_t_quantile, sum_by_group
from loadveil.trace import Watts

_ERROR_RATE = 0.025  # one-sided, for all strata together
_MIN_DAYS = 4
_SIMILAR_SHARE = 0.75  # of the worst stratum's lower bound


@dataclass(frozen=True)
class ScoredHours:
    """One row for each scored hour. ``prediction`` and ``baseline`` are held-out log loads."""

    day: Ints
    hour: Ints
    load_w: Watts
    meter_w: Watts
    public_w: Watts
    prediction: Floats
    baseline: Floats

    def find_hotspots(self) -> tuple[Hotspot, ...]:
        """Return each dimension's worst stratum, with Bonferroni-corrected intervals."""
        order, weekday = np.unique(self.day, return_inverse=True)[1], get_weekday(self.day)
        strata: dict[Dimension, tuple[Ints, list[Ints]]] = {
            "hours": (self.hour, _split_rows(self.hour)),
            "weekdays": (weekday, _split_rows(weekday)),
            "weeks": (self.day, _split_rows(order // 7) + _split_rows(order // 28)),
        }
        error_rate = _ERROR_RATE / (2 * sum(len(groups) for _, groups in strata.values()))
        hotspots = []
        for dimension, (member, groups) in strata.items():
            scored = [(score, rows) for rows in groups for score in self._score(rows, error_rate)]
            if scored:
                worst, worst_rows = max(scored, key=lambda item: item[0].low)
                floor = max(LITTLE_SHARE, _SIMILAR_SHARE * worst.low)
                similar = [rows for score, rows in scored if score.low > floor]
                members = np.unique(member[np.concatenate([worst_rows, *similar])])
                hotspots.append(Hotspot(dimension, tuple(members.tolist()), worst))
        return tuple(hotspots)

    def _score(self, rows: Ints, error_rate: float) -> list[Estimate]:
        """Return the leaks of the trained attacker, and of a linear fit to ``rows`` alone.

        The fit finds a copy of any scale and sign that is too brief for the trained attacker to
        learn. Both are compared with the better of the baseline and that fit without the meter.
        """
        days, day = np.unique(self.day[rows], return_inverse=True)
        if len(days) < _MIN_DAYS:
            return []
        load_w = self.load_w[rows]
        columns = np.column_stack([self.meter_w[rows], self.public_w[rows], np.ones(len(rows))])
        local, control = (
            _cross_fit(item, load_w, day % 2 == 1) for item in (columns, columns[:, 1:])
        )
        predictions = self.prediction[rows], local, self.baseline[rows], control
        errors = sum_by_group(day, *np.square(compute_log_load(load_w) - predictions).round(12))
        if not (reference := min(errors[2:], key=np.sum)).any():
            return []
        quantile = compute_t_quantile(len(days) - 1, error_rate)
        return [_estimate_leak(error, reference, quantile) for error in errors[:2]]


def _split_rows(group: Ints) -> list[Ints]:
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _cross_fit(columns: Floats, load_w: Watts, is_odd: Mask) -> Floats:
    """Predict the log load of odd days by least squares on even days, and the reverse."""
    prediction_w = np.empty(len(load_w))
    for test in (is_odd, ~is_odd):
        prediction_w[test] = columns[test] @ np.linalg.lstsq(columns[~test], load_w[~test], 1e-9)[0]
    return compute_log_load(prediction_w)


def _estimate_leak(error: Floats, reference: Floats, quantile: float) -> Estimate:
    """Return 1 - the ratio of the days' sums, with an interval from the delta method."""
    ratio = float(error.sum() / reference.sum())
    spread = np.std(error - ratio * reference, ddof=1) * np.sqrt(len(error)) / reference.sum()
    margin = quantile * float(spread)
    return Estimate(1 - ratio, 1 - ratio - margin, min(1 - ratio + margin, 1.0))
