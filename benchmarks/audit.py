"""The figures in docs/results/attacks.md. Parts: calibration, away, observer."""

import sys
from dataclasses import replace

import numpy as np
from harness import DATA, print_table

import loadveil
from loadveil.attacks.absence import detect_away_days
from loadveil.evaluation.leaks import Leaks
from loadveil.evaluation.observer import observe_meter
from loadveil.metrics.days import DayTable, build_day_table
from loadveil.trace import Trace


def make_reference_year():
    return loadveil.read(DATA / "homes" / "refit_house20.parquet").resample(60)[: 365 * 1440]


def measure_calibration():
    home = make_reference_year()
    noise_w = np.random.default_rng(0).exponential(400, len(home))
    late = replace(home.grid, start_s=home.grid.start_s + 31 * 3600 + 17 * 60)
    grid = home.grid

    def copy_part(is_verbatim):
        return home.metered(np.where(is_verbatim, home.mains, 0 * home.mains + 400))

    meters = {
        "The load itself": home,
        "A tenth of it, plus 500 W": home.metered(0.1 * home.mains + 500),
        "Delayed by 31 h 17 min": Trace(late, home.mains),
        "Nine days late": home.metered(np.roll(home.mains, 9 * 1440)),
        "Verbatim from 22:00 to 07:00": copy_part((grid.hour >= 22) | (grid.hour < 7)),
        "Verbatim for three weeks": copy_part(grid.day < grid.day[0] + 21),
        "Verbatim on Wednesdays": copy_part(grid.weekday == 2),
        "A constant": home.metered(0 * home.mains + 400),
        "Random noise": home.metered(0 * home.mains + noise_w),
    }
    leaks = Leaks(home)

    def build_row(name):
        timing, daily = leaks.timing(meters[name]), leaks.daily(meters[name])
        figures = timing.protected.value, timing.worst_share, daily.protected.value
        return name, *(f"{figure:z.2f}" for figure in figures), timing.verdict

    headers = ["Meter", "Timing leak", "Worst stratum, at least", "Daily leak", "Timing verdict"]
    print_table(headers, map(build_row, meters))


def insert_absences(half_hours_w, night_share, rng):
    """Insert four absences, spliced from the quietest ``night_share`` of nights (01:00 to 05:00).

    Every second one has a timed water heater. Return the readings, and the masks of both kinds.
    """
    watts, nights_w = half_hours_w.copy(), half_hours_w[:, 2:10]
    means_w = nights_w.mean(axis=1)
    quiet = np.flatnonzero(means_w <= np.nanquantile(means_w, night_share))
    masks = np.zeros((2, len(watts)), dtype=bool)
    for index, first in enumerate(rng.permutation(np.arange(10, 340, 55))[:4] + rng.integers(20)):
        starts = rng.choice([0, 4, 10, 12, 13, 28, 34, 36], rng.integers(1, 3), replace=False)
        heater_w, length = index % 2 * rng.uniform(1500, 3000), rng.uniform(0.5, 3)
        for day in range(first, first + rng.integers(3, 16)):
            watts[day], masks[index % 2, day] = nights_w[rng.choice(quiet, 6)].ravel(), True
            for start in starts:
                on_share = np.clip(length * rng.uniform(0.7, 1.3) - np.arange(5), 0, 1)
                watts[day, start : start + 5] += heater_w * on_share
    return watts, *masks


def measure_away():
    """The detector was fitted on the other half of the London homes."""
    paths = sorted((DATA / "london").glob("*.parquet"))[1::2]
    tables = [build_day_table(loadveil.read(path), 1800).watts for path in paths]

    def build_row(label, night_share):
        rng, counts = np.random.default_rng(0), []
        for half_hours_w in tables:
            watts, plain, heated = insert_absences(half_hours_w, night_share, rng)
            hours = DayTable(0, watts.reshape(-1, 24, 2).mean(axis=2))
            found, other = detect_away_days(hours), hours.is_complete & ~plain & ~heated
            mean_w = np.nan_to_num(watts).mean(axis=1)
            busy = other & (mean_w > np.median(mean_w[other]))
            masks = plain | heated, heated, other, busy
            counts.append([(found[mask].sum(), mask.sum()) for mask in masks])
        return label, *(f"{marked / total:.2%}" for marked, total in np.sum(counts, axis=0))

    headers = ["Nights used", "Days away found", "With a water heater", "Other days marked"]
    rows = [build_row("Quietest quarter", 0.25), build_row("Quieter half", 0.5)]
    print_table([*headers, "Busier-than-median days marked"], rows)
    eco = loadveil.read(DATA / "homes" / "eco_house2_15min.parquet")
    hours, labels = build_day_table(eco), build_day_table(Trace(eco.grid, eco.occupied))
    known = hours.is_complete & labels.is_complete
    share, found = np.nanmean(labels.watts[known, 6:], axis=1), detect_away_days(hours)[known]
    bands = {"Under 25%": share < 0.25, "25% to 50%": (share >= 0.25) & (share < 0.5)}
    print_table(
        ["ECO 2: time at home after 06:00", "Days", "Marked away"],
        ([name, x.sum(), found[x].sum()] for name, x in (bands | {"More": share >= 0.5}).items()),
    )


def measure_observer():
    def row(name, **traits):
        found, gone, waking = [], [], []
        for seed in range(5):
            home = loadveil.simulate_home(180, 1800, seed=seed, **traits)
            seen = observe_meter(home)
            found += list(seen.away)
            gone += list(
                build_day_table(Trace(home.grid, home.occupied)).watts[:, 6:].sum(axis=1) < 0.5
            )
            waking.append(seen.routines["weekdays"].waking_hour)
        found, gone = np.array(found), np.array(gone)
        false_alarms = f"{found[~gone].sum()} of {(~gone).sum()}"
        return name, f"{found[gone].sum()} of {gone.sum()}", false_alarms, f"{np.mean(waking):.1f}"

    print_table(
        ["Simulated home", "Days away found", "Days at home marked away", "Weekday waking hour"],
        [row("Plain"), row("4 kW of solar", solar_kw=4), row("3 kW of heating", heating_kw=3)],
    )


if __name__ == "__main__":
    parts = {
        "calibration": measure_calibration,
        "away": measure_away,
        "observer": measure_observer,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
