"""Figures 4, 5, 8 and 9: privacy and saving by battery size and pulse width."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.battery.baselines.best_effort import BestEffort
from loadveil.battery.controller import Controller
from loadveil.battery.rl_blh import RlBlh
from loadveil.billing import compare_shared_bills
from loadveil.grid import DAY_S, Floats
from loadveil.metrics import dependence
from loadveil.metrics.savings import saving_ratio
from loadveil.papers.rl_blh.setting import (
    CAPACITY_KWH,
    PAPER,
    TARIFF,
    WARM_UP_DAYS,
    DayMatrix,
    compute_daily_savings,
    simulate_ideal_battery,
    slice_days,
)
from loadveil.papers.seed_statistics import SeedStatistic
from loadveil.progress import track_progress
from loadveil.trace import Trace, Watts

MIN_DAYS = WARM_UP_DAYS + dependence.MIN_DAYS
COMPARED_MINUTES = 10
"""The pulse width in figures 4 and 5."""
PLOTTED_KWH = 3
_COMPARED_KWH = (3, 4, 5)
_PULSES_MINUTES = (5, 10, 15, 20)
_CAPACITIES_KWH = (3, 4, 5, 6, 7)


@dataclass(frozen=True)
class SweepScores:
    """Equations 20 to 22, and eq. 3 in ``dollars`` a day.

    ``raw_information`` is eq. 20 as printed, and ``information`` subtracts that of shuffled days.
    """

    saving_ratio: SeedStatistic
    bill_saving: SeedStatistic
    dollars: SeedStatistic
    correlation: SeedStatistic
    information: SeedStatistic
    raw_information: SeedStatistic

    def summary(self) -> dict[str, Any]:
        return {name: statistic.summary() for name, statistic in vars(self).items()}


@dataclass(frozen=True)
class Sweeps:
    """Scores by kWh, or by minutes in ``by_pulse``.

    ``compared`` and ``low_pass`` are figure 5, ``by_pulse`` figure 8 and ``by_capacity`` figure 9.
    ``drawn`` repeats figure 5 at 5 kWh on days drawn from the home's statistics, as the paper did.
    """

    compared: dict[int, SweepScores]
    low_pass: dict[int, SweepScores]
    by_pulse: dict[int, SweepScores]
    by_capacity: dict[int, SweepScores]
    drawn: dict[str, SweepScores]

    def summary(self) -> dict[str, Any]:
        return {
            name: {str(key): scores.summary() for key, scores in points.items()}
            for name, points in vars(self).items()
        }


@dataclass(frozen=True, eq=False)
class TypicalDay:
    """Figure 4: day ``number``, counted from 1, under each controller."""

    number: int
    load_w: Watts
    meter_w: dict[str, Watts]
    stored_kwh: dict[str, Floats]


def _upsample_days(days: DayMatrix) -> Trace:
    """Coarse readings are held level, so that the paper's pulses fit any file."""
    shortest_s = 60 * min(_PULSES_MINUTES)
    return days.trace.resample(60 if days.step_s % shortest_s else shortest_s)


def score_controller(
    days: DayMatrix, controller: Controller, capacity_kwh: float, seeds: Sequence[int]
) -> SweepScores:
    """Taken after the warm-up, at the step of ``days``."""
    home, load = _upsample_days(days), slice_days(days.trace, WARM_UP_DAYS)
    runs = []
    for seed in seeds:
        meter = slice_days(
            simulate_ideal_battery(home, controller, seed, capacity_kwh).meter, WARM_UP_DAYS
        )
        scored = slice_days(home, WARM_UP_DAYS)
        share = compare_shared_bills(scored, meter, TARIFF).share
        dollars = compute_daily_savings(scored, meter).mean()
        money = saving_ratio(scored, meter, TARIFF), np.nan if share is None else share, dollars
        shared = dependence.mutual_information(load, meter)
        runs.append((*money, dependence.correlation(load, meter), shared.excess, shared.measured))
    return SweepScores(*map(SeedStatistic.from_values, zip(*runs, strict=True)))


def _set_pulse_width(learner: RlBlh, minutes: int) -> RlBlh:
    return learner.model_copy(update={"pulse_minutes": minutes})


def run_sweeps(
    days: DayMatrix, learner: RlBlh, seeds: Sequence[int], rng: np.random.Generator
) -> Sweeps:
    figures = (
        {kwh: (COMPARED_MINUTES, kwh) for kwh in _COMPARED_KWH},
        {minutes: (minutes, CAPACITY_KWH) for minutes in _PULSES_MINUTES},
        {kwh: (PAPER.pulse_minutes, kwh) for kwh in _CAPACITIES_KWH},
    )
    points = sorted({point for figure in figures for point in figure.values()})
    scored = {
        (minutes, kwh): score_controller(days, _set_pulse_width(learner, minutes), kwh, seeds)
        for minutes, kwh in track_progress(points, "Figures 5, 8 and 9")
    }
    compared, by_pulse, by_capacity = (
        {key: scored[point] for key, point in figure.items()} for figure in figures
    )
    low_pass = {kwh: score_controller(days, BestEffort(), kwh, seeds[:1]) for kwh in _COMPARED_KWH}
    drawn_days = days.sample_readings(len(days), rng)
    drawn = {
        "RL-BLH": score_controller(
            drawn_days, _set_pulse_width(learner, COMPARED_MINUTES), CAPACITY_KWH, seeds
        ),
        "Low-pass": score_controller(drawn_days, BestEffort(), CAPACITY_KWH, seeds[:1]),
    }
    return Sweeps(compared, low_pass, by_pulse, by_capacity, drawn)


def select_typical_day(days: DayMatrix, learner: RlBlh, seed: int) -> TypicalDay:
    """Of the best measured days in the later half, the one of median use."""
    later = np.arange(len(days) // 2, len(days))
    gaps = np.isnan(days.watts[later]).sum(axis=1)
    candidates = later[gaps <= np.median(gaps)]
    order = np.argsort(np.nanmean(days.watts[candidates], axis=1))
    day = int(candidates[order[len(order) // 2]])
    home = slice_days(_upsample_days(days), 0, day + 1)
    controllers: dict[str, Controller] = {
        "RL-BLH": _set_pulse_width(learner, COMPARED_MINUTES),
        "Low-pass": BestEffort(),
    }
    runs = {
        name: simulate_ideal_battery(home, item, seed, PLOTTED_KWH)
        for name, item in controllers.items()
    }
    rows = slice(-DAY_S // home.step_s, None)
    return TypicalDay(
        day + 1,
        home.net_w[rows],
        {name: run.meter.net_w[rows] for name, run in runs.items()},
        {name: run.stored_kwh[rows] for name, run in runs.items()},
    )
