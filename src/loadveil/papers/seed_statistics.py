"""A figure over several seeds."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from loadveil.metrics.intervals import Estimate, compute_t_quantile


@dataclass(frozen=True)
class SeedStatistic:
    """One value for each seed. A controller that draws nothing has a single value."""

    values: tuple[float, ...]

    @classmethod
    def from_values(cls, values: Iterable[float | Estimate]) -> Self:
        return cls(tuple(map(float, values)))

    def __sub__(self, other: SeedStatistic) -> SeedStatistic:
        """Seed by seed."""
        return SeedStatistic.from_values(np.subtract(self.values, other.values))

    def __truediv__(self, other: SeedStatistic) -> SeedStatistic:
        """Seed by seed, and NaN where ``other`` is not positive."""
        divisors = np.where(np.greater(other.values, 0), other.values, np.nan)
        return SeedStatistic.from_values(np.divide(self.values, divisors))

    def __mul__(self, factor: float) -> SeedStatistic:
        return SeedStatistic.from_values(np.multiply(self.values, factor))

    def __abs__(self) -> SeedStatistic:
        return SeedStatistic.from_values(np.abs(self.values))

    def __float__(self) -> float:
        return self.estimate.value

    def __format__(self, spec: str) -> str:
        return format(self.estimate.drop_empty_interval(), spec)

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def estimate(self) -> Estimate:
        """The mean, with Student's 95% interval. It covers the seeds, not other days or homes."""
        seeds, first = len(self.values), self.values[0]
        if all(value == first for value in self.values[1:]):  # or rounding would give an interval
            return Estimate(first, first, first)
        margin = float(
            compute_t_quantile(seeds - 1, 0.025) * np.std(self.values, ddof=1) / math.sqrt(seeds)
        )
        return Estimate(self.mean, self.mean - margin, self.mean + margin)

    def summary(self) -> dict[str, Any]:
        return self.estimate.summary() | {"runs": list(self.values)}


class DayEstimate(Estimate):
    """A day number, which is infinite for an event that the run did not reach."""

    def __format__(self, spec: str) -> str:
        return super().__format__(spec).replace("inf", "never")


class MedianStatistic(SeedStatistic):
    """For values that are skewed, or infinite as a day of convergence may be."""

    @property
    def estimate(self) -> DayEstimate:
        """The median, with its 95% interval by order statistics: the range, for under 9 seeds."""
        ordered, count = np.sort(self.values).tolist(), len(self.values)
        tails = list(accumulate(math.comb(count, k) / 2**count for k in range(count)))
        excluded = sum(tail <= 0.025 for tail in tails[1:])
        return DayEstimate(float(np.median(ordered)), ordered[excluded], ordered[-1 - excluded])


def average_statistics(statistics: Iterable[SeedStatistic]) -> SeedStatistic:
    """Seed by seed."""
    return SeedStatistic.from_values(np.mean([item.values for item in statistics], axis=0))


def list_steps(points: Mapping[int, SeedStatistic]) -> list[SeedStatistic]:
    """Return the change from each point to the next."""
    return [after - before for before, after in pairwise(points.values())]


def compute_trend(points: Mapping[int, SeedStatistic]) -> SeedStatistic:
    """For each seed, how far a fitted line rises from the first point to the last."""
    x = np.array(list(points), dtype=np.float64)
    x -= x.mean()
    slopes = x @ np.array([statistic.values for statistic in points.values()]) / (x @ x)
    return SeedStatistic.from_values(slopes * np.ptp(x))
