"""A simulated home whose appliances run just often enough to use the target energy.

Scaling a ready-made trace would give a large home an 8 kW kettle, and a step at each band's edge.
Here appliances keep their ratings: a small cell gets fewer cycles, and a large one gets heating.
"""

import math

import numpy as np

from loadveil.grid import DAY_S, HOUR_S, Floats, Grid, Ints
from loadveil.household.climate import sample_drift
from loadveil.household.devices import METERED, UNMETERED
from loadveil.household.home import sample_supply_ripple
from loadveil.household.load_segments import (
    LoadSegments,
    join_segments,
    make_segments,
    split_segments,
)
from loadveil.household.loads import ALWAYS_ON, sample_loads
from loadveil.household.routine import Household, sample_schedule
from loadveil.releases.decoy.layout import CellLayout, compute_profile_band
from loadveil.releases.decoy.packing import CycleEnergy
from loadveil.releases.decoy.targets import RAMP_S, CellRuns, EnergyTargets
from loadveil.trace import Watts

_PAUSE_S = 420  # the longest that a thermostat rests within one cycle
_HEATER_W = 2000
_MAX_HEATERS = 4


class SurrogateLoad:
    """``usual_w`` is the shape of an average day, which the generated load is scaled from."""

    def __init__(self, layout: CellLayout, mean_w: float, rng: np.random.Generator) -> None:
        self._grid, self._seed = layout.grid, int(rng.integers(2**62))
        grid = layout.grid
        home = Household(
            people=min(max(3.5 * (mean_w / 400) ** 1.3, 1.5), 6),
            days_out=int(rng.choice([0, 1, 2, 3, 4, 5], p=[0.25, 0.15, 0.15, 0.15, 0.15, 0.15])),
            trips_per_year=0,
            variant=int(rng.integers(1, 2**62)),
        )
        loads = sample_loads(sample_schedule(grid, home, rng), home, rng)
        self._periods = CellRuns(
            layout.period, int(layout.period.max()) + 1, RAMP_S["mains"] / grid.step_s
        )
        self._may_be_away = layout.keep == "daily"
        self._ripple = sample_supply_ripple(grid, rng)
        self._background_w = join_segments([loads.pop(name) for name in ALWAYS_ON]).sample_w(grid)
        self._segments, self._cycle = _number_cycles(loads)
        # What a large home uses beyond its residents' needs is spread round the clock.
        steady_w = 25 * home.people + 0.6 * max(mean_w - 600, 0)
        hours = CellRuns(compute_profile_band(grid), 48)
        self._active_w = (
            hours.interpolate_cells(hours.average_by_cell(self._segments.sample_w(grid))) + steady_w
        )
        self.usual_w = self._active_w + self._background_w.mean() / 2

    def generate_load_w(self, targets: EnergyTargets) -> Watts:
        # The same draws at each call, so that nearby targets give nearby readings.
        grid, rng = self._grid, np.random.default_rng(self._seed)
        cycles = int(self._cycle.max(initial=-1)) + 1
        uniforms = rng.random(cycles)
        background_w = self._generate_background_w(targets)
        remaining = targets.add_energy(-targets.runs.sum_by_cell(background_w))
        periods = self._periods
        season = periods.interpolate_cells(
            periods.average_by_cell(remaining.runs.expand_cells(remaining.mean_w))
        )
        demand_w = remaining.scale_smoothly(self._active_w * (season + 1), rounds=4) + 1e-6
        heaters, level_w = _sample_heaters(grid, float(demand_w.max()), rng)
        segments = join_segments([self._segments, heaters])
        cycle = np.append(self._cycle, cycles + np.arange(len(level_w)))
        row = np.empty(cycles + len(level_w), dtype=np.int64)
        row[cycle] = np.clip((segments.start_s - grid.start_s) // grid.step_s, 0, grid.count - 1)
        # A cycle runs when the demand at its time exceeds its own random threshold.
        threshold_w = self._active_w[row] * np.append(uniforms, np.ones(len(level_w)))
        threshold_w[cycles:] += level_w
        cycle_energy = CycleEnergy.from_segments(segments, cycle, grid, targets.runs)
        taken = cycle_energy.pack(threshold_w / demand_w[row], np.nan_to_num(remaining.sums_w))
        return (background_w + segments.select(taken[cycle]).sample_w(grid)) * self._ripple

    def _generate_background_w(self, targets: EnergyTargets) -> Watts:
        """What is always on: a share of the usual load, or less to fit a period's lowest cell.

        A cell of waking hours leaves room for people, unless it is one day's, when they may be out.
        """
        runs, periods = targets.runs, self._periods
        quiet = (
            1.0
            if self._may_be_away
            else self._active_w.min() / runs.average_by_cell(self._active_w)
        )
        max_w = runs.expand_cells(0.88 * quiet**0.35 * targets.mean_w)
        usual_w = 0.4 * np.nanmedian(periods.average_by_cell(runs.expand_cells(targets.mean_w)))
        level_w = np.full(periods.count, np.nan)
        level_w[periods.owner] = np.fmin(np.fmin.reduceat(max_w, periods.edges[:-1]), usual_w)
        return self._background_w * periods.interpolate_cells(level_w / self._background_w.mean())


def _sample_heaters(
    grid: Grid, max_w: float, rng: np.random.Generator
) -> tuple[LoadSegments, Floats]:
    """Return bursts of heating or cooling, and the extra demand at which each starts.

    The levels wander with the weather, so bursts come in sessions, and more on some days.
    """
    count = min(math.ceil(1.5 * max_w / _HEATER_W), _MAX_HEATERS)
    rating_w = max(1.5 * max_w / count, _HEATER_W * min(max_w / 500, 1))
    always = make_segments(
        np.array([grid.start_s - 900.0]), np.array([grid.end_s + 900.0]), rating_w
    )
    bursts, levels_w = [], []
    for number in range(count):
        slots = split_segments(always, rng.uniform(700, 1500), rng)
        noise = sum(
            sample_drift(slots.start_s, span_s, rng) for span_s in (2 * HOUR_S, 1.5 * DAY_S)
        )
        noise = noise + rng.normal(0, 0.8, len(slots.watts))
        levels_w.append(rating_w * (number + 1 / (1 + np.exp(-noise))))
        power = rng.uniform(0.9, 1.2) * rng.lognormal(0, 0.02, len(slots.watts))
        bursts.append(slots._replace(watts=rating_w * power))
    return join_segments(bursts), np.concatenate(levels_w)


def _number_cycles(loads: dict[str, LoadSegments]) -> tuple[LoadSegments, Ints]:
    """Return all segments, and the cycle of each. A lamp's segment is its own cycle."""
    ordered, opens = [], []
    for name, segments in loads.items():
        order = np.argsort(segments.start_s)
        start_s, end_s, _ = segments = LoadSegments(*(field[order] for field in segments))
        pause_s = _PAUSE_S if name in METERED or name in UNMETERED else -np.inf
        ordered.append(segments)
        opens.append(start_s - np.append(-np.inf, end_s)[:-1] > pause_s)
    return join_segments(ordered), np.cumsum(np.concatenate(opens)) - 1
