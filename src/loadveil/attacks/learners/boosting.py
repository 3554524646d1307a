"""Gradient boosting (Friedman 2001), stopped early on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loadveil.attacks.learners.tree_builder import BinnedDataset, TreeShape, compute_bin_edges
from loadveil.attacks.learners.trees import (
    Features,
    Float32s,
    Tree,
    TreeEnsemble,
    transpose_features,
)
from loadveil.grid import Floats, Ints, Mask

_MIN_HELD_OUT = 2
_MIN_COLUMNS = 10  # a tree can find only the interactions among the features that it sees


@dataclass(frozen=True)
class Boosting:
    """Each tree uses a random ``share`` of the features, and is scaled by the learning ``rate``.

    Training stops when the last ``early_stopping_rounds`` trees cut the held-out loss by less than
    ``tolerance`` times the target's variance. ``penalty`` is the L2 regularisation of leaf values.
    With ``rows_per_tree``, each tree learns from a sample of at most about that many rows.
    """

    rate: float = 0.1
    leaves: int = 15
    share: float = 0.3
    max_trees: int = 300
    early_stopping_rounds: int = 8
    tolerance: float = 1e-4
    min_leaf_rows: int = 20
    penalty: float = 0.0
    bins: int = 64
    rows_per_tree: int | None = None

    def fit(self, features: Features, target: Floats | Mask, held_out: Mask) -> TreeEnsemble:
        """Fit ``target``, or its log-odds if it is boolean.

        ``held_out`` should select whole days: neighbouring readings are correlated, so a random
        split stops too late. With constant features or target, the model has no trees and predicts
        the mean.
        """
        return self.fit_folds(features, target, [held_out])[0]

    def fit_folds(
        self, features: Features, target: Floats | Mask, folds: Sequence[Mask]
    ) -> list[TreeEnsemble]:
        """Return the result of ``fit`` with each of ``folds`` held out, binning only once."""
        loss = _LogLoss() if target.dtype == np.bool_ else _SquaredError()
        table = transpose_features(features)
        training = table.compress(~np.all(folds, axis=0), axis=1)
        columns, edges = find_varying_columns(training), compute_bin_edges(training, self.bins)
        bins, models = BinnedDataset.from_table(table, len(target), edges).bins, []
        for held_out in folds:
            order, train_count = np.argsort(held_out, kind="stable"), np.count_nonzero(~held_out)
            truth = target[order].astype(np.float64)
            if (
                len(truth) - train_count < _MIN_HELD_OUT
                or not len(columns)
                or not train_count
                or not np.ptp(truth[:train_count])
            ):
                models.append(TreeEnsemble(loss.compute_baseline(truth) if len(truth) else 0.0))
            else:
                dataset = BinnedDataset(table.take(order, axis=1), edges, bins[order[:train_count]])
                models.append(self._boost(dataset, columns, truth, loss))
        return models

    def _boost(
        self, dataset: BinnedDataset, columns: Ints, truth: Floats, loss: _SquaredError | _LogLoss
    ) -> TreeEnsemble:
        train_count, rng = len(dataset.bins), np.random.default_rng(0)
        shape = TreeShape(self.leaves, self.min_leaf_rows * loss.row_weight, self.penalty)
        prediction = np.full(len(truth), start := loss.compute_baseline(truth[:train_count]))
        trees: list[Tree] = []
        losses, min_improvement = [], self.tolerance * truth.var()
        while len(trees) < self.max_trees:
            gradients, weights = loss.compute_gradients(
                truth[:train_count], prediction[:train_count]
            )
            chosen, rows = sample_columns(columns, self.share, rng), None
            if self.rows_per_tree and train_count > self.rows_per_tree:
                rows, gradients, weights = sample_rows(gradients, weights, self.rows_per_tree, rng)
            tree, leaf = dataset.build_tree(chosen, gradients, weights, shape, rows)
            trees.append(tree := tree._replace(values=self.rate * tree.values))
            prediction += tree.values.take(leaf)
            losses.append(loss.compute_loss(truth[train_count:], prediction[train_count:]))
            recent = losses[-self.early_stopping_rounds - 1 :]
            if (
                len(recent) > self.early_stopping_rounds
                and min(recent) > recent[0] - min_improvement
            ):
                break
        return TreeEnsemble.from_list(start, trees[: int(np.argmin(losses)) + 1])


class _SquaredError:
    row_weight = 1.0

    def compute_baseline(self, truth: Floats) -> float:
        return float(truth.mean())

    def compute_gradients(self, truth: Floats, prediction: Floats) -> tuple[Floats, Floats]:
        return truth - prediction, np.ones(len(truth))

    def compute_loss(self, truth: Floats, prediction: Floats) -> float:
        return float(np.square(truth - prediction).mean() / 2)


class _LogLoss:
    row_weight = 0.02  # the Hessian is 0.25 for an uncertain row, and near 0 for a confident one

    def compute_baseline(self, truth: Floats) -> float:
        share = np.clip(truth.mean(), 1e-9, 1 - 1e-9)
        return float(np.log(share / (1 - share)))

    def compute_gradients(self, truth: Floats, prediction: Floats) -> tuple[Floats, Floats]:
        # Only the single-precision ``exp`` is vectorised on most processors.
        odds = np.exp(prediction.astype(np.float32).clip(-30, 30)).astype(np.float64)
        complement = 1 / (1 + odds)
        return truth - odds * complement, odds * complement**2

    def compute_loss(self, truth: Floats, prediction: Floats) -> float:
        margin = (prediction * (1 - 2 * truth)).astype(np.float32)
        return float((np.maximum(margin, 0) + np.log(1 + np.exp(-np.abs(margin)))).mean())


def find_varying_columns(table: Float32s) -> Ints:
    """The features that take more than one value, of which NaN may be one."""
    first = table[:, :1]
    return np.flatnonzero(((table != first) & ~(np.isnan(table) & np.isnan(first))).any(axis=1))


def sample_columns(columns: Ints, share: float, rng: np.random.Generator) -> Ints:
    return np.sort(rng.permutation(columns)[: max(round(share * len(columns)), _MIN_COLUMNS)])


def sample_rows(
    gradients: Floats, weights: Floats, row_count: int, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Sample rows in proportion to their gradients, which are small once a row is well predicted.

    Return the rows, with their gradients and weights rescaled so that every sum is unbiased.
    """
    magnitudes = np.abs(gradients)
    threshold = magnitudes.sum() / row_count
    rows = np.flatnonzero(rng.random(len(gradients), np.float32) * threshold < magnitudes)
    scales = np.maximum(threshold / magnitudes[rows], 1)
    return rows, gradients[rows] * scales, weights[rows] * scales
