"""The controllers' statistics over homes, on one tariff and battery."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loadveil.fleet.execution.tasks import Row
from loadveil.fleet.results import Distribution, FleetMetric
from loadveil.metrics.intervals import Estimate, estimate_mean
from loadveil.report.formatting import format_count

SHARE = FleetMetric(
    "share_of_limit", "Of the limit", ".1%", "lowest", "Share of perfect foresight's saving"
)
SAVING = FleetMetric(
    "saving_after_wear", "Saving", ".1%", "lowest", "Share of the bill saved, after wear"
)
YEARLY = FleetMetric(
    "yearly_saved_after_wear", "Saved a year", ",.2f", "lowest", "Money saved a year, after wear"
)
TIMING = FleetMetric("timing_leak", "Timing leak", ".3f", "highest", "Timing leak")
DAILY = FleetMetric("daily_leak", "Daily leak", ".3f", "highest", "Daily leak")
_OTHER_METRICS = (
    FleetMetric("saving", "Saving before wear", ".1%", "lowest", "Share of the bill saved"),
    FleetMetric("yearly_limit", "Limit a year", ",.2f", None, "Perfect foresight's yearly saving"),
    FleetMetric("cycles_per_day", "Cycles a day", ".2f", None, "Equivalent full cycles a day"),
    FleetMetric("exposed_minutes_per_day", "Exposed", ".1f", "highest", "Exposed minutes a day"),
)
_RANK_DECIMALS = 3  # differences that the tables do not show decide no rank


class PairedDifference(NamedTuple):
    """The mean over shared homes of one controller's score minus another's."""

    home_count: int
    higher_count: int
    mean: Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Scoreboard:
    """``trials`` holds each controller's rows, and ``violations`` those that are not causal.

    A home's score is its mean over seeds, so every interval comes from resampling homes.
    """

    tariff: str
    battery: str
    trials: Mapping[str, Sequence[Row]]
    violations: Mapping[str, str]

    @property
    def title(self) -> str:
        return f"{self.battery} on {self.tariff}"

    def __repr__(self) -> str:
        return f"Scoreboard({self.title}: frontier {self.frontier})"

    @cached_property
    def leak_metrics(self) -> list[FleetMetric]:
        """The two leaks, and then each further attack's score."""
        names = {
            name: None
            for rows in self.trials.values()
            for row in rows
            for name in row
            if f"{name}_verdict" in row and name not in (TIMING.column, DAILY.column)
        }
        labels = {name: name.replace("_", " ").capitalize() for name in names}
        custom = (FleetMetric(name, text, ".3f", "highest", text) for name, text in labels.items())
        return [TIMING, DAILY, *custom]

    @property
    def metrics(self) -> list[FleetMetric]:
        return [SHARE, SAVING, YEARLY, *self.leak_metrics, *_OTHER_METRICS]

    @cached_property
    def saving_metric(self) -> FleetMetric:
        """The share of the limit, unless there is nothing to save, as on a flat price."""
        defined = {column for _, column in self.distributions}
        return next((metric for metric in (SHARE, SAVING) if metric.column in defined), YEARLY)

    @cached_property
    def distributions(self) -> dict[tuple[str, str], Distribution]:
        """The homes' scores by controller and column, where any home has one."""
        distributions = {}
        for method, rows in self.trials.items():
            for metric in self.metrics:
                if by_home := _group_scores(rows, metric.column):
                    means = np.array([sum(scores) / len(scores) for scores in by_home.values()])
                    distributions[method, metric.column] = Distribution(metric, [*by_home], means)
        return distributions

    def get_distribution(self, method: str, metric: FleetMetric) -> Distribution | None:
        return self.distributions.get((method, metric.column))

    def compute_seed_range(self, method: str, metric: FleetMetric) -> float:
        """Return the median over homes of the highest minus the lowest score among the seeds."""
        by_home = _group_scores(self.trials[method], metric.column)
        return float(np.median([max(scores) - min(scores) for scores in by_home.values()]))

    @cached_property
    def unranked(self) -> dict[str, str]:
        """The reason for each controller that has no rank."""
        reasons = {}
        for method, rows in self.trials.items():
            failures = {row["home"]: row["error"] for row in rows if row.get("error")}
            if method in self.violations:
                reasons[method] = self.violations[method]
            elif failures:  # a controller must not gain by failing on the difficult homes
                home, error = next(iter(failures.items()))
                count = format_count(len(failures), "home")
                reasons[method] = f"failed on {count} ({home}: {error})"
            elif not self.get_distribution(method, TIMING):
                reasons[method] = "has no conclusive timing leak, which needs 14 scored days"
        return reasons

    @cached_property
    def ranks(self) -> dict[str, int]:
        return self.compute_ranks(TIMING)

    @property
    def frontier(self) -> list[str]:
        return [method for method, rank in self.ranks.items() if rank == 1]

    @property
    def reference(self) -> str | None:
        """The first ranked controller, from which the report's paired differences are taken."""
        return next((method for method in self.trials if method in self.ranks), None)

    @property
    def methods(self) -> list[str]:
        """Every controller, by rank and then by leak, with the unranked ones last."""
        return [*self.ranks, *(method for method in self.trials if method not in self.ranks)]

    def compute_ranks(self, leak: FleetMetric) -> dict[str, int]:
        """Return the Pareto ranks by median saving and median ``leak``, in order."""
        costs = {
            method: (
                round(max(leaks.quantiles["median"], 0.0), _RANK_DECIMALS),
                -round(savings.quantiles["median"], _RANK_DECIMALS),
            )
            for method in self.trials
            if method not in self.unranked
            and (leaks := self.get_distribution(method, leak))
            and (savings := self.get_distribution(method, self.saving_metric))
        }
        return compute_pareto_ranks(costs)

    def compute_difference(
        self, method: str, reference: str, metric: FleetMetric
    ) -> PairedDifference | None:
        """Return ``method`` minus ``reference``, or None if no home has a score for both."""
        first, second = (self.get_distribution(name, metric) for name in (method, reference))
        if first is None or second is None:
            return None
        homes, first_rows, second_rows = np.intersect1d(
            first.homes, second.homes, return_indices=True
        )
        if not len(homes):
            return None
        differences = first.values[first_rows] - second.values[second_rows]
        mean = estimate_mean(np.arange(len(homes)), differences)
        return PairedDifference(len(homes), int(np.count_nonzero(differences > 0)), mean)


def compute_pareto_ranks(costs: Mapping[str, tuple[float, float]]) -> dict[str, int]:
    """Return 1 where nothing dominates a pair of costs, or else 1 more than the worst that does."""
    ranks: dict[str, int] = {}
    for name in sorted(costs, key=costs.__getitem__):
        dominating = (
            rank
            for other, rank in ranks.items()
            if costs[other] != costs[name] and costs[other][1] <= costs[name][1]
        )
        ranks[name] = 1 + max(dominating, default=0)
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def _group_scores(rows: Iterable[Row], column: str) -> dict[str, list[float]]:
    by_home = defaultdict(list)
    for row in rows:
        if row.get(column) is not None:
            by_home[row["home"]].append(row[column])
    return by_home
