"""The leaks, calibrated on defences whose answer is known."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from loadveil.evaluation.leaks import Leaks, daily_leak, timing_leak
from loadveil.formats.reading import read
from loadveil.grid import regrid
from loadveil.household import simulate_home
from loadveil.trace import Trace

PER_DAY = 96


@pytest.fixture(scope="module")
def home():
    """Twenty weeks with a clock change, scattered gaps and a long one."""
    complete = simulate_home(140, 900, seed=3, start=date(2025, 1, 6))
    watts = complete.mains.copy()
    watts[np.random.default_rng(0).random(len(watts)) < 0.02] = np.nan
    watts[60 * PER_DAY + 17 : 66 * PER_DAY] = np.nan
    return Trace(complete.grid, watts)


@pytest.fixture(scope="module")
def leaks(home):
    return Leaks(home)


def make_noise(home):
    return np.random.default_rng(1).exponential(400, len(home))


def delay_trace(trace, seconds):
    return replace(trace, grid=replace(trace.grid, start_s=trace.grid.start_s + seconds))


COPIES = {
    "identity": lambda home: home,
    "rescaled": lambda home: home.metered(0.1 * home.mains + 500),
    "upside down": lambda home: home.metered(20_000 - home.mains),
    "delayed": lambda home: delay_trace(home, 31 * 3600 + 900),
    "nine days late": lambda home: delay_trace(home, 9 * 86400),
    "early": lambda home: delay_trace(home, -2 * 3600),
    "hourly": lambda home: home.resample(3600),
    "at an odd step": lambda home: home.resample(70),
    "with no zone": lambda home: replace(home, grid=replace(home.grid, zone=None)),
}


@pytest.mark.parametrize("name", COPIES)
def test_copy_is_recovered_by_retrained_attacker(name, home, leaks):
    meter = COPIES[name](home)
    for finding in (leaks.timing(meter), leaks.daily(meter)):
        assert finding.protected.value > 0.97
        assert finding.raw.value > 0.99
        assert finding.verdict == "exposed"


def test_attacker_who_does_not_retrain_is_misled_by_delay(home, leaks):
    assert leaks.timing(delay_trace(home, 3 * 3600)).unaware.value < 0


def test_constant_leaks_nothing(home, leaks):
    meter = home.metered(0 * home.mains + 400)
    for finding in (leaks.timing(meter), leaks.daily(meter)):
        assert finding.protected.value == pytest.approx(0, abs=0.01)
        assert finding.verdict == "little recovered"
    away = leaks.away(meter)
    assert away.protected.value == away.without_meter.value < away.raw.value == 1


def test_noise_neither_leaks_nor_scores_below_zero(home, leaks):
    meter = home.metered(make_noise(home))
    timing, daily = leaks.timing(meter), leaks.daily(meter)
    assert timing.protected.value == pytest.approx(0, abs=0.02)
    assert daily.protected.value == pytest.approx(0, abs=0.04)
    assert (timing.verdict, timing.delay_s) == ("little recovered", 0)


PARTS = {
    "hours": (lambda grid: (grid.hour >= 22) | (grid.hour < 7), [(0, 6), (22, 23)]),
    "weekdays": (lambda grid: grid.weekday == 2, [(2, 2)]),
    "weeks": (lambda grid: grid.day < grid.day[0] + 21, [["2025-01-06", "2025-01-26"]]),
}


@pytest.mark.parametrize("dimension", PARTS)
@pytest.mark.parametrize("cover", [lambda home: 400, make_noise], ids=["flat", "noise"])
def test_partial_copy_is_exposed_and_located(dimension, cover, home, leaks):
    select, expected_spans = PARTS[dimension]
    meter = home.metered(np.where(select(home.grid), 9000 - home.mains / 2, cover(home)))
    summary = leaks.timing(meter).summary()
    assert summary["verdict"] == "exposed"
    assert summary["worst"][dimension]["spans"] == expected_spans


def test_delay_of_copy_is_reported(home, leaks):
    rotated = home.metered(np.roll(home.mains, 9 * PER_DAY))
    assert leaks.timing(rotated).delay_s == 9 * 86400


def test_daily_means_reveal_days_but_not_hours(home, leaks):
    day = home.grid.day - home.grid.day[0]
    means_w = np.bincount(day, np.nan_to_num(home.mains)) / np.bincount(day, home.present).clip(1)
    meter = home.metered(np.where(home.present, means_w[day], np.nan))
    assert leaks.timing(meter).protected.value < 0.05
    assert leaks.daily(meter).protected.value > 0.97
    assert leaks.away(meter).protected.value > 0.75


def test_ripple_under_large_random_levels_is_found(home, leaks):
    levels_w = np.repeat(np.random.default_rng(2).uniform(500, 5000, len(home) // 4), 4)
    ripple_w = 0.02 * home.mains * np.tile([1, -1], len(home) // 2)
    assert leaks.timing(home.metered(levels_w + ripple_w)).protected.value > 0.6


def test_averaging_finds_changed_routine_under_noise():
    home = simulate_home(120, 3600, seed=1, shift_hours=4, shift_from_day=60, trips_per_year=0)
    meter = home.metered(home.mains + np.random.default_rng(0).uniform(0, 4000, len(home)))
    assert timing_leak(home, meter).protected.value > 0.2


@pytest.fixture(scope="module")
def solar_home():
    return simulate_home(56, 1800, seed=1, solar_kw=4)


def test_sunshine_at_meter_is_no_leak(solar_home):
    leaks, sunshine = Leaks(solar_home), solar_home.metered(400 - solar_home.solar)
    assert leaks.timing(sunshine).protected.value == pytest.approx(0, abs=0.03)
    assert leaks.daily(sunshine).protected.value < 0.1


@pytest.mark.parametrize("name", ["identity", "delayed"])
def test_copy_of_solar_home_reveals_its_own_load(name, solar_home):
    assert timing_leak(solar_home, COPIES[name](solar_home.unlabelled())).protected.value > 0.97


def test_export_alone_reveals_daytime_load(solar_home):
    export_only = Trace(solar_home.grid, 0 * solar_home.mains, solar_home.export)
    assert 0.1 < timing_leak(solar_home, export_only).protected.value < 0.9


def test_pass_through_load_is_public(home):
    car_w = 7000.0 * np.repeat(np.random.default_rng(4).random(len(home) // 12) < 0.1, 12)
    with_car = Trace(home.grid, home.mains + car_w, appliances={"car": car_w})[: 56 * PER_DAY]
    meter = with_car.metered(with_car.appliances["car"] + 400)
    assert Leaks(with_car).timing(meter).protected.value > 0.5
    public = Leaks(with_car, pass_through=("car",)).timing(meter)
    assert public.protected.value == pytest.approx(0, abs=0.02)
    assert public.raw.value > 0.99


def test_extra_features_find_what_usual_ones_miss(home):
    def decimals(meter, hours):
        return regrid(1e5 * (meter.mains % 1), meter.grid, hours)[:, None]

    month = home[: 28 * PER_DAY]
    meter = month.metered(make_noise(month).round() + month.mains / 1e5)
    assert timing_leak(month, meter).protected.value < 0.1
    assert timing_leak(month, meter, extra=decimals).protected.value > 0.97


def test_infinite_extra_feature_is_gap(home):
    def logs(meter, hours):
        return np.where(meter.on(hours).mains > 0, meter.on(hours).mains, -np.inf)[:, None]

    month = home[: 28 * PER_DAY]
    assert timing_leak(month, month, extra=logs).protected.value > 0.97


def test_on_six_weeks_of_measured_homes_noise_tells_little_and_blur_tells_much(measured):
    noisy, blurred = [], []
    for seed, path in enumerate(sorted((measured / "fleet").iterdir())[:8]):
        leaks = Leaks(weeks := read(path)[48 * 60 : 48 * 105])
        static = np.random.default_rng(seed).gamma(2, 200, len(weeks))
        blur = np.convolve(np.nan_to_num(weeks.mains), np.ones(12) / 12, "same")
        noisy.append(leaks.daily(weeks.metered(static)).headline.value)
        blurred.append(leaks.daily(weeks.metered(blur)).headline.value)
    assert max(noisy) < 0.35
    assert np.mean(noisy) > -0.06
    assert np.mean(blurred) > 0.9


def test_shortest_trace_does_not_flatter_copy(home):
    fortnight, month = home[: 14 * PER_DAY], home[: 28 * PER_DAY]
    assert timing_leak(fortnight, COPIES["rescaled"](fortnight)).protected.value > 0.97
    assert daily_leak(month, COPIES["rescaled"](month)).protected.value > 0.97


def test_too_little_data_says_how_much_is_needed(home, leaks):
    assert timing_leak(home[: 13 * PER_DAY]).needs == "14 days of readings; there are 13"
    shared = leaks.daily(home[: 20 * PER_DAY]).needs
    assert shared == "28 days of readings; there are 20 that both traces cover"
    assert "every 1 h" in timing_leak(home.resample(7200)).needs


def test_home_that_never_varies_is_inconclusive(home):
    flat = Trace(home.grid, np.full(len(home), 300.0))[: 14 * PER_DAY]
    assert timing_leak(flat, flat).verdict == "inconclusive"


def test_export_register_reveals_what_net_flow_hides():
    home = simulate_home(28, 900, seed=1)
    blips_w = home.mains / 500
    meter = Trace(home.grid, 400 + blips_w, blips_w)
    assert Leaks(home).timing(meter).protected.value > 0.9
