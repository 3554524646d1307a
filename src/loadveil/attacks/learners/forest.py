"""Forests of randomised trees, which beat boosting on few rows.

As in extremely randomised trees (Geurts et al. 2006), thresholds are drawn and not fitted: each
tree may split a feature only at a few random values.
"""

import numpy as np

from loadveil.attacks.learners.boosting import find_varying_columns, sample_columns
from loadveil.attacks.learners.tree_builder import BinnedDataset, TreeShape
from loadveil.attacks.learners.trees import Features, Tree, TreeEnsemble, transpose_features
from loadveil.grid import Floats, Ints

_TREES_PER_FOLD = 20
_THRESHOLDS = 15
_SHARE = 0.6
_SHAPE = TreeShape(leaves=128, min_weight=1.5, penalty=0.0)


def fit_forest(features: Features, target: Floats, fold: Ints) -> tuple[TreeEnsemble, Floats]:
    """Fit one sub-forest per fold. Return the forest and its out-of-fold predictions."""
    table, mean, rng = transpose_features(features), float(target.mean()), np.random.default_rng(0)
    out_of_fold, folds, forest = np.full(len(target), mean), np.unique(fold), list[Tree]()
    if not len(columns := find_varying_columns(table)):
        return TreeEnsemble(mean), out_of_fold
    for held_out in folds:
        order = np.argsort(fold == held_out, kind="stable")
        train_count = int(np.sum(fold != held_out))
        rows = table.take(order, axis=1)
        gradients = (target[order[:train_count]] - mean, np.ones(train_count))
        low = np.fmin.reduce(rows[:, :train_count], 1)
        high = np.fmax.reduce(rows[:, :train_count], 1)
        for _ in range(_TREES_PER_FOLD):
            quantiles = np.sort(rng.random((len(table), _THRESHOLDS), np.float32))
            dataset = BinnedDataset.from_table(
                rows, train_count, low[:, None] + (high - low)[:, None] * quantiles
            )
            tree, leaf = dataset.build_tree(
                sample_columns(columns, _SHARE, rng), *gradients, _SHAPE
            )
            out_of_fold[order[train_count:]] += tree.values[leaf[train_count:]] / _TREES_PER_FOLD
            forest.append(
                tree._replace(values=tree.values / np.float32(_TREES_PER_FOLD * len(folds)))
            )
    return TreeEnsemble.from_list(mean, forest), out_of_fold
