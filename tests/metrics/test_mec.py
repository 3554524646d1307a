import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadveil.appliances import Appliance
from loadveil.metrics.mec import mec

LAMP = Appliance.learn("lamp", np.array([0.0, 95, 105, 190, 210]), max_states=3)
TRUE_W = np.array([0.0, 100, 100, 200, 200, 0])


def test_worked_example():
    estimate_w = np.array([0.0, 110, 110, 100, 100, 100])
    assert mec(TRUE_W, estimate_w, LAMP) == pytest.approx(0.5354, abs=5e-5)


def test_ends_of_scale():
    assert mec(TRUE_W, TRUE_W * 1.04, LAMP) == 1
    assert mec(TRUE_W, np.zeros(6)) == 0
    assert math.isnan(mec(np.zeros(6), TRUE_W))


def test_window_shares_its_penalty_until_gap_ends_it():
    true_w, estimate_w = np.full(3, 100.0), np.array([100.0, 100, 110])
    assert mec(true_w, estimate_w, LAMP) == pytest.approx(1 - 0.5 * (10 / 310) / 3)
    true_w[1] = np.nan
    assert mec(true_w, estimate_w, LAMP) == pytest.approx(1 - 0.5 * (10 / 110) / 2)


@given(st.lists(st.floats(0, 3000), min_size=6, max_size=6))
def test_any_estimate_scores_from_0_to_1(estimate_w):
    assert 0 <= mec(TRUE_W, np.array(estimate_w), LAMP) <= 1
