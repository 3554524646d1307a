from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from loadveil.errors import InputError
from loadveil.grid import Grid
from loadveil.tariff import PRESETS, Band, PriceSeries, Schedule, Tier
from loadveil.trace import Trace

ZONE = "Europe/London"
STEPS = st.sampled_from([7, 60, 420, 900, 3600])


def to_epoch_s(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)).timestamp())


def make_half_hours(start, prices, **fields):
    edges_s = to_epoch_s(start) + 1800 * np.arange(len(prices) + 1)
    return PriceSeries(edges_s, np.array(prices, float), np.zeros(len(prices)), **fields)


@given(st.integers(to_epoch_s("2023-10-27"), to_epoch_s("2023-11-02")), STEPS)
def test_schedule_is_mean_of_its_price_at_each_second(start_s, step_s):
    bands = (Band(0.05, 23 * 60 + 10, 90), Band(0.4, 16 * 60, 19 * 60, (0, 1, 2, 3, 4), (11,)))

    def naive(epoch_s):
        time = datetime.fromtimestamp(epoch_s, ZoneInfo(ZONE))
        if 16 <= time.hour < 19 and time.weekday() < 5 and time.month == 11:
            return 0.4
        return 0.2 if 90 <= time.hour * 60 + time.minute < 23 * 60 + 10 else 0.05

    grid = Grid(start_s, step_s, 14400 // step_s, ZONE)
    seconds = np.array([naive(epoch_s) for epoch_s in range(grid.start_s, grid.end_s)])
    assert_allclose(Schedule(0.2, bands).prices(grid).buy, seconds.reshape(-1, step_s).mean(axis=1))


@given(st.integers(0, 3600), STEPS)
def test_series_is_mean_of_its_price_at_each_second(late_s, step_s):
    tariff = make_half_hours("2024-01-01", [0.3, -0.1, 0.2, 0.9, 0.0, 0.4])
    grid = Grid(to_epoch_s("2024-01-01") + late_s, step_s, 7200 // step_s)
    seconds = np.repeat(tariff.buy, 1800)[late_s : late_s + grid.count * step_s]
    assert_allclose(tariff.prices(grid).buy, seconds.reshape(-1, step_s).mean(axis=1), atol=1e-12)


def test_bands_need_homes_zone_and_flat_price_does_not():
    grid = Grid(0, 3600, 24)
    assert PRESETS["flat"].bill(Trace(grid, np.full(24, 1000.0))) == pytest.approx(3.6)
    with pytest.raises(InputError, match="`tz`"):
        PRESETS["srp-2016"].prices(grid)


def test_bill_credits_export_and_leaves_out_gaps():
    trace = Trace(Grid(0, 3600, 3), np.array([1000, np.nan, 2000]), np.array([500, np.nan, np.nan]))
    tariff = Schedule(0.3, export_price=0.1, daily_charge=2.4)
    assert tariff.bill(trace) == pytest.approx(0.9 - 0.05 + 0.2)


def test_tiers_and_minimums_start_again_each_month():
    grid = Grid(to_epoch_s("2024-04-01"), 3600, (30 + 31) * 24, ZONE)
    trace = Trace(grid, np.repeat([1000.0, 10.0], [720, 744]))
    tariff = Schedule(0.1, tiers=(Tier(500, 0.2),), monthly_charge=3, monthly_minimum=8)
    assert tariff.bill(trace) == pytest.approx((72 + 220 * 0.2 + 3) + 8)
    assert tariff.bill(trace[:360]) == pytest.approx((72 + 220 * 0.2 + 3) / 2)


def test_series_need_cover_only_readings():
    tariff = make_half_hours("2024-01-01", [0.2, np.nan, 0.4])
    grid = Grid(to_epoch_s("2024-01-01"), 1800, 4, ZONE)
    assert tariff.bill(Trace(grid, np.array([2000, np.nan, 2000, np.nan]))) == pytest.approx(0.6)
    with pytest.raises(
        InputError, match="from 2024-01-01 00:30 GMT to 2024-01-01 01:00 GMT and later"
    ):
        tariff.bill(Trace(grid, np.ones(4)))


@pytest.mark.parametrize(
    ("now", "until"),
    [
        ("2024-01-05 15:59", "2024-01-05 23:00"),
        ("2024-01-05 16:00", "2024-01-06 23:00"),
        ("2024-03-30 16:00", "2024-03-31 23:00"),
        ("2024-10-27 00:30", "2024-10-27 23:00"),
    ],
)
def test_prices_are_published_at_four_by_local_clock(now, until):
    assert make_half_hours("2024-01-01", [1]).get_published_until_s(
        to_epoch_s(now), ZONE
    ) == to_epoch_s(until)


def test_forecast_never_sees_unpublished_price():
    tariff = make_half_hours("2024-01-01", np.random.default_rng(0).random(48 * 12))
    now_s = to_epoch_s("2024-01-09 12:00")
    grid, known = Grid(now_s, 1800, 96, ZONE), 8 * 48 + 46
    other = replace(tariff, buy=np.r_[tariff.buy[:known], tariff.buy[known:] + 9])
    prediction = tariff.forecast(grid, now_s).buy
    assert_array_equal(prediction, other.forecast(grid, now_s).buy)
    assert_array_equal(prediction[:22], tariff.buy[known - 22 : known])
    assert prediction[24] == pytest.approx(tariff.buy[2 * 48 : 9 * 48 : 48].mean())


def test_live_sensors_prices_are_all_known():
    tariff = make_half_hours("2024-01-01", np.arange(144), published_hour=None)
    grid = Grid(to_epoch_s("2024-01-01"), 1800, 144, ZONE)
    assert_array_equal(tariff.forecast(grid, grid.start_s).buy, np.arange(144))


def test_schedules_forecast_is_its_prices_on_every_day_of_year():
    tariff = Schedule(0.1, (Band(0.3, 60, 600, weekdays=(0, 4), months=(3, 10, 11)),))
    for start_s in range(1_735_689_600, 1_767_225_600, 86400):
        grid = Grid(start_s, 1800, 96, "Europe/London")
        np.testing.assert_array_equal(tariff.forecast(grid, start_s), tariff.prices(grid))


@pytest.mark.parametrize("zone", ["Europe/London", "Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.parametrize("step_s", [1200, 1800, 3600, 7200])
@pytest.mark.parametrize("start_minute", [17 * 60, 17 * 60 + 30])
def test_long_interval_costs_mean_of_its_minutes(zone, step_s, start_minute):
    tariff = Schedule(0.1, (Band(0.3, start_minute, 21 * 60, weekdays=(0, 1, 6)),))
    grid = Grid(1_711_670_400, 60, 12 * 1440, zone).with_step(step_s)  # over each clock change
    minutes = Grid(grid.start_s, 60, grid.count * step_s // 60, zone)
    expected = tariff.prices(minutes).buy.reshape(grid.count, -1).mean(axis=1)
    assert tariff.prices(grid).buy == pytest.approx(expected)
