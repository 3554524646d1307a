"""The contract that every controller in the registry keeps."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadveil import Battery, Grid, Trace, hide
from loadveil.battery import simulator
from loadveil.battery.controller import Chunk
from loadveil.battery.foresight import foresight
from loadveil.battery.methods import CONTROLLERS
from loadveil.store import load_arrays, save_arrays
from loadveil.tariff import PRESETS, PriceSeries

AUTUMN_S = 1_761_264_000  # 24 October 2025, two days before London's clocks go back
SPRING_S = 1_743_120_000  # 28 March 2025, two days before they go forward
pytestmark = pytest.mark.parametrize("method", CONTROLLERS)


def make_spiky_home(seed, step_s, solar, start_s=AUTUMN_S, days=4):
    """Spiky load beyond any inverter, with short and day-long gaps."""
    rng, count = np.random.default_rng(seed), days * 86400 // step_s
    grid = Grid(start_s + int(rng.integers(24)) * step_s, step_s, count, "Europe/London")
    net_w = rng.gamma(0.5, 900, count) + 9000 * (rng.random(count) < 0.01)
    solar_w = solar * 4000 * np.maximum(np.sin((grid.second_of_day / 86400 - 0.25) * 2 * np.pi), 0)
    solar_w *= rng.uniform(0.3, 1, count)
    net_w -= solar_w
    net_w[rng.random(count) < 0.03] = np.nan
    gap = rng.integers(count)
    net_w[gap : gap + rng.integers(count // 3)] = np.nan
    export_w = np.maximum(-net_w, 0) if solar else None
    return Trace(grid, np.maximum(net_w, 0), export_w, solar_w if solar and seed % 2 else None)


def add_car(home):
    car_w = np.where((home.grid.hour < 4) & (home.grid.day % 2 == 0), 7000.0, 0.0)
    net_w = home.net_w + car_w
    export_w = None if home.export is None else np.maximum(-net_w, 0)
    return replace(home, mains=np.maximum(net_w, 0), export=export_w, appliances={"car": car_w})


def make_dynamic_tariff(home, seed=0):
    edges_s = np.arange(home.grid.start_s // 3600 * 3600, home.grid.end_s + 4 * 86400, 1800)
    buy = np.random.default_rng(seed).normal(0.15, 0.12, len(edges_s) - 1)
    return PriceSeries(edges_s, buy, buy - 0.1)


homes = st.builds(
    make_spiky_home,
    st.integers(0, 10_000),
    st.sampled_from([60, 70, 600, 1800, 3600]),
    st.booleans(),
    st.sampled_from([AUTUMN_S, SPRING_S]),
)
batteries = st.builds(
    Battery,
    capacity_kwh=st.floats(10, 40),
    power_kw=st.floats(0.5, 12),
    efficiency=st.floats(0.6, 1),
    grid_limit_kw=st.floats(1, 12),
    charge_power_kw=st.none() | st.floats(0.5, 12),
    discharge_power_kw=st.none() | st.floats(0.5, 12),
    export_limit_kw=st.sampled_from([0, 1, 5]),
)
few = settings(max_examples=8)


@few
@given(home=homes, battery=batteries, is_dynamic=st.booleans())
def test_energy_balances_within_batterys_limits(method, home, battery, is_dynamic):
    run = hide(
        home,
        battery,
        make_dynamic_tariff(home) if is_dynamic else "srp-2016",
        method=method,
        seed=1,
    )
    np.testing.assert_array_equal(run.meter.present, home.present)
    charge_w, one_way = np.nan_to_num(-run.battery_w), np.sqrt(battery.efficiency)
    stored_w = np.where(charge_w > 0, charge_w * one_way, charge_w / one_way)
    np.testing.assert_allclose(run.stored_kwh, stored_w.cumsum() * home.step_s / 3.6e6, atol=1e-8)
    assert 0 <= run.stored_kwh.min() <= run.stored_kwh.max() <= battery.capacity_kwh
    assert charge_w.max() <= 1000 * (battery.charge_power_kw or battery.power_kw) + 1e-6
    assert -charge_w.min() <= 1000 * (battery.discharge_power_kw or battery.power_kw) + 1e-6
    meter_w, load_w = run.meter.net_w[home.present], home.net_w[home.present]
    assert np.all(meter_w <= np.maximum(load_w, 1000 * battery.grid_limit_kw) + 1e-6)
    assert np.all(meter_w >= np.minimum(load_w, -1000 * battery.export_limit_kw) - 1e-6)


@settings(max_examples=4)
@given(home=homes)
def test_battery_never_serves_car(method, home):
    home = add_car(home)
    run = hide(home, Battery(export_limit=5), "0.30,0-5=0.40,export=0.35", method=method, seed=1)
    is_charging = home.present & (home.appliances["car"] > 0)
    assert run.pass_through == ("car",)
    assert np.all(run.meter.net_w[is_charging] >= np.minimum(home.net_w, 7000)[is_charging] - 1e-6)
    assert np.all(run.meter.net_w[is_charging] <= np.maximum(home.net_w, 9000)[is_charging] + 1e-6)


@few
@given(home=homes, share=st.floats(0.1, 0.9))
def test_future_cannot_change_past(method, home, share):
    cut = int(share * len(home))
    other = replace(home, mains=np.append(home.mains[:cut], np.full(len(home) - cut, 2500.0)))
    if home.solar is not None:
        other = replace(other, solar=np.append(home.solar[:cut], np.zeros(len(home) - cut)))
    first, second = (hide(item, tariff="srp-2016", method=method, seed=2) for item in (home, other))
    np.testing.assert_array_equal(first.meter.net_w[:cut], second.meter.net_w[:cut])


def test_prices_count_only_once_they_are_published(method):
    home, battery = make_spiky_home(3, 1800, False), Battery(wear_per_kwh=0.01)
    tariff = make_dynamic_tariff(home)
    now = np.flatnonzero(home.grid.second_of_day == 15.5 * 3600)[2]
    unpublished = tariff.edges_s[:-1] >= home.grid.epoch_s[now] + 7.5 * 3600
    other = replace(tariff, buy=np.where(unpublished, 5.0, tariff.buy))
    first, second = (hide(home, battery, item, method=method, seed=2) for item in (tariff, other))
    np.testing.assert_array_equal(first.meter.mains[: now + 1], second.meter.mains[: now + 1])


@settings(max_examples=4)
@given(home=homes, readings=st.sampled_from([1, 7, 100]), is_dynamic=st.booleans())
def test_short_chunks_give_what_one_long_chunk_does(method, home, readings, is_dynamic):
    home = home[:1800]
    tariff = make_dynamic_tariff(home) if is_dynamic else "srp-2016"
    complete = hide(home, tariff=tariff, method=method, seed=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator, "CHUNK_READINGS", readings)
        pieces = hide(home, tariff=tariff, method=method, seed=4)
    np.testing.assert_array_equal(pieces.meter.net_w, complete.meter.net_w)
    assert pieces.facts == complete.facts


def test_state_is_plain_data_that_survives_saving(method, tmp_path):
    home, controller = make_spiky_home(5, 600, True), CONTROLLERS[method]()

    def advance(state, rows):
        part, rng = home[rows], np.random.default_rng(0)
        chunk = Chunk(part.grid, frozen(part.net_w), 4.0, Battery(), PRESETS["srp-2016"], rng)
        chunk = replace(chunk, solar_w=part.solar)
        return controller.advance(state, chunk)

    def frozen(watts):
        watts.flags.writeable = False
        return watts

    state = {}
    advance(state, slice(301))
    save_arrays(tmp_path / "state", "state", {}, state)
    reloaded = load_arrays(tmp_path / "state", "state")[1]
    rest = slice(301, None)
    np.testing.assert_array_equal(advance(reloaded, rest), advance(state, rest))


@few
@given(home=homes, battery=batteries)
def test_nothing_beats_foresight(method, home, battery):
    run = hide(home, battery, "srp-2016", method=method, seed=6)
    assert run.saved_after_wear <= foresight(home, battery, "srp-2016").saved_after_wear + 1e-6


@pytest.mark.parametrize("watts", [0.0, 300.0, 50_000.0])
def test_hour_of_seconds_is_enough(method, watts):
    home = Trace(Grid(AUTUMN_S, 1, 3600), np.full(3600, watts))
    run = hide(home, method=method, seed=7)
    assert run.saving is None
    assert run.meter.mains.sum() >= home.mains.sum() - 1e-3  # the battery starts empty
