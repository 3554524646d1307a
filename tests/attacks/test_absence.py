import numpy as np
import pytest

from loadveil.attacks.absence import detect_away_days
from loadveil.evaluation.observer import observe_meter
from loadveil.formats.reading import read
from loadveil.household import simulate_home
from loadveil.metrics.days import DayTable, build_day_table
from loadveil.trace import Trace


@pytest.mark.parametrize("traits", [{}, {"heating_kw": 3}, {"solar_kw": 4}])
def test_days_away_are_found(traits):
    home = simulate_home(120, 1800, seed=2, **traits)
    away = build_day_table(Trace(home.grid, home.occupied)).watts[:, 6:].sum(axis=1) < 0.5
    found = observe_meter(home).away
    assert away.sum() >= 5
    assert found[away].all()
    assert found[~away].mean() < 0.08


def test_holiday_home_is_empty_on_most_days_and_gap_is_not_day_away():
    hours_w = np.full((30, 24), 80.0)
    hours_w[:9, 17:21], hours_w[29] = 900, np.nan
    assert np.flatnonzero(detect_away_days(DayTable(0, hours_w))).tolist() == list(range(9, 29))


def test_days_over_which_counter_went_unread_are_not_days_away():
    hours_w = np.full((30, 24), 80.0)
    hours_w[:, 17:21] = 900
    hours_w[5:8], hours_w[20:22] = hours_w.mean(), 80
    assert np.flatnonzero(detect_away_days(DayTable(0, hours_w))).tolist() == [20, 21]


def test_timed_water_heater_does_not_hide_absence():
    rng = np.random.default_rng(0)
    hours_w = rng.uniform(60, 110, (60, 24))
    hours_w[np.r_[:20, 30:60], 17:23] += rng.uniform(200, 600, (50, 6))
    hours_w[:, [6, 16]] += rng.uniform(1000, 3000, (60, 2))
    assert np.flatnonzero(detect_away_days(DayTable(0, hours_w))).tolist() == list(range(20, 30))


def test_measured_home_that_is_vacant_for_months_is_found_empty(measured):
    away = observe_meter(read(measured / "london" / "MAC000235.parquet")).away
    assert away[180:290].mean() > 0.8
    assert not away[348:360].any()
