"""A sum of decision trees as plain arrays, which run on many rows at once.

A tree is a list of splits. Every row starts in leaf 0, and split k moves the rows of one leaf that
exceed a threshold to the new leaf k + 1. No row takes a path of its own, so each split is a few
vector instructions for eight rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loadveil.compiling import kernel, subroutine
from loadveil.grid import Floats, Ints
from loadveil.store import Arrays, is_index_array, require_valid

type Features = NDArray[np.floating[Any]]
"""One row per example. NaN counts as less than any number."""
type Float32s = NDArray[np.float32]
type Int32s = NDArray[np.int32]

_BLOCK = 1024  # rows whose features stay in the processor's cache while every tree reads them


class Tree(NamedTuple):
    """Split k divides leaf ``parents[k]``, which is -1 past the last split."""

    parents: Int32s
    columns: Int32s
    thresholds: Float32s
    values: Float32s


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """``baseline`` plus a value from each tree. ``stacked`` has a row for each tree."""

    baseline: float
    stacked: Tree | None = None

    @classmethod
    def from_list(cls, start: float, trees: Sequence[Tree]) -> Self:
        return cls(start, Tree(*map(np.stack, zip(*trees, strict=True))))

    def predict(self, features: Features) -> Floats:
        sums = np.full(len(features), self.baseline)
        if self.stacked:
            require_valid(self.stacked.columns.max() < features.shape[1])
            _add_predictions(sums, transpose_features(features), self.stacked)
        return sums

    def serialize(self) -> Arrays:
        return {"baseline": np.array(self.baseline)} | (
            self.stacked._asdict() if self.stacked else {}
        )

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        if "values" not in arrays:
            return cls(float(arrays["baseline"]))
        trees = Tree(*(arrays[name] for name in Tree._fields))
        tree_count, split_count = trees.parents.shape
        require_valid(
            trees.parents.size,
            trees.parents.shape == trees.columns.shape == trees.thresholds.shape,
            trees.values.shape == (tree_count, split_count + 1),
            is_index_array(trees.parents, split_count, -1),
            is_index_array(trees.columns, np.iinfo(np.int32).max),
        )
        return cls(float(arrays["baseline"]), trees)


def transpose_features(features: Features) -> Float32s:
    """One row for each feature. Features in column order and single precision are not copied."""
    return np.ascontiguousarray(features.T, dtype=np.float32)


def select_rows(features: Features, rows: Ints) -> Features:
    """``features[rows]``, left in column order."""
    return transpose_features(features).take(rows, axis=1).T


@subroutine(forceinline=True)
def split_leaf(leaf: Int32s, feature: Float32s, parent: int, threshold: float, child: int) -> None:
    old, new = np.int32(parent), np.int32(child)
    for row in range(len(leaf)):
        # A conditional would compile to masked stores, which are three times slower.
        moves = (leaf[row] == old) & (feature[row] > threshold)
        leaf[row] = max(leaf[row], np.int32(new * moves))


@kernel
def _add_predictions(sums: Floats, table: Float32s, trees: Tree) -> None:
    parents, columns, thresholds, values = trees
    for first in range(0, len(sums), _BLOCK):
        block = sums[first : first + _BLOCK]
        leaf = np.zeros(len(block), np.int32)
        for tree in range(len(values)):
            for k in range(parents.shape[1]):
                if parents[tree, k] >= 0:
                    feature = table[columns[tree, k]][first:]
                    split_leaf(leaf, feature, parents[tree, k], thresholds[tree, k], k + 1)
            for row in range(len(block)):
                block[row] += values[tree, np.uint32(leaf[row])]
                leaf[row] = 0
