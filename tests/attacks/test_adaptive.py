from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from loadveil import Trace, simulate_home
from loadveil.attacks.adaptive import AdaptiveAttacker
from loadveil.attacks.surrogates import sample_surrogate_home
from loadveil.evaluation.leaks import ADAPTIVE, Leaks


@pytest.fixture(scope="module")
def home():
    return simulate_home(42, 1800, seed=1).unlabelled()


def test_surrogate_reads_only_known_days_and_keeps_public_flows():
    home = simulate_home(20, 900, seed=1, solar_kw=3, start=date(2025, 3, 25))[30:]
    day = home.grid.day - home.grid.day[0]
    known_days = np.arange(day[-1] + 1) % 3 == 2
    load_w = np.where(known_days[day], 100.0, 9000.0)
    car_w = 7000.0 * (home.grid.hour == 1)
    home = replace(
        home.metered(load_w + car_w - home.solar), solar=home.solar, appliances={"car": car_w}
    )
    surrogate = sample_surrogate_home(home, known_days, ["car"], np.random.default_rng(0))
    surrogate_w = (surrogate.net_w + home.solar - car_w)[surrogate.present]
    assert surrogate.present.mean() > 0.95
    assert 87 < surrogate_w.min() < 95 < 105 < surrogate_w.max() < 113


def encode_load(home):
    """A weak signal: the load, as the product of two random signs an hour apart, under noise."""
    rng = np.random.default_rng(int(home.import_kwh * 1000))
    hours_w = home.resample(3600).mains
    sign = np.cumprod(np.where(hours_w > 250, 1, -1))
    return Trace(home.grid.with_step(3600), 1000 + 300 * sign + rng.normal(0, 150, len(sign)))


def test_simulations_recover_more_than_training_weeks_alone(home):
    leaks, meter = Leaks(home), encode_load(home)
    adaptive = leaks.timing(meter, AdaptiveAttacker(encode_load, years=3))
    assert adaptive.protected.value > leaks.timing(meter).protected.value + 0.05
    assert adaptive.attack == ADAPTIVE


def test_simulations_find_no_leak_in_constant(home):
    def flatten_load(trace):
        return trace.metered(np.full(len(trace), 400.0))

    finding = Leaks(home).timing(flatten_load(home), AdaptiveAttacker(flatten_load, years=2))
    assert 0 <= finding.protected.value < 0.04
    assert finding.verdict == "little recovered"
