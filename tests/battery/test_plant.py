import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from loadveil import Battery
from loadveil.battery.plant import simulate_plant
from loadveil.tariff import PRESETS


def simulate_naively(battery, hours, loads_w, targets_w):
    stored, one_way = 0.0, battery.efficiency**0.5
    for load, target in zip(loads_w / 1000, targets_w / 1000, strict=True):
        if target > load:
            room = (battery.capacity_kwh - stored) / one_way / hours
            flow = max(min(target - load, battery.power_kw, room, battery.grid_limit_kw - load), 0)
            stored += flow * hours * one_way
        else:
            flow = -max(min(load - target, battery.power_kw, stored * one_way / hours, load), 0)
            stored += flow * hours / one_way
        yield 1000 * (load + flow), stored


@given(st.integers(0, 1000), st.floats(0.5, 1), st.floats(0.2, 8))
def test_plant_matches_its_naive_reference(seed, efficiency, power_kw):
    battery = Battery(capacity_kwh=2, power_kw=power_kw, efficiency=efficiency, grid_limit_kw=4)
    loads_w, targets_w = np.random.default_rng(seed).uniform(-3000, 7000, (2, 200))
    expected = np.array(list(simulate_naively(battery, 0.25, loads_w, targets_w))).T
    np.testing.assert_allclose(
        simulate_plant(battery.build_plant(900), 0.0, loads_w, targets_w), expected, atol=1e-8
    )


def test_round_trip_loses_what_efficiency_says_and_gap_freezes_battery():
    plant = Battery(efficiency=0.81).build_plant(3600)
    loads_w, targets_w = np.array([0, np.nan, 2000]), np.array([1000.0, 5000, 0])
    meter_w, stored_kwh = simulate_plant(plant, 0.0, loads_w, targets_w)
    np.testing.assert_allclose(meter_w, [1000, np.nan, 2000 - 810])
    np.testing.assert_allclose(stored_kwh, [0.9, 0.9, 0], atol=1e-12)


def test_wear_defaults_to_tenth_of_mean_price():
    mean_price = (17 * 0.0704 + 7 * 0.2109) / 24
    assert Battery().get_wear_per_kwh(PRESETS["srp-2016"]) == pytest.approx(mean_price / 10)
    assert Battery(wear_per_kwh=0).get_wear_per_kwh(PRESETS["srp-2016"]) == 0


@pytest.mark.parametrize(
    "fields", [{"capacity": 0}, {"efficiency": 90}, {"power": float("nan")}, {"wear": -1}]
)
def test_impossible_battery_is_rejected(fields):
    with pytest.raises(ValidationError):
        Battery(**fields)
