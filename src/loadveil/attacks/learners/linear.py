"""Linear regression with cross-validated feature selection and ridge penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from loadveil.attacks.learners.trees import Features
from loadveil.grid import Floats, Ints, Mask

_BLOCK_ROWS = 4096  # bounds the memory of double-precision copies
_MAX_SELECTED = 8
_RIDGE_PENALTIES = (30.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)  # per row, at unit variance


@dataclass(frozen=True)
class LinearModel:
    """A missing feature is imputed with its mean, and an outlier is clipped to ``limits``."""

    centre: Floats
    limits: tuple[Floats, Floats]
    weights: Floats
    intercept: float
    bounds: tuple[float, float]

    def predict(self, features: Features) -> Floats:
        sums = []
        for block in np.array_split(features, 1 + len(features) // _BLOCK_ROWS):
            deviations = np.clip(block - self.centre, *self.limits)
            deviations[np.isnan(deviations)] = 0.0
            sums.append(deviations @ self.weights)
        return np.clip(self.intercept + np.concatenate(sums), *self.bounds)


def fit_linear_models(
    features: Features, targets: Sequence[Floats], fold: Ints
) -> list[tuple[LinearModel, Floats]]:
    """Fit each target by forward selection, then by ridge regression on all features.

    Cross-validation over ``fold`` chooses the feature count and the penalty. Each model is returned
    with its out-of-fold predictions, which later stages must train on.
    """
    known = ~np.isnan(features)
    centre = features.sum(axis=0, where=known, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)
    low, high = (np.nan_to_num(end.reduce(features) - centre) for end in (np.fmin, np.fmax))
    centred = np.column_stack([*(target - target.mean() for target in targets), np.ones(len(fold))])

    def build_block(rows: Mask) -> Floats:
        return np.hstack([np.where(known[rows], features[rows] - centre, 0.0), centred[rows]])

    folds, width = [fold == item for item in np.unique(fold)], len(centre)
    products = np.array([block.T @ block for block in map(build_block, folds)])
    spread = np.sqrt(products.sum(axis=0).diagonal()[:width] / len(fold))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-7 * (1 + abs(centre)))
    factors = np.r_[scale, np.ones(centred.shape[1])]
    products *= np.outer(factors, factors)
    total = products.sum(axis=0)
    candidate_count = (_MAX_SELECTED + 1) * (len(_RIDGE_PENALTIES) + 1)
    out_of_fold = np.empty((len(targets), len(fold), candidate_count), np.float32)
    for rows, held_out in zip(folds, products, strict=True):
        weights, levels = _fit_candidates(total - held_out, width)
        out_of_fold[:, rows] = levels + build_block(rows)[:, :width] @ (weights * scale[:, None])
    models, limits = [], (2 * low - high, 2 * high - low)
    candidates = _fit_candidates(total, width)[0]
    for target, predictions, weights in zip(targets, out_of_fold, candidates, strict=True):
        level, lowest, highest = float(target.mean()), float(target.min()), float(target.max())
        bounds = lowest - abs(lowest) / 2, highest + abs(highest)
        best = _select_best(predictions := np.clip(level + predictions, *bounds), target)
        model = LinearModel(centre, limits, weights[:, best] * scale, level, bounds)
        models.append((model, predictions[:, best].astype(np.float64)))
    return models


def fit_unit_weights(features: Floats, target: Floats) -> Floats:
    """Return the least-squares weights between 0 and 1, for a few ``features``.

    It tries every way of holding each weight at a bound or leaving it free.
    """
    gram, moments = features.T @ features, features.T @ target
    candidates = np.array(list(product((0.0, 1.0, np.nan), repeat=len(moments))))
    for weights in candidates:
        weights[is_free := np.isnan(weights)] = 0.0
        remainder = (moments - gram @ weights)[is_free]
        weights[is_free] = np.linalg.lstsq(gram[is_free][:, is_free], remainder)[0].clip(0, 1)
    losses = (candidates * (candidates @ gram - 2 * moments)).sum(axis=1)
    return np.asarray(candidates[losses.argmin()])


def _select_best(predictions: Features, target: Floats) -> int:
    """Return the best candidate. It must beat the one-feature model by a standard error."""
    excess = np.square(predictions - target[:, None].astype(np.float32))
    excess -= excess[:, [1]]
    return int(np.argmin(excess.mean(axis=0) + excess.std(axis=0) / np.sqrt(len(excess))))


def _fit_candidates(products: Floats, width: int) -> tuple[Floats, Floats]:
    """Weights and intercepts by target and candidate, from products of (features, targets, 1)."""
    rows = products[-1, -1]
    means = products[-1, :-1] / rows
    centred = products[:-1, :-1] - rows * np.outer(means, means)
    gram, by_target = centred[:width, :width], []
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    for moments in centred[width:, :width]:
        path = _select_forward(gram, moments, min(_MAX_SELECTED, max(int(rows) // 5, 1)))
        sparse = np.array(path + path[-1:] * (_MAX_SELECTED + 1 - len(path))).T
        left = eigenvectors.T @ (moments[:, None] - gram @ sparse)
        ridges = [
            eigenvectors @ (left / (eigenvalues[:, None] + item * rows))
            for item in _RIDGE_PENALTIES
        ]
        by_target.append(np.hstack([sparse, *(sparse + ridge for ridge in ridges)]))
    weights = np.array(by_target)
    return weights, (means[width:, None] - means[:width] @ weights)[:, None]


def _select_forward(gram: Floats, moments: Floats, max_count: int) -> list[Floats]:
    """Least-squares weights with 0, 1, 2, ... features, each the one that adds most."""
    path, chosen = [np.zeros(len(moments))], []
    unexplained, floor = gram.copy(), 1e-6 * gram.diagonal().max()
    for _ in range(max_count):
        residual_variance = unexplained.diagonal()
        if not (usable := residual_variance > floor).any():
            break
        gains = np.square(moments - gram @ path[-1]) / np.where(usable, residual_variance, np.inf)
        chosen.append(pick := int(np.argmax(np.where(usable, gains, -1))))
        unexplained -= np.outer(unexplained[pick], unexplained[pick] / unexplained[pick, pick])
        path.append(np.zeros(len(moments)))
        path[-1][chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], moments[chosen])
    return path
