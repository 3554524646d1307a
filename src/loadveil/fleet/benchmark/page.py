"""The page for a benchmark: the frontier of saving against leak, and the tables."""

from collections.abc import Sequence

from loadveil.fleet.benchmark.result import BenchmarkResult
from loadveil.fleet.benchmark.scoreboard import Scoreboard
from loadveil.fleet.benchmark.tables import (
    build_difference_table,
    build_score_table,
    describe_protocol,
    list_caveats,
)
from loadveil.fleet.execution.journal import REPORT_NOTICE
from loadveil.fleet.page import build_failure_table
from loadveil.fleet.results import FleetMetric
from loadveil.metrics.intervals import Estimate
from loadveil.report.blocks import (
    MUTED,
    PALETTE,
    Block,
    Details,
    Figure,
    Note,
    Page,
    Plot,
    Section,
    build_page,
)

_SYMBOLS = ("circle", "diamond", "square")


@build_page.register
def build_benchmark_page(result: BenchmarkResult) -> Page:
    answer = [result.headline, *map(describe_frontier, result.scoreboards)]
    sections = [Section(x.title, _build_scenario_blocks(result, x)) for x in result.scoreboards]
    if result.failures:
        failures = build_failure_table(result.failures, "trials.csv")
        sections.insert(0, Section("Homes that failed", failures))
    files = (
        "Beside this page, trials.csv has every run, summary.csv the statistics over homes, "
        "differences.csv every paired difference, table.tex these tables, and manifest.json the "
        "versions, settings and checksums."
    )
    sections.append(Section("Method", [describe_protocol(result.job), files]))
    return Page("Saving against leak", answer, sections, holds=REPORT_NOTICE)


def describe_frontier(board: Scoreboard) -> str:
    if not board.frontier:
        return f"With {board.title}, no controller is ranked."
    methods = "; ".join(board.frontier)
    return f"With {board.title}, the frontier from least leak to most saving is: {methods}."


def _build_scenario_blocks(result: BenchmarkResult, board: Scoreboard) -> list[Block]:
    figures = [
        figure for leak in board.leak_metrics if (figure := _build_frontier_figure(board, leak))
    ]
    blocks: list[Block] = [*figures[:1], build_score_table(result, board)]
    blocks += map(Note, list_caveats(board, len(result.homes)))
    if differences := build_difference_table(board):
        blocks.append(differences)
    if figures[1:]:
        blocks.append(Details("The frontier against the other attacks", figures[1:]))
    return blocks


def _build_frontier_figure(board: Scoreboard, leak: FleetMetric) -> Figure | None:
    if not (ranks := board.compute_ranks(leak)):
        return None
    saving = board.saving_metric
    points = {
        method: [board.distributions[method, metric.column].median for metric in (leak, saving)]
        for method in ranks
    }
    frontier = [points[method] for method, rank in ranks.items() if rank == 1]
    line = {
        "name": "Frontier",
        "x": [x.value for x, _ in frontier],
        "y": [y.value for _, y in frontier],
        "mode": "lines",
        "line": {"color": MUTED, "width": 1.5, "dash": "dot"},
        "hoverinfo": "skip",
    }
    markers = [
        _build_marker(method, index, points[method], (leak, saving))
        for index, method in enumerate(board.trials)
        if method in points
    ]
    layout = {
        "xaxis": {"title": {"text": leak.meaning}, "rangemode": "tozero"},
        "yaxis": {"title": {"text": saving.meaning}, "tickformat": "~%" * ("%" in saving.spec)},
        "showlegend": True,
    }
    caption = (
        "Medians over homes, with 95% intervals from resampling homes. Higher and further left is "
        "better. The dotted line joins the frontier."
    )
    return Figure([line, *markers], layout, f"Saving against {leak.label.lower()}", caption, 440)


def _build_marker(
    method: str, index: int, point: Sequence[Estimate], metrics: Sequence[FleetMetric]
) -> Plot:
    cycle, colour_index = divmod(index, len(PALETTE))
    colour, symbol = PALETTE[colour_index], _SYMBOLS[cycle % len(_SYMBOLS)]
    x, y = point
    x_bar, y_bar = (
        {"array": [e.high - e.value], "arrayminus": [e.value - e.low], "symmetric": False}
        | {"color": colour, "thickness": 1, "width": 3}
        for e in point
    )
    scores = (f"{m.label}: {e:{m.spec}}" for m, e in zip(metrics, point, strict=True))
    return {
        "name": method,
        "x": [x.value],
        "y": [y.value],
        "error_x": x_bar,
        "error_y": y_bar,
        "customdata": [[method, *scores]],
        "mode": "markers",
        "cliponaxis": False,
        "marker": {"color": colour, "size": 11, "symbol": symbol},
        "hovertemplate": "%{customdata[0]}<br>%{customdata[1]}<br>%{customdata[2]}<extra></extra>",
    }
