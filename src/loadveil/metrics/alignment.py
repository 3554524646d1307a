"""Estimate the delay between a signal and its copy."""

import numpy as np

from loadveil.grid import Floats


def find_best_delay(original: Floats, copy: Floats, reach: int) -> tuple[int, float]:
    """The delay, of at most ``reach`` samples either way, at which two zero-mean signals correlate
    most, and the size of that correlation. Gaps count as zero."""
    original, copy = np.nan_to_num(original), np.nan_to_num(copy)
    unit = 1 << max((len(copy) + reach).bit_length() - 3, 0)
    size = ((len(copy) + reach) // unit + 1) * unit  # its small factors keep the transform quick
    match = np.abs(np.fft.irfft(np.fft.rfft(copy, size) * np.fft.rfft(original, size).conj()))
    delays = np.r_[0 : reach + 1, -reach:0]
    delay = int(delays[np.argmax(match[delays])])
    scale = np.sqrt(np.square(original).sum() * np.square(copy).sum())
    return delay, float(match[delay] / scale) if scale else 0.0
