"""A population release's result and its fidelity report. Both are for the data's owner only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from loadveil.fleet.execution.journal import REPORT_NOTICE
from loadveil.fleet.population.fidelity import FidelityFigure, LoadSummary, compare_loads
from loadveil.fleet.results import render_csv
from loadveil.grid import HOUR_S
from loadveil.report.blocks import (
    AFTER,
    BEFORE,
    CLOCK_AXIS,
    Figure,
    Page,
    Row,
    Section,
    Table,
    Tile,
    arrange_in_pairs,
    build_page,
)
from loadveil.report.formatting import format_count

_TILES = ("mean_day", "fleet_peak", "use_deciles", "peak_of_10")


@dataclass(frozen=True, eq=False, repr=False)
class PopulationResult:
    """``is_reused`` says that the noisy statistics are from an earlier run."""

    manifest: Mapping[str, Any]
    real: LoadSummary
    synthetic: LoadSummary
    failures: Mapping[str, str]
    is_reused: bool
    notes: Sequence[str]
    table_path: str
    report_path: str

    @cached_property
    def fidelity(self) -> dict[str, FidelityFigure]:
        return compare_loads(self.real, self.synthetic) if self.real.levels_w else {}

    @property
    def headline(self) -> str:
        manifest, period = self.manifest, self.real.period
        return (
            f"Generated {manifest['homes']:,} synthetic homes from {len(self.real.levels_w):,} "
            f"real ones, {period.first_day} to {period.last_day}, at epsilon "
            f"{manifest['epsilon']:g} and delta {manifest['delta']:g}."
        )

    def __repr__(self) -> str:
        return "\n  ".join([self.headline, *map(": ".join, self.build_table().rows)])

    def build_table(self) -> Table:
        rows = [(figure.label, figure.format_value()) for figure in self.fidelity.values()]
        return Table(("Against the real homes", "Error"), rows)

    def to_csv(self) -> str:
        """The homes that failed, with their reasons."""
        rows = list(self.failures.items())
        return render_csv(pl.DataFrame(rows, {"home": pl.String, "error": pl.String}, orient="row"))

    def summary(self) -> dict[str, Any]:
        return {
            "command": "release",
            "homes": len(self.real.levels_w) + len(self.failures),
            "done": len(self.real.levels_w),
            "reused": self.is_reused,
            "failed": dict(self.failures),
            "manifest": dict(self.manifest),
            "fidelity": {name: figure.value for name, figure in self.fidelity.items()},
            "notes": list(self.notes),
            "table": self.table_path,
            "report": self.report_path,
        }


@build_page.register
def build_population_page(result: PopulationResult) -> Page:
    figures = result.fidelity
    sections = [
        Section("Real and synthetic load", _build_figures(result)),
        Section("Errors", [result.build_table()]),
    ]
    tiles = [
        Tile(figures[name].label, figures[name].format_value(), "error")
        for name in _TILES
        if name in figures
    ]
    failed = [f"{format_count(len(result.failures), 'home')} failed: see {result.table_path}."]
    answer = [result.headline, *failed * bool(result.failures), *result.notes]
    title = "How close the population is"
    return Page(title, answer, sections * bool(figures), tiles=tiles, holds=REPORT_NOTICE)


def _build_figures(result: PopulationResult) -> list[Row]:
    if not result.fidelity:
        return []
    period, percents = result.real.period, np.arange(1, 100)
    hours = np.arange(period.slot_count) * period.step_s / HOUR_S
    dates = (np.datetime64(period.first_day) + np.arange(period.day_count)).astype(str)
    by_percentile = {"title": {"text": "Percentile of homes"}}

    def build_figure(title: str, x: Any, axis: Mapping[str, Any], get_watts: Any) -> Figure:
        loads = ("Real", result.real, BEFORE), ("Synthetic", result.synthetic, AFTER)
        lines = [
            {"name": name, "x": x, "y": get_watts(load), "mode": "lines", "line": {"color": colour}}
            for name, load, colour in loads
        ]
        layout = {"xaxis": axis, "yaxis": {"title": {"text": "W"}, "rangemode": "tozero"}}
        return Figure(lines, layout, title)

    figures = [
        build_figure("Mean day", hours, CLOCK_AXIS, lambda load: load.mean_day_w),
        build_figure("95th-percentile day", hours, CLOCK_AXIS, lambda load: load.high_day_w),
        build_figure(
            "Homes' mean load",
            percents,
            by_percentile,
            lambda load: np.percentile(load.levels_w, percents),
        ),
        build_figure(
            "Homes' peaks",
            percents,
            by_percentile,
            lambda load: np.percentile(load.group_peaks_w[1], percents),
        ),
        build_figure("Mean load on each day", dates, {"type": "date"}, lambda load: load.daily_w),
    ]
    return arrange_in_pairs(figures)
