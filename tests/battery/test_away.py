from dataclasses import replace

import numpy as np
import pytest

from loadveil import Grid, InputError, Trace, hide, simulate_home
from loadveil.battery.away.periods import find_away_readings
from loadveil.battery.away.surrogate import get_surrogate_w, record_home_days
from loadveil.battery.methods import CONTROLLERS

AWAY_ROWS, DATES = slice(48 * 35, 48 * 45), "1970-02-05..1970-02-14"


@pytest.fixture(scope="module")
def home():
    """Ten days away in 56, with a timed water heater that keeps running."""
    grid = Grid(0, 1800, 48 * 56, "UTC")
    load_w = 80 + np.random.default_rng(0).gamma(2, np.where(grid.hour >= 17, 400, 120))
    load_w[AWAY_ROWS] = 80
    return Trace(grid, load_w + 2000 * (grid.second_of_day == 3 * 3600))


def compute_away_ratio(trace):
    return trace.mains[AWAY_ROWS].mean() / trace.mains[: AWAY_ROWS.start].mean()


@pytest.mark.parametrize("method", [name for name in CONTROLLERS if name != "rl-blh"])
def test_days_away_use_as_much_as_days_at_home(home, method):
    run = hide(home, tariff="srp-2016", method=method, seed=0, away=DATES, dump_load=2)
    assert compute_away_ratio(home) < 0.3
    assert compute_away_ratio(run.meter) == pytest.approx(1, abs=0.15)
    assert (run.away.days, run.away.hidden_hours) == (10, None)
    assert run.dump_w.max() <= 2000
    assert not np.delete(run.dump_w, AWAY_ROWS).any()


def test_cost_is_about_that_of_extra_energy_at_cheap_rate(home):
    run = hide(home, tariff="srp-2016", seed=0, away=DATES, dump_load=2)
    assert run.away.extra_kwh_per_day == pytest.approx(run.dump_w.sum() / 2000 / 10)
    assert 0.07 < run.away.extra_cost_per_day / run.away.extra_kwh_per_day < 0.12
    charge_w, one_way = -run.battery_w, np.sqrt(0.9)
    stored_kwh = np.where(charge_w > 0, charge_w * one_way, charge_w / one_way).cumsum() / 2000
    np.testing.assert_allclose(run.stored_kwh, stored_kwh, atol=1e-8)


def test_daily_limit_holds_and_shortfall_is_reported(home):
    run = hide(home, tariff="srp-2016", seed=0, away=DATES, dump_load=2, dump_limit=3)
    assert run.dump_w.reshape(-1, 48).sum(axis=1).max() / 2000 == pytest.approx(3)
    assert 0 < run.away.hidden_hours < 96


def test_battery_alone_hides_only_start_of_absence(home):
    run = hide(home, tariff="srp-2016", seed=0, away=DATES)
    assert run.away.extra_kwh_per_day == 0
    assert 6 < run.away.hidden_hours < 60


def test_curtailment_uses_only_solar_output(home):
    solar_w = np.where(abs(home.grid.hour - 12) < 5, 2500.0, 0.0)
    sunny = replace(home.metered(home.net_w - solar_w), solar=solar_w)
    run = hide(sunny, tariff="srp-2016", seed=0, away=DATES, curtail=True)
    assert np.all(run.dump_w <= solar_w)
    assert run.away.extra_kwh_per_day > 2


def test_controller_never_sees_load_of_day_away(home):
    class Recorder:
        def advance(self, state, chunk):
            state["loads_w"] = np.append(state.get("loads_w", []), chunk.net_w)
            return chunk.net_w

        def facts(self, state):
            return state

    loads_w = hide(home, method=Recorder(), seed=0, away=DATES).facts["loads_w"]
    assert loads_w[AWAY_ROWS].mean() == pytest.approx(loads_w[: AWAY_ROWS.start].mean(), rel=0.15)


def test_surrogate_follows_weekday_and_is_never_verbatim():
    state, rng, grid = {}, np.random.default_rng(0), Grid(0, 1800, 48 * 70, "UTC")
    load_w = rng.uniform(0.5, 1.5, grid.count) * np.where(grid.weekday >= 5, 900, 300)
    record_home_days(state, grid[: 48 * 35], load_w[: 48 * 35])
    surrogate_w = get_surrogate_w(state, later := grid[48 * 35 :], rng)
    assert surrogate_w[later.weekday >= 5].mean() == pytest.approx(900, rel=0.1)
    assert surrogate_w[later.weekday < 5].mean() == pytest.approx(300, rel=0.1)
    assert not np.isin(surrogate_w.astype("f4"), load_w.astype("f4")).mean() > 0.01


def test_occupied_column_counts_only_with_dump_load_and_for_whole_days(home):
    occupied = np.where((home.grid.hour >= 8) & (home.grid.hour < 18), 0.0, 1.0)
    occupied[AWAY_ROWS] = 0
    labelled = replace(home, occupied=occupied)
    assert np.flatnonzero(find_away_readings(labelled, (), True))[[0, -1]].tolist() == [1680, 2159]
    plain, same = (hide(item, seed=0) for item in (home, labelled))
    assert same.away is None
    np.testing.assert_array_equal(plain.meter.mains, same.meter.mains)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dump_load": 2}, "no occupied column"), ({"away": "2027-07-01"}, "readings cover")],
)
def test_unknown_days_away_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hide(replace(simulate_home(2, 1800, seed=0), occupied=None), **options)
