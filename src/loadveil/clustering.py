"""Exact k-means in one dimension."""

import numpy as np

from loadveil.grid import Floats

_BINS = 256


def find_cluster_centres(values: Floats, max_count: int, elbow: float = 0.0) -> Floats:
    """The rising centres of one-dimensional k-means, for k up to ``max_count``.

    Dynamic programming over a fine histogram finds the optimum, so no seed is involved. A centre
    is added only while it removes more than ``elbow`` of the values' sum of squares.
    """
    if not len(values):
        return np.empty(0)
    # Bins of equal width in the square root keep low levels apart when a few spikes are high.
    roots = np.sqrt(values - values.min())
    bins = (roots * ((_BINS - 1) / (roots.max() or 1.0))).astype(np.int64)
    counts, sums = np.bincount(bins), np.bincount(bins, values)
    counts_to, sums_to = (np.append(0, np.cumsum(part[counts > 0])) for part in (counts, sums))
    sizes, totals = counts_to - counts_to[:, None], sums_to - sums_to[:, None]
    explained = np.where(sizes > 0, totals**2 / np.maximum(sizes, 1), -np.inf)  # bins [row, column)
    min_gain = max(elbow, 1e-12) * float(np.square(values).sum())
    best, starts = explained[0], []
    for _ in range(max_count - 1):
        options = best[:, None] + explained
        if options[:, -1].max() - best[-1] <= min_gain:
            break
        best = options.max(axis=0)
        starts.append(options.argmax(axis=0))
    cuts = [len(best) - 1]
    for start in reversed(starts):
        cuts.insert(0, start[cuts[0]])
    centres: Floats = np.diff(sums_to[[0, *cuts]]) / np.diff(counts_to[[0, *cuts]])
    return centres
