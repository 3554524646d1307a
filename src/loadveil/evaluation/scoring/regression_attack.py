"""Compare the load regression's error with and without meter features, on alternate weeks."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from loadveil.attacks.learners.linear import fit_unit_weights
from loadveil.attacks.regression import (
    FeatureSet,
    LoadRegressor,
    compute_log_load,
    fit_load,
    predict_baseline,
)
from loadveil.evaluation.findings import Finding
from loadveil.grid import Floats, Ints, Mask
from loadveil.metrics import intervals
from loadveil.metrics.intervals import Estimate
from loadveil.parallel import map_threaded, run_serially
from loadveil.trace import Watts

type View = Callable[[Mask, Mask | None], FeatureSet]
"""A meter's features on the first mask's rows, given the true load of the second's, or of none."""

_FOLD_COUNT = 5
_MAX_PARALLEL_ROWS = 40_000  # above this, fitting one half at a time bounds the memory
_ATTACK = "linear fits and boosted trees"


class RegressionAttack:
    """Predicts ``target_w`` on ``rows`` from the ``known`` features, with a meter and without."""

    def __init__(
        self, target_w: Watts, day: Ints, rows: Mask, known: FeatureSet, raw_view: View, flat: View
    ) -> None:
        self._target_w, self._day, self.rows, self._known = target_w, day, rows, known
        order = np.searchsorted(np.unique(day[rows]), day)  # gaps must not unbalance the halves
        odd = order // 7 % 2 == 1
        self.halves = rows & odd, rows & ~odd
        # Days of one week are alike, so hold out whole weeks where there are enough.
        whole_weeks = order.max() >= 14 * _FOLD_COUNT
        self._fold = (order // 14 if whole_weeks else order // 14 * 7 + order % 7) % _FOLD_COUNT
        folds = [np.where(half, self._fold, -1) for half in self.halves]
        self._baselines = self._map_halves(
            lambda half: predict_baseline(known, target_w, folds[half])
        )
        # The baseline is the same attacker shown a flat line, so only readings make a difference.
        self.without_meter = self._cross_predict(lambda rows, _: flat(rows, None))[1]
        self._raw_models, self._with_raw_meter = self._cross_predict(
            lambda rows, _: raw_view(rows, None)
        )

    def predict_retrained(self, view: View) -> Floats:
        """Return the held-out predictions of an attacker that trains on ``view``."""
        return self.blend_predictions(self._cross_predict(view)[1])

    def blend_predictions(self, *predictions: Floats) -> Floats:
        """Return the most accurate of the held-out ``predictions`` and their blend.

        The blend weights each one's difference from the baseline by 0 to 1, as fitted on the other
        folds. It shrinks an overfitted model, whose leak would otherwise read too low.
        """
        target, fold = compute_log_load(self._target_w[self.rows]), self._fold[self.rows]
        changes = np.column_stack(predictions) - self.without_meter[:, None]
        residual, blend = target - self.without_meter, self.without_meter.copy()
        for test in (fold == item for item in np.unique(fold)):
            blend[test] += changes[test] @ fit_unit_weights(changes[~test], residual[~test])
        return min([*predictions, blend], key=lambda item: float(np.square(target - item).sum()))

    def build_finding(
        self,
        name: str,
        measure: str,
        view: View | None,
        score: Callable[[Floats], Estimate],
        prediction: Floats | None = None,
    ) -> Finding:
        """``prediction`` is the headline attacker's, by default ``predict_retrained(view)``."""
        raw, without_meter = score(self._with_raw_meter), score(self.without_meter)
        if view is None:
            return Finding(name, measure, raw, None, without_meter, attack=_ATTACK)
        retrained = score(self.predict_retrained(view) if prediction is None else prediction)
        unaware = score(self._cross_predict(lambda rows, _: view(rows, None), self._raw_models)[1])
        return Finding(name, measure, raw, retrained, without_meter, unaware, _ATTACK)

    def score_explained(self, prediction: Floats, baseline: Floats | None = None) -> Estimate:
        baseline = self.without_meter if baseline is None else baseline
        target = compute_log_load(self._target_w[self.rows])
        errors = np.square(target - prediction), np.square(target - baseline).round(12)
        return intervals.bootstrap_statistic(
            self._day[self.rows], lambda error, baseline_error: 1 - error / baseline_error, *errors
        )

    def _cross_predict(
        self, view: View, trained: list[LoadRegressor] | None = None
    ) -> tuple[list[LoadRegressor], Floats]:
        """Return each half's model, fitted unless ``trained``, and the out-of-half predictions."""
        prediction = np.empty(len(self.rows))

        def fit_half(half: int) -> LoadRegressor:
            own, other, baseline = self.halves[half], self.halves[1 - half], self._baselines[half]

            def select_features(rows: Mask) -> FeatureSet:
                return view(rows, own).add_columns(self._known.strong[rows])

            training = baseline[own], self._target_w[own], self._fold[own]
            model = trained[half] if trained else fit_load(select_features(own), *training)
            prediction[other] = model.predict(select_features(other), baseline[other])
            return model

        return self._map_halves(fit_half), prediction[self.rows]

    def _map_halves[Outcome](self, work: Callable[[int], Outcome]) -> list[Outcome]:
        with run_serially() if len(self.rows) > _MAX_PARALLEL_ROWS else nullcontext():
            return map_threaded(work, range(2), "Attacking")
