"""A fleet's results: one row for each home, and the distribution of each column."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from loadveil.errors import format_settings
from loadveil.evaluation.linking import Linkage
from loadveil.fleet.execution.tasks import Row
from loadveil.grid import Floats
from loadveil.metrics.intervals import Estimate, estimate_mean, estimate_median
from loadveil.report.formatting import format_count

_FORMULA = r"^(\s*[=+\-@])"
WORST_HOMES = 5
QUANTILES = {"least": 0.0, "p10": 0.1, "median": 0.5, "p90": 0.9, "most": 1.0}


class FleetMetric(NamedTuple):
    """A column of the table whose spread matters. ``worst`` says which end is bad, if any."""

    column: str
    label: str
    spec: str
    worst: Literal["highest", "lowest", "largest"] | None
    meaning: str

    def format_value(self, value: float) -> str:
        return f"{value:z{self.spec}}"


@dataclass(frozen=True, eq=False)
class Distribution:
    """A measure in the homes that have it. ``harmless`` homes are never among the worst."""

    measure: FleetMetric
    homes: Sequence[str]
    values: Floats
    harmless: Collection[str] = ()

    @cached_property
    def quantiles(self) -> dict[str, float]:
        figures = np.quantile(self.values, list(QUANTILES.values()))
        return dict(zip(QUANTILES, figures.tolist(), strict=True))

    @cached_property
    def mean(self) -> Estimate:
        return estimate_mean(np.arange(len(self.values)), self.values)

    @cached_property
    def median(self) -> Estimate:
        return estimate_median(self.values)

    @property
    def varies(self) -> bool:
        """Whether the homes differ by enough to show."""
        return len({self.measure.format_value(value) for value in self.quantiles.values()}) > 1

    @cached_property
    def _ranked(self) -> list[tuple[str, float]]:
        """The homes, worst first. None is named for being as good as the best."""
        if self.measure.worst is None or not self.varies:
            return []
        ranks = {"highest": self.values, "lowest": -self.values, "largest": np.abs(self.values)}
        badness = ranks[self.measure.worst]
        return [
            (self.homes[index], float(self.values[index]))
            for index in np.argsort(-badness, kind="stable")
            if badness[index] > badness.min() and self.homes[index] not in self.harmless
        ]

    @property
    def worst(self) -> dict[str, float]:
        return dict(self._ranked[:WORST_HOMES])

    @property
    def tie_count(self) -> int:
        """The number of homes that ``worst`` omits, though they tie with its last."""
        texts = [self.measure.format_value(value) for _, value in self._ranked[WORST_HOMES - 1 :]]
        return texts[1:].count(texts[0]) if texts else 0

    def summary(self) -> dict[str, Any]:
        figures = {"homes": len(self.homes), "mean": self.mean.summary(), **self.quantiles}
        return figures | {"worst": self.worst, "tied_with_worst": self.tie_count}


@dataclass(frozen=True, eq=False, repr=False)
class FleetResult:
    """``rows`` holds the homes that are done, and ``failures`` the reason for each of the others.

    ``resumed`` counts those that an earlier run had done. All of this is for the data's owner.
    """

    command: Literal["audit", "hide", "release"]
    about: str
    rows: Mapping[str, Row]
    failures: Mapping[str, str]
    resumed: int
    measures: Sequence[FleetMetric]
    notes: Sequence[str] = ()
    linkage: Linkage | None = None
    table_path: str | None = None
    report_path: str | None = None

    @cached_property
    def distributions(self) -> list[Distribution]:
        found = []
        for measure in self.measures:
            given = {home: row.get(measure.column) for home, row in self.rows.items()}
            if known := {home: value for home, value in given.items() if value is not None}:
                verdict = f"{measure.column}_verdict"
                harmless = {x for x in known if self.rows[x].get(verdict) == "little recovered"}
                values = np.array([*known.values()], float)
                found.append(Distribution(measure, list(known), values, harmless))
        return found

    @property
    def headline(self) -> str:
        done = {"audit": "Audited", "hide": "Hid", "release": "Released"}[self.command]
        count = len(self.rows) + len(self.failures)
        some = f"{len(self.rows):,} of " if self.failures else ""
        return f"{done} {some}{format_count(count, 'home')} {self.about}."

    def __repr__(self) -> str:
        lines = [
            f"{item.measure.label}: median {item.measure.format_value(item.quantiles['median'])}"
            for item in self.distributions
        ]
        return "\n  ".join([self.headline, *lines, *([repr(self.linkage)] if self.linkage else [])])

    def to_frame(self) -> pl.DataFrame:
        """A row for each home, those that failed included."""
        rows = [{"home": home, **row, "error": None} for home, row in self.rows.items()]
        rows += [{"home": home, "error": reason} for home, reason in self.failures.items()]
        frame = pl.DataFrame(rows, infer_schema_length=None, strict=False)
        return frame.select(pl.exclude("error"), pl.col("error").cast(pl.String)).sort("home")

    def to_csv(self) -> str:
        return render_csv(self.to_frame())

    def summary(self) -> dict[str, Any]:
        return {
            "command": self.command,
            "homes": len(self.rows) + len(self.failures),
            "done": len(self.rows),
            "resumed": self.resumed,
            "failed": dict(self.failures),
            "spread": {spread.measure.column: spread.summary() for spread in self.distributions},
            "linkage": self.linkage and self.linkage.summary(),
            "notes": list(self.notes),
            "table": self.table_path,
            "report": self.report_path,
        }


def render_csv(frame: pl.DataFrame) -> str:
    """Return ``frame`` as CSV, with no text that a spreadsheet would take for a formula."""
    cells = pl.col(pl.String).str.replace(_FORMULA, "'$1")
    escaped = frame.with_columns(cells).rename(lambda name: re.sub(_FORMULA, r"'\1", name))
    return format_settings(escaped.write_csv())
