import numpy as np
import pytest

from loadveil import Battery, hide, simulate_home
from loadveil.battery.lag.export_mask import ExportMask
from loadveil.battery.lag.transients import compute_transient_ws
from loadveil.evaluation.leaks import Leaks
from loadveil.live.drivers.simulated import Inverter, SimulatedSettings


@pytest.mark.parametrize(("load_w", "level_w"), [(3000, 0), (3000, 1000), (500, 1000)])
def test_export_after_load_stops_matches_simulated_inverter(load_w, level_w):
    inverter = Inverter(SimulatedSettings(delay=2, ramp=50), Battery(), 5.0)
    inverter.load_w, inverter.setpoint_w, export_ws = load_w, level_w, 0.0
    for second in range(300):
        inverter.load_w *= second < 150
        export_ws += max(-inverter.read_sensors().grid_w, 0) * (second >= 150)
        inverter.run()
    start_w, end_w = np.array([load_w - level_w]), np.array([-level_w])
    assert compute_transient_ws(start_w, end_w, 2, 50)[0] == pytest.approx(export_ws, rel=0.03)


def test_lag_leaks_through_export_register_unless_it_is_masked():
    home = simulate_home(42, 60, seed=2)
    ideal, bare, masked = (
        hide(home, tariff="srp-2016", seed=0, **options).meter.resample(900)
        for options in ({}, {"lag": 1, "export_mask": False}, {"lag": 1})
    )
    leaks = Leaks(home.resample(900))
    assert leaks.timing(bare).protected.value > leaks.timing(masked).protected.value + 0.15
    assert masked.export.mean() * 24 < 500
    assert masked.net_w.sum() == pytest.approx(ideal.net_w.sum())


def draw_many_targets_w(history_w):
    mask = ExportMask(900, np.random.default_rng(0), history_w)
    return np.array([mask.draw_targets_w() for _ in range(100)])


def test_targets_repeat_large_transients_near_their_time_of_day():
    history_w = np.zeros((28, 96))
    history_w[::2, 40] = 100
    targets_w = draw_many_targets_w(history_w)
    assert np.flatnonzero(targets_w.max(axis=0) > 4).tolist() == [38, 39, 40, 41, 42]
    assert targets_w.max() == pytest.approx(150, abs=2)
    assert targets_w.min() >= 2


@pytest.mark.parametrize(
    ("lag_w", "expected_w"), [(10, 10 * (1 - (27 / 28) ** 32)), (50, 18), (900, 38)]
)
def test_draw_count_keeps_within_budget_and_its_limits(lag_w, expected_w):
    """One day in 28 has lag. The last case has 8 draws of at most 150 W."""
    history_w = np.zeros((28, 96))
    history_w[0] = lag_w
    targets_w = draw_many_targets_w(history_w)
    assert np.where(targets_w > 4, targets_w, 0).mean() == pytest.approx(expected_w, rel=0.06)
