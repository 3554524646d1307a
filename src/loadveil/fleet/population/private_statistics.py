"""The only path from real readings to a published population.

docs/reference/population.md gives the privacy argument. It depends on three properties:

1. ``extract_features`` is a function of one home and the public period.
2. Every value that leaves ``measure_statistics`` has passed through ``PrivacyBudget.add_noise``,
   whose input is ``sum_clipped`` of one vector for each home, or ``get_capped_peak``.
3. A home's vector depends only on its own features, public constants and earlier noisy values.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from loadveil.errors import InputError
from loadveil.fleet.population import noisy_statistics as public
from loadveil.fleet.population.accounting import UNIT, PrivacyBudget
from loadveil.fleet.population.histograms import BIN_EDGES_W, BIN_KERNELS, MAX_POWER_W
from loadveil.fleet.population.noisy_statistics import NoisyStatistics
from loadveil.fleet.population.period import PublicPeriod
from loadveil.grid import Floats, Ints
from loadveil.trace import Trace

type Features = Any
"""One home's NumPy record, of the dtype that ``_make_feature_dtype`` returns."""
type Readings = NDArray[np.float32]
"""A home's import in W, for every interval of the period."""


class FeatureStore:
    """The homes' features in ``file``, and each interval's total under every public cap."""

    def __init__(self, period: PublicPeriod, file: IO[bytes]) -> None:
        self.period, self._file, self._digest_sum = period, file, 0
        self._capped_totals_w = np.zeros((len(public.PEAK_CAPS_W), len(period.grid)), np.int64)

    def add_home(self, features: Features, readings_w: Readings) -> None:
        self._file.write(record := features.tobytes())
        self._capped_totals_w += np.clip(
            readings_w.astype(np.int32), 0, public.PEAK_CAPS_W[:, None]
        )
        self._digest_sum += int.from_bytes(hashlib.sha256(record).digest())

    def get_digest(self) -> str:
        """Identify the input, in any order of homes. This is private, and only for the ledger."""
        return f"{self._digest_sum:x}"

    def get_capped_peak(self, cap_w: int) -> Ints:
        """A home adds from 0 to ``cap_w`` to each total, so at most ``UNIT`` to this maximum."""
        totals_w = self._capped_totals_w[public.PEAK_CAPS_W.tolist().index(cap_w)]
        return np.array([int(totals_w.max()) * UNIT // cap_w])

    def __iter__(self) -> Iterator[Features]:
        dtype = _make_feature_dtype(self.period)
        self._file.seek(0)
        while content := self._file.read(256 * dtype.itemsize):
            yield from np.frombuffer(content, dtype)


def measure_statistics(store: FeatureStore, budget: PrivacyBudget) -> NoisyStatistics:
    """Return the noisy statistics, or only the noisy count if that is too small or too large."""
    noisy = NoisyStatistics(store.period, budget.noise_scale)
    blank = np.zeros((), _make_feature_dtype(store.period))

    def measure(name: str, contribute: Callable[[Features], Floats]) -> None:
        total = sum_clipped(map(contribute, store), len(contribute(blank)))
        noisy.sums[name] = budget.add_noise(name, total)

    measure("home_count", lambda home: np.ones(1))
    if noisy.describe_refusal(budget.delta):
        return noisy
    measure("exporter_count", lambda home: np.ones(1) * (home["export_w"] > 1))
    measure("level_histogram", lambda home: _encode_bin(home["level_w"]))
    measure("peak_histogram", lambda home: _encode_bin(home["peak_w"]))
    measure("swing_histogram", lambda home: _encode_bin(home["level_w"] * home["mean_day"].std()))
    measure("export_histogram", lambda home: _encode_bin(home["export_w"]) * (home["export_w"] > 1))

    noisy.choose_bounds()
    bounds_w = noisy.bounds_w
    measure("low_level_balance", lambda home: np.where([home["level_w"] < bounds_w["low"]], 1, -1))
    measure("mean_level", lambda home: np.array([2 * home["level_w"] / bounds_w["mean_level"] - 1]))
    for name in public.TYPICAL_DEVIATIONS:
        measure(name, partial(_encode_profile, name, bounds_w[name]))
    measure("duration_curves", partial(_encode_curve, bounds_w))
    measure("dynamics", lambda home: home["dynamics"] / public.DYNAMICS_BOUND)
    peak = store.get_capped_peak(int(bounds_w["fleet_peak"]))
    noisy.sums["fleet_peak"] = budget.add_noise("fleet_peak", peak)
    return noisy


def sum_clipped(contributions: Iterable[Floats], size: int) -> Ints:
    """Sum one vector for each home, so that no home changes the sum by more than ``UNIT``.

    The sum is in integers, so it is exact. Truncation towards zero cannot increase a norm.
    """
    total = np.zeros(size, np.int64)
    for vector in contributions:
        if np.isfinite(norm := np.linalg.norm(vector := np.asarray(vector, np.float64))):
            total += (vector * (UNIT / max(norm, 1.0))).astype(np.int64)
    return total


def _encode_bin(watts: float) -> Floats:
    kernel: Floats = BIN_KERNELS[BIN_EDGES_W[1:-1].searchsorted(watts, side="right")]
    return kernel


def _encode_profile(name: str, bound_w: float, home: Features) -> Floats:
    """The home's weight, and then its profile times that weight. Clipping scales both alike."""
    level_w = home["export_w" if name.startswith("export") else "level_w"]
    coverage = 1.0 if name == "mean_day" else home["coverage"]
    profile = home[name].ravel() / public.get_profile_scale(name, home[name].shape[-1])
    vector: Floats = np.append(public.PROFILE_WEIGHT * coverage, profile) * (level_w / bound_w)
    return vector


def _encode_curve(bounds_w: dict[str, float], home: Features) -> Floats:
    """The home's duration curve in the row of its level class, and zeros in the other rows."""
    rows = np.zeros((public.LEVEL_CLASS_COUNT, len(public.TYPICAL_CURVE)))
    row = np.searchsorted([bounds_w["lower_class"], bounds_w["upper_class"]], home["level_w"])
    rows[row] = home["curve"] / public.CURVE_BOUND
    return rows.ravel()


def extract_features(home: Trace, period: PublicPeriod) -> tuple[Features, Readings]:
    """Describe one home. A gap takes the home's own mean for that slot."""
    home = Trace(home.grid, home.mains, home.export).on(period.grid)
    if 2 * np.count_nonzero(measured := home.present) < period.slot_count:
        raise InputError(f"it has under half a day from {period.first_day} to {period.last_day}")
    features = np.zeros((), _make_feature_dtype(period))
    table_w = _tabulate_days(home.mains, period)
    level_w, days, features["daily_factors"] = _decompose_days(table_w, period)
    features["mean_day"], features["day_variation"] = public.emphasise_day(days[0]), days[1:]
    features["level_w"], features["peak_w"] = level_w, table_w.max()
    features["coverage"] = measured.mean()
    logs = np.log(table_w / max(level_w, 1.0) + public.LOG_OFFSET)
    ordered = np.sort(logs.take(period.cells[measured]).astype(np.float32))
    curve = ordered[(public.CURVE_PROBABILITIES * len(ordered)).astype(int)]
    features["curve"] = curve - public.TYPICAL_CURVE
    features["dynamics"] = _measure_dynamics(logs) - public.TYPICAL_DYNAMICS
    if home.export is not None:
        export = _decompose_days(_tabulate_days(home.export, period), period)
        features["export_w"], features["export_days"], features["export_daily_factors"] = export
    return features, table_w.take(period.cells).astype(np.float32)


def _make_feature_dtype(period: PublicPeriod) -> np.dtype[Any]:
    column_count, slot_count = period.day_basis.shape[1], period.slot_count
    shapes = {
        **dict.fromkeys(("level_w", "peak_w", "export_w", "coverage"), ()),
        **dict.fromkeys(("daily_factors", "export_daily_factors"), (period.day_count,)),
        "mean_day": (slot_count,),
        "day_variation": (column_count - 1, slot_count),
        "export_days": (column_count, slot_count),
        "curve": public.TYPICAL_CURVE.shape,
        "dynamics": public.TYPICAL_DYNAMICS.shape,
    }
    return np.dtype([(name, np.float32, shape) for name, shape in shapes.items()])


def _tabulate_days(watts: Floats, period: PublicPeriod) -> Floats:
    """Return a row for each day and a column for each slot, finite and within the public range."""
    table_w = np.full((period.day_count, period.slot_count), np.nan)
    cells_w = table_w.ravel()
    cells_w[period.cells] = np.clip(watts, 0.0, MAX_POWER_W - 1)
    gap_slots = (gaps := np.flatnonzero(np.isnan(cells_w))) % period.slot_count
    cells_w[gaps] = 0.0
    sums_w = table_w.sum(axis=0)
    counts = period.day_count - np.bincount(gap_slots, minlength=period.slot_count)
    mean_w = sums_w.sum() / max(counts.sum(), 1)
    cells_w[gaps] = np.where(counts, sums_w / np.maximum(counts, 1), mean_w)[gap_slots]
    return table_w


def _decompose_days(table_w: Floats, period: PublicPeriod) -> tuple[float, Floats, Floats]:
    """Return the level, and as ratios to it the day's shape by ``day_basis`` and each day's use."""
    level_w, daily_w = float(table_w.mean()), table_w.mean(axis=1)
    shapes_w = period.day_basis.T @ (table_w - daily_w[:, None]) / period.day_count
    return level_w, shapes_w / max(level_w, 1.0), (daily_w - level_w) / max(level_w, 1.0)


def _measure_dynamics(logs: Floats) -> Floats:
    centred = logs - logs.mean()
    by_slot, by_day = centred.mean(axis=0), centred.mean(axis=1)
    residual = (centred - by_slot - by_day[:, None]).ravel()
    variance = np.vdot(centred, centred) / centred.size
    shares = [part @ part / part.size / (variance + 1e-9) for part in (by_slot, by_day)]
    lagged = [part[1:] @ part[:-1] / (part @ part + 1e-9) for part in (residual, by_day)]
    return np.array(shares + lagged)
