from dataclasses import replace

import numpy as np
import pytest
from made_homes import make_daily_load, make_home

from loadveil.releases.methods import release


def test_spread_is_given_share_of_each_reading():
    home = make_home({"heater": 100 + make_daily_load(1900, *range(12), days=10)})
    noisy_w = release(home, "noise", threshold=8, seed=0).meter.mains
    for level_w in (100, 2000):
        errors = noisy_w[home.mains == level_w] / level_w - 1
        assert errors.std() == pytest.approx(0.08, rel=0.03)
        assert errors.mean() == pytest.approx(0, abs=0.003)
    errors = noisy_w / home.mains - 1
    assert abs(np.corrcoef(errors[1:], errors[:-1])[0, 1]) < 0.03


def test_export_is_noised_too_and_no_reading_goes_negative():
    home = make_home({"heater": make_daily_load(500, *range(24))})
    meter = release(replace(home, export=home.mains), "noise", threshold=100, seed=0).meter
    assert meter.mains.min() == meter.export.min() == 0
    assert abs(np.corrcoef(meter.mains, meter.export)[0, 1]) < 0.1
