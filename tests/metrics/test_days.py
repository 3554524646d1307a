from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from loadveil.metrics.days import build_day_table, compute_row_quantiles
from loadveil.trace import Trace


def make_hours(month, day, count):
    start = datetime(2025, month, day, tzinfo=ZoneInfo("Europe/London"))
    return build_day_table(Trace.of(np.arange(float(count)), start, 3600)).watts


def test_skipped_hour_is_gap_and_repeated_one_is_averaged():
    np.testing.assert_array_equal(make_hours(3, 30, 23), [[0, np.nan, *range(1, 23)]])
    np.testing.assert_array_equal(make_hours(10, 26, 25), [[0, 1.5, *range(3, 25)]])


def test_row_quantiles_match_numpy():
    rows = np.random.default_rng(0).normal(size=(20, 30))
    rows[rows > 1] = np.nan
    expected = np.nanquantile(rows, [0, 0.2, 1], axis=1, method="nearest").T
    np.testing.assert_array_equal(compute_row_quantiles(rows, [0, 0.2, 1]), expected)
