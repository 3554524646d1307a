"""The part of an audit's page that shows what the bare meter gives away."""

from datetime import UTC, datetime

import numpy as np

from loadveil.attacks.events import FINE_STEP_S, KINDS
from loadveil.evaluation.observer import Observation
from loadveil.report import formatting
from loadveil.report.auditing import summary as audit_summary
from loadveil.report.blocks import (
    CLOCK_AXIS,
    PALETTE,
    Block,
    Details,
    Figure,
    Note,
    Row,
    Table,
    Tile,
)
from loadveil.report.formatting import format_clock, format_count

_MAX_PERIODS = 6
_LISTED_EVENTS = 30


def build_tiles(observation: Observation) -> list[Tile]:
    tiles = []
    if observation.clearest_routine:
        days, routine = observation.clearest_routine
        for label, hour in (("Gets up", routine.waking_hour), ("Goes to bed", routine.bed_hour)):
            tiles.append(Tile(label, format_clock(hour), f"usually, on {days}"))
    if not observation.needs:
        measured = format_count(int(observation.hours.is_complete.sum()), "day")
        tiles.append(
            Tile("Likely days away", str(observation.away.sum()), f"of {measured} measured")
        )
    return [
        *tiles,
        Tile("Large appliance uses", f"{observation.event_count:,}", "each with its time"),
    ]


def build_routine_blocks(observation: Observation) -> list[Block]:
    if observation.needs:
        return [Note(f"Finding the routine and the days away needs {observation.needs}.")]
    blocks: list[Block] = [
        f"{audit_summary.describe_usual_times(observation)} "
        f"{audit_summary.describe_days_away(observation)}"
    ]
    columns: list[Block] = [_plot_usual_day(observation)] if observation.routines else []
    periods = sorted(observation.away_periods, key=lambda period: period[0] - period[1])
    rows = [
        [formatting.format_dates(first, last), str((last - first).days + 1)]
        for first, last in periods
    ]
    headers = ["Likely away", "Days"]
    if rows:
        caption = (
            "Days without the usual activity, timers aside. A very quiet day can look the same."
        )
        columns.append(Table(headers, rows[:_MAX_PERIODS], caption))
    blocks.append(Row(columns))
    if other_rows := rows[_MAX_PERIODS:]:
        blocks.append(
            Details(format_count(len(other_rows), "more absence"), [Table(headers, other_rows)])
        )
    return blocks


def _plot_usual_day(observation: Observation) -> Figure:
    lines = []
    for days, routine in observation.routines.items():
        slots = len(routine.profile_w)
        name = (
            f"{days.title()}: up {format_clock(routine.waking_hour)}, bed "
            f"{format_clock(routine.bed_hour)}"
        )
        lines.append(
            {
                "x": (np.arange(slots) + 0.5) * 24 / slots,
                "y": routine.profile_w.round(),
                "name": name,
                "mode": "lines",
                "hovertemplate": "%{y} W<extra></extra>",
            }
        )
    layout = {"xaxis": CLOCK_AXIS, "yaxis": {"ticksuffix": " W", "rangemode": "tozero"}}
    caption = "Typical use on days at home. An appliance on a timer can shift these times."
    return Figure(lines, layout | {"showlegend": True}, "A usual day", caption, 280)


def build_event_blocks(observation: Observation, step_s: int) -> list[Block]:
    blocks: list[Block] = [audit_summary.describe_events(observation)]
    if not observation.event_kinds:
        return blocks
    bars = [
        {
            "type": "bar",
            "x": np.arange(24) + 0.5,
            "y": np.bincount(kind.events.hour, minlength=24),
            "name": kind.name.capitalize(),
            "marker": {"color": PALETTE[list(KINDS).index(kind.name)]},
            "hovertemplate": "%{y} uses<extra></extra>",
        }
        for kind in observation.event_kinds
    ]
    layout = {"barmode": "stack", "xaxis": CLOCK_AXIS, "showlegend": True}
    layout["legend"] = {"traceorder": "normal"}
    rows = [
        [
            f"{kind.name.capitalize()}: {KINDS[kind.name]}",
            f"{len(kind.events):,}",
            *_format_size(kind.power_w, kind.minutes),
        ]
        for kind in observation.event_kinds
    ]
    caption = "Causes are guesses from power and length, which are medians."
    if step_s > FINE_STEP_S:
        caption += " Readings this far apart blur appliances together, and miss brief ones."
    table = Table(["Kind, and likely cause", "Uses", "Power", "Length"], rows, caption)
    figure = Figure(bars, layout, "When they start", "Uses in each hour of the day.", 260)
    return [*blocks, Row([figure, table]), _build_latest_events(observation)]


def _build_latest_events(observation: Observation) -> Details:
    latest = sorted(
        (start_s, kind.name, power_w, minutes)
        for kind in observation.event_kinds
        for start_s, power_w, minutes in zip(
            kind.events.start_local_s[-_LISTED_EVENTS:].tolist(),
            kind.events.power_w[-_LISTED_EVENTS:],
            kind.events.minutes[-_LISTED_EVENTS:],
            strict=True,
        )
    )[-_LISTED_EVENTS:]
    rows = [
        [
            f"{datetime.fromtimestamp(start_s, UTC):%a %d %b, %H:%M}",
            name,
            *_format_size(power_w, minutes),
        ]
        for start_s, name, power_w, minutes in latest
    ]
    table = Table(["Start", "Kind", "Power", "Length"], rows, text_columns=2)
    return Details(
        f"The last {format_count(len(rows), 'use')}, as an observer would list them", [table]
    )


def _format_size(power_w: float, minutes: float) -> list[str]:
    return [f"{power_w / 1000:.1f} kW", f"{max(minutes, 1):.0f} min"]
