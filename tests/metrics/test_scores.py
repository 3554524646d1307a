import math

import numpy as np
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef

from loadveil.metrics.scores import compute_f1, compute_mcc, score_appliance, score_predictions


@pytest.mark.parametrize(
    ("measure", "twin"), [(compute_f1, f1_score), (compute_mcc, matthews_corrcoef)]
)
def test_measures_agree_with_scikit_learn(measure, twin):
    true, prediction, weights = np.random.default_rng(0).random((3, 200))
    true, prediction = true > 0.7, true + prediction > 1.1
    expected = twin(true, prediction, sample_weight=weights)
    assert score_predictions(measure, true, prediction, weights) == pytest.approx(expected)


def test_scores_stand_beside_always_off_on_same_readings():
    true_w = np.array([0.0, 100, 100, 200, 200, 0, 200])
    card = score_appliance(true_w, np.array([0, 110, 110, 100, 100, 100, np.nan]))
    assert card.estimate.f1 == pytest.approx(8 / 9)
    assert card.estimate.finite_state_f == pytest.approx(2 * (4 - 2 / 3) / 9)
    assert card.estimate.mean_error_w == pytest.approx(320 / 6)
    assert list(card.always_off.summary().values()) == [0, 0, 0, 0, 100]


def test_appliance_that_is_never_on_has_only_error():
    *shares, error_w = score_appliance(np.zeros(4), np.full(4, 50.0)).estimate.summary().values()
    assert all(map(math.isnan, shares))
    assert error_w == 50
