import math

import numpy as np
import pytest
from scipy import stats

from loadveil.metrics import intervals
from loadveil.metrics.intervals import Estimate


def test_interval_comes_from_days_not_readings():
    day_means = np.random.default_rng(0).normal(5, 1, 100)
    estimate = intervals.estimate_mean(np.repeat(np.arange(100), 500), np.repeat(day_means, 500))
    assert estimate.value == pytest.approx(day_means.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * day_means.std() / 10, rel=0.1)


def test_intervals_hold_truth_about_95_times_in_100():
    rng = np.random.default_rng(1)
    estimates = [intervals.estimate_mean(np.arange(40), rng.normal(0, 1, 40)) for _ in range(150)]
    assert 0.89 < np.mean([item.low < 0 < item.high for item in estimates]) < 0.99


def test_gap_in_either_column_drops_reading():
    day, top, bottom = np.array([3, 3, 9]), np.array([1, np.nan, 2]), np.array([2.0, 50, 2])
    assert intervals.estimate_ratio(day, top, bottom).value == 0.75


def test_too_little_data_is_undefined_not_certain():
    assert math.isnan(intervals.estimate_mean(np.zeros(0, int), np.zeros(0)).value)
    assert math.isnan(intervals.estimate_ratio(np.arange(5), np.ones(5), np.zeros(5)).value)
    one_day = intervals.estimate_mean(np.zeros(9, int), np.arange(9.0))
    assert one_day.value == 4
    assert math.isnan(one_day.low)


def test_estimate_prints_with_its_interval():
    assert f"{Estimate(0.48, -0.001, 0.51):.0%}" == "48% (0% to 51%)"
    assert f"{Estimate(0.5)}, {Estimate(math.nan)}" == "0.50, undefined"


@pytest.mark.parametrize("count", [1, 4, 9])
def test_median_matches_explicit_resampling(count):
    values = np.random.default_rng(count).normal(size=count)
    draws = intervals._sample_group_counts(count).T.astype(int)
    medians = [np.median(np.repeat(values, repeats)) for repeats in draws]
    bounds = np.quantile(medians, [0.025, 0.975]) if count > 2 else [np.nan] * 2
    actual = intervals.estimate_median(values).summary().values()
    assert list(actual) == pytest.approx([np.median(values), *bounds], nan_ok=True)


@pytest.mark.parametrize("degrees", [1, 2, 3, 9, 364, 4000])
def test_t_quantile_matches_scipy(degrees):
    for tail in (0.3, 0.025, 1e-5):
        expected = stats.t.isf(tail, degrees)
        assert intervals.compute_t_quantile(degrees, tail) == pytest.approx(expected, rel=1e-3)
