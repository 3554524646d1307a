"""Compare synthetic homes with real ones. The figures are exact, so they must stay private."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loadveil.fleet.population.period import PublicPeriod
from loadveil.grid import DAY_S, HOUR_S, Floats, is_weekend
from loadveil.report.formatting import format_count

GROUP_SIZES = (1, 10, 100)
_LAGS_S = (*(HOUR_S * hours // 2 for hours in (1, 2, 4, 8, 16, 24)), DAY_S, 7 * DAY_S)
_BINS_PER_OCTAVE, _BIN_COUNT = 16, 16 * 19
_DECILES = np.arange(1, 10) / 10


class LoadSummary:
    """Figures of a fleet's import, accumulated one home at a time. Groups are consecutive homes."""

    def __init__(self, period: PublicPeriod) -> None:
        self.period, interval_count = period, len(period.grid)
        self.levels_w: list[float] = []
        self.export_levels_w: list[float] = []
        self.group_peaks_w: dict[int, list[float]] = {size: [] for size in GROUP_SIZES}
        self._group_totals_w = {size: np.zeros(interval_count, np.float32) for size in GROUP_SIZES}
        self._total_w = np.zeros(interval_count)
        self._histogram = np.zeros((period.slot_count, _BIN_COUNT), np.int64)
        self._slot_offsets = period.slots * _BIN_COUNT
        lags = {max(lag_s // period.step_s, 1) for lag_s in _LAGS_S}
        self._lags = sorted(lag for lag in lags if lag < interval_count)
        self._correlation_sums = np.zeros(len(self._lags))
        self._daily_peak_sum_w, self._peak_slot_counts = 0.0, np.zeros(period.slot_count)

    def add_home(self, readings_w: NDArray[np.float32], export_level_w: float) -> None:
        period = self.period
        self.levels_w.append(level_w := float(readings_w.mean()))
        self.export_levels_w.append(export_level_w)
        self._add_to_groups(readings_w)
        bins = np.minimum(_BINS_PER_OCTAVE * np.log2(readings_w + 1), _BIN_COUNT - 1)
        np.add.at(self._histogram.ravel(), self._slot_offsets + bins.astype(np.intp), 1)
        centred = readings_w - level_w
        products = [
            np.einsum("i,i", centred[lag:], centred[: -lag or None]) for lag in (0, *self._lags)
        ]
        self._correlation_sums += np.array(products[1:]) / max(products[0], 1e-9)
        table_w = np.zeros((period.day_count, period.slot_count), np.float32)
        table_w.ravel()[period.cells] = readings_w
        peak_slots = table_w.argmax(axis=1)
        self._daily_peak_sum_w += float(table_w[np.arange(len(table_w)), peak_slots].mean())
        self._peak_slot_counts += np.bincount(peak_slots, minlength=period.slot_count)

    def _add_to_groups(self, readings_w: NDArray[np.float32]) -> None:
        """Add the home to each size's open group, and record the peak of each that is full."""
        for size, total_w in self._group_totals_w.items():
            total_w += readings_w
            if len(self.levels_w) % size == 0:
                self.group_peaks_w[size].append(float(total_w.max()) / size)
                total_w[:] = 0.0
        self._total_w += readings_w

    @property
    def mean_w(self) -> Floats:
        """The mean over the homes, in each interval."""
        return self._total_w / len(self.levels_w)

    @property
    def mean_day_w(self) -> Floats:
        return self._average_by(self.period.slots)

    @property
    def daily_w(self) -> Floats:
        return self._average_by(self.period.days)

    @property
    def seasonal_days_w(self) -> Floats:
        """The mean days of each three-month season, for weekdays and for weekends."""
        grid = self.period.grid
        kinds = 2 * ((grid.month + 1) % 12 // 3) + is_weekend(grid.day)
        return self._average_by(kinds * self.period.slot_count + self.period.slots)

    @property
    def high_day_w(self) -> Floats:
        """The 95th percentile of all readings in each slot."""
        cumulative = self._histogram.cumsum(axis=1)
        bins = (cumulative < 0.95 * cumulative[:, -1:]).sum(axis=1)
        high_w: Floats = 2 ** ((bins + 0.5) / _BINS_PER_OCTAVE) - 1
        return high_w

    @property
    def autocorrelation(self) -> Floats:
        return self._correlation_sums / len(self.levels_w)

    @property
    def daily_peak_w(self) -> float:
        return self._daily_peak_sum_w / len(self.levels_w)

    @property
    def peak_hour_shares(self) -> Floats:
        """The share of the homes' daily peaks in each hour of the day."""
        hours = np.arange(self.period.slot_count) * self.period.step_s // HOUR_S
        shares: Floats = np.bincount(hours, self._peak_slot_counts) / self._peak_slot_counts.sum()
        return shares

    def _average_by(self, keys: NDArray[np.int64]) -> Floats:
        groups = np.unique(keys, return_inverse=True)[1]
        return np.bincount(groups, self.mean_w) / np.bincount(groups)


class FidelityFigure(NamedTuple):
    label: str
    value: float
    spec: str = ".1%"

    def format_value(self) -> str:
        return f"{self.value:z{self.spec}}"


def compare_loads(real: LoadSummary, synthetic: LoadSummary) -> dict[str, FidelityFigure]:
    """Return the synthetic homes' errors. A figure that the fleet cannot support is omitted."""

    def compute_error(true_values: Any, values: Any) -> float:
        """The mean absolute error, as a share of the mean true value."""
        return float(np.mean(np.abs(values - true_values)) / max(np.mean(true_values), 1e-9))

    def compare_deciles(true_values: list[float], values: list[float]) -> float:
        pairs = zip(np.quantile(true_values, _DECILES), np.quantile(values, _DECILES), strict=True)
        return max(compute_error(*pair) for pair in pairs)

    errors = {
        "mean_day": ("Mean day", compute_error(real.mean_day_w, synthetic.mean_day_w)),
        "seasonal_days": (
            "Mean day by season and weekend",
            compute_error(real.seasonal_days_w, synthetic.seasonal_days_w),
        ),
        "daily_use": ("Use on each day", compute_error(real.daily_w, synthetic.daily_w)),
        "fleet_peak": ("Fleet's peak", compute_error(real.mean_w.max(), synthetic.mean_w.max())),
        "use_deciles": ("Worst decile of use", compare_deciles(real.levels_w, synthetic.levels_w)),
        "peak_deciles": (
            "Worst decile of peaks",
            compare_deciles(real.group_peaks_w[1], synthetic.group_peaks_w[1]),
        ),
    }
    for size in GROUP_SIZES:
        if all(peaks_w := [load.group_peaks_w[size] for load in (real, synthetic)]):
            label = f"Coincident peak of {format_count(size, 'home')}"
            errors[f"peak_of_{size}"] = label, compute_error(*map(np.mean, peaks_w))
    if any(real.export_levels_w):
        means_w = (np.mean(load.export_levels_w) for load in (real, synthetic))
        errors["export"] = "Mean export", compute_error(*means_w)
    errors |= {
        "high_day": ("95th-percentile day", compute_error(real.high_day_w, synthetic.high_day_w)),
        "daily_peak": (
            "Size of daily peaks",
            compute_error(real.daily_peak_w, synthetic.daily_peak_w),
        ),
        "peak_time": (
            "Hour of daily peaks (total variation)",
            float(np.abs(real.peak_hour_shares - synthetic.peak_hour_shares).sum() / 2),
        ),
    }
    figures = {name: FidelityFigure(*item) for name, item in errors.items()}
    if len(differences := np.abs(real.autocorrelation - synthetic.autocorrelation)):
        figures["autocorrelation"] = FidelityFigure(
            "Autocorrelation (mean absolute difference)", float(differences.mean()), ".3f"
        )
    if real.mean_w.std() > 0 and synthetic.mean_w.std() > 0:
        figures["feeder_correlation"] = FidelityFigure(
            "Correlation of the summed load (1 is best)",
            float(np.corrcoef(real.mean_w, synthetic.mean_w)[0, 1]),
            ".3f",
        )
    return figures
