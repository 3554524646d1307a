"""Build one histogram-based tree, best leaf first.

Each row's gradient and weight are quantised into one 64-bit integer (Shi et al. 2022). A histogram
update is then one addition, and sibling subtraction is exact.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loadveil.attacks.learners.trees import Float32s, Int32s, Tree, split_leaf
from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats, Ints

type Bins = NDArray[np.uint8]
type Columns = NDArray[np.uint32]

_FULL_SCALE = 2.0**30  # upper bound on the sum of the quantised gradients, or weights
_SORTED_ROWS = 8192


class TreeShape(NamedTuple):
    """A leaf's value is its gradient / (its weight + ``penalty``)."""

    leaves: int
    min_weight: float
    penalty: float


@dataclass(frozen=True, eq=False)
class BinnedDataset:
    """``table`` has one row per feature. Its first ``len(bins)`` examples are the training set.

    ``bins[example, feature]`` counts the feature's ``edges`` that the example exceeds.
    """

    table: Float32s
    edges: Float32s
    bins: Bins

    @classmethod
    def from_table(cls, table: Float32s, train_count: int, edges: Float32s) -> Self:
        bins = np.zeros((len(table), train_count), np.uint8)
        _count_edges(bins, table, edges)
        return cls(table, edges, np.ascontiguousarray(bins.T))

    def build_tree(
        self,
        columns: Ints,
        gradients: Floats,
        weights: Floats,
        shape: TreeShape,
        rows: Ints | None = None,
    ) -> tuple[Tree, Int32s]:
        """A tree that splits only on ``columns``, and the leaf of every example.

        ``gradients`` and ``weights`` belong to ``rows``, by default the whole training set.
        """
        units = np.array([np.abs(gradients).sum() or 1.0, weights.sum()]) / _FULL_SCALE
        splits, leaf = shape.leaves - 1, np.zeros(self.table.shape[1], np.int32)
        indices, singles = np.zeros((2, splits), np.int32), np.zeros((2, shape.leaves), np.float32)
        tree = Tree(indices[0] - 1, indices[1], singles[0, 1:], singles[1])
        rows = np.arange(len(self.bins)) if rows is None else rows
        words = np.empty(len(self.bins), np.int64)
        quantised = (gradients / units[0]).astype(np.int64)
        words[rows] = (quantised << 32) + np.ceil(weights / units[1]).astype(np.int64)
        histograms = np.empty((shape.leaves, self.edges.shape[1] + 1, len(columns)), np.int64)
        limits = shape.min_weight / units[1], shape.penalty / units[1], units[0] / units[1]
        dataset = self.table, self.edges, self.bins, columns.astype(np.uint32), words
        _build_tree(tree, leaf, histograms, rows.astype(np.uint32), *dataset, *limits)
        return tree, leaf


def compute_bin_edges(table: Float32s, bins: int) -> Float32s:
    """Return quantile bin edges for each feature. The first edge separates NaN."""
    edges = np.full((len(table), bins - 1), np.inf, np.float32)
    edges[:, 0] = -np.inf
    _fill_edges(edges, np.sort(table[:, :: table.shape[1] // _SORTED_ROWS + 1]))
    return edges


@kernel
def _fill_edges(edges: Float32s, ordered: Float32s) -> None:
    """A frequent value gets one bin, and the other values share the remaining bins."""
    for feature in range(len(edges)):
        values, placed = ordered[feature], 1
        since = known = steps = 0
        for row in range(len(values)):
            known += not np.isnan(values[row])
            steps += row > 0 and values[row] > values[row - 1]
        for row in range(1, known):
            if values[row] > values[row - 1]:
                left = edges.shape[1] - placed
                if left and (steps <= left or (row - since) * (left + 1) >= known - since):
                    edges[feature, placed] = values[row - 1] + (values[row] - values[row - 1]) / 2
                    placed, since = placed + 1, row
                steps -= 1


@kernel
def _count_edges(bins: Bins, table: Float32s, edges: Float32s) -> None:
    for feature in range(len(bins)):
        counts, values = bins[feature], table[feature]
        for edge in edges[feature]:
            if edge < np.inf:
                for row in range(len(counts)):
                    counts[row] += np.uint8(values[row] > edge)


@kernel
def _build_tree(
    tree: Tree,
    leaf: Int32s,
    histograms: Ints,
    sampled: Columns,
    table: Float32s,
    edges: Float32s,
    bins: Bins,
    columns: Columns,
    words: Ints,
    min_weight: float,
    penalty: float,
    unit: float,
) -> None:
    leaves, sides = len(histograms), np.empty((2, len(sampled)), np.uint32)
    gains, best = np.zeros(leaves), np.zeros((leaves, 2), np.int64)
    buffers = np.zeros(len(columns), np.int64), np.zeros(histograms.shape[1:])
    for child in range(leaves):
        parent = _find_maximum(gains)
        if child:
            if not gains[parent] > 0:
                return
            column = columns[best[parent, 0]]
            threshold = edges[column, best[parent, 1]]
            tree.parents[child - 1], tree.columns[child - 1] = parent, column
            tree.thresholds[child - 1] = threshold
            split_leaf(leaf, table[column], parent, threshold, child)
        _split_histogram(histograms, parent, child, leaf, sampled, sides, bins, columns, words)
        for item in (parent, child):
            gains[item], value = _find_best_split(
                best[item], histograms[item], buffers, min_weight, penalty
            )
            tree.values[item] = unit * value


@subroutine
def _split_histogram(
    histograms: Ints,
    parent: int,
    child: int,
    leaf: Int32s,
    sampled: Columns,
    sides: Columns,
    bins: Bins,
    columns: Columns,
    words: Ints,
) -> None:
    """Split the parent's histogram: accumulate the smaller side, and subtract for the larger."""
    parent_count = child_count = 0
    for row in sampled:
        sides[0, np.uint32(parent_count)] = sides[1, np.uint32(child_count)] = row
        parent_count += leaf[row] == parent
        child_count += leaf[row] == child
    excess, count = child_count - parent_count, min(child_count, parent_count)
    rows = sides[0 if excess > 0 else 1]
    histogram = histograms[child]
    for edge in range(len(histogram)):
        for index in range(len(columns)):
            histogram[edge, index] = 0
    for row in rows[:count]:
        word, binned = words[row], bins[row]
        for index in range(len(columns)):
            histogram[binned[columns[index]], index] += word
    for edge in range(len(histogram) if child else 0):
        new, old = histogram[edge], histograms[parent, edge]
        for index in range(len(new)):
            small, large = new[index], old[index] - new[index]
            old[index], new[index] = (small, large) if excess > 0 else (large, small)


@subroutine
def _find_best_split(
    best: Ints, histogram: Ints, buffers: tuple[Ints, Floats], min_weight: float, penalty: float
) -> tuple[float, float]:
    """A leaf's greatest gain from a split, and its value. ``best`` gets the feature and edge.

    ``histogram`` is by bin and feature, so that vector instructions score several features at once.
    """
    total, (below, maxima) = 0, buffers  # maxima[k] is the best score among the first k edges
    for edge in range(len(histogram)):
        total += histogram[edge, 0]
    gradient, weight = _unpack_word(total)
    unsplit, value = gradient**2 / (weight + penalty), gradient / (weight + penalty)
    if weight < 2 * min_weight:
        return 0.0, value
    for index in range(len(below)):
        below[index], maxima[0, index] = 0, unsplit
    for edge in range(len(histogram) - 1):
        words, before, after = histogram[edge], maxima[edge], maxima[edge + 1]
        for index in range(len(below)):
            below[index] = word = below[index] + words[index]
            left_gradient, left_weight = _unpack_word(word)
            left, right = left_weight + penalty, weight - left_weight + penalty
            score = left_gradient**2 * right + (gradient - left_gradient) ** 2 * left
            is_allowed = (min_weight <= left_weight) & (left_weight <= weight - min_weight)
            after[index] = max(before[index], score / (left * right) if is_allowed else 0.0)
    best[0] = index = _find_maximum(maxima[-1])
    best[1] = _find_maximum(maxima[1:, index])
    return maxima[-1, index] - unsplit, value


@subroutine
def _unpack_word(word: int) -> tuple[float, float]:
    """Return the gradient and the weight."""
    return np.float64(np.int32(word >> 32)), np.float64(np.int32(word))


@subroutine
def _find_maximum(values: Floats) -> int:
    best, maximum = 0, values[0]
    for index in range(len(values)):
        if values[index] > maximum:
            best, maximum = index, values[index]
    return best
