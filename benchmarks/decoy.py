"""The decoy release: python benchmarks/decoy.py [SECTION ...], as listed at the end."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from harness import DATA, get_peak_mb, measure_best_seconds, print_table
from protocol import shift_agile_prices

from loadveil.battery.foresight import foresight
from loadveil.battery.plant import Battery
from loadveil.evaluation.labelled import attack_appliances, score_trained_occupancy
from loadveil.evaluation.leaks import Leaks
from loadveil.formats.reading import read
from loadveil.formats.tariffs.loading import load_tariff
from loadveil.formats.writing import write
from loadveil.grid import regrid
from loadveil.household import simulate_home
from loadveil.releases.decoy.targets import EnergyTargets
from loadveil.releases.methods import release
from loadveil.tariff import PRESETS
from loadveil.trace import Trace

KEEPS = ("bill", "profile", "daily")
TARIFF = replace(PRESETS["srp-2016"], export_price=0.03)
OTHER_TARIFFS = (
    "0.30,00:30-07:30=0.12",
    "0.27,00:30-05:30=0.085",
    "0.27,23:30-05:30=0.07",
    "0.30,mon-fri 16-21=0.50",
)


def make_flat_trace(disclosure):
    """The trace that holds the kept totals and nothing else."""
    expected = (EnergyTargets.from_disclosure(disclosure, channel) for channel in disclosure.cells)
    return Trace(
        disclosure.layout.grid, *(item.runs.expand_cells(item.mean_w) for item in expected)
    )


def load_fleet():
    return [read(path) for path in sorted((DATA / "fleet").glob("*.parquet"))]


def measure_speed():
    plain, solar = (simulate_home(365, seed=1, solar_kw=kw) for kw in (0, 4))
    homes = {
        "A year of minutes": Trace(plain.grid, plain.mains),
        "A year of minutes, with export": Trace(solar.grid, solar.mains, solar.export),
        "A year of half-hours": Trace(plain.grid, plain.mains).resample(1800),
    }

    def timed(home, keep):
        return f"{measure_best_seconds(lambda: release(home, keep=keep, tariff='srp-2016')):.2f} s"

    rows = ([name, *(timed(home, keep) for keep in KEEPS)] for name, home in homes.items())
    print_table(["Input", *KEEPS], rows)
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "in.parquet"), Path(directory, "out.parquet")
        write(homes["A year of minutes"], source)
        command = [sys.executable, "-m", "loadveil", "release", source, "-o", output]
        command += ["--tariff", "srp-2016"]
        seconds = measure_best_seconds(
            lambda: subprocess.run(command, check=True, capture_output=True)
        )
    print(
        f"\nThe command, on a year of minutes: {seconds:.1f} s. Peak memory: {get_peak_mb():.0f} MB"
    )


def measure_totals():
    homes = [*(read(path) for path in sorted((DATA / "homes").glob("*.parquet"))), *load_fleet()]
    worst_cell = worst_bill = 0.0
    for home in homes:
        home = Trace(home.grid, home.mains, home.export)
        year = home[: 365 * 86400 // home.step_s]
        cases = [
            *((home, keep, TARIFF) for keep in KEEPS),
            (year, "bill", shift_agile_prices(year)),
        ]
        for trace, keep, tariff in cases:
            result = release(trace, keep=keep, tariff=tariff, seed=1)
            for channel in result.model.cells:
                cell = result.model.locate_intervals(channel)
                true, displayed = (
                    np.bincount(cell, np.nan_to_num(item.columns[channel]))
                    for item in (trace, result.meter)
                )
                worst_cell = max(worst_cell, np.max(abs(displayed - true) / np.maximum(true, 1e-9)))
            if keep != "profile":
                worst_bill = max(worst_bill, abs(result.fidelity.bill_error))
    print(f"\n{len(homes)} homes: worst cell {worst_cell:.0e}, worst bill {worst_bill:.0e}")


def add_car(home, start_hour, rng):
    """The home with a simulated 7 kW charger that runs for 1 to 5 hours on a third of nights."""
    watts = home.mains.copy()
    for row in np.flatnonzero(home.grid.second_of_day == start_hour * 3600):
        if rng.random() < 1 / 3:
            watts[row : row + rng.integers(2, 11)] += 7000
    return Trace(home.grid, watts)


def measure_tariffs():
    """The bill's error on tariffs that the decoy was not made for, on homes not used for tuning."""
    paths = sorted((DATA / "london").glob("*.parquet"))[::4]
    homes, rng = [read(path).unlabelled() for path in paths], np.random.default_rng(1)
    cars = [add_car(home, (22.5, 23, 23.5, 0, 0.5)[n % 5], rng) for n, home in enumerate(homes)]
    tariffs = [load_tariff(spec) for spec in OTHER_TARIFFS]

    def list_rows():
        for name, group in ((f"{len(homes)} homes", homes), ("With a simulated car", cars)):
            for keep in KEEPS[:2]:
                decoys = [release(h, keep=keep, tariff="flat", seed=1).meter for h in group]
                errors = np.abs(
                    [
                        tariff.bill(decoy) / tariff.bill(home) - 1
                        for home, decoy in zip(group, decoys, strict=True)
                        for tariff in tariffs
                    ]
                )
                yield name, keep, *(f"{error:.1%}" for error in np.quantile(errors, [0.5, 0.95, 1]))

    print_table(["Homes", "`--keep`", "Median", "95th percentile", "Worst"], list_rows())


def measure_export():
    """The decoy's peak export over the true one, on homes not used for tuning."""
    paths = [DATA / "solar" / f"fontana_{number}.parquet" for number in ("09", "10", "13", "16")]
    homes = [read(path) for path in (*paths, DATA / "homes" / "ausgrid_customer12.parquet")]

    def format_row(keep):
        ratios = [
            np.nanmax(release(home, keep=keep, tariff="flat", seed=seed).meter.export)
            / np.nanmax(home.export)
            for home in homes
            for seed in (1, 2, 3)
        ]
        return keep, *(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0, 0.5, 1]))

    print_table(["`--keep`", "Lowest", "Median", "Highest"], map(format_row, KEEPS))


@cache
def simulate_sun_w(grid):
    """A simulated 1 kW array where the home is."""
    start = grid.to_datetime(grid.start_s).date()
    sunny = simulate_home(grid.days + 2, 1800, seed=7, zone=grid.zone, start=start, solar_kw=1)
    return regrid(sunny.solar, sunny.grid, grid)


def compute_saving(home, solar_kw, capacity_kwh):
    """What a roof array and an optimally run battery would take off the bill, net of export."""
    net_w = home.mains - solar_kw * simulate_sun_w(home.grid)
    after = Trace(home.grid, np.maximum(net_w, 0), np.maximum(-net_w, 0))
    if capacity_kwh:
        after = foresight(after, Battery(capacity_kwh=capacity_kwh), TARIFF).meter
    return TARIFF.bill(home) - TARIFF.bill(after)


def measure_saving():
    homes = load_fleet()
    made = {
        keep: [release(h, keep=keep, tariff=TARIFF, seed=n) for n, h in enumerate(homes)]
        for keep in KEEPS[:2]
    }
    copies = {
        "profile": [item.meter for item in made["profile"]],
        "bill": [item.meter for item in made["bill"]],
        "Flat within profile's cells": [make_flat_trace(item.model) for item in made["profile"]],
    }

    def row(solar_kw, capacity_kwh):
        true = np.array([compute_saving(home, solar_kw, capacity_kwh) for home in homes])
        yield f"{solar_kw} kW, {capacity_kwh} kWh"
        for meters in copies.values():
            errors = (
                np.array([compute_saving(meter, solar_kw, capacity_kwh) for meter in meters]) / true
                - 1
            )
            yield f"{np.median(abs(errors)):.1%} ({errors.min():+.0%} to {errors.max():+.0%})"

    print_table(
        ["Solar, battery", *copies], (row(*size) for size in ((4, 10), (2, 5), (4, 0), (0, 10)))
    )


def measure_looks():
    """Figures by which a decoy could be told from a home, and the steps at its cells' edges."""

    def figures(trace):
        watts = trace.mains
        steps_w = np.abs(np.diff(watts))
        edge = np.isin(trace.grid.second_of_day[1:], (0, 17 * 3600))
        near = np.convolve(edge, np.ones(7), "same").astype(bool) & ~edge
        low, middle, high = np.nanpercentile(watts, [5, 50, 99.5])
        return (
            low,
            middle,
            high,
            np.nanmean(steps_w),
            np.nanmean(steps_w[edge]) / np.nanmean(steps_w[near]),
        )

    def rows():
        groups = {
            "REFIT 20, 1 min": [read(DATA / "homes" / "refit_house20.parquet").resample(60)],
            "26 homes, 30 min": load_fleet(),
        }
        for name, homes in groups.items():
            copies = {"measured": homes}
            for keep in KEEPS:
                copies[keep] = [
                    release(h, keep=keep, tariff=TARIFF, seed=n).meter for n, h in enumerate(homes)
                ]
            for kind, meters in copies.items():
                *watts, ratio = np.median([figures(meter) for meter in meters], axis=0)
                yield name, kind, *(f"{item:.0f} W" for item in watts), f"{ratio:.2f}"

    print_table(
        [
            "Homes",
            "Trace",
            "5th percentile",
            "Median",
            "99.5th percentile",
            "Mean step",
            "Step at a band's edge / nearby",
        ],
        rows(),
    )


def measure_attacks():
    """Each retrained attack on a decoy, and on the flat trace of the same totals."""
    refit, ukdale, eco = (
        read(DATA / "homes" / f"{name}.parquet")
        for name in ("refit_house20", "ukdale_house2", "eco_house2_15min")
    )
    games = {}
    for name, home in (("REFIT 20", refit.resample(60)), ("UK-DALE 2", ukdale.resample(60))):
        leaks = Leaks(home)
        games[f"Appliances, {name}"] = (
            home,
            lambda meter, home=home: attack_appliances(home, meter)[0],
        )
        games[f"Timing leak, {name}"] = home, leaks.timing
        games[f"Daily leak, {name}"] = home, leaks.daily
    games["Occupancy, ECO 2"] = eco, lambda meter: score_trained_occupancy(eco, meter)

    def row(name, home, attack):
        yield name
        for keep in KEEPS:
            result = release(home, keep=keep, tariff=TARIFF, seed=1)
            decoy, level = (
                attack(meter).protected for meter in (result.meter, make_flat_trace(result.model))
            )
            yield f"{decoy:.2f} / {level.value:z.2f}"

    print_table(["Attack", *KEEPS], (row(name, *game) for name, game in games.items()))


def measure_control():
    """The timing leak of decoys that owe nothing to the home: they are made from a steady load."""
    home = read(DATA / "homes" / "ukdale_house2.parquet").resample(60)
    leaks, steady = Leaks(home), Trace(home.grid, np.full(len(home), 330.0))

    def scores(source):
        for seed in range(1, 6):
            meter = release(source, tariff=TARIFF, seed=seed).meter
            yield f"{leaks.timing(meter).protected.value:z.3f}"

    sources = {"UK-DALE 2": home, "A steady load": steady}
    rows = ((name, ", ".join(scores(source))) for name, source in sources.items())
    print_table(["Decoy of", "Timing leak on UK-DALE 2, five seeds"], rows)


if __name__ == "__main__":
    for section in sys.argv[1:] or [
        "speed",
        "totals",
        "tariffs",
        "export",
        "saving",
        "looks",
        "attacks",
        "control",
    ]:
        globals()[f"measure_{section}"]()
