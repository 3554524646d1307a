"""How well away mode hides absences that are inserted into the held-out London homes.

Usage: away.py [tuning]
"""

import sys
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from harness import print_table
from protocol import WARM_UP_DAYS, list_london_homes, select_complete_days
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from loadveil import Battery, Trace, hide, load_tariff
from loadveil.evaluation.leaks import Leaks

TARIFF, SLOTS = load_tariff("srp-2016"), 48


def insert_absences(home, rng):
    """Replace about five spans of 3 to 15 days with the home's own quiet nights."""
    days_w = home.mains.reshape(-1, SLOTS).copy()
    nights_w = days_w[:, 2:10][np.argsort(days_w[:, 2:10].sum(axis=1))[: len(days_w) // 4]]
    is_away, ranges = np.zeros(len(days_w), bool), []
    for first in range(35, len(days_w) - 50, 65):
        first += int(rng.integers(30))
        last = first + int(rng.integers(3, 16)) - 1
        is_away[first : last + 1] = True
        dates = (date(1970, 1, 1) + timedelta(int(home.grid.day[0]) + day) for day in (first, last))
        ranges.append("..".join(map(str, dates)))
    days_w[is_away] = rng.choice(nights_w, (is_away.sum(), 6)).reshape(-1, SLOTS)
    return Trace(home.grid, days_w.ravel()), is_away, tuple(ranges)


def build_features(meter):
    """Each day's half-hours and its neighbours' totals, relative to the month around it."""
    days_w = meter.mains.reshape(-1, SLOTS)
    days = days_w / uniform_filter1d(days_w.mean(axis=1), 45, mode="reflect")[:, None]
    totals, jumps = days.mean(axis=1), np.abs(np.diff(days)).mean(axis=1)
    shape = days.std(axis=1), days.max(axis=1), (days_w[:, 34:] > 0).sum(axis=1), jumps
    return np.column_stack([days, *shape, *(np.roll(totals, shift) for shift in range(-3, 4))])


def compute_total_auc(meter, is_away, window_days):
    totals = uniform_filter1d(meter.mains.reshape(-1, SLOTS).sum(axis=1), window_days)
    return roc_auc_score(is_away[WARM_UP_DAYS:], -totals[WARM_UP_DAYS:])


def compute_classifier_auc(meters, labels):
    features = np.concatenate([build_features(meter)[WARM_UP_DAYS:] for meter in meters])
    labels = [is_away[WARM_UP_DAYS:] for is_away in labels]
    groups = np.repeat(np.arange(len(labels)), [len(item) for item in labels])
    model, target = HistGradientBoostingClassifier(random_state=0), np.concatenate(labels)
    scores = cross_val_predict(
        model, features, target, groups=groups, cv=GroupKFold(4), method="decision_function"
    )
    return roc_auc_score(target, scores)


def score_days_at_home(run, is_away, leaks):
    """Return the saving and the timing leak over the days at home, less each day of return."""
    is_scored = ~(is_away | np.roll(is_away, 1))
    is_scored[:WARM_UP_DAYS] = False
    gaps = np.where(np.repeat(is_scored, SLOTS), 1.0, np.nan)
    home, meter = (replace(trace, mains=trace.mains * gaps) for trace in (run.home, run.meter))
    leak = Leaks(home).timing(meter).protected.value if leaks else np.nan
    return 1 - TARIFF.bill(meter) / TARIFF.bill(home), leak


def main():
    homes = [
        select_complete_days(name, 365) for name in list_london_homes("tuning" not in sys.argv)
    ]
    homes = [home for home in homes if home.grid.days > 200][:: 3 if "tuning" in sys.argv else 1]
    traces, labels, ranges = zip(
        *(insert_absences(home, np.random.default_rng(seed)) for seed, home in enumerate(homes)),
        strict=True,
    )
    print(len(homes), "homes,", sum(map(np.sum, labels)), "days away")
    modes = {
        "Veil alone": lambda away: {},
        "Away mode, no dump load": lambda away: {"away": away},
        "Away mode, 2 kW dump load": lambda away: {"away": away, "dump_load": 2},
    }
    rows = []
    for name, get_options in modes.items():
        runs = [
            hide(trace, Battery(), TARIFF, seed=1, **get_options(away))
            for trace, away in zip(traces, ranges, strict=True)
        ]
        pairs = list(zip(runs, labels, strict=True))
        aucs = [
            np.mean([compute_total_auc(run.meter, is_away, days) for run, is_away in pairs])
            for days in (1, 3, 7)
        ]
        aucs.append(compute_classifier_auc([run.meter for run in runs], labels))
        scores = [
            score_days_at_home(run, is_away, index % 3 == 0)
            for index, (run, is_away) in enumerate(pairs)
        ]
        saving, leak = np.nanmean(scores, axis=0)
        rows.append([name, *(f"{auc:.3f}" for auc in aucs), f"{saving:.1%}", f"{leak:.3f}"])
        if runs[0].away:
            extra_kwh = sum(run.away.extra_kwh_per_day * run.away.days for run in runs)
            usual_kwh = sum(
                home.mains.reshape(-1, SLOTS)[is_away].sum() / 2000
                for home, is_away in zip(homes, labels, strict=True)
            )
            hours = [run.away.hidden_hours for run in runs if run.away.hidden_hours is not None]
            print(
                f"{name}: extra energy {extra_kwh / usual_kwh:.2f} of the use at home; median cost "
                f"{np.median([run.away.extra_cost_per_day for run in runs]):.2f} a day; "
                f"fell short in {len(hours)} homes, after a median of "
                f"{np.median(hours or [np.nan]):.0f} hours"
            )
    columns = "1 day", "3 days", "7 days", "Classifier", "Saving at home", "Timing leak at home"
    print_table(["Defence", *columns], rows)


if __name__ == "__main__":
    main()
