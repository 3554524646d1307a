"""Section VIII: a changed routine, and days on which no one is at home."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loadveil.battery.controller import Controller
from loadveil.battery.rl_blh import RlBlh
from loadveil.grid import HOUR_S
from loadveil.metrics.savings import saving_ratio
from loadveil.papers.rl_blh.instrumented import InstrumentedRlBlh
from loadveil.papers.rl_blh.setting import (
    PULSE_S,
    TARIFF,
    DayMatrix,
    compute_daily_savings,
    simulate_ideal_battery,
    slice_days,
)
from loadveil.papers.seed_statistics import SeedStatistic
from loadveil.progress import track_progress

SHIFT_HOURS = 6
SETTLING_DAYS = 100
"""Ordinary days come first, well past the last synthetic training."""
CHANGED_DAYS = 360
EMPTY_EVERY = 10


@dataclass(frozen=True)
class RoutineChanges:
    """Saving ratios after the routine moves, and dollars saved a day around empty days.

    ``unchanged`` keeps its routine. ``frozen`` stops learning when the routine moves, and
    ``native`` has only ever known the new one.
    """

    unchanged: SeedStatistic
    learning: SeedStatistic
    frozen: SeedStatistic
    native: SeedStatistic
    usual_day: SeedStatistic
    empty_day: SeedStatistic
    day_after: SeedStatistic

    def summary(self) -> dict[str, Any]:
        return {name: statistic.summary() for name, statistic in vars(self).items()}


def simulate_routine_changes(
    days: DayMatrix, learner: RlBlh, seeds: Sequence[int]
) -> RoutineChanges:
    """On the home's own days in a random order, so that the season plays no part."""
    days = days.resample(PULSE_S)
    standby_w = float(np.nanquantile(days.watts[days.watts >= 0], 0.1))
    runs = []
    for seed in track_progress(seeds, "Section VIII"):
        usual = days.sample_days(SETTLING_DAYS + CHANGED_DAYS, np.random.default_rng([seed, 8]))
        runs.append(
            (
                *_score_changed_routine(usual, learner, seed),
                *_score_empty_days(usual, learner, standby_w, seed),
            )
        )
    return RoutineChanges(*map(SeedStatistic.from_values, zip(*runs, strict=True)))


def _score_changed_routine(usual: DayMatrix, learner: RlBlh, seed: int) -> list[float]:
    moved = DayMatrix(np.roll(usual.watts, SHIFT_HOURS * HOUR_S // usual.step_s, axis=1))
    changing = DayMatrix(np.concatenate([usual.watts[:SETTLING_DAYS], moved.watts[SETTLING_DAYS:]]))

    def compute_saving(days: DayMatrix, controller: Controller) -> float:
        run = simulate_ideal_battery(days.trace, controller, seed)
        return float(saving_ratio(slice_days(run.home, SETTLING_DAYS), run.meter, TARIFF))

    frozen = InstrumentedRlBlh(learner, frozen_after=SETTLING_DAYS)
    return [
        compute_saving(usual, learner),
        compute_saving(changing, learner),
        compute_saving(changing, frozen),
        compute_saving(moved, learner),
    ]


def _score_empty_days(usual: DayMatrix, learner: RlBlh, standby_w: float, seed: int) -> list[float]:
    """Eq. 3 on a usual day, an empty one and the day after."""
    since = np.arange(len(usual)) - SETTLING_DAYS
    phase = np.where(since < 0, -1, since % EMPTY_EVERY)
    home = DayMatrix(np.where(phase[:, None] == 0, standby_w, usual.watts)).trace
    by_day = compute_daily_savings(home, simulate_ideal_battery(home, learner, seed).meter)
    return [float(by_day[chosen].mean()) for chosen in (phase > 1, phase == 0, phase == 1)]
