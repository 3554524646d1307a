"""The attacks that need labels: appliance detection and occupancy detection."""

import math
from dataclasses import replace

import numpy as np

from loadveil.appliances import ON_W
from loadveil.attacks import occupancy
from loadveil.attacks.detector import FOLD_COUNT, DetectorSettings
from loadveil.attacks.features.windows import Windows
from loadveil.errors import InputError
from loadveil.evaluation.findings import Finding, describe_shortfall
from loadveil.evaluation.scoring.classification_attack import (
    FOLDS,
    ClassificationAttack,
    Split,
    assign_folds,
)
from loadveil.evaluation.scoring.confusion_counts import (
    ConfusionCounts,
    build_finding,
    count_by_day,
    pool_counts,
)
from loadveil.grid import Floats, Grid, Mask, regrid
from loadveil.metrics.scores import compute_f1, compute_mcc
from loadveil.trace import Trace

MIN_DAYS = 7

_APPLIANCE_SETTINGS = DetectorSettings(examples=20_000, models=1, learning_rate=0.2)
_APPLIANCE_MODELS = 12  # shared between the appliances, so that few cost no more than many
_SINGLE_FOLD_DAYS = 120  # of occupancy labels: one fold and one model then do as well as all
_MAX_READINGS = 1_300_000
_COARSER_STEPS_S = (2, 5, 10, 15, 30, 60)
_F1, _MCC = "F1 for on or off", "MCC for in or out"
_ALL, _TRAINED, _UNTRAINED = "appliances", "occupancy", "occupancy without labels"


class OccupancyAttack:
    """Detects whether anyone is at home, where the raw trace has labels."""

    def run(self, raw: Trace, protected: Trace | None) -> dict[str, list[Finding]]:
        return {"occupancy": attack_occupancy(raw, protected)}


class ApplianceAttack:
    """Detects which appliances are on, where the raw trace has labels."""

    def run(self, raw: Trace, protected: Trace | None) -> dict[str, list[Finding]]:
        return {"appliances": attack_appliances(raw, protected)}


def labelled_findings(raw: Trace, protected: Trace | None = None) -> list[Finding]:
    """Every finding that the labels of ``raw`` allow: none if it has only a meter's columns."""
    return attack_occupancy(raw, protected) + attack_appliances(raw, protected)


def attack_appliances(raw: Trace, protected: Trace | None = None) -> list[Finding]:
    """The mean F1 over the appliances, named "appliances", and then each one's, by its name."""
    if not raw.appliances:
        return []
    raw, protected = _limit_size(raw), protected and _limit_size(protected)
    grid = raw.grid
    metered = raw.present & _find_covered(protected, grid)
    known = {name: metered & ~np.isnan(watts) for name, watts in raw.appliances.items()}
    any_known = np.logical_or.reduce(list(known.values()))
    if needs := _describe_missing_data(grid, any_known, protected):
        return [Finding.from_missing_data(_ALL, _F1, needs)]
    test, trials = assign_folds(grid, any_known) == 0, {}
    for name, watts in raw.appliances.items():
        trial = Split(watts >= ON_W, known[name] & ~test, known[name] & test)
        if trial.labels[trial.training].any() and trial.labels[trial.test].any():
            trials[name] = trial
    in_use = "use on both the training days and the test days"
    if not trials:
        return [Finding.from_missing_data(_ALL, _F1, f"an appliance in {in_use}")]

    def build_windows(meter: Trace) -> Windows:
        return Windows(grid, regrid(meter.net_w, meter.grid, grid))

    models = min(max(_APPLIANCE_MODELS // len(trials), 1), FOLD_COUNT)
    attack = ClassificationAttack(
        grid, build_windows, compute_f1, replace(_APPLIANCE_SETTINGS, models=models)
    )
    confusions = attack.run(list(trials.values()), raw, protected, "Finding appliances")
    findings = {name: Finding.from_missing_data(name, _F1, in_use) for name in raw.appliances}
    for name, confusion in zip(trials, confusions, strict=True):
        findings[name] = build_finding(name, _F1, compute_f1, [confusion])
    return [build_finding(_ALL, f"mean {_F1}", compute_f1, confusions), *findings.values()]


def score_trained_occupancy(raw: Trace, protected: Trace | None = None) -> Finding:
    """The trained occupancy attack's MCC, by quarter-hours."""
    if findings := attack_occupancy(raw, protected):
        return findings[0]
    return Finding.from_missing_data(_TRAINED, _MCC, "an occupied column")


def attack_occupancy(raw: Trace, protected: Trace | None = None) -> list[Finding]:
    """The trained attack, named "occupancy", and then "occupancy without labels"."""
    if raw.occupied is None:
        return []
    raw, protected = _limit_size(raw), protected and _limit_size(protected)
    grid = occupancy.get_interval_grid(raw.grid)
    occupied, known = occupancy.compute_occupancy_labels(raw, grid)
    known &= _find_covered(protected, grid)
    if (
        not (needs := _describe_missing_data(grid, known, protected))
        and len(np.unique(occupied[known])) < 2
    ):
        needs = "times when someone is in and times when no one is"
    if needs:
        return [Finding.from_missing_data(_TRAINED, _MCC, needs)]
    folds, is_long = assign_folds(grid, known), _count_days(grid, known) >= _SINGLE_FOLD_DAYS
    trials = [
        Split(occupied, known & (folds != fold), known & (folds == fold))
        for fold in range(1 if is_long else FOLDS)
    ]
    settings = (
        replace(occupancy.OCCUPANCY_SETTINGS, models=1) if is_long else occupancy.OCCUPANCY_SETTINGS
    )
    attack = ClassificationAttack(
        grid, lambda meter: occupancy.build_occupancy_windows(meter, grid), compute_mcc, settings
    )
    confusion = pool_counts(attack.run(trials, raw, protected, "Finding occupancy"))
    tested = np.logical_or.reduce([trial.test for trial in trials])
    day = grid.day - grid.day[0]

    def run_thresholds(meter: Trace) -> Floats:
        local = replace(meter, grid=replace(meter.grid, zone=raw.zone))
        prediction = regrid(occupancy.threshold_occupancy(local), meter.grid, grid) >= 0.5
        return count_by_day(day[tested], day[-1] + 1, occupied[tested], prediction[tested])

    try:
        after = None if protected is None else run_thresholds(protected)
        plain = ConfusionCounts(
            "night-time thresholds", run_thresholds(raw), confusion.without_meter, after
        )
        untrained = build_finding(_UNTRAINED, _MCC, compute_mcc, [plain])
    except InputError:
        untrained = Finding.from_missing_data(
            _UNTRAINED, _MCC, "the time zone (`tz`) and readings at night"
        )
    return [build_finding(_TRAINED, _MCC, compute_mcc, [confusion]), untrained]


def _limit_size(trace: Trace) -> Trace:
    """Resample to a step of up to a minute if the trace exceeds ``_MAX_READINGS``."""
    min_s = math.ceil(len(trace) * trace.step_s / _MAX_READINGS)
    step_s = next((item for item in _COARSER_STEPS_S if item >= min_s), _COARSER_STEPS_S[-1])
    return trace.resample(step_s) if min(min_s, step_s) > trace.step_s else trace


def _find_covered(protected: Trace | None, grid: Grid) -> Mask:
    if protected is None:
        return np.ones(grid.count, dtype=bool)
    return ~np.isnan(regrid(protected.mains, protected.grid, grid))


def _count_days(grid: Grid, known: Mask) -> int:
    return int(np.count_nonzero(np.bincount(grid.day - grid.day[0], known)))


def _describe_missing_data(grid: Grid, known: Mask, protected: Trace | None) -> str | None:
    if (days := _count_days(grid, known)) >= MIN_DAYS:
        return None
    shared = "" if protected is None else " that both traces cover"
    return describe_shortfall(f"{MIN_DAYS} days of labelled readings", days) + shared
