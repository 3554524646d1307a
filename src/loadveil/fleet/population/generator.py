"""Generate synthetic homes from noisy statistics alone, with a Gaussian copula.

A home's reading is its duration curve at a latent normal value. The latent value sums a signal
that all homes share, the home's routine by slot, its effect by day, and AR(1) noise. The shared
signal is solved for, so that the homes' mean is the estimated load in every interval.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.ndimage import gaussian_filter1d
lazy from scipy.signal import lfilter
lazy from scipy.special import ndtr, ndtri

from loadveil.fleet.population import estimation
from loadveil.fleet.population import noisy_statistics as public
from loadveil.fleet.population.noisy_statistics import NoisyStatistics
from loadveil.fleet.population.period import PublicPeriod
from loadveil.grid import HOUR_S, Floats

type Rows = NDArray[np.float32]
"""Watts, with a row for each home and a column for each interval."""

_LATENT = np.linspace(-5, 5, 1001)
_NODES = ndtri((np.arange(256) + 0.5) / 256)
_SIGNALS = np.linspace(-4, 4, 161)
_PEAK_SPREAD = 0.95
_LEVEL_PEAK_CORRELATION = 0.7
_PEAK_INFLUENCE = np.array([0, 0, 0, 0, 0.05, 0.25, 0.5, 0.75, 1])
_ROUTINE_SMOOTHING_S = 0.6 * HOUR_S
_PEAK_QUANTILE = 0.97
_MAX_EXPORT_PROBABILITY = 0.92
_REFERENCE_HOMES = 500


@dataclass(frozen=True, eq=False)
class SyntheticHomes:
    """Each home's mean import, peak and mean export in W."""

    levels_w: Floats
    peaks_w: Floats
    exports_w: Floats

    def __len__(self) -> int:
        return len(self.levels_w)

    def __getitem__(self, rows: slice) -> SyntheticHomes:
        return SyntheticHomes(self.levels_w[rows], self.peaks_w[rows], self.exports_w[rows])


def draw_homes(noisy: NoisyStatistics, count: int, rng: np.random.Generator) -> SyntheticHomes:
    """Take evenly spaced quantiles of the histograms, in random order."""
    ranks = (rng.permutation(count) + 0.5) / count
    levels_w = noisy.estimate_quantiles_w("level_histogram", ranks)
    levels_w *= estimation.estimate_mean_level_w(noisy) / levels_w.mean()
    scores = _LEVEL_PEAK_CORRELATION * ndtri(ranks)
    scores += math.sqrt(1 - _LEVEL_PEAK_CORRELATION**2) * rng.standard_normal(count)
    peaks_w = noisy.estimate_quantiles_w(
        "peak_histogram", (scores.argsort().argsort() + 0.5) / count
    )
    exports_w = np.zeros(count)
    if exporter_count := round(count * noisy.exporter_count / noisy.home_count):
        probabilities = (np.arange(exporter_count) + 0.5) / exporter_count
        exports_w[:exporter_count] = noisy.estimate_quantiles_w("export_histogram", probabilities)
    return SyntheticHomes(levels_w, peaks_w, rng.permutation(exports_w))


class PopulationModel:
    """The parameters that all synthetic homes share, fitted to ``noisy`` for ``homes``."""

    def __init__(self, noisy: NoisyStatistics, homes: SyntheticHomes) -> None:
        self.period: PublicPeriod = noisy.period
        self.has_export = bool(homes.exports_w.any())
        self._curves = estimation.estimate_curves(noisy)
        self._class_levels_w = noisy.estimate_quantiles_w(
            "level_histogram", np.array([1, 3, 5]) / 6
        )
        cells = self.period.days, self.period.slots
        factors = estimation.estimate_import_factors(noisy)[cells]
        self._export_factors = np.zeros(len(factors))
        self._export_probabilities = np.zeros(len(factors))
        if self.has_export:
            self._export_factors = estimation.estimate_export_factors(noisy)[cells]
            odds = self._export_factors * homes.exports_w[homes.exports_w > 0].mean()
            odds /= factors * homes.levels_w.mean()
            self._export_probabilities = _MAX_EXPORT_PROBABILITY * odds / (1 + odds)
        reference = homes[:_REFERENCE_HOMES]
        curves_w = np.array(
            [*map(self._build_curve_w, reference.levels_w, reference.peaks_w, strict=True)]
        )
        factors = _match_fleet_peak(noisy, factors, curves_w)
        exporter_share = np.count_nonzero(homes.exports_w) / len(homes)
        self._fit_shared_signal(factors, curves_w.mean(axis=0), exporter_share)
        self._fit_variances(estimation.estimate_dynamics(noisy))

    def generate_readings(
        self, homes: SyntheticHomes, rng: np.random.Generator
    ) -> tuple[Rows, Rows]:
        """Return the import and the export of ``homes``, in whole watts."""
        period = self.period
        routines = self._draw_routines(homes, rng)
        imports_w, exports_w = np.zeros((2, len(homes), len(period.grid)), np.float32)
        for index, (routine, level_w) in enumerate(zip(routines, homes.levels_w, strict=True)):
            by_day = _draw_autoregression(period.day_count, self._day_correlation, rng)
            latent = _draw_autoregression(len(period.grid), self._correlation, rng)
            latent *= self._deviations[2]
            latent += (
                routine[period.slots] + self._deviations[1] * (by_day - by_day.mean())[period.days]
            )
            positions = (self._shared + self._spread * latent - _LATENT[0]) / np.diff(_LATENT)[0]
            curve_w = self._build_curve_w(level_w, homes.peaks_w[index])
            import_w = curve_w.take((positions + 0.5).astype(np.intp), mode="clip")
            if export_level_w := homes.exports_w[index]:
                export = self._shape_export(ndtr(latent))
                exports_w[index] = export * (export_level_w / max(export.mean(), 1e-9))
                import_w[export > 0] = 0.0
            imports_w[index] = import_w * (level_w / max(import_w.mean(), 1e-9))
        return imports_w.round(), exports_w.round()

    def _build_curve_w(self, level_w: float, peak_w: float) -> Floats:
        """Return a home's reading at each value of ``_LATENT``."""
        position = np.interp(level_w, self._class_levels_w, np.arange(len(self._curves)))
        logs = np.maximum(1 - np.abs(position - np.arange(len(self._curves))), 0) @ self._curves
        ratios = np.maximum(np.exp(logs) - public.LOG_OFFSET, 1e-3)
        knots = ndtri(public.CURVE_PROBABILITIES)
        top = max(ndtri(1 - 1.5 / max(len(self.period.grid), 2)), knots[-1] + 0.05)
        knots, ratios = np.append(knots, top), np.append(ratios, 1.5 * ratios[-1])
        peak_ratio = max(peak_w / max(level_w, 1e-9), 1.0)
        ratios *= (peak_ratio / ratios[-1]) ** _PEAK_INFLUENCE
        density = np.exp(-(_LATENT**2) / 2)
        for _ in range(4):  # scale the curve to a mean of 1, and keep its peak
            ratios = np.minimum(np.maximum.accumulate(ratios), peak_ratio)
            curve = np.exp(np.interp(_LATENT, knots, np.log(ratios)))
            ratios /= (curve @ density / density.sum()) ** (1 - _PEAK_INFLUENCE**2)
        curve_w: Floats = level_w * curve * density.sum() / (curve @ density)
        return curve_w

    def _fit_shared_signal(self, factors: Floats, curve_w: Floats, exporter_share: float) -> None:
        """Invert the homes' expected import, which is a function of the shared signal."""
        excluded = np.rint(self._export_probabilities * len(_NODES)).astype(np.intp)
        mean_w = np.interp(_NODES, _LATENT, curve_w).mean()
        self._shared, self._spread = np.zeros(len(factors)), 1.0
        for _ in range(6):  # the signal's variance and the spread must sum to 1
            self._spread = math.sqrt(1 - min(float(self._shared.var()), 0.6))
            table_w = _tabulate_curve_w(curve_w, self._spread)
            lost_w = exporter_share * (table_w.cumsum(axis=1) - table_w)
            expected_w = (table_w.sum(axis=1, keepdims=True) - lost_w) / len(_NODES)
            for count in np.unique(excluded):
                selected = excluded == count
                targets_w = factors[selected] * mean_w
                self._shared[selected] = np.interp(targets_w, expected_w[:, count], _SIGNALS)

    def _fit_variances(self, dynamics: Floats) -> None:
        """Split the homes' own variance between routine, day and noise."""
        slot_share, day_share, self._correlation, self._day_correlation = dynamics
        own = []
        for share, groups in (slot_share, self.period.slots), (day_share, self.period.days):
            shared = np.bincount(groups, self._shared) / np.bincount(groups).clip(1)
            own.append(float(np.clip((share - shared.var()) / self._spread**2, 0.0, 0.45)))
        self._deviations = np.sqrt([*own, 1 - sum(own)])

    def _draw_routines(self, homes: SyntheticHomes, rng: np.random.Generator) -> Floats:
        """Return routines that average to zero over the slots and, in a large batch, the homes."""
        routines: Floats = gaussian_filter1d(
            rng.standard_normal((len(homes), self.period.slot_count)),
            _ROUTINE_SMOOTHING_S / self.period.step_s,
            mode="wrap",
        )
        routines -= routines.mean(axis=1, keepdims=True)
        if len(homes) >= 20:
            routines -= np.average(routines, axis=0, weights=homes.levels_w)
        return routines * float(self._deviations[0] / max(routines.std(), 1e-9))

    def _shape_export(self, uniform: Floats) -> Floats:
        """A home exports in the intervals of its lowest load, with ``_export_factors`` as mean."""
        probabilities = self._export_probabilities.clip(1e-9)
        surplus: Floats = np.sqrt(np.maximum(1 - uniform / probabilities, 0.0))
        surplus *= self._export_factors / probabilities
        return surplus


def _match_fleet_peak(noisy: NoisyStatistics, factors: Floats, curves_w: Floats) -> Floats:
    """Raise the highest ``factors``, which smoothing has lowered, to the fleet's measured peak."""
    level_w = estimation.estimate_mean_level_w(noisy)
    # The peak was measured on capped readings, and the curves say what the cap removes.
    full_w, capped_w = (
        _tabulate_curve_w(rows_w.mean(axis=0), _PEAK_SPREAD).mean(axis=1)
        for rows_w in (curves_w, curves_w.clip(max=noisy.bounds_w["fleet_peak"]))
    )
    prior_w = float(np.interp(1.1 * factors.max() * level_w, full_w, capped_w))
    peak = np.interp(estimation.estimate_peak_w(noisy, prior_w), capped_w, full_w) / level_w
    excess = np.maximum(factors - np.quantile(factors, _PEAK_QUANTILE), 0.0)
    raised: Floats = (
        factors + max(peak - factors.max(), 0) * (excess / max(excess.max(), 1e-9)) ** 2
    )
    return raised / float(raised.mean())


def _tabulate_curve_w(curve_w: Floats, spread: float) -> Floats:
    """Return equally likely readings in a row for each shared signal of ``_SIGNALS``."""
    return np.asarray(np.interp(_SIGNALS[:, None] + spread * _NODES, _LATENT, curve_w))


def _draw_autoregression(count: int, correlation: float, rng: np.random.Generator) -> Floats:
    """Return a stationary AR(1) series of variance 1."""
    gain, initial = math.sqrt(1 - correlation**2), [correlation * rng.standard_normal()]
    filtered: Any = lfilter([gain], [1, -correlation], rng.standard_normal(count), zi=initial)
    series: Floats = filtered[0]
    return series
