"""A boosted-tree binary classifier per reading: whether an appliance is on, or anyone is home.

Most readings are easy negatives, so training uses importance sampling by ``Windows.attention`` and
corrects the resulting bias. A few thousand examples then match the full set.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from loadveil.attacks.features.windows import ATTENTION, Windows
from loadveil.attacks.learners.boosting import Boosting
from loadveil.attacks.learners.trees import Features, TreeEnsemble, select_rows
from loadveil.grid import DAY_S, Floats, Ints, Mask
from loadveil.metrics.scores import BinaryMetric, score_predictions
from loadveil.store import Arrays, add_prefix, select_prefix

FOLD_COUNT = 5
_POSITIVE_SHARE = 0.3
_CONFIDENT_MARGIN = 4.0  # log-odds margin beyond which the other models are skipped
_SCORE_TOLERANCE = 0.02


@dataclass(frozen=True)
class DetectorSettings:
    """The number of training examples, and the ensemble size: at most ``FOLD_COUNT``."""

    examples: int
    models: int
    learning_rate: float
    leaves: int = 15
    feature_share: float = 0.3
    rows_per_tree: int | None = None

    def configure_boosting(self, row_count: int) -> Boosting:
        return Boosting(
            self.learning_rate,
            self.leaves,
            self.feature_share,
            max_trees=150,
            early_stopping_rounds=8,
            tolerance=1e-3,
            min_leaf_rows=int(np.clip(row_count // 100, 2, 20)),
            penalty=min(row_count / 500, 10.0),
            rows_per_tree=self.rows_per_tree,
        )


@dataclass(frozen=True)
class Target:
    """Binary ``labels``, the mask of ``usable`` readings, and the number of examples to sample."""

    labels: Mask
    usable: Mask
    examples: int


@dataclass(frozen=True)
class Sampling:
    """Sampling probabilities. That of a negative is ``negative_rate`` times its attention."""

    positive_rate: float
    negative_rate: float

    def compute_probabilities(self, labels: Mask | bool, attention: Features) -> Floats:
        return np.minimum(np.where(labels, self.positive_rate, self.negative_rate * attention), 1.0)


@dataclass(frozen=True)
class Examples:
    """Sampled readings, with their inverse-probability ``weights`` and cross-validation folds."""

    rows: Ints
    labels: Mask
    weights: Floats
    folds: Ints
    sampling: Sampling
    table: Features
    table_rows: Ints

    def get_features(self, chosen: Mask | slice = slice(None)) -> Features:
        return select_rows(self.table, self.table_rows[chosen])

    def get_folds(self, rows: Ints) -> Ints:
        """Return the fold of any readings, which is that of the next example."""
        return self.folds.take(np.searchsorted(self.rows, rows), mode="clip")


def sample_examples(windows: Windows, targets: Sequence[Target]) -> list[Examples]:
    """Sample examples for each target, which must not be empty. They share one feature table."""
    # All targets share one random number per reading, so that their samples overlap. The seed is
    # not secret.
    uniforms = np.random.default_rng(0).random(windows.grid.count, dtype=np.float32)
    samples = [_sample_rows(windows, target, uniforms) for target in targets]
    is_sampled = np.zeros(len(uniforms), dtype=bool)
    for rows, *_ in samples:
        is_sampled[rows] = True
    table, indices = windows.compute_features(np.flatnonzero(is_sampled)), np.cumsum(is_sampled) - 1
    return [Examples(*item, table, indices[item[0]]) for item in samples]


def _sample_rows(
    windows: Windows, target: Target, uniforms: Features
) -> tuple[Ints, Mask, Floats, Ints, Sampling]:
    rows = np.flatnonzero(target.usable)
    labels, attention = target.labels[rows], windows.attention[rows]
    sampling, positive_count = Sampling(1.0, np.inf), int(np.count_nonzero(labels))
    if len(rows) > target.examples:
        positive_budget = max(
            _POSITIVE_SHARE * target.examples, target.examples - (len(rows) - positive_count)
        )
        negative_budget = target.examples - min(positive_budget, positive_count)
        negative_rate = (
            negative_budget / float(attention[~labels].sum())
            if negative_budget < len(rows) - positive_count
            else np.inf
        )
        sampling = Sampling(positive_budget / max(positive_count, 1), negative_rate)
    probabilities = sampling.compute_probabilities(labels, attention)
    kept = np.flatnonzero(uniforms[rows] < probabilities)
    folds = _assign_folds(labels, DAY_S // windows.grid.step_s)
    return rows[kept], labels[kept], 1 / probabilities[kept], folds[kept], sampling


def _assign_folds(labels: Mask, per_day: int) -> Ints:
    """Assign whole days, or shorter blocks of a short trace, to folds stratified by label."""
    segment = np.arange(len(labels)) // max(min(per_day, len(labels) // (2 * FOLD_COUNT)), 1)
    positive_count = np.bincount(segment[labels], minlength=segment[-1] + 1)
    rank = np.argsort(np.argsort(-positive_count, kind="stable"))
    # Fold 0 is held out first, and so does not get the most positives.
    return ((rank - 1) % FOLD_COUNT)[segment]


@dataclass(frozen=True)
class Detector:
    """Predicts positive where the ensemble's mean log-odds exceed ``threshold``.

    ``models`` is keyed by held-out fold. If it is empty, the prediction is constant.
    """

    models: dict[int, TreeEnsemble]
    sampling: Sampling
    threshold: float = 0.0

    @classmethod
    def learn(cls, examples: Examples, metric: BinaryMetric, settings: DetectorSettings) -> Self:
        """Train one model per fold. The held-out fold sets early stopping and the threshold."""
        features = examples.get_features()
        folds = [examples.folds == fold for fold in range(settings.models)]
        fitted = settings.configure_boosting(len(features)).fit_folds(
            features, examples.labels, folds
        )
        models = {fold: trees for fold, trees in enumerate(fitted) if trees.stacked}
        if not models:  # constant labels or constant features
            always = score_predictions(metric, examples.labels, np.ones(len(features), dtype=bool))
            return cls({}, examples.sampling, -np.inf if always > 0 else np.inf)
        detector = cls(models, examples.sampling)
        return replace(
            detector, threshold=_select_threshold(*detector._predict_held_out(examples), metric)
        )

    def detect(self, features: Features) -> Mask:
        return self.predict_log_odds(features) > self.threshold

    def predict_log_odds(self, features: Features) -> Floats:
        if not self.models:
            return np.zeros(len(features)) - self.threshold
        first, *others = self.models.values()
        log_odds = self._compute_log_odds(first, features)
        if others:
            uncertain = np.flatnonzero(np.abs(log_odds - self.threshold) < _CONFIDENT_MARGIN)
            uncertain_features = select_rows(features, uncertain)
            votes = [self._compute_log_odds(trees, uncertain_features) for trees in others]
            log_odds[uncertain] = np.mean([log_odds[uncertain], *votes], axis=0)
        return log_odds

    def predict_out_of_fold(self, features: Features, folds: Ints) -> Floats:
        """Return each row's log-odds from the model that held out its fold, if there is one."""
        log_odds = np.empty(len(features))
        bounds = np.flatnonzero(np.diff(folds, prepend=-1, append=-1))
        for first, end in pairwise(bounds.tolist()):  # folds are long runs of rows
            run, trees = features[first:end], self.models.get(int(folds[first]))
            log_odds[first:end] = (
                self.predict_log_odds(run) if trees is None else self._compute_log_odds(trees, run)
            )
        return log_odds

    def serialize(self) -> Arrays:
        rates = self.sampling.positive_rate, self.sampling.negative_rate
        arrays: Arrays = {"rates": np.array(rates), "threshold": np.array(self.threshold)}
        for fold, trees in self.models.items():
            arrays |= add_prefix(str(fold), trees.serialize())
        return arrays

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        saved = {fold: select_prefix(str(fold), arrays) for fold in range(FOLD_COUNT)}
        models = {fold: TreeEnsemble.restore(part) for fold, part in saved.items() if part}
        return cls(models, Sampling(*arrays["rates"].tolist()), float(arrays["threshold"]))

    def validate(self, examples: Examples, metric: BinaryMetric) -> float:
        """Return the score on the held-out folds of ``examples``."""
        if not self.models:
            return 0.0
        log_odds, labels, weights = self._predict_held_out(examples)
        return float(
            np.nan_to_num(score_predictions(metric, labels, log_odds > self.threshold, weights))
        )

    def _predict_held_out(self, examples: Examples) -> tuple[Floats, Mask, Floats]:
        """Return the out-of-fold log-odds, labels and weights."""
        log_odds = np.full(len(examples.rows), np.nan)
        for fold, trees in self.models.items():
            chosen = examples.folds == fold
            log_odds[chosen] = self._compute_log_odds(trees, examples.get_features(chosen))
        is_scored = ~np.isnan(log_odds)
        return log_odds[is_scored], examples.labels[is_scored], examples.weights[is_scored]

    def _compute_log_odds(self, trees: TreeEnsemble, features: Features) -> Floats:
        """Return the log-odds of ``trees``, corrected for the sampling bias."""
        attention = features[:, ATTENTION]
        bias = self.sampling.compute_probabilities(
            True, attention
        ) / self.sampling.compute_probabilities(False, attention)
        return trees.predict(features) - np.log(bias)


def _select_threshold(
    log_odds: Floats, labels: Mask, weights: Floats, metric: BinaryMetric
) -> float:
    """Return the median of the near-optimal thresholds. The single best one overfits."""
    order = np.argsort(log_odds)
    log_odds, labels, weights = log_odds[order], labels[order], weights[order]
    thresholds = np.linspace(log_odds[0] - 0.01, log_odds[-1], 200)
    below = np.searchsorted(log_odds, thresholds, side="right")
    misses, rejections = (
        np.append(0, np.cumsum(weights * side))[below] for side in (labels, ~labels)
    )
    scores = metric(misses[-1] - misses, rejections[-1] - rejections, misses, rejections)
    if not np.any(scores > 0):
        return 0.0
    good = thresholds[scores >= (1 - _SCORE_TOLERANCE) * scores.max()]
    return float(good[len(good) // 2])
