"""The load regression behind the leak metrics: linear models, corrected by trees.

Trees alone need months of data to learn even the identity, which would flatter any defence on a
short trace. Linear models come first, and each later stage is weighted by its held-out gain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loadveil.attacks.learners.boosting import Boosting
from loadveil.attacks.learners.forest import fit_forest
from loadveil.attacks.learners.linear import LinearModel, fit_linear_models
from loadveil.attacks.learners.trees import Features, TreeEnsemble
from loadveil.grid import Floats, Ints, Mask

FLOOR_W = 30.0
# Trees are skipped if the linear model leaves less than this share of the baseline's error.
_SOLVED_ERROR_SHARE = 0.002
_SIGNIFICANCE_RANGE = np.array([0.5, 2.5])  # standard errors at which the weight is 0 and 1
_FEW_ROWS = 120
_FOREST_ROWS = 800  # fewer leave too few to hold out for boosting
_ROUTINE_TREES = Boosting(rate=0.2, early_stopping_rounds=5)
_METER_TREES = Boosting()


def compute_log_load(watts: Floats) -> Floats:
    """log(load + 30 W) less a constant, and its mirror image for export."""
    return np.asarray(np.sign(watts) * np.log1p(np.abs(watts) / FLOOR_W))


@dataclass(frozen=True)
class FeatureSet:
    """Features by row. Some models omit the many ``weak`` ones, which would mask a small signal.

    They are held in single precision, which halves the memory that a long trace takes.
    """

    strong: Features
    weak: Features

    @classmethod
    def from_columns(cls, strong: Sequence[Features], weak: Features | None = None) -> FeatureSet:
        weak = np.empty((len(strong[0]), 0)) if weak is None else weak
        # Trees would split on rounding errors.
        columns = [np.asarray(column, float).round(6).astype(np.float32) for column in strong]
        return cls(np.column_stack(columns), weak.astype(np.float32))

    def __getitem__(self, rows: Mask) -> FeatureSet:
        return FeatureSet(self.strong[rows], self.weak[rows])

    def add_columns(self, *strong: Features) -> FeatureSet:
        columns = [column.astype(np.float32, copy=False) for column in strong]
        return FeatureSet(np.column_stack([self.strong, *columns]), self.weak)

    @property
    def combined(self) -> Features:
        return np.column_stack([self.strong, self.weak])


def predict_baseline(known: FeatureSet, load_w: Floats, fold: Ints) -> Floats:
    """Predict the log load of every row without meter features.

    ``fold`` numbers the training folds, and is -1 elsewhere. Training rows get out-of-fold
    predictions.
    """
    is_train, target = fold >= 0, compute_log_load(load_w)
    ((model, out_of_fold),) = fit_linear_models(
        known[is_train].combined, [target[is_train]], fold[is_train]
    )
    prediction = model.predict(known.combined)
    prediction[is_train] = out_of_fold
    features, target, fold = known.add_columns(prediction).strong, target[is_train], fold[is_train]
    if len(target) < _FOREST_ROWS:
        forest, from_trees = fit_forest(features[is_train], target, fold)
        elsewhere = forest.predict(features[~is_train])
    else:
        from_trees, elsewhere = np.empty(len(target)), np.zeros(len(prediction) - len(target))
        for item in (folds := np.unique(fold)):
            trees = _ROUTINE_TREES.fit(features[is_train], target, fold == item)
            from_trees[fold == item] = trees.predict(features[is_train][fold == item])
            elsewhere += trees.predict(features[~is_train]) / len(folds)
    weight = _fit_blend_weight(from_trees - out_of_fold, target - out_of_fold)
    prediction[is_train] = out_of_fold + weight * (from_trees - out_of_fold)
    prediction[~is_train] += weight * (elsewhere - prediction[~is_train])
    return prediction


@dataclass(frozen=True)
class _Correction:
    """Weighted trees, fitted to the target (``from_zero``) or to the baseline's residual."""

    trees: TreeEnsemble
    from_zero: bool
    weight: float


@dataclass(frozen=True)
class LoadRegressor:
    """Predicts the log load from meter features. Energy is additive, so one model is in W."""

    in_watts: LinearModel
    in_logs: LinearModel
    watts_share: float
    linear_share: float
    corrections: list[_Correction]
    sees_routine: bool

    def predict(self, evidence: FeatureSet, routine: Floats) -> Floats:
        evidence = (
            evidence.add_columns(routine, _invert_log_load(routine))
            if self.sees_routine
            else evidence
        )
        from_watts = compute_log_load(self.in_watts.predict(evidence.combined))
        linear = self.in_logs.predict(evidence.combined)
        linear += self.watts_share * (from_watts - linear)
        linear = routine + self.linear_share * (linear - routine)
        evidence = evidence.add_columns(from_watts, linear, linear - routine)
        prediction = linear.copy()
        for item in self.corrections:
            from_trees = item.trees.predict(
                evidence.combined if item.from_zero else evidence.strong
            )
            from_trees += 0 if item.from_zero else routine
            prediction += item.weight * (from_trees - linear)
        return prediction


def fit_load(evidence: FeatureSet, routine: Floats, load_w: Floats, fold: Ints) -> LoadRegressor:
    """Fit a model that improves on the baseline ``routine``, cross-validated by ``fold``."""
    target = compute_log_load(load_w)
    # Out-of-fold predictions are anti-correlated with their fold's mean, which a model would learn
    # from few rows.
    sees_routine = len(target) >= _FEW_ROWS
    evidence = (
        evidence.add_columns(routine, _invert_log_load(routine)) if sees_routine else evidence
    )
    # Blend the two linear models. Stacking them on the same features could recover the held-out
    # targets.
    (in_watts, linear_w), (in_logs, linear) = fit_linear_models(
        evidence.combined, [load_w, target], fold
    )
    from_watts = compute_log_load(linear_w)
    watts_share = _fit_blend_weight(from_watts - linear, target - linear)
    linear += watts_share * (from_watts - linear)
    linear_share = _weight_by_significance(linear - routine, target - routine)
    linear = routine + linear_share * (linear - routine)
    solved = (
        np.square(target - linear).sum() <= _SOLVED_ERROR_SHARE * np.square(target - routine).sum()
    )
    evidence = evidence.add_columns(from_watts, linear, linear - routine)
    corrections = [] if solved else _fit_corrections(evidence, target, routine, linear, fold)
    return LoadRegressor(in_watts, in_logs, watts_share, linear_share, corrections, sees_routine)


def _fit_corrections(
    evidence: FeatureSet, target: Floats, routine: Floats, linear: Floats, fold: Ints
) -> list[_Correction]:
    if len(target) < _FOREST_ROWS:
        forest, out_of_fold = fit_forest(evidence.combined, target, fold)
        return [_Correction(forest, True, _fit_blend_weight(out_of_fold - linear, target - linear))]
    corrections = []
    # Boosting from the baseline suits a weak leak, and boosting from zero a strong one.
    for from_zero, item in zip((False, True), np.unique(fold), strict=False):
        features, start = (
            (evidence.combined, 0 * routine) if from_zero else (evidence.strong, routine)
        )
        trees = _METER_TREES.fit(features, target - start, held_out := fold == item)
        change = (start - linear)[held_out] + trees.predict(features[held_out])
        weight = _fit_blend_weight(change, (target - linear)[held_out]) / 2
        corrections.append(_Correction(trees, from_zero, weight))
    return corrections


def _weight_by_significance(change: Floats, residual: Floats) -> float:
    """Weight ``change`` from 0, if its gain is within chance, to 1 if it is significant."""
    if (gain := float(change @ residual)) <= 0:
        return 0.0
    error = np.linalg.norm(change * (residual - gain / (change @ change) * change))
    return float(np.interp(gain, _SIGNIFICANCE_RANGE * error, [0.0, 1.0]))


def _fit_blend_weight(change: Floats, residual: Floats) -> float:
    """Return the least-squares weight of ``change``, reduced by half a standard error."""
    gains = change * residual
    lower_bound = gains.sum() - gains.std() * np.sqrt(len(gains)) / 2
    return float(np.clip(lower_bound / max(float(change @ change), 1e-12), 0, 1))


def _invert_log_load(logs: Floats) -> Floats:
    return np.asarray(np.sign(logs) * FLOOR_W * np.expm1(np.abs(logs)))
