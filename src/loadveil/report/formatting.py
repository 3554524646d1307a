"""Format shares, money, times and dates for the report and the terminal."""

import math
from datetime import date

from loadveil.grid import Grid
from loadveil.tariff import Tariff
from loadveil.trace import Trace


def format_percent(share: float) -> str:
    """Clamp a negative ``share`` to 0%: it arises by chance where nothing was recovered."""
    return "n/a" if math.isnan(share) else f"{max(share, 0):.0%}"


def format_money(amount: float, tariff: Tariff, decimals: int = 2) -> str:
    sign = "-" if round(amount, decimals) < 0 else ""
    return f"{sign}{tariff.currency}{abs(amount):,.{decimals}f}"


def format_clock(hour: float | None) -> str:
    """Round ``hour`` to the quarter-hour, which is the estimate's precision."""
    if hour is None:
        return "unclear"
    hours, quarters = divmod(round(4 * hour), 4)
    return f"{hours % 24}:{15 * quarters:02}"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_duration(seconds: float) -> str:
    for size, unit, minimum in ((86400, "day", 2), (3600, "hour", 2), (60, "minute", 1)):
        if seconds >= minimum * size or seconds == size:
            return format_count(round(seconds / size), unit)
    return format_count(round(seconds), "second")


def format_dates(first: date, last: date) -> str:
    end = f"{last.day} {last:%b %Y}"
    if first == last:
        return end
    return f"{first.day} {first:%b}{'' if first.year == last.year else f' {first.year}'} to {end}"


def format_energy(trace: Trace) -> str:
    exported = f" and exported {trace.export_kwh:,.1f} kWh" if trace.export_kwh else ""
    return f"imported {trace.import_kwh:,.1f} kWh{exported}"


def format_span(grid: Grid) -> str:
    dates = format_dates(grid.start.date(), grid.to_datetime(grid.end_s - 1).date())
    return f"{dates} ({format_duration(grid.end_s - grid.start_s)})"


def format_extent(grid: Grid) -> str:
    every = format_duration(grid.step_s).removeprefix("1 ")
    zone = f"times in {grid.zone}" if grid.zone else "times in UTC, as the file gives no zone"
    return f"{format_span(grid)}, a reading every {every}, {zone}"
