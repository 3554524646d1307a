import numpy as np

from loadveil.attacks.detector import Target, sample_examples
from loadveil.attacks.features.windows import Windows
from loadveil.grid import Grid


def make_busy_meter(readings):
    rng = np.random.default_rng(0)
    watts = np.repeat(rng.choice([100.0, 160, 2500], readings // 20, p=[0.6, 0.39, 0.01]), 20)
    return Windows(Grid(0, 60, readings), watts), watts


def test_readings_features_do_not_depend_on_which_others_are_requested():
    windows, _ = make_busy_meter(4000)
    complete = windows.compute_features(np.arange(4000))
    for row in (0, 1234, 3999):
        np.testing.assert_allclose(
            windows.compute_features(np.array([row]))[0], complete[row], atol=0.01
        )


def test_weighted_examples_stand_for_all_readings():
    windows, watts = make_busy_meter(60_000)
    holds, among = watts == 160, np.arange(60_000) < 50_000
    (examples,) = sample_examples(windows, [Target(holds, among, 6000)])
    assert len(examples.rows) < 6300
    assert examples.rows.max() < 50_000
    totals = np.bincount(examples.labels, examples.weights)
    np.testing.assert_allclose(totals, np.bincount(holds[among]), rtol=0.06)
