"""The paper's setting: its tariff, its battery, and a home as a table of days."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from loadveil.battery.controller import Controller
from loadveil.battery.plant import Battery
from loadveil.battery.rl_blh import RlBlh
from loadveil.battery.run import Run
from loadveil.battery.simulator import simulate_battery
from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Floats, Grid
from loadveil.household import simulate_home
from loadveil.metrics.days import build_day_table, round_to_hour_divisor
from loadveil.settings import Settings
from loadveil.tariff import PRESETS
from loadveil.trace import Trace, Watts

TARIFF = PRESETS["srp-2016"]
DAILY_BILL = 1.65
CAPACITY_KWH = 5
STATED_SAVING = 0.15
STATED_DOLLARS = 0.25
STATED_INFORMATION = 0.015
STATED_DAYS = frozendict(both=10, reuse=10, neither=1500)
PAPER = RlBlh()
WARM_UP_DAYS = PAPER.reuse_days
"""Left out of every score."""
PULSE_S = 60 * PAPER.pulse_minutes
"""Long runs have one reading a pulse, since the learner acts on nothing finer."""
_BATCH_DAYS = 100


class Effort(Settings):
    """What is run, and how much of it."""

    seeds: int = Field(5, ge=2, le=100)
    """Runs behind each figure. The saving varies widely from one to the next."""
    days: int = Field(200, ge=30, le=3660)
    """The most whole days to take from the start of the file."""
    learning_days: int = Field(4500, ge=100, le=20_000)
    """Days to draw from the home's statistics for figures 6 and 7."""
    skip_validation: bool = False
    """Run every experiment on Algorithm 1 as published, without Loadveil's policy validation."""

    @property
    def learner(self) -> RlBlh:
        return RlBlh(skip_validation=self.skip_validation)


@dataclass(frozen=True, eq=False)
class DayMatrix:
    """The net flow by day (rows) and wall-clock time (columns), with NaN for a gap."""

    watts: Watts

    @classmethod
    def from_trace(cls, trace: Trace, max_days: int) -> DayMatrix:
        """The first days that are three quarters measured, at the paper's step or the file's."""
        if trace.step_s > HOUR_S:
            raise InputError("RL-BLH needs at least one reading an hour: give a finer file")
        trace.grid.require_zone("the paper's time-of-use tariff")
        table = build_day_table(trace, round_to_hour_divisor(max(trace.step_s, 60)))
        if not table.is_complete.any():
            raise InputError(
                "no day has readings for 18 hours or more: give at least one such day, "
                "or leave the file out to use the simulated home"
            )
        days = cls(table.watts[table.is_complete][:max_days])
        if not days.daily_bill > 0:
            raise InputError("the home imports nothing, so there is no bill to cut")
        return days

    def __len__(self) -> int:
        return len(self.watts)

    @property
    def step_s(self) -> int:
        return DAY_S // int(self.watts.shape[1])

    @property
    def trace(self) -> Trace:
        """The days end to end, on a clock that never changes."""
        grid, net_w = Grid(0, self.step_s, self.watts.size, "UTC"), self.watts.ravel()
        export_w = np.maximum(-net_w, 0) if np.any(net_w < 0) else None
        return Trace(grid, np.maximum(net_w, 0), export_w)

    @property
    def daily_bill(self) -> float:
        trace = self.trace
        return TARIFF.bill(trace) / trace.measured_days

    def resample(self, step_s: int) -> DayMatrix:
        return DayMatrix(self.trace.resample(step_s).net_w.reshape(len(self), -1))

    def sample_readings(
        self, count: int, rng: np.random.Generator, step_s: int | None = None
    ) -> DayMatrix:
        """Days from the home's statistics: each reading is that time's on a random day."""
        ordered = np.sort(self.watts, axis=0)  # gaps sort last
        measured = np.count_nonzero(~np.isnan(ordered), axis=0)
        batches = []
        for first in range(0, count, _BATCH_DAYS):
            ranks = rng.random((min(_BATCH_DAYS, count - first), len(measured))) * measured
            batch = DayMatrix(np.take_along_axis(ordered, ranks.astype(np.intp), axis=0))
            batches.append(batch.resample(step_s or self.step_s).watts)
        return DayMatrix(np.concatenate(batches))

    def sample_days(self, count: int, rng: np.random.Generator) -> DayMatrix:
        """Whole days, drawn with replacement."""
        return DayMatrix(self.watts[rng.integers(len(self), size=count)])


def simulate_paper_home(days: int, seed: int) -> Trace:
    """The simulated home, scaled to the paper's daily bill and cut at its peak."""
    daily_kwh = 12.0
    for _ in range(2):  # the cut at the peak makes the bill only nearly proportional
        home = simulate_home(days + 1, seed=seed, daily_kwh=daily_kwh, peak_kw=PAPER.peak_kw)
        daily_kwh *= DAILY_BILL / DayMatrix.from_trace(home, days).daily_bill
    return home


def build_ideal_battery(capacity_kwh: float = CAPACITY_KWH) -> Battery:
    """Return the paper's battery, which is lossless and has ample power."""
    return Battery(
        capacity_kwh=capacity_kwh, power_kw=20, efficiency=1, wear_per_kwh=0, grid_limit_kw=20
    )


def simulate_ideal_battery(
    home: Trace, controller: Controller, seed: int, capacity_kwh: float = CAPACITY_KWH
) -> Run:
    return simulate_battery(home, build_ideal_battery(capacity_kwh), TARIFF, controller, seed)


def compute_daily_savings(home: Trace, meter: Trace) -> Floats:
    """Return eq. 3 in dollars for each day of a ``DayMatrix.trace``."""
    dollars = (TARIFF.compute_cost_w(home) - TARIFF.compute_cost_w(meter)) * home.grid.kwh_per_w
    savings: Floats = np.nansum(dollars.reshape(-1, DAY_S // home.step_s), axis=1)
    return savings


def slice_days(trace: Trace, first_day: int, end_day: int | None = None) -> Trace:
    """Part of a ``DayMatrix.trace``, by days counted from 0."""
    per_day = DAY_S // trace.step_s
    return trace[first_day * per_day : None if end_day is None else end_day * per_day]
