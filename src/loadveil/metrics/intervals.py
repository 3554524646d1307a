"""Figures with 95% intervals, which come from resampling days (or homes), never single readings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from loadveil.grid import Floats, Ints, Mask

_RESAMPLES = 1000
_ANGLE_COUNT = 8192
_MIN_GROUPS = 3  # fewer days than this say nothing about their own spread


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. Each is NaN where the data do not define it."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        """Such as ``0.48 (0.45 to 0.51)``; ``spec`` applies to all three numbers."""
        spec = f"z{spec or '.2f'}"
        if math.isnan(self.value):
            return "undefined"
        if math.isnan(self.low):
            return f"{self.value:{spec}}"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __repr__(self) -> str:
        return f"{self:.3f}"

    def drop_empty_interval(self) -> Self:
        """Return an exact value without its interval, for display."""
        return replace(self, low=math.nan, high=math.nan) if self.low == self.high else self

    def summary(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high}


def sum_by_group(group: Ints, *columns: Floats | Mask) -> Floats:
    """Each column's sum in each group that occurs, as an array of columns x groups.

    A reading counts only if no column is NaN there.
    """
    kept = np.ones(len(group), dtype=bool)
    for column in columns:
        kept &= ~np.isnan(column)
    if not kept.any():
        return np.zeros((len(columns), 0))
    index = group[kept] - group.min()
    occurs = np.bincount(index) > 0
    return np.array([np.bincount(index, column[kept])[occurs] for column in columns])


def bootstrap_sums(sums: Floats, statistic: Callable[..., Floats]) -> Estimate:
    """``statistic`` of the totals of ``sums`` (columns x groups), groups drawn with replacement.

    ``statistic`` takes one array of totals per column, and works element by element. The draws are
    fixed, so the same data always give the same interval.
    """
    groups = sums.shape[1]
    if groups == 0:
        return Estimate(math.nan)
    totals = np.column_stack([sums.sum(axis=1), sums @ _sample_group_counts(groups)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return _build_estimate(statistic(*totals), groups)


def estimate_median(values: Floats) -> Estimate:
    """The median of one value for each group, on the same resamples as ``estimate_mean``."""
    count, order = len(values), np.argsort(values)
    weights = np.column_stack([np.ones(count), _sample_group_counts(count)])
    cumulative = weights[order].cumsum(axis=0)
    lower, upper = ((cumulative <= rank).sum(axis=0) for rank in ((count - 1) // 2, count // 2))
    return _build_estimate((values[order][lower] + values[order][upper]) / 2, count)


def _build_estimate(figures: Floats, groups: int) -> Estimate:
    """``figures`` holds the statistic of the data, and then that of each resample."""
    value, drawn = float(figures[0]), figures[1:][np.isfinite(figures[1:])]
    if not math.isfinite(value):
        return Estimate(math.nan)
    if groups < _MIN_GROUPS or drawn.size == 0:
        return Estimate(value)
    low, high = np.quantile(drawn, [0.025, 0.975])
    return Estimate(value, min(float(low), value), max(float(high), value))


@lru_cache(maxsize=2)  # one audit resamples the same days many times
def _sample_group_counts(groups: int) -> Floats:
    """How often each group (row) is drawn in each resample (column)."""
    counts = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)
    return counts.T.astype(np.float64)


def bootstrap_statistic(
    day: Ints, statistic: Callable[..., Floats], *columns: Floats | Mask
) -> Estimate:
    """``statistic`` of the columns' sums, such as an F-score from hits, misses and false alarms."""
    return bootstrap_sums(sum_by_group(day, *columns), statistic)


def estimate_ratio(day: Ints, numerator: Floats | Mask, denominator: Floats | Mask) -> Estimate:
    return bootstrap_statistic(day, np.divide, numerator, denominator)


def estimate_mean(day: Ints, values: Floats | Mask) -> Estimate:
    return estimate_ratio(day, values, np.ones(len(values)))


@lru_cache
def compute_t_quantile(degrees: int, tail: float) -> float:
    """Return the value that Student's t exceeds with probability ``tail``, which is below 0.5."""
    # With t = sqrt(degrees) / tan(angle), the density of the angle is sin(angle)^(degrees - 1).
    angles = np.linspace(0, np.pi / 2, _ANGLE_COUNT + 1)
    density = np.sin((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)
    cumulative = np.cumulative_sum(density, include_initial=True)
    return math.sqrt(degrees) / math.tan(np.interp(2 * tail * cumulative[-1], cumulative, angles))
