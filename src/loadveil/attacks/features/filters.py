"""Sliding-window filters along the last axis. An array is mirrored beyond its ends.

A window of ``width`` starts ``width // 2`` items before its own, or ``before`` items if given.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Series = NDArray[Any]


def filter_mean(values: Series, width: int, before: int | None = None) -> Series:
    sums = _reduce_windows(np.add, _pad_windows(values, width, before).astype(np.float64), width)
    return (sums / width).astype(values.dtype)


def filter_maximum(values: Series, width: int, before: int | None = None) -> Series:
    return _reduce_windows(np.maximum, _pad_windows(values, width, before), width)


def filter_minimum(values: Series, width: int, before: int | None = None) -> Series:
    return _reduce_windows(np.minimum, _pad_windows(values, width, before), width)


def remove_peaks(values: Series, width: int) -> Series:
    """Return the morphological opening, which levels every peak that is narrower than ``width``."""
    return filter_maximum(filter_minimum(values, width), width, (width - 1) // 2)


def fill_troughs(values: Series, width: int) -> Series:
    """Return the morphological closing, which fills every trough narrower than ``width``."""
    return filter_minimum(filter_maximum(values, width, (width - 1) // 2), width)


def _pad_windows(values: Series, width: int, before: int | None) -> Series:
    before = width // 2 if before is None else before
    padding = [(0, 0)] * (values.ndim - 1) + [(before, width - 1 - before)]
    return np.pad(values, padding, mode="symmetric")


def _reduce_windows(combine: np.ufunc, padded: Series, width: int) -> Series:
    """Double the windows' width in each pass, and join those in ``width``'s binary expansion."""
    count, start, span = padded.shape[-1] - width + 1, 0, 1
    result: Any = None
    while True:
        if width & span:
            part = padded[..., start : start + count]
            result, start = part if result is None else combine(result, part), start + span
        if start == width:
            return np.asarray(result)
        padded, span = combine(padded[..., :-span], padded[..., span:]), 2 * span
