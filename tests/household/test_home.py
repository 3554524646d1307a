from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadveil.errors import InputError
from loadveil.grid import Grid
from loadveil.household import Household, simulate_home
from loadveil.household.climate import locate_zone
from loadveil.household.load_segments import LoadSegments
from loadveil.tariff import PRESETS


@pytest.fixture(scope="module")
def year():
    return simulate_home(365, 300, seed=1)


def average_by_hour(trace, values, rows=slice(None)):
    hour = trace.grid.hour[rows]
    return np.bincount(hour, values[rows]) / np.bincount(hour)


@given(st.lists(st.tuples(st.integers(-20, 90), st.integers(0, 40), st.integers(1, 3000))))
def test_segments_read_as_mean_of_each_second(table):
    seconds = np.zeros(70)
    for start, length, watts in table:
        seconds[max(start, 0) : max(start + length, 0)] += watts
    start, length, watts = np.array(table, dtype=float).reshape(-1, 3).T
    read = LoadSegments(start, start + length, watts).sample_w(Grid(0, 7, 10))
    np.testing.assert_allclose(read, seconds.reshape(10, 7).mean(axis=1), atol=1e-3)


@given(
    days=st.floats(0.01, 20),
    step_s=st.sampled_from([45, 60, 1800, 3600]),
    zone=st.sampled_from([None, "Europe/London", "Asia/Kathmandu", "US/Pacific", "Etc/GMT+12"]),
    start=st.dates(date(1990, 1, 1), date(2040, 1, 1)),
    household=st.builds(
        Household,
        people=st.floats(0.5, 12),
        days_out=st.integers(0, 5),
        trips_per_year=st.sampled_from([0, 10, 26]),
        shift_hours=st.floats(-12, 12),
        shift_from_day=st.integers(0, 9),
        heating_kw=st.sampled_from([0, 3]),
        solar_kw=st.sampled_from([0, 4]),
        variant=st.integers(0, 99),
    ),
)
def test_any_home_is_physical(days, step_s, zone, start, household):
    home = simulate_home(days, step_s, seed=3, zone=zone, start=start, household=household)
    assert home.start.date() == start
    assert all((values >= 0).all() for values in home.columns.values())
    assert home.occupied.max() <= 1
    load_w = home.net_w + (home.solar if household.solar_kw else 0)
    assert (load_w > sum(home.appliances.values())).all()


def test_seed_gives_same_events_at_every_step():
    fine, coarse = (simulate_home(3, step_s, seed=5) for step_s in (1, 900))
    for name, values in fine.resample(900).columns.items():
        np.testing.assert_allclose(values, coarse.columns[name], rtol=0.06, atol=0.01)
    assert np.array_equal(coarse.mains, simulate_home(3, 900, seed=5).mains)
    assert not np.array_equal(simulate_home(1).mains, simulate_home(1).mains)


def test_attended_appliances_are_off_in_empty_home(year):
    empty = year.occupied == 0
    assert 0.25 < empty.mean() < 0.45
    for name in ("kettle", "microwave", "oven", "television", "lights"):
        assert year.appliances[name].any()
        assert not year.appliances[name][empty].any()
    assert year.appliances["fridge"][empty].mean() > 20


def test_first_five_weeks_hold_trip_and_first_week_none():
    for seed in range(20):
        away = simulate_home(35, 3600, seed=seed).occupied.reshape(35, 24).max(axis=1) == 0
        assert away.sum() >= 2
        assert not away[:7].any()


def test_weekends_start_later_and_are_spent_at_home(year):
    weekend = year.grid.weekday >= 5
    kettle, home = (
        [average_by_hour(year, values, days) for days in (~weekend, weekend)]
        for values in (year.appliances["kettle"], year.occupied)
    )
    assert kettle[0][:11].argmax() == 6
    assert kettle[1][:11].argmax() == 8
    assert home[1][10] > home[0][10] + 0.2


@pytest.mark.parametrize(("zone", "winter"), [("Europe/Oslo", 0), ("Australia/Hobart", 6)])
def test_winter_is_dark_and_cold_in_either_hemisphere(zone, winter):
    home = simulate_home(365, 3600, seed=2, zone=zone, solar_kw=4, heating_kw=2, trips_per_year=0)
    cold, warm = (home.grid.month % 12 == month for month in (winter, 6 - winter))
    for name in ("lights", "heater"):
        assert home.appliances[name][cold].mean() > 1.4 * home.appliances[name][warm].mean()
    assert home.solar[warm].mean() > 2 * home.solar[cold].mean()
    assert average_by_hour(home, home.solar).argmax() in (11, 12, 13)
    assert not (home.mains * home.export).any()


def test_zone_is_placed_by_its_city_or_else_by_its_clocks():
    assert locate_zone("Australia/Sydney") == (-33, 151)
    assert locate_zone("Australia/NSW") == (-35, 150)


def test_routine_shifts_on_given_day():
    home = simulate_home(56, 600, seed=4, shift_hours=6, shift_from_day=28, trips_per_year=0)
    before, after = (
        average_by_hour(home, home.appliances["oven"], rows).argmax()
        for rows in (slice(4032), slice(4032, None))
    )
    assert (before, after) == (18, 0)


def test_home_at_rl_blh_papers_scale():
    home = simulate_home(365, seed=1, daily_kwh=12, peak_kw=4.8)
    assert home.mains.max() == 4800
    assert PRESETS["srp-2016"].bill(home) / 365 == pytest.approx(1.65, rel=0.03)


def test_washing_machine_has_several_states():
    watts = simulate_home(7, 1, seed=1).appliances["washing_machine"]
    seconds, _ = np.histogram(watts, [100, 250, 400, 700, 1800, 2400])
    assert (seconds[[0, 1, 2, 4]] > 200).all()


@pytest.mark.parametrize(("days", "step_s"), [(0, 60), (1, 0), (1, 7200), (3650, 1), (np.nan, 60)])
def test_impossible_span_is_rejected(days, step_s):
    with pytest.raises(InputError):
        simulate_home(days, step_s)
