import math
from collections import Counter

import numpy as np
import pytest

from loadveil.grid import Grid
from loadveil.metrics.dependence import correlation, mutual_information
from loadveil.trace import Trace


def make_hourly(days_w):
    return Trace(Grid(0, 3600, days_w.size, "UTC"), days_w.ravel())


@pytest.fixture
def load_w():
    return np.random.default_rng(0).exponential(400, (200, 24))


def compute_entropy(items):
    return -sum(n / len(items) * math.log2(n / len(items)) for n in Counter(items).values())


def test_mutual_information_is_equation_20(load_w):
    meter_w = load_w + np.random.default_rng(1).normal(0, 300, load_w.shape)
    load, meter = (days > np.median(days) for days in (load_w, meter_w))
    shares = []
    for n in range(23):
        x, y = (list(map(tuple, days[:, n : n + 2])) for days in (load, meter))
        shares.append(
            (
                compute_entropy(x)
                + compute_entropy(y)
                - compute_entropy(list(zip(x, y, strict=True)))
            )
            / compute_entropy(x)
        )
    found = mutual_information(make_hourly(load_w), make_hourly(meter_w), bins=2)
    assert found.measured == pytest.approx(np.mean(shares))


def test_mutual_information_of_rescaled_copy_and_of_constant(load_w):
    assert mutual_information(
        make_hourly(load_w), make_hourly(3 * load_w + 7)
    ).measured == pytest.approx(1)
    assert mutual_information(
        make_hourly(load_w), make_hourly(0 * load_w)
    ).measured == pytest.approx(0)


def test_shuffling_days_removes_bias(load_w):
    unrelated = make_hourly(np.random.default_rng(1).exponential(400, load_w.shape))
    found = mutual_information(make_hourly(load_w), unrelated)
    assert found.measured > 0.2
    assert found.excess.low < 0 < found.excess.high < 0.02


def test_mostly_idle_meter_still_fills_every_bin(load_w):
    load_w = np.digitize(load_w, [800, 1000, 1300]) * 1000.0
    assert mutual_information(make_hourly(load_w), make_hourly(load_w > 0)).measured < 0.9


def test_mutual_information_needs_ten_days(load_w):
    assert math.isnan(
        mutual_information(make_hourly(load_w[:9]), make_hourly(load_w[:9])).excess.value
    )


def test_correlation_is_mean_of_each_days_pearson(load_w):
    meter_w = load_w + np.random.default_rng(1).normal(0, 300, load_w.shape)
    expected = np.mean([np.corrcoef(x, y)[0, 1] for x, y in zip(load_w, meter_w, strict=True)])
    assert correlation(make_hourly(load_w), make_hourly(meter_w)).value == pytest.approx(expected)


def test_correlation_skips_gaps_and_scores_flat_meter_zero(load_w):
    meter_w = 2 * load_w
    meter_w[::3, 5], meter_w[7] = np.nan, np.nan
    assert correlation(make_hourly(load_w), make_hourly(meter_w)).value == pytest.approx(1)
    assert correlation(make_hourly(load_w), make_hourly(0 * load_w + 0.1)).value == 0
