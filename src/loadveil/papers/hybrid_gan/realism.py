"""Whether a release looks measured: a classifier tries to tell its windows from real ones."""

import numpy as np

from loadveil.attacks.learners.boosting import Boosting
from loadveil.grid import Floats, Mask
from loadveil.metrics import intervals
from loadveil.metrics.intervals import Estimate
from loadveil.trace import Trace

WINDOW = 64
_BLOCK = 16  # neighbouring windows are alike, so they are trained or tested on together
_MAX_WINDOWS = 6000
MIN_WINDOWS = 3 * _BLOCK


def compute_detection_accuracies(
    raw: Trace, released: Trace, changed: Mask
) -> tuple[Estimate, Estimate]:
    """Return the detection accuracy on the readings as they are, and rounded to whole watts.

    The gap between the two is what the last decimal of the readings gives away.
    """
    rounded = [Trace(item.grid, np.rint(item.mains)) for item in (raw, released)]
    return (
        compute_detection_accuracy(raw, released, changed),
        compute_detection_accuracy(rounded[0], rounded[1], changed),
    )


def compute_detection_accuracy(raw: Trace, released: Trace, changed: Mask) -> Estimate:
    """How often boosted trees tell a window's release from its true readings; 0.5 is chance.

    Only windows that lie wholly within ``changed`` count. The trees see a window's shape and not
    its level, which any release within a threshold moves. Half of the blocks of windows train
    them, a quarter stop the training, and a quarter are the test.
    """
    end = len(raw) // WINDOW * WINDOW
    usable = np.flatnonzero((changed & raw.present)[:end].reshape(-1, WINDOW).all(axis=1))
    if len(usable) < MIN_WINDOWS:
        return Estimate(np.nan)
    usable = usable[:: len(usable) // _MAX_WINDOWS + 1]
    windows = [item.mains[:end].reshape(-1, WINDOW)[usable] for item in (raw, released)]
    features = _build_shape_features(np.concatenate(windows))
    is_released = np.repeat([False, True], len(usable))
    part = np.tile(np.arange(len(usable)) // _BLOCK % 4, 2)
    test = part == 1
    trees = Boosting(leaves=31, share=1.0).fit(
        features[~test], is_released[~test], part[~test] == 2
    )
    is_correct = (trees.predict(features[test]) > 0) == is_released[test]
    return intervals.estimate_mean(np.tile(raw.grid.day[usable * WINDOW], 2)[test], is_correct)


def _build_shape_features(windows_w: Floats) -> Floats:
    centred_w = windows_w - np.median(windows_w, axis=1, keepdims=True)
    steps_w = np.abs(np.diff(windows_w))
    quantiles = np.linspace(0, 1, 9)
    columns = [
        *np.quantile(centred_w, quantiles, axis=1),
        *np.quantile(steps_w, quantiles, axis=1),
        windows_w.std(axis=1),
        (steps_w < 0.5).mean(axis=1),
        (np.diff(np.sort(windows_w)) >= 0.5).sum(axis=1),
        *(np.abs(windows_w[:, lag:] - windows_w[:, :-lag]).mean(axis=1) for lag in (1, 2, 4, 16)),
    ]
    # Rounding removes the artefacts of float32 storage, which are not a property of the release.
    return np.column_stack(columns).astype(np.float64).round(2)
