from datetime import date

import numpy as np
import pytest

from loadveil import Grid, InputError
from loadveil.fleet.population.period import PublicPeriod, infer_period


def test_no_outlier_sets_period(period):
    outlier = Grid(0, 60, 50_000_000, "Asia/Tokyo")
    assert infer_period([outlier, *[period.grid] * 20], None, None) == period
    assert infer_period([period.grid], date(2024, 4, 1), None).day_count == 7


def test_grid_covers_whole_local_days(period):
    assert np.bincount(period.days).tolist() == [24] * 20 + [23] + [24] * 7
    basis = period.day_basis
    assert basis[:, 0] == pytest.approx(1)
    assert basis.T @ basis / period.day_count == pytest.approx(np.eye(3))


@pytest.mark.parametrize(
    ("last_day", "step_s", "message"),
    [
        (date(2023, 1, 1), 900, "is after"),
        (date(2024, 2, 1), 420, "does not divide"),
        (date(9999, 1, 1), 900, "longer `step`"),
    ],
)
def test_invalid_period_is_rejected(last_day, step_s, message):
    with pytest.raises(InputError, match=message):
        PublicPeriod(date(2024, 1, 1), last_day, step_s, None)
