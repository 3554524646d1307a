"""The default disaggregator: two stages of gradient-boosted trees on sliding-window features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from loadveil.appliances import ON_W, get_appliance_columns
from loadveil.attacks.detector import (
    Detector,
    DetectorSettings,
    Examples,
    Sampling,
    Target,
    sample_examples,
)
from loadveil.attacks.features.windows import Windows
from loadveil.attacks.learners.trees import Features
from loadveil.attacks.nilm.cascade import ApplianceCascade, ReadingBlock
from loadveil.attacks.nilm.model import Training
from loadveil.clustering import find_cluster_centres
from loadveil.errors import InputError
from loadveil.grid import Grid, Ints, Mask, find_true_runs
from loadveil.metrics.scores import compute_f1, score_predictions
from loadveil.parallel import map_threaded
from loadveil.store import Arrays, add_prefix, select_prefix
from loadveil.trace import Trace, Watts

_FIRST = DetectorSettings(examples=20_000, models=5, learning_rate=0.2, rows_per_tree=2000)
_SECOND = DetectorSettings(
    examples=20_000, models=5, learning_rate=0.15, feature_share=0.15, rows_per_tree=2000
)
_LEVEL_COUNT = 3
_MAX_RUN_SHARE = 0.02
_OUTLIER_RUNS = 3
_HOLD_S = 15
_CONSTANT_W = 8.0


class Boosted:
    """Learns each appliance on its own, so it needs no states and no model of the remainder."""

    def __init__(self, labelled: Trace, training: Training = Training()) -> None:
        self._zone = labelled.zone
        # In a short trace, the first stage samples every reading.
        is_long = labelled.present.sum() > _FIRST.examples
        columns, targets = get_appliance_columns(labelled), []
        for name, watts in columns.items():
            known = labelled.present & ~np.isnan(watts)
            if not known.any():
                raise InputError(f"{name} has no reading beside the mains: remove that column")
            is_on = watts >= ON_W
            usable = known & _thin_long_runs(is_on & known) if is_long else known
            targets.append(Target(is_on, usable, _FIRST.examples))
        windows = Windows(labelled.grid, labelled.net_w)
        samples = sample_examples(windows, targets)
        datasets = list(zip(samples, columns.values(), strict=True))
        cascades = map_threaded(lambda dataset: _train_first_stage(*dataset), datasets, "Training")
        if is_long:
            cascades = _train_second_stages(labelled, windows, cascades, targets, samples)
        self._cascades = dict(zip(columns, cascades, strict=True))

    def estimate(self, meter: Trace) -> dict[str, Watts]:
        # The clock must be read as it was in training: local on both sides, or UTC on both.
        grid = replace(meter.grid, zone=self._zone and (meter.zone or self._zone))
        windows, selected = Windows(grid, meter.net_w), _select_readings(meter)
        rows = np.flatnonzero(selected)
        estimates = {name: np.full(len(meter), np.nan) for name in self._cascades}

        def estimate_block(span: slice) -> None:
            block = ReadingBlock.from_span(windows, rows, span)
            log_odds = [
                block.expand_log_odds(cascade.first.predict_log_odds(block.features))
                for cascade in self._cascades.values()
            ]
            for index, (name, cascade) in enumerate(self._cascades.items()):
                estimates[name][rows[span]] = cascade.estimate(block, log_odds, index)

        map_threaded(estimate_block, ReadingBlock.list_spans(rows), "Disaggregating")
        held = np.flatnonzero(meter.present & ~selected)
        latest = rows[np.searchsorted(rows, held) - 1]
        for watts in estimates.values():
            watts[held] = watts[latest]
        return estimates

    def serialize(self) -> Arrays:
        arrays: Arrays = {"zone": np.frombuffer((self._zone or "").encode(), np.uint8)}
        for index, cascade in enumerate(self._cascades.values()):
            arrays |= add_prefix(str(index), cascade.serialize())
        return arrays

    @classmethod
    def restore(cls, names: Sequence[str], arrays: Arrays) -> Self:
        model = cls.__new__(cls)
        model._zone = Grid(0, 1, 1, arrays["zone"].tobytes().decode() or None).zone  # validates it
        model._cascades = {
            name: ApplianceCascade.restore(select_prefix(str(index), arrays))
            for index, name in enumerate(names)
        }
        return model


def _select_readings(meter: Trace) -> Mask:
    """Select the readings to estimate: one per ``_HOLD_S`` while the meter is constant."""
    selected = ~(np.abs(np.diff(meter.net_w, prepend=np.nan)) < _CONSTANT_W)  # and after each gap
    selected[1:] |= selected[:-1].copy()
    selected[:: max(_HOLD_S // meter.step_s, 1)] = True
    return selected & meter.present


def _thin_long_runs(is_on: Mask) -> Mask:
    """Return the readings to train on, without most of any run of ``is_on`` that is an outlier.

    A microwave's door left open for one night can otherwise be half of its positive examples.
    """
    starts, ends = find_true_runs(is_on).T
    lengths, is_kept = ends - starts, np.ones(len(is_on), dtype=bool)
    if len(lengths) > _OUTLIER_RUNS:
        limit = max(np.sort(lengths)[-_OUTLIER_RUNS - 1], int(_MAX_RUN_SHARE * lengths.sum()))
        for start, end in zip(starts[lengths > limit], ends[lengths > limit], strict=True):
            is_kept[start:end] = False
            is_kept[np.linspace(start, end - 1, limit).astype(np.intp)] = True
    return is_kept


def _train_first_stage(examples: Examples, watts: Watts) -> ApplianceCascade:
    on, sampled_w = examples.labels, watts[examples.rows]
    return ApplianceCascade(
        Detector.learn(examples, compute_f1, _FIRST),
        _FIRST.configure_boosting(int(on.sum())).fit(
            examples.get_features(on), sampled_w[on], examples.folds[on] == 0
        ),
        0.0 if on.all() else float(np.median(sampled_w[~on])),
        np.exp(find_cluster_centres(np.log(sampled_w[on]), _LEVEL_COUNT)),
    )


def _train_second_stages(
    labelled: Trace,
    windows: Windows,
    cascades: Sequence[ApplianceCascade],
    targets: Sequence[Target],
    samples: Sequence[Examples],
) -> list[ApplianceCascade]:
    """Train on the first stage's out-of-fold log-odds, whose errors resemble those on new days."""
    rows = np.flatnonzero(_select_readings(labelled))
    # There are about three candidates for each positive reading. The seed is not secret.
    uniforms = np.random.default_rng(1).random(len(labelled), dtype=np.float32)
    rates = [_SECOND.examples / (3 * (t.labels & t.usable)[rows].sum() + 1) for t in targets]

    def sample_block(span: slice) -> list[tuple[Ints, Features, Mask]]:
        block = ReadingBlock.from_span(windows, rows, span)
        log_odds = [
            block.expand_log_odds(
                cascade.first.predict_out_of_fold(block.features, sample.get_folds(block.rows))
            )
            for cascade, sample in zip(cascades, samples, strict=True)
        ]
        selections = []
        for index, cascade in enumerate(cascades):
            candidates = block.find_candidates(log_odds[index])
            chosen = block.rows[candidates]
            is_kept = targets[index].usable[chosen] & (uniforms[chosen] < rates[index])
            features = block.compute_second_features(
                log_odds, index, cascade.levels_w, candidates[is_kept]
            )
            is_detected = log_odds[index][chosen[is_kept] - block.rows[0]] > cascade.first.threshold
            selections.append((chosen[is_kept], features, is_detected))
        return selections

    blocks = map_threaded(sample_block, ReadingBlock.list_spans(rows), "Selecting candidates")

    def train_stage(index: int) -> ApplianceCascade:
        chosen, table, is_detected = map(
            np.concatenate, zip(*(block[index] for block in blocks), strict=True)
        )
        labels, folds = targets[index].labels[chosen], samples[index].get_folds(chosen)
        if labels.all() or not labels.any():
            return cascades[index]
        examples = Examples(
            chosen,
            labels,
            np.ones(len(chosen)),
            folds,
            Sampling(1.0, np.inf),
            table,
            np.arange(len(chosen)),
        )
        second = Detector.learn(examples, compute_f1, _SECOND)
        first_score = score_predictions(compute_f1, labels, is_detected)
        is_better = second.validate(examples, compute_f1) > first_score
        return replace(cascades[index], second=second if is_better else None)

    return map_threaded(train_stage, range(len(cascades)), "Training the second stage")
