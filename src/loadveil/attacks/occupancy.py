"""Occupancy detection: by unsupervised thresholds, and by a trained classifier."""

import numpy as np

from loadveil.attacks.detector import Detector, DetectorSettings, Target, sample_examples
from loadveil.attacks.features.filters import fill_troughs, filter_maximum, filter_mean
from loadveil.attacks.features.windows import Windows
from loadveil.errors import InputError
from loadveil.grid import HOUR_S, Floats, Grid, Ints, Mask, regrid
from loadveil.metrics.scores import compute_mcc
from loadveil.trace import Trace

INTERVAL_S = 900
OCCUPANCY_SETTINGS = DetectorSettings(examples=10_000, models=5, learning_rate=0.2, leaves=8)

_NIGHT_HOURS = range(1, 4)
_BEDTIME_HOUR, _WAKING_HOUR = 20, 7
_JOINED_S = HOUR_S
_MIN_READINGS = 3
_SWITCH_W = 30.0


def get_interval_grid(grid: Grid) -> Grid:
    """The quarter-hours, or longer readings, for which occupancy is judged."""
    return grid if grid.step_s >= INTERVAL_S else grid.with_step(INTERVAL_S)


def threshold_occupancy(meter: Trace) -> Floats:
    """1 for each reading at which someone seems in, 0 if not, NaN in a gap (Chen et al. 2013).

    Someone is active when the mean, spread or range of a short window exceeds the most that it
    reached that night. Activity up to an hour apart is joined, and whoever was active after 20:00
    stays in until 07:00.
    """
    meter.grid.require_zone("occupancy without labels")
    grid = meter.grid.with_step(max(INTERVAL_S, _MIN_READINGS * meter.step_s))
    low_w, high_w, mean_w, std_w, *_ = _compute_interval_statistics(meter, grid).T
    day, hour = grid.day - grid.day[0], grid.hour
    night = (hour >= _NIGHT_HOURS.start) & (hour < _NIGHT_HOURS.stop) & ~np.isnan(mean_w)
    if not night.any():
        raise InputError("occupancy without labels needs readings between 01:00 and 04:00")
    active = np.zeros(grid.count, dtype=bool)
    for statistic in (mean_w, std_w, high_w - low_w):
        maximum = np.full(day[-1] + 1, np.nan)
        np.fmax.at(maximum, day[night], statistic[night])
        active |= statistic > np.where(np.isnan(maximum), np.nanmedian(maximum), maximum)[day]
    occupied = fill_troughs(active, _JOINED_S // grid.step_s + 1)

    evening = day + (hour >= _WAKING_HOUR)  # a night is numbered by the morning that ends it
    after_dark = (hour >= _BEDTIME_HOUR) | (hour < _WAKING_HOUR)
    seen = np.cumsum(active & after_dark)
    before: Ints = (seen - (active & after_dark))[np.searchsorted(evening, evening)]
    occupied |= after_dark & (seen > before)
    return np.where(meter.present, regrid(occupied * 1.0, grid, meter.grid).round(), np.nan)


class TrainedOccupancy:
    """Boosted trees on each quarter-hour's statistics (Kleiminger et al. 2015) and its context."""

    def __init__(self, labelled: Trace) -> None:
        grid = get_interval_grid(labelled.grid)
        occupied, known = compute_occupancy_labels(labelled, grid)
        if not known.any():
            raise InputError("the training data needs an occupied column beside the mains")
        target = Target(occupied, known, OCCUPANCY_SETTINGS.examples)
        (examples,) = sample_examples(build_occupancy_windows(labelled, grid), [target])
        self._detector = Detector.learn(examples, compute_mcc, OCCUPANCY_SETTINGS)
        self._step_s = labelled.step_s

    def estimate(self, meter: Trace) -> Floats:
        """1 for each reading at which someone is in, 0 if not, and NaN in a gap."""
        seen = meter if meter.step_s == self._step_s else meter.resample(self._step_s)
        grid = get_interval_grid(seen.grid)
        features = build_occupancy_windows(seen, grid).compute_features(np.arange(grid.count))
        occupied = regrid(self._detector.detect(features).astype(float), grid, meter.grid).round()
        return np.where(meter.present, occupied, np.nan)


def compute_occupancy_labels(labelled: Trace, grid: Grid) -> tuple[Mask, Mask]:
    """The intervals that were mostly occupied, and those with both a label and the mains."""
    labels = np.full(len(labelled), np.nan) if labelled.occupied is None else labelled.occupied
    share = regrid(np.where(labelled.present, labels, np.nan), labelled.grid, grid)
    return share >= 0.5, ~np.isnan(share)


def build_occupancy_windows(meter: Trace, grid: Grid) -> Windows:
    """The trained attack's view of a meter, for each interval of ``grid``."""
    statistics = _compute_interval_statistics(meter, grid)
    extra = [statistics]
    for statistic in np.nan_to_num(statistics[:, [1, 4]].T):  # the peak, and the summed movement
        for width in (3, 9):
            for window in (filter_maximum, filter_mean):
                extra += [window(statistic, width, before)[:, None] for before in (0, width - 1)]
    return Windows(grid, statistics[:, 2], np.hstack(extra), near_only=True)


def _compute_interval_statistics(meter: Trace, grid: Grid) -> Floats:
    """Return each interval's min, max, mean, std, total variation and switch count."""
    per_interval = max(grid.step_s // meter.step_s, 1)
    while grid.step_s % per_interval:
        per_interval -= 1
    fine = Grid(grid.start_s, grid.step_s // per_interval, grid.count * per_interval)
    rows_w = regrid(meter.net_w, meter.grid, fine).reshape(grid.count, per_interval)
    counts = np.count_nonzero(~np.isnan(rows_w), axis=1).astype(float)
    counts[counts == 0] = np.nan
    low_w, high_w = np.fmin.reduce(rows_w, axis=1), np.fmax.reduce(rows_w, axis=1)
    above_w = rows_w - low_w[:, None]  # exactly zero for a flat meter, whatever its level
    mean_w = np.nansum(above_w, axis=1) / counts
    std_w = np.sqrt(np.nansum((above_w - mean_w[:, None]) ** 2, axis=1) / counts)
    moves_w = np.abs(np.diff(rows_w, axis=1))
    movement_w, switches = np.nansum(moves_w, axis=1), np.sum(moves_w > _SWITCH_W, axis=1)
    return np.column_stack([low_w, high_w, low_w + mean_w, std_w, movement_w, switches])
