import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from loadveil.attacks.learners.boosting import Boosting, sample_rows
from loadveil.attacks.learners.forest import fit_forest
from loadveil.attacks.learners.linear import fit_linear_models, fit_unit_weights

FEATURES = np.random.default_rng(0).random((600, 3))
HELD_OUT = np.arange(600) >= 450
PART = np.arange(600) % 5


def make_friedman(rows, seed):
    """Friedman's first test function, among as many columns of noise."""
    x = (rng := np.random.default_rng(seed)).random((rows, 10))
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return x, signal + 10 * x[:, 3] + 5 * x[:, 4] + rng.normal(size=rows)


@pytest.mark.parametrize("scale", [1, 1e-6, 1e9])
def test_trees_regress_at_any_scale(scale):
    trees = Boosting().fit(FEATURES, scale * FEATURES[:, 0], HELD_OUT)
    assert np.abs(trees.predict(FEATURES) / scale - FEATURES[:, 0]).mean() < 0.02


def test_trees_stop_before_they_learn_noise():
    noise = np.random.default_rng(1).normal(size=600)
    assert Boosting().fit(FEATURES, noise, HELD_OUT).predict(FEATURES).std() < 0.25


def test_with_nothing_to_learn_from_prediction_is_mean():
    blank, target = np.full((600, 3), np.nan), np.arange(600.0)
    assert Boosting().fit(blank, target, HELD_OUT).predict(FEATURES[:1]) == pytest.approx(299.5)
    assert fit_forest(blank, target, PART)[0].predict(FEATURES[:1]) == pytest.approx(299.5)
    log_odds = Boosting().fit(blank, target < 150, HELD_OUT).predict(FEATURES[:1])
    assert log_odds == pytest.approx(np.log(1 / 3))


def test_boosting_is_as_accurate_as_scikit_learns():
    (x, y), (new_x, new_y), held_out = (
        make_friedman(3000, 0),
        make_friedman(3000, 1),
        np.arange(3000) >= 2400,
    )
    settings = {"max_iter": 300, "max_leaf_nodes": 15, "early_stopping": True}

    def peer(kind, target):
        dataset = x[~held_out], target[~held_out]
        return kind(**settings).fit(*dataset, X_val=x[held_out], y_val=target[held_out])

    own = Boosting().fit(x, y, held_out).predict(new_x)
    other = peer(HistGradientBoostingRegressor, y).predict(new_x)
    assert np.square(own - new_y).mean() < 1.05 * np.square(other - new_y).mean()
    own = Boosting().fit(x, y > 15, held_out).predict(new_x)
    other = peer(HistGradientBoostingClassifier, y > 15).decision_function(new_x)
    own, other = (np.logaddexp(0, np.where(new_y > 15, -z, z)).mean() for z in (own, other))
    assert own < 1.05 * other


def test_sampled_rows_keep_sums():
    rng = np.random.default_rng(0)
    gradients, weights = rng.exponential(size=50_000) + 0.1, rng.random(50_000)
    rows, *sampled = sample_rows(gradients, weights, 5000, rng)
    assert len(rows) == pytest.approx(5000, rel=0.05)
    assert np.sum(sampled, axis=1) == pytest.approx([gradients.sum(), weights.sum()], rel=0.05)


def test_forest_is_as_accurate_as_scikit_learns():
    (x, y), (new_x, new_y) = make_friedman(600, 0), make_friedman(3000, 1)
    own = fit_forest(x, y, PART)[0].predict(new_x)
    peer = ExtraTreesRegressor(min_samples_leaf=3, max_features=0.4, random_state=0)
    other = peer.fit(x[PART > 0], y[PART > 0]).predict(new_x)
    assert np.square(own - new_y).mean() < 1.05 * np.square(other - new_y).mean()


def test_forests_out_of_fold_predictions_know_nothing_of_their_rows():
    noise = np.random.default_rng(1).normal(size=600)
    forest, left_out = fit_forest(FEATURES, noise, PART)
    assert np.corrcoef(forest.predict(FEATURES), noise)[0, 1] > 0.3
    assert abs(np.corrcoef(left_out, noise)[0, 1]) < 0.15


def test_each_line_finds_its_own_target_as_if_fitted_alone():
    targets = [
        3 * FEATURES[:, 0] + 1,
        FEATURES[:, 1] - FEATURES[:, 2] + make_friedman(600, 0)[1] / 50,
    ]
    (exact, _), (_, left_out) = fit_linear_models(FEATURES, targets, PART)
    assert exact.predict(np.array([[0.5, np.nan, 9.0]])) == pytest.approx(2.5)
    assert left_out == pytest.approx(fit_linear_models(FEATURES, targets[1:], PART)[0][1])


@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_unit_weights_match_scipy(column_count):
    rng = np.random.default_rng(0)
    for _ in range(20):
        features = rng.normal(size=(30, column_count)) + rng.normal(size=(30, 1))
        target = features @ rng.uniform(-1, 2, column_count) + rng.normal(size=30)
        expected = lsq_linear(features, target, (0, 1), "bvls").x
        assert fit_unit_weights(features, target) == pytest.approx(expected, abs=1e-8)
