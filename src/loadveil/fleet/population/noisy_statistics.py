"""The output of the private measurement, and the public constants that define it.

Nothing here sees a real reading. A home's *level* is its mean power over the period, and its
*swing* is the standard deviation of its mean day, after ``emphasise_day``.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from loadveil.fleet.population.accounting import get_noise_deviation
from loadveil.fleet.population.histograms import (
    BIN_EDGES_W,
    compute_quantiles_w,
    correct_lower_tail,
    denoise_histogram,
)
from loadveil.fleet.population.period import PublicPeriod
from loadveil.grid import Floats

PEAK_CAPS_W = np.geomspace(2**8, 2**16, 17).round().astype(np.int32)
"""The caps on a reading, among which one is selected for the fleet's peak."""
CURVE_PROBABILITIES = np.array([0.02, 0.15, 0.35, 0.55, 0.75, 0.9, 0.97, 0.995])
LOG_OFFSET = 0.1
"""Added to a reading's ratio to its home's level before a logarithm, since it may be zero."""
TYPICAL_CURVE = np.log(np.array([0.2, 0.35, 0.5, 0.75, 1.2, 2.1, 3.5, 6.0]) + LOG_OFFSET)
TYPICAL_DYNAMICS = np.array([0.3, 0.15, 0.55, 0.45])
"""The variance shares of slots and of days, and the lag-1 correlations of readings and of days."""
CURVE_BOUND, DYNAMICS_BOUND = 1.5, 0.6
LEVEL_CLASS_COUNT = 3
TYPICAL_DEVIATIONS = frozendict(
    mean_day=0.29, day_variation=0.3, daily_factors=0.3, export_days=1.5, export_daily_factors=0.6
)
"""The root mean square of each profile in a typical home, as a ratio to the home's level."""
PROFILE_WEIGHT = 0.4
"""The scale of the first coordinate of a profile statistic, which sums the homes' weights."""

_MIN_HOMES, _MIN_HOMES_PER_NOISE_SCALE = 20, 36
_MAX_TOTAL_DELTA = 0.01
_MIN_Z_SCORE = 4.0
_LOOSENESS = frozendict(
    mean_day=2.6, day_variation=2.2, daily_factors=2.5, export_days=2.0, export_daily_factors=2.0
)


@dataclass(frozen=True, eq=False)
class NoisyStatistics:
    """Noisy ``sums`` over the homes, and the clipping ``bounds_w`` that were derived from them.

    A fleet that was refused has only its ``home_count``.
    """

    period: PublicPeriod
    noise_scale: float
    sums: dict[str, Floats] = field(default_factory=dict)
    bounds_w: dict[str, float] = field(default_factory=dict)

    @property
    def home_count(self) -> float:
        return float(self.sums["home_count"][0])

    @property
    def exporter_count(self) -> float:
        """The number of homes that export, or 0 if noise could explain it."""
        count = float(self.sums["exporter_count"][0])
        is_significant = count > _MIN_Z_SCORE * self.get_deviation("exporter_count")
        return min(count, self.home_count) if is_significant else 0.0

    def describe_refusal(self, delta: float) -> str | None:
        """Return why the noisy count rules out a release, or None if it does not."""
        required = max(10 * round(_MIN_HOMES_PER_NOISE_SCALE * self.noise_scale / 10), _MIN_HOMES)
        counted = f"the fleet's noisy count is {max(self.home_count, 0):,.0f} homes"
        if self.home_count < required:
            return (
                f"{counted}, and this `epsilon` needs at least {required:,}: "
                "add homes, or raise `epsilon`"
            )
        if self.home_count * delta > _MAX_TOTAL_DELTA:
            return f"{counted}: give a `delta` below {_MAX_TOTAL_DELTA / self.home_count:.1e}"
        return None

    def get_deviation(self, name: str) -> float:
        return get_noise_deviation(name, self.noise_scale)

    def estimate_counts(self, name: str) -> Floats:
        """Denoise a histogram, given its total and a prior for its median in W."""
        if name == "level_histogram":
            prior = self.home_count, 500.0, 1.5
        elif name == "peak_histogram":
            prior = self.home_count, 230 * math.sqrt(self.estimate_mean_w("level_histogram")), 0.5
        elif name == "swing_histogram":
            prior = self.home_count, 0.2 * self.estimate_mean_w("level_histogram"), 0.5
        else:
            prior = self.exporter_count, 250.0, 1.0
        counts = denoise_histogram(self.sums[name], deviation := self.get_deviation(name), *prior)
        if name != "level_histogram" or "low_level_balance" not in self.sums:
            return counts
        home_count = max(self.home_count, 1.0)
        share = (1 + self.sums["low_level_balance"][0] / home_count) / 2
        error = math.hypot(*map(self.get_deviation, ("low_level_balance", "home_count"))) / 2
        return correct_lower_tail(
            counts, deviation, self.bounds_w["low"], share, error / home_count
        )

    def estimate_quantiles_w(self, name: str, probabilities: Floats | float) -> Floats:
        """Return quantiles of a histogram, up to the highest one that its noise can resolve."""
        counts = self.estimate_counts(name)
        highest = 1 - min(0.3 * self.get_deviation(name) / max(counts.sum(), 1.0), 0.1)
        return compute_quantiles_w(counts, np.minimum(probabilities, highest))

    def estimate_mean_w(self, name: str) -> float:
        return float(self.estimate_quantiles_w(name, np.linspace(0.005, 0.995, 100)).mean())

    def choose_bounds(self) -> None:
        """Set the clipping bounds from the count and histograms. They loosen as the fleet grows."""
        homes_per_scale = self.home_count / self.noise_scale
        tail = 1 - min(6 / homes_per_scale, 0.2)
        level_w = self.estimate_quantiles_w("level_histogram", np.array([1 / 3, 2 / 3, tail]))
        peak_w = self.estimate_quantiles_w("peak_histogram", min(0.4 + homes_per_scale / 2e3, 0.95))
        decile_w = self.estimate_quantiles_w("level_histogram", 0.1)
        self.bounds_w.update(
            low=float(BIN_EDGES_W[np.argmin(np.abs(BIN_EDGES_W - decile_w))]),
            lower_class=float(level_w[0]),
            upper_class=float(level_w[1]),
            mean_level=1.25 * float(level_w[2]),
            fleet_peak=float(PEAK_CAPS_W[np.argmin(np.abs(PEAK_CAPS_W - peak_w))]),
        )
        for name in TYPICAL_DEVIATIONS:
            histogram = get_histogram_name(name)
            signal = max(self.estimate_counts(histogram).sum(), 1.0) / self.get_deviation(name)
            looseness = _LOOSENESS[name] * (signal / 200) ** 0.6
            self.bounds_w[name] = max(looseness * self.estimate_mean_w(histogram), 1.0)
        # A few homes with timed heating can shape the mean day, so its bound follows their tail.
        tail = 1 - min(12 / homes_per_scale, 0.3)
        swing_w = 1.4 * self.estimate_quantiles_w("swing_histogram", tail)
        limits_w = self.bounds_w["mean_day"] * np.array([0.65, 1.25])
        self.bounds_w["mean_day"] = float(
            np.clip(swing_w / TYPICAL_DEVIATIONS["mean_day"], *limits_w)
        )


def compute_emphasis_gains(slot_count: int) -> Floats:
    """Return the gain for each number of cycles a day. It rises to 1 at a period of 3 hours."""
    gains: Floats = np.sqrt(np.arange(slot_count // 2 + 1).clip(1, 8) / 8)
    return gains


def emphasise_day(day: Floats, exponent: int = 1) -> Floats:
    """Attenuate a mean day's slow cycles, or restore them with an ``exponent`` of -1.

    They hold most of a home's norm. Without them the clipping bound is lower, and so is the noise
    on the sharp steps of timed loads.
    """
    gains = compute_emphasis_gains(len(day)) ** exponent
    return np.fft.irfft(np.fft.rfft(day) * gains, len(day))


def get_histogram_name(profile_name: str) -> str:
    return "export_histogram" if profile_name.startswith("export") else "level_histogram"


def get_profile_scale(name: str, row_length: int) -> float:
    """Return the L2 norm of a typical home's profile."""
    return TYPICAL_DEVIATIONS[name] * math.sqrt(row_length)
