"""A benchmark's result, and its tidy tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Any

import polars as pl

from loadveil.fleet.benchmark.scoreboard import Scoreboard
from loadveil.fleet.benchmark.trials import KEY_COLUMNS, STATUS_COLUMNS, BenchmarkJob
from loadveil.fleet.execution.tasks import Row
from loadveil.metrics.intervals import Estimate
from loadveil.report.formatting import format_count

_DIFFERENCE_COLUMNS = (
    *("tariff", "battery", "metric", "method", "reference", "homes", "homes_higher"),
    *("difference", "difference_low", "difference_high"),
)


@dataclass(frozen=True, eq=False, repr=False)
class BenchmarkResult:
    """``trials`` has a row for each home, tariff, battery, controller and seed.

    ``failures`` gives the reason for each home that has none, and ``resumed`` counts the homes that
    an earlier run had done. ``paths`` holds the location of each output, by its file name.
    """

    job: BenchmarkJob
    trials: Sequence[Row]
    failures: Mapping[str, str]
    resumed: int
    paths: Mapping[str, str]

    @cached_property
    def homes(self) -> list[str]:
        return list(dict.fromkeys(trial["home"] for trial in self.trials))

    @cached_property
    def scoreboards(self) -> list[Scoreboard]:
        """One for each tariff and battery. A controller that is caught once is ranked in none."""
        job, violations = self.job, {}
        scenarios: dict[tuple[str, str], dict[str, list[Row]]] = {
            scenario: {method: [] for method in job.methods}
            for scenario in product(job.tariffs, job.batteries)
        }
        for trial in self.trials:
            scenarios[trial["tariff"], trial["battery"]][trial["method"]].append(trial)
            if violation := trial.get("causality_violation"):
                violations[trial["method"]] = violation
        return [Scoreboard(*scenario, rows, violations) for scenario, rows in scenarios.items()]

    @property
    def has_errors(self) -> bool:
        """Whether any home failed, or any controller failed on a home."""
        return bool(self.failures) or any(trial.get("error") for trial in self.trials)

    @property
    def headline(self) -> str:
        job, home_count = self.job, len(self.homes) + len(self.failures)
        some = f"{len(self.homes):,} of " * bool(self.failures)
        return (
            f"Compared {format_count(len(job.methods), 'controller')} on "
            f"{some}{format_count(home_count, 'home')}, with simulated batteries and "
            f"{format_count(len(job.seeds), 'seed')}."
        )

    def __repr__(self) -> str:
        return "\n  ".join([self.headline, *map(repr, self.scoreboards)])

    def to_frame(self) -> pl.DataFrame:
        """Return the trials, and a row with only the error for each home that failed."""
        rows = [*self.trials, *({"home": k, "error": v} for k, v in self.failures.items())]
        names = dict.fromkeys(name for row in rows for name in row)
        scores = [name for name in names if name not in (*KEY_COLUMNS, *STATUS_COLUMNS)]
        schema = {
            name: pl.Float64 if name in scores and not name.endswith("_verdict") else pl.String
            for name in (*KEY_COLUMNS, *scores, *STATUS_COLUMNS)
        }
        return pl.DataFrame(rows, schema | {"seed": pl.Int64})

    def to_summary_frame(self) -> pl.DataFrame:
        """Return the statistics over homes for each tariff, battery, controller and metric."""
        types = {"rank": pl.Int64, "unranked_reason": pl.String}
        rows = list(self._iterate_statistics())
        return pl.DataFrame(rows, schema_overrides=types, infer_schema_length=None).fill_nan(None)

    def to_difference_frame(self) -> pl.DataFrame:
        """Return the paired difference in each metric, for each two ranked controllers."""
        rows = [
            (
                *(board.tariff, board.battery, metric.column, *pair),
                *(difference.home_count, difference.higher_count),
                *difference.mean.summary().values(),
            )
            for board in self.scoreboards
            for metric, pair in product(board.metrics, permutations(board.ranks, 2))
            if (difference := board.compute_difference(*pair, metric))
        ]
        return pl.DataFrame(rows, _DIFFERENCE_COLUMNS, orient="row").fill_nan(None)

    def summary(self) -> dict[str, Any]:
        return {
            "command": "compare",
            "homes": len(self.homes) + len(self.failures),
            "done": len(self.homes),
            "resumed": self.resumed,
            "failed": dict(self.failures),
            "scenarios": [
                {
                    "tariff": board.tariff,
                    "battery": board.battery,
                    "ranks": board.ranks,
                    "unranked": board.unranked,
                }
                for board in self.scoreboards
            ],
            "statistics": self.to_summary_frame().to_dicts(),
            "files": dict(self.paths),
        }

    def _iterate_statistics(self) -> Iterator[Row]:
        for board in self.scoreboards:
            for method, metric in product(board.methods, board.metrics):
                if distribution := board.get_distribution(method, metric):
                    quantiles = distribution.quantiles
                    yield {
                        "tariff": board.tariff,
                        "battery": board.battery,
                        "method": method,
                        "metric": metric.column,
                        "homes": len(distribution.homes),
                        **_flatten_estimate("median", distribution.median),
                        **_flatten_estimate("mean", distribution.mean),
                        **{name: quantiles[name] for name in ("least", "p10", "p90", "most")},
                        "seed_range": board.compute_seed_range(method, metric),
                        "rank": board.ranks.get(method),
                        "unranked_reason": board.unranked.get(method),
                    }


def _flatten_estimate(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
