"""Train detectors on a raw and a protected meter, and score them on held-out days.

The protected score is that of the best attacker on the validation days: retrained, retrained after
removing a delay, trained on raw data, or ignoring the meter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from loadveil.attacks.detector import Detector, DetectorSettings, Examples, Target, sample_examples
from loadveil.attacks.features.windows import Windows
from loadveil.evaluation.scoring.confusion_counts import ConfusionCounts, count_by_day
from loadveil.grid import Floats, Grid, Ints, Mask, regrid
from loadveil.metrics.alignment import find_best_delay
from loadveil.metrics.scores import BinaryMetric
from loadveil.parallel import map_threaded
from loadveil.trace import Trace

FOLDS = 3
ROUTINE = "the clock alone"
RAW = "boosted trees"
RETRAINED = "boosted trees, retrained"
REALIGNED = "boosted trees, retrained after undoing a delay"

_SCORED_READINGS = 8_000
_MIN_CORRELATION = 0.1
_TIE_MARGIN = 0.05  # on a flat meter, the raw-trained attacker can beat the calendar by chance


def assign_folds(grid: Grid, known: Mask) -> Ints:
    """Each reading's fold: by weeks of known days, or by days if there are too few weeks."""
    day = grid.day - grid.day[0]
    has_readings = np.bincount(day, known) > 0
    order = np.cumsum(has_readings) - 1
    folds: Ints = order[day] // (7 if has_readings.sum() >= 7 * FOLDS else 1) % FOLDS
    return folds


@dataclass(frozen=True)
class Split:
    """Binary ``labels``, and the masks of the training and test readings."""

    labels: Mask
    training: Mask
    test: Mask


@dataclass(frozen=True)
class ClassificationAttack:
    """``view`` converts a meter to the attack's features on ``grid``."""

    grid: Grid
    view: Callable[[Trace], Windows]
    measure: BinaryMetric
    settings: DetectorSettings

    def run(
        self, trials: Sequence[Split], raw: Trace, protected: Trace | None, label: str
    ) -> list[ConfusionCounts]:
        meters: dict[str, Trace | None] = {RAW: raw, ROUTINE: None}
        if protected is not None:
            meters[RETRAINED] = protected
            training = regrid(trials[0].training.astype(float), self.grid, raw.grid) > 0
            if delay_s := _estimate_delay_s(raw, protected, training):
                earlier = replace(protected.grid, start_s=protected.grid.start_s - delay_s)
                meters[REALIGNED] = replace(protected, grid=earlier)
        targets = [Target(item.labels, item.training, self.settings.examples) for item in trials]
        targets += [Target(item.labels, item.test, _SCORED_READINGS) for item in trials]

        def sample_meter(meter: Trace | None) -> list[Examples]:
            windows = Windows(self.grid, None) if meter is None else self.view(meter)
            return sample_examples(windows, targets)

        samples = dict(zip(meters, map_threaded(sample_meter, list(meters.values())), strict=True))
        day = self.grid.day - self.grid.day[0]

        def run_split(trial: int) -> ConfusionCounts:
            training = {name: examples[trial] for name, examples in samples.items()}
            test = {name: examples[len(trials) + trial] for name, examples in samples.items()}
            return self._run_trial(training, test, day)

        return map_threaded(run_split, range(len(trials)), label)

    def _run_trial(
        self, training: dict[str, Examples], test: dict[str, Examples], day: Ints
    ) -> ConfusionCounts:
        detectors = {
            name: Detector.learn(examples, self.measure, self.settings)
            for name, examples in training.items()
        }

        @cache
        def count_confusion(name: str, meter: str) -> Floats:
            seen = test[meter]
            prediction = detectors[name].detect(seen.get_features())
            return count_by_day(day[seen.rows], day[-1] + 1, seen.labels, prediction, seen.weights)

        controls = count_confusion(RAW, RAW), count_confusion(ROUTINE, ROUTINE)
        if RETRAINED not in detectors:
            return ConfusionCounts(RAW, *controls)
        # The meter that each attacker is tested on. The raw-trained one sees the protected meter.
        reads = {name: name for name in reversed(detectors)} | {RAW: RETRAINED}
        scores = {
            name: detectors[name].validate(training[meter], self.measure)
            for name, meter in reads.items()
        }
        scores[RAW] -= _TIE_MARGIN
        best = max(scores, key=scores.__getitem__)
        return ConfusionCounts(
            best, *controls, count_confusion(best, reads[best]), count_confusion(RAW, RETRAINED)
        )


def _estimate_delay_s(raw: Trace, protected: Trace, training: Mask) -> int:
    """Return the lag at which the protected meter repeats the raw one's steps, or else 0."""
    lag = max(protected.step_s // raw.step_s, 1)
    raw_w, protected_w = np.where(training, raw.net_w, np.nan), protected.net_w
    protected_w = regrid(protected_w, protected.grid, raw.grid)
    steps_w, protected_steps_w = (watts[lag:] - watts[:-lag] for watts in (raw_w, protected_w))
    shift, correlation = find_best_delay(steps_w, protected_steps_w, len(steps_w) // 2)
    return shift * raw.step_s if correlation > _MIN_CORRELATION else 0
