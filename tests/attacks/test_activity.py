import numpy as np
import pytest

from loadveil.attacks.activity import estimate_routine
from loadveil.metrics.days import DayTable


def make_day_w(up, bed):
    hour = np.arange(96) / 4
    return np.where((hour - up) % 24 < bed - up, 600.0, 100.0)


@pytest.mark.parametrize(("up", "bed"), [(6.5, 22.75), (9, 25.5)])
def test_waking_and_bed_times_are_read_even_past_midnight(up, bed):
    usual = estimate_routine(
        DayTable(0, np.tile(make_day_w(up, bed), (7, 1))), np.ones(7, dtype=bool)
    )
    assert (usual.waking_hour, usual.bed_hour) == pytest.approx((up, bed), abs=0.1)


def test_flat_load_has_no_routine():
    usual = estimate_routine(DayTable(0, np.full((7, 96), 200.0)), np.ones(7, dtype=bool))
    assert (usual.waking_hour, usual.bed_hour) == (None, None)


def test_sunshine_does_not_move_waking_time():
    day_w = make_day_w(5, 22)
    day_w[26:68], day_w[39:42] = -2000, 3000  # a water heater outruns the panels at 9:45
    usual = estimate_routine(DayTable(0, np.tile(day_w, (20, 1))), np.ones(20, dtype=bool))
    assert (usual.waking_hour, usual.bed_hour) == pytest.approx((5, 22), abs=0.1)


def test_time_that_differs_from_day_to_day_is_unclear():
    days_w = np.tile([make_day_w(7, 21), make_day_w(7, 26)], (5, 1))
    days_w[:, :12] = np.roll(days_w[:, :12], 1, axis=0)
    usual = estimate_routine(DayTable(0, days_w), np.ones(10, dtype=bool))
    assert (usual.waking_hour, usual.bed_hour) == (pytest.approx(7, abs=0.1), None)
