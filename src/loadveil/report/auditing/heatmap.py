"""A heatmap of a trace, with one row for each day."""

from typing import Any

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Mask
from loadveil.metrics.days import DayTable
from loadveil.report.blocks import CLOCK_AXIS, MUTED, Figure, Plot
from loadveil.trace import Trace

_MAX_CELLS = 50_000
_COLOUR_FLOOR_W = 150.0
_IMPORT_COLOURS = ("#10143a", "#4a1c78", "#a52c6c", "#e8603c", "#fca636", "#f7f054")
_TICKS_W = (300.0, 1000.0, 3000.0, 10_000.0, 30_000.0)
_MIN_TICK_GAP = 0.16  # of the colour key's length
_EXPORT_COLOUR = "#6fe0d0"
_GAP_BACKGROUND = {
    **{"type": "rect", "x0": 0, "x1": 24, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"},
    **{"fillcolor": "#d9dbde", "line": {"width": 0}},
}


def build_heatmaps(traces: dict[str, Trace], away: Mask | None = None) -> list[Figure]:
    """One row a day for each titled trace, on the first one's days and one colour scale.

    ``away`` marks days of the first trace.
    """
    first = next(iter(traces.values()))
    finest_s = max(first.grid.days * DAY_S / _MAX_CELLS, *(t.step_s for t in traces.values()))
    slot_s = next((item for item in (900, 1800) if item >= finest_s), HOUR_S)
    slots = first.grid.with_step(slot_s)
    tables = [DayTable.from_trace(trace, slots) for trace in traces.values()]
    measured_w = np.concatenate([table.watts[~np.isnan(table.watts)] for table in tables])
    low_w, high_w = np.quantile(np.append(measured_w, 0), [0.005, 0.995])
    scale = _build_colour_scale(min(low_w, 0), max(high_w, 500))
    height_px = int(np.clip(120 + 8 * len(tables[0].watts), 220, 480))
    figures: list[Figure] = []
    for title, table in zip(traces, tables, strict=True):
        marks = [] if away is None or figures else [_build_away_marks(table, away)]
        layout = {
            "xaxis": CLOCK_AXIS | {"showgrid": False, "zeroline": False, "range": [0, 24.9]},
            "yaxis": _build_date_axis(table),
            "showlegend": False,
            "shapes": [_GAP_BACKGROUND],
        }
        figures.append(
            Figure(
                [_build_heatmap_trace(table) | scale, *marks], layout, title, height_px=height_px
            )
        )
    return figures


def _scale_colour(watts: Floats) -> Floats:
    return np.asarray(np.sign(watts) * np.log1p(np.abs(watts) / _COLOUR_FLOOR_W))


def _build_heatmap_trace(table: DayTable) -> dict[str, Any]:
    hours = table.slot_s / HOUR_S
    return {
        "type": "heatmap",
        "z": _scale_colour(table.watts).astype(np.float32),
        "customdata": (table.watts / 1000).astype(np.float32),
        **{"x0": hours / 2, "dx": hours, "y0": _format_date(table.first_day), "dy": 1000 * DAY_S},
        "hoverongaps": False,
        "hovertemplate": "%{y|%a %-d %b %Y}<br>%{customdata:.2f} kW<extra></extra>",
    }


def _build_colour_scale(low_w: float, high_w: float) -> dict[str, Any]:
    low, high = _scale_colour(np.array([low_w, high_w]))
    zero = -low / (high - low)
    stops = np.linspace(zero, 1, len(_IMPORT_COLOURS)).tolist()
    colours = [[stop, colour] for stop, colour in zip(stops, _IMPORT_COLOURS, strict=True)]
    ticks_w = _select_ticks_w(low, high)
    bar = {"orientation": "h", "y": 0, "yref": "container", "yanchor": "bottom", "thickness": 8}
    bar |= {"outlinewidth": 0, "tickangle": 0, "tickvals": _scale_colour(ticks_w), "len": 0.9}
    bar["ticktext"] = [f"{tick / 1000:g}{' kW' if tick == ticks_w[-1] else ''}" for tick in ticks_w]
    return {
        "zmin": low,
        "zmax": high,
        "colorscale": [[0, _EXPORT_COLOUR], *colours] if zero else colours,
        "colorbar": bar,
    }


def _select_ticks_w(low: float, high: float) -> Floats:
    """Return 0 and the round powers around it that are far enough apart to read on a phone."""
    ticks_w = [0.0]
    for sign in (-1, 1):
        last = 0.0
        for tick_w in _TICKS_W:
            position = sign * float(_scale_colour(np.array(tick_w)))
            if low <= position <= high and abs(position - last) >= _MIN_TICK_GAP * (high - low):
                ticks_w.append(sign * tick_w)
                last = position
    return np.sort(ticks_w)


def _format_date(day: int) -> str:
    return str(np.datetime64(day, "D"))


def _build_date_axis(table: DayTable) -> Plot:
    days = len(table.watts)
    edges = [f"{_format_date(table.first_day + offset - 1)} 12:00" for offset in (days, 0)]
    axis = {"type": "date", "range": edges, "showgrid": False}
    axis["tickformat"] = "%-d %b" if days < 180 else "%b %Y"
    return axis | ({"dtick": 1000 * DAY_S} if days < 8 else {})


def _build_away_marks(table: DayTable, away: Mask) -> Plot:
    return {
        "x": [24.5] * int(away.sum()),
        "y": [_format_date(int(day)) for day in table.day[away]],
        "mode": "markers",
        "marker": {"symbol": "triangle-left", "size": 8, "color": MUTED},
        "hovertemplate": "%{y|%a %-d %b %Y}: likely away<extra></extra>",
    }
