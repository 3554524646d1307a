"""Figures 6 and 7: how soon the error of eq. 23 settles, with each heuristic and without."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from loadveil.battery.rl_blh import RlBlh
from loadveil.grid import Floats, Ints
from loadveil.metrics.savings import saving_ratio
from loadveil.papers.rl_blh.instrumented import InstrumentedRlBlh
from loadveil.papers.rl_blh.setting import (
    PULSE_S,
    STATED_DOLLARS,
    TARIFF,
    WARM_UP_DAYS,
    DayMatrix,
    compute_daily_savings,
    simulate_ideal_battery,
    slice_days,
)
from loadveil.papers.seed_statistics import MedianStatistic, SeedStatistic
from loadveil.progress import track_progress
from loadveil.trace import Trace

HEURISTICS: frozendict[str, dict[str, Any]] = frozendict(
    both={},
    reuse={"synthetic_until": 0},
    synthetic={"reuse_days": 0},
    neither={"reuse_days": 0, "synthetic_until": 0},
)
"""The changes to the learner's settings."""
SCORED_DAYS = 365
FIRST_YEAR_DAYS = WARM_UP_DAYS + SCORED_DAYS
"""The shortest run with a first year."""
LAST_YEAR_DAYS = FIRST_YEAR_DAYS + SCORED_DAYS
"""The shortest run with a separate last year."""
SLOW_DAYS = 1000, 2250
"""The range for "about 1,500 days": within a factor of 1.5."""
SLOW_RUN_DAYS = 2 * SLOW_DAYS[1]
"""The shortest run that can show an error settling at either end of ``SLOW_DAYS``."""
MIN_DOLLARS = STATED_DOLLARS / 10
"""A learner that saves less a day in its last year has not converged, whatever its error."""
_SETTLED_SHARE = 0.9
_MIN_FALL = 0.1
_SMOOTHING_FACTOR = 1.4  # the error is averaged over the days within this factor of each
_ERROR_SAMPLE_COUNT = 250


class _SeedResult(NamedTuple):
    errors: Floats  # days x (as printed, absolute)
    settled_day: float
    converged_day: float
    early_saving: float
    late_saving: float
    late_dollars: float


@dataclass(frozen=True, eq=False)
class Curve:
    """Eq. 23 in dollars on each of ``day``, as the mean over seeds.

    ``error`` is as printed, so its terms cancel. ``absolute_error`` sums their sizes, and saturates
    on ``settled_day``. ``converged_day`` also requires ``MIN_DOLLARS``. The savings are for a year
    after the warm-up, and for the last year. A figure that the run is too short for is NaN.
    """

    day: Ints
    error: Floats
    absolute_error: Floats
    settled_day: MedianStatistic
    converged_day: MedianStatistic
    early_saving: SeedStatistic
    late_saving: SeedStatistic
    late_dollars: SeedStatistic

    @classmethod
    def from_results(cls, day: Ints, results: Sequence[_SeedResult]) -> Self:
        errors, settled, converged, *savings = zip(*results, strict=True)
        error, absolute_error = np.mean(errors, axis=0).T
        days = MedianStatistic.from_values(settled), MedianStatistic.from_values(converged)
        return cls(day, error, absolute_error, *days, *map(SeedStatistic.from_values, savings))

    def summary(self) -> dict[str, Any]:
        return {
            name: value.summary() if isinstance(value, SeedStatistic) else value.tolist()
            for name, value in vars(self).items()
        }


def get_min_run_days(name: str) -> int:
    """Return the learning days needed to give the convergence day of the curve ``name``."""
    return SLOW_RUN_DAYS if name == "neither" else LAST_YEAR_DAYS


def find_settled_day(day: Ints, error: Floats) -> float:
    """Return the first day on which the smoothed error has made nine tenths of its fall.

    It is infinite if the error hardly falls, or if that day is in the second half of the run: an
    error that is still falling would otherwise settle within any run.
    """
    is_near = np.abs(np.log(day[:, None] / day)) < math.log(_SMOOTHING_FACTOR)
    smoothed = is_near @ error / is_near.sum(axis=1)
    first, last = smoothed[0], error[day >= 0.8 * day[-1]].mean()
    if first - last <= _MIN_FALL * first:
        return math.inf
    settled_day = day[np.argmax(smoothed <= first - _SETTLED_SHARE * (first - last))]
    return float(settled_day) if 2 * settled_day <= day[-1] else math.inf


def compute_learning_curves(
    days: DayMatrix, learner: RlBlh, day_count: int, seeds: Sequence[int]
) -> dict[str, Curve]:
    """Return a curve for each of ``HEURISTICS``, and "published": both, without validation.

    Each seed draws its own ``day_count`` days, which all the learners then share.
    """
    day = np.unique(np.geomspace(1, day_count, _ERROR_SAMPLE_COUNT).round().astype(np.int64))
    learners = {name: learner.model_copy(update=changes) for name, changes in HEURISTICS.items()}
    if not learner.skip_validation:
        learners["published"] = learner.model_copy(update={"skip_validation": True})
    results: dict[str, list[_SeedResult]] = {name: [] for name in learners}
    for seed in track_progress(seeds, "Figures 6 and 7"):
        home = days.sample_readings(day_count + 1, np.random.default_rng([seed, 6]), PULSE_S).trace
        for name, variant in learners.items():
            result = _run_learner(home, variant, day, seed)
            if day_count < get_min_run_days(name):
                result = result._replace(settled_day=math.nan, converged_day=math.nan)
            results[name].append(result)
    curves = {name: Curve.from_results(day, runs) for name, runs in results.items()}
    curves.setdefault("published", curves["both"])
    return curves


def _run_learner(home: Trace, learner: RlBlh, day: Ints, seed: int) -> _SeedResult:
    instrumented, day_count = InstrumentedRlBlh(learner, day.tolist()), int(day[-1])
    meter = simulate_ideal_battery(home, instrumented, seed).meter
    errors = np.array(instrumented.errors)

    def select_year(end_day: int) -> tuple[Trace, Trace]:
        span = end_day - SCORED_DAYS, end_day
        return slice_days(home, *span), slice_days(meter, *span)

    early = math.nan
    if day_count >= FIRST_YEAR_DAYS:
        early = float(saving_ratio(*select_year(FIRST_YEAR_DAYS), TARIFF))
    if day_count < LAST_YEAR_DAYS:
        return _SeedResult(errors, math.nan, math.nan, early, math.nan, math.nan)
    late = float(saving_ratio(*select_year(day_count), TARIFF))
    dollars = float(compute_daily_savings(*select_year(day_count)).mean())
    settled_day = find_settled_day(day, errors[:, 1])
    converged_day = settled_day if dollars >= MIN_DOLLARS else math.inf
    return _SeedResult(errors, settled_day, converged_day, early, late, dollars)
