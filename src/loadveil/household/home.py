"""A simulated home's meter readings, with the truth that an attack is scored against."""

import math
from datetime import date, datetime, time
from typing import Any

import numpy as np

from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, load_time_zone
from loadveil.household.climate import sample_drift
from loadveil.household.load_segments import join_segments
from loadveil.household.loads import MAINS_ONLY, sample_loads
from loadveil.household.routine import Household, sample_schedule
from loadveil.trace import Trace

MAX_READINGS = 40_000_000
_MAX_DAYS = 20 * 366


def simulate_home(
    days: float = 35,
    step_s: int = 60,
    *,
    seed: int | None = None,
    zone: str | None = "Europe/London",
    start: date = date(2025, 4, 7),
    household: Household | None = None,
    **traits: Any,
) -> Trace:
    """``days`` times 24 hours of a home with ten metered appliances, from midnight on ``start``.

    ``traits`` are fields of ``Household``, such as ``solar_kw=4``. The mains also holds loads
    that have no column. One seed gives the same events at every step.
    """
    if not 1 <= step_s <= HOUR_S:
        raise InputError("the simulated home's step must be from 1 second to 1 hour")
    if not 0 < days <= min(_MAX_DAYS, MAX_READINGS * step_s / DAY_S):
        raise InputError(
            f"cannot simulate {days:g} days at {step_s} s: give more than 0 days, "
            f"and at most 20 years and {MAX_READINGS:,} readings"
        )
    home = Household(**(dict(household or {}) | traits))
    start_s = int(datetime.combine(start, time(), load_time_zone(zone)).timestamp())
    grid = Grid(start_s, step_s, math.ceil(round(days * DAY_S / step_s, 6)), zone)
    events, sky, noise = np.random.default_rng(seed).spawn(3)
    schedule = sample_schedule(grid, home, events)
    supply = sample_supply_ripple(grid, noise)
    loads = sample_loads(schedule, home, events)
    total_w = join_segments([loads.pop(name) for name in MAINS_ONLY]).sample_w(grid)
    loads_w = {name: segments.sample_w(grid) for name, segments in loads.items()}
    for watts in loads_w.values():
        total_w += watts
    if home.daily_kwh is not None:
        supply *= home.daily_kwh * grid.days / grid.sum_kwh(total_w * supply)
    if home.peak_kw is not None:
        supply = np.minimum(supply, 1000 * home.peak_kw / total_w)
    for watts in (total_w, *loads_w.values()):
        watts *= supply
    if home.peak_kw is not None:
        total_w = np.minimum(total_w, 1000 * home.peak_kw)
    occupied = 1 - schedule.out.sample_w(grid)
    if not home.solar_kw:
        return Trace(grid, total_w, occupied=occupied, appliances=loads_w)
    solar_w = schedule.climate.simulate_solar_w(grid, 1000 * home.solar_kw, sky)
    import_w, export_w = np.maximum(total_w - solar_w, 0), np.maximum(solar_w - total_w, 0)
    return Trace(grid, import_w, export_w, solar_w, occupied, loads_w)


def sample_supply_ripple(grid: Grid, rng: np.random.Generator) -> Floats:
    """The factor by which the wandering supply voltage changes every load."""
    slow = sample_drift(grid.epoch_s.astype(np.float64), max(600, grid.step_s), rng)
    return 1 + 0.008 * slow + rng.normal(0, 0.004 / math.sqrt(grid.step_s), grid.count)
