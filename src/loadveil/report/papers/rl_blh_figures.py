"""The charts of the RL-BLH reproduction."""

from collections.abc import Mapping

import numpy as np

from loadveil.grid import Floats
from loadveil.papers.rl_blh.learning import Curve
from loadveil.papers.rl_blh.setting import (
    CAPACITY_KWH,
    STATED_DAYS,
    STATED_DOLLARS,
    STATED_INFORMATION,
    STATED_SAVING,
)
from loadveil.papers.rl_blh.sweeps import PLOTTED_KWH, SweepScores, TypicalDay
from loadveil.papers.seed_statistics import SeedStatistic
from loadveil.report.blocks import AFTER, BATTERY, BEFORE, CLOCK_AXIS, MUTED, Figure, Plot

HEURISTICS = {
    "both": "Both",
    "reuse": "Reuse alone",
    "synthetic": "Synthetic days alone",
    "neither": "Neither",
}
_MEASURES = {
    "saving_ratio": ("Saving ratio (SR)", ".0%"),
    "dollars": ("Saved a day", "$.2f"),
    "correlation": ("Correlation (CC)", ".2f"),
    "raw_information": ("Mutual information (MI), eq. 20", ".3f"),
    "information": ("MI less its bias", ".3f"),
}
_STATED = {
    "saving_ratio": STATED_SAVING,
    "dollars": STATED_DOLLARS,
    "raw_information": STATED_INFORMATION,
}
_PEAK_HOURS = {
    **{"type": "rect", "x0": 17, "x1": 24, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"},
    **{"fillcolor": "#f4f0e6", "line": {"width": 0}},
}


def _plot_line(name: str, values: Floats, colour: str, axis: str = "y") -> Plot:
    return {
        "name": name,
        "y": values.astype(np.float32),
        **{"x0": 0, "dx": 24 / len(values), "yaxis": axis, "mode": "lines"},
        "line": {"color": colour, "width": 1.3, "shape": "hv"},
    }


def plot_day(typical: TypicalDay) -> list[Figure]:
    """Figure 4: load, meter and battery in three strips, on one scale for both controllers."""
    flows_w = np.array([typical.load_w, *typical.meter_w.values()])
    range_kw = [min(np.nanmin(flows_w), 0) / 1000, 1.05 * np.nanmax(flows_w) / 1000]
    power = {"ticksuffix": " kW", "range": range_kw, "nticks": 4}
    layout = {
        "xaxis": CLOCK_AXIS | {"anchor": "y3"},
        "yaxis": power | {"domain": [0.66, 1]},
        "yaxis2": power | {"domain": [0.27, 0.61]},
        "yaxis3": {"domain": [0, 0.21], "ticksuffix": " kWh", "range": [0, PLOTTED_KWH]},
        "shapes": [_PEAK_HOURS],
    }
    return [
        Figure(
            [
                _plot_line("Load", typical.load_w / 1000, BEFORE),
                _plot_line("Meter", meter_w / 1000, AFTER, "y2"),
                _plot_line("Battery", typical.stored_kwh[name], BATTERY, "y3"),
            ],
            layout,
            name,
            height_px=420,
        )
        for name, meter_w in typical.meter_w.items()
    ]


def _plot_error_bars(name: str, points: Mapping[int, SeedStatistic]) -> Plot:
    estimates = [statistic.estimate for statistic in points.values()]
    return {
        "name": name,
        "x": list(points),
        "y": [item.value for item in estimates],
        "error_y": {"array": [item.high - item.value for item in estimates], "thickness": 1},
        "mode": "lines+markers",
    }


def plot_scores(
    lines: Mapping[str, Mapping[int, SweepScores]], axis: str, stated: bool = False
) -> list[Figure]:
    """One chart for each measure. ``stated`` marks the numbers that the paper gives, at 5 kWh."""
    ticks = list(next(iter(lines.values())))
    charts = []
    for measure, (title, spec) in _MEASURES.items():
        data = [
            _plot_error_bars(name, {x: getattr(item, measure) for x, item in points.items()})
            for name, points in lines.items()
        ]
        if stated and measure in _STATED:
            marker = {"symbol": "diamond-open", "size": 11, "color": "#1d242b"}
            point = {"x": [CAPACITY_KWH], "y": [_STATED[measure]], "mode": "markers"}
            data.append({"name": "Paper", "marker": marker, **point})
        layout = {
            "xaxis": {"title": {"text": axis}, "tickvals": ticks},
            "yaxis": {"tickformat": spec, "rangemode": "tozero", "nticks": 6},
        }
        charts.append(Figure(data, layout, title, height_px=250))
    return charts


def plot_errors(curves: Mapping[str, Curve]) -> list[Figure]:
    """Figures 6 and 7, with dotted lines on the days that the paper states."""
    days = [x for x in (STATED_DAYS["both"], STATED_DAYS["neither"]) if x <= curves["both"].day[-1]]
    marks = " and ".join(f"{day:,}" for day in days)
    stated = [
        {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
        | {"line": {"color": MUTED, "width": 1, "dash": "dot"}}
        for x in days
    ]
    layout = {
        "xaxis": {"type": "log", "dtick": 1, "title": {"text": "day"}},
        "yaxis": {"tickformat": "$.2f", "rangemode": "tozero"},
        "shapes": stated,
    }
    titles = {"absolute_error": "Error, by absolute values", "error": "Error, as printed"}
    return [
        Figure(
            [
                {"name": label, "x": curves[name].day, "y": getattr(curves[name], field).round(4)}
                | {"mode": "lines", "line": {"width": 1.4}}
                for name, label in HEURISTICS.items()
            ],
            layout,
            title,
            f"The mean over seeds. Dotted: the paper's {marks} days.",
        )
        for field, title in titles.items()
    ]
