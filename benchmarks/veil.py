"""The controllers' figures, from ``fleet compare``. Name the tables to print, or none for all.

python benchmarks/veil.py [adaptive] [london] [solar] [refit] [privacy]
"""

import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from harness import DATA, print_table
from protocol import list_london_homes, make_ideal_battery, select_complete_days, shift_agile_prices

from loadveil import Battery, write
from loadveil.battery.methods import COMMON_BASELINES, CONTROLLERS
from loadveil.fleet.benchmark.comparing import compare_fleet

SRP, NIGHT_RATE = "srp-2016", "0.27,23:30-05:30=0.07,export=0.15"
EVENING_PEAK, SHORT_PEAK = "0.21,15-20=0.50,export=0.05", "0.10,17-21=0.35"
FONTANA = [f"solar/{path.stem}" for path in sorted((DATA / "solar").glob("fontana*"))]
HELD_OUT_FONTANA = [name for name in FONTANA if name not in FONTANA[::3]]
REFIT, SOLAR = "homes/refit_house20", "solar/refit20_solar"
REFIT_BATTERIES = [make_ideal_battery(5), make_ideal_battery(13.5), Battery()]
EXPORTING, LARGE = Battery(export_limit=5), Battery(capacity=13.5)
SHARE, LEAK = pl.col("share_of_limit"), pl.col("timing_leak")


@cache
def load_home(name):
    home = select_complete_days(name, 365)
    return home.resample(max(home.step_s, 1800)) if name.startswith("solar/") else home


def run_trials(names, batteries, tariff, methods=("veil",), seeds=1, **options):
    """Return a row for each run, on the homes' complete days."""
    with TemporaryDirectory() as directory:
        (source := Path(directory, "homes")).mkdir()
        for name in names:
            write(load_home(name), source / f"{Path(name).name}.parquet")
        options |= {"methods": methods, "seeds": seeds, "reading": {"tz": "UTC"}, "workers": 1}
        result = compare_fleet(source, Path(directory, "output"), batteries, tariff, **options)
    assert not result.has_errors, result.to_frame()["error"].drop_nulls()
    return result.to_frame()


def print_summary(trials, keys, **columns):
    frame = trials.group_by(keys, maintain_order=True).agg(**columns)
    rows = ([f"{x:z.3f}" if isinstance(x, float) else x for x in row] for row in frame.rows())
    print_table(frame.columns, rows)


def measure_adaptive():
    """Veil against the strongest attacker, which takes about a minute for each home."""
    for case in (
        (list_london_homes()[::8], Battery(), NIGHT_RATE),
        (HELD_OUT_FONTANA, LARGE, EVENING_PEAK),
        ([REFIT], REFIT_BATTERIES[::2], SRP),
        ([SOLAR], EXPORTING, NIGHT_RATE),
    ):
        adaptive = run_trials(*case, adaptive_attack=True)["timing_leak"]
        trials = run_trials(*case).with_columns(adaptive=adaptive)
        columns = {"share": SHARE.mean(), "default": LEAK.mean(), "adaptive": pl.mean("adaptive")}
        print_summary(trials, ["home", "battery"], **columns)


def measure_london():
    methods = "veil", "cost-only", "scheduled-charge", "daily-constant", "rl-blh"
    trials = [
        run_trials(list_london_homes(), Battery(), *case)
        for case in ((NIGHT_RATE, methods), (SHORT_PEAK, methods[:2]))
    ]
    print_summary(
        pl.concat(trials),
        ["tariff", "method"],
        median_share=SHARE.median(),
        worst_share=SHARE.min(),
        median_leak=LEAK.median(),
        ninth_decile=LEAK.quantile(0.9, "linear"),
        worst_leak=LEAK.max(),
    )


def measure_solar():
    for case in (
        ([SOLAR, f"{SOLAR}_car"], EXPORTING, NIGHT_RATE),
        ([SOLAR], EXPORTING, shift_agile_prices(load_home(SOLAR))),
        (FONTANA, LARGE, EVENING_PEAK),
    ):
        trials = run_trials(*case, ("veil", "cost-only", *COMMON_BASELINES))
        keys = ["tariff", "method"] if case[0] is FONTANA else ["home", "tariff", "method"]
        print_summary(trials, keys, share=SHARE.mean(), leak=LEAK.mean())


def measure_refit():
    trials = run_trials([REFIT], REFIT_BATTERIES, SRP, list(CONTROLLERS), seeds=3)
    columns = {name: pl.mean(name) for name in ("saving", "timing_leak", "daily_leak")}
    print_summary(trials, ["battery", "method"], share=SHARE.mean(), **columns)


def measure_privacy():
    methods = [f"veil,privacy={privacy}" for privacy in (0.1, 1, 3, 10)]
    trials = run_trials([REFIT], REFIT_BATTERIES, SRP, methods)
    print_summary(trials, ["battery", "method"], share=SHARE.mean(), leak=LEAK.mean())


if __name__ == "__main__":
    tables = measure_adaptive, measure_london, measure_solar, measure_refit, measure_privacy
    by_name = {table.__name__.removeprefix("measure_"): table for table in tables}
    for table_name in sys.argv[1:] or by_name:
        by_name[table_name]()
