from dataclasses import replace

import numpy as np
import pytest
from made_homes import make_daily_load, make_fridge, make_home

from loadveil import Trace, simulate_home
from loadveil.attacks.occupancy import TrainedOccupancy, threshold_occupancy
from loadveil.errors import InputError
from loadveil.metrics.scores import compute_mcc, score_predictions


def test_thresholds_see_activity_and_infer_night():
    active_w = make_daily_load(800, 8, 10, 21) * (np.arange(3 * 1440) < 1440)
    home = make_home({"fridge": make_fridge(), "cooker": active_w})
    hours = threshold_occupancy(home).reshape(-1, 60).mean(axis=1)
    assert np.flatnonzero(hours).tolist() == [8, 9, 10, *range(21, 24 + 7)]


def test_thresholds_need_local_night():
    with pytest.raises(InputError, match="`tz`"):
        threshold_occupancy(make_home({"fridge": make_fridge()}, zone=None))
    with pytest.raises(InputError, match="01:00"):
        threshold_occupancy(make_home({"fridge": make_fridge()})[600:700])


def test_trained_attack_carries_over_to_other_days():
    train, test = (simulate_home(days=21, step_s=300, seed=seed) for seed in (0, 1))
    mains_w = np.where(np.arange(len(test)) < 10, np.nan, test.mains)
    prediction = TrainedOccupancy(train).estimate(Trace(test.grid, mains_w))
    assert np.isnan(prediction[:10]).all()
    assert score_predictions(compute_mcc, test.occupied[10:] >= 0.5, prediction[10:] == 1) > 0.6
    with pytest.raises(InputError, match="occupied column"):
        TrainedOccupancy(replace(train, occupied=None))
