"""A zoomable time-series plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, regrid
from loadveil.report.blocks import AFTER, Figure, Plot
from loadveil.trace import Trace

_MAX_POINTS = 1_300_000  # two weeks of seconds, or two and a half years of minutes
_GAP_CODE = 65535
_STEPS_S = (2, 5, 10, 15, 30, 60, 120, 300, 900, 1800, HOUR_S)


@dataclass(frozen=True)
class Panel:
    """One subplot of a zoomable trace. Panels of one ``unit`` share their scale."""

    label: str
    grid: Grid
    values: Floats
    colour: str = AFTER
    unit: str = "kW"

    @classmethod
    def from_trace(cls, label: str, trace: Trace, colour: str = AFTER) -> Panel:
        return cls(label, trace.grid, trace.net_w / 1000, colour)


def plot_time_series(
    panels: Sequence[Panel], open_at_s: int | None = None, caption: str = ""
) -> Figure:
    """Plot ``panels`` on one time axis, opening on the day from wall-clock ``open_at_s``."""
    grid = panels[0].grid
    step_s = min(panel.grid.step_s for panel in panels)
    step_s = _choose_step_s((grid.end_s - grid.start_s) / _MAX_POINTS, step_s)
    grid = grid if step_s == grid.step_s else grid.with_step(step_s)
    zero_s = grid.local_s - step_s * np.arange(grid.count)
    changes = np.flatnonzero(np.diff(zero_s, prepend=zero_s[0] - 1))
    open_at_s = int(grid.local_s[0]) if open_at_s is None else open_at_s
    series = {
        "lines": [_quantise_values(regrid(panel.values, panel.grid, grid)) for panel in panels],
        "step_ms": 1000 * step_s,
        "clocks": [[row, 1000 * zero_s[row]] for row in changes],
        "view_ms": [1000 * open_at_s, 1000 * (open_at_s + DAY_S)],
    }
    data = [
        {
            "mode": "lines",
            "yaxis": f"y{number}",
            "fillcolor": f"{panel.colour}30",
            "line": {"color": panel.colour, "width": 1.2, "shape": "hv"},
            "meta": panel.unit,
        }
        for number, panel in enumerate(panels, 1)
    ]
    height_px = 70 + 150 * len(panels)
    return Figure(data, _build_layout(panels), caption=caption, height_px=height_px, series=series)


def _choose_step_s(needed_s: float, step_s: int) -> int:
    if step_s >= needed_s:
        return step_s
    return next((item for item in _STEPS_S if item >= needed_s), math.ceil(needed_s))


def _quantise_values(values: Floats) -> Plot:
    """Encode ``values`` as uint16 codes, with ``_GAP_CODE`` for NaN."""
    gaps = np.isnan(values)
    low = float(np.min(values, where=~gaps, initial=0))
    unit = (float(np.max(values, where=~gaps, initial=0)) - low) / (_GAP_CODE - 1) or 1.0
    codes = np.where(gaps, _GAP_CODE, np.rint((values - low) / unit)).astype(np.uint16)
    return {"codes": codes, "low": low, "unit": unit}


def _build_layout(panels: Sequence[Panel]) -> Plot:
    layout: dict[str, Any] = {
        "xaxis": {
            "type": "date",
            "fixedrange": False,
            "ticks": "outside",
            "tickcolor": "#d5d1c8",
            "anchor": f"y{len(panels)}",
        },
        "showlegend": False,
        "hovermode": "x",
        "hoverdistance": -1,
        "annotations": [],
    }
    height = 1 / len(panels)
    for index, panel in enumerate(panels):
        top = 1 - height * (index + 0.2)
        axis: dict[str, Any] = {
            "domain": [max(top - 0.76 * height, 0), top],
            "ticksuffix": f" {panel.unit}",
        }
        axis |= {"rangemode": "tozero", "nticks": 4}
        if (first := [item.unit for item in panels].index(panel.unit)) < index:
            axis["matches"] = f"y{first + 1 if first else ''}"
        layout[f"yaxis{index + 1 if index else ''}"] = axis
        position = {"x": 0, "y": top, "xref": "paper", "yref": "paper", "yanchor": "bottom"}
        font = {"size": 13, "weight": 600, "color": panel.colour}
        label = {"text": panel.label, "font": font, "showarrow": False, "xanchor": "left"}
        layout["annotations"].append(label | position)
    return layout
