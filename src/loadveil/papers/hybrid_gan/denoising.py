"""Three ways to undo a release, which test the paper's claim of immunity (section 4.1)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
lazy from scipy.ndimage import median_filter

from loadveil.attacks.learners.boosting import Boosting
from loadveil.grid import Floats, Ints
from loadveil.trace import Trace, Watts
lazy from loadveil.papers.hybrid_gan.autoencoder import apply_autoencoder, train_autoencoder

type Denoiser = Callable[[Trace, Trace, Trace], Trace]
"""Fits to true and released readings, and returns a third trace without the change."""

_WIDTHS = (3, 5, 9, 15, 31)
_NEIGHBOURS = (-8, -4, -2, -1, 1, 2, 4, 8)
_MAX_EXAMPLES = 60_000
_TREES = Boosting(rate=0.2, leaves=31, share=1.0, max_trees=100, bins=256)
_AUTOENCODER_STEPS = 2000
_LOG_UNIT = 0.05  # the auto-encoder's unit: a typical change of a reading's logarithm
_LEVEL_FREQUENCIES = (1, 4, 16)  # radians for each unit of log watts
_FOLD_READINGS = 250


def denoise_by_median(raw: Trace, released: Trace, target: Trace) -> Trace:
    """``target`` through the median filter that best turns ``released`` back into ``raw``."""
    width = min(
        _WIDTHS, key=lambda w: np.nanmean(np.abs(_filter_median(released.mains, w) - raw.mains))
    )
    return replace(target, mains=_filter_median(target.mains, width))


def denoise_by_trees(raw: Trace, released: Trace, target: Trace) -> Trace:
    """``target`` through boosted trees that have learned to turn ``released`` back into ``raw``."""
    rows = np.flatnonzero((released.mains > 0) & raw.present)
    rows = rows[:: len(rows) // _MAX_EXAMPLES + 1]
    trees = _TREES.fit(
        _build_features(released.mains, rows),
        raw.mains[rows] / released.mains[rows],
        np.arange(len(rows)) >= 0.8 * len(rows),
    )
    mains_w, rows = target.mains.copy(), np.flatnonzero(target.mains > 0)
    mains_w[rows] *= trees.predict(_build_features(target.mains, rows))
    return replace(target, mains=mains_w)


def denoise_by_autoencoder(
    raw: Trace, released: Trace, target: Trace, max_steps: int = _AUTOENCODER_STEPS
) -> Trace:
    """``target`` through an auto-encoder that has learned to turn ``released`` into ``raw``."""
    corrections = (_compress_power(raw.mains) - _compress_power(released.mains)) / _LOG_UNIT
    steps, rng = min(max_steps, _AUTOENCODER_STEPS), np.random.default_rng(0)
    weights = train_autoencoder(_build_channels(released.mains), corrections, steps, rng)
    corrections = apply_autoencoder(weights, _build_channels(target.mains))
    mains_w = np.expm1(_compress_power(target.mains) + _LOG_UNIT * corrections)
    return replace(target, mains=np.maximum(mains_w, 0))


def denoise_out_of_fold(denoise: Denoiser, raw: Trace, released: Trace) -> Trace:
    """Denoise alternate blocks of ``released``, each half with a fit to the other half."""
    is_odd = np.arange(len(raw)) // min(_FOLD_READINGS, len(raw) // 4) % 2 == 1
    if not all(np.any(released.mains[half] > 0) for half in (is_odd, ~is_odd)):
        return released
    odd_w, even_w = (
        denoise(raw.metered(np.where(hidden, np.nan, raw.mains)), released, released).mains
        for hidden in (is_odd, ~is_odd)
    )
    return replace(released, mains=np.where(is_odd, odd_w, even_w))


def _compress_power(watts: Watts) -> Floats:
    return np.log1p(np.maximum(watts, 0))


def _build_channels(watts: Watts) -> Floats:
    """Return each reading's deviations from its local means and medians, and its encoded level."""
    logarithm = np.nan_to_num(_compress_power(watts))
    centres = [_filter_median(logarithm, width) for width in _WIDTHS[::2]]
    centres += [np.convolve(centres[1], (0.25, 0.5, 0.25), "same")]
    deviations = [np.clip((logarithm - centre) / _LOG_UNIT, -5, 5) for centre in centres]
    phases = np.outer(centres[-1], _LEVEL_FREQUENCIES)
    return np.column_stack([*deviations, np.sin(phases), np.cos(phases)]).astype(np.float32)


def _filter_median(watts: Watts, width: int) -> Watts:
    present, smooth_w = ~np.isnan(watts), watts.copy()
    smooth_w[present] = median_filter(watts[present], width, mode="nearest")
    return smooth_w


def _build_features(watts: Watts, rows: Ints) -> Floats:
    """The reading and its local medians, in watts and, with its neighbours, as ratios to it."""
    medians_w = [_filter_median(watts, width)[rows] for width in _WIDTHS]
    neighbours_w = [watts.take(rows + lag, mode="clip") for lag in _NEIGHBOURS]
    ratios = [item / watts[rows] for item in (*medians_w, *neighbours_w)]
    return np.column_stack([watts[rows], medians_w[-1], *ratios])
