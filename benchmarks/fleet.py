"""Fleets: python benchmarks/fleet.py [speed [HOMES]] [table [HOMES]] [linkage]

speed takes HOMES half-hourly home-years (1,000) through fleet hide, and table splits one Parquet
table of as many. The homes are years cut from the measured fleet, each scaled a little.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from harness import DATA, print_table

from loadveil.battery.hiding import hide
from loadveil.battery.methods import CONTROLLERS
from loadveil.evaluation.linking import link
from loadveil.formats.reading import read
from loadveil.formats.writing import write
from loadveil.releases.methods import release
from loadveil.trace import Trace

YEAR = 365 * 48
TARIFF = "srp-2016"


def load_measured():
    return {path.stem: read(path) for path in sorted((DATA / "fleet").glob("*.parquet"))}


def make_fleet(directory, count):
    rng = np.random.default_rng(0)
    homes = [home for home in load_measured().values() if len(home) >= YEAR]
    for number in range(count):
        home = homes[number % len(homes)]
        first = rng.integers(len(home) - YEAR + 1)
        year = home[first : first + YEAR]
        scaled = Trace(year.grid, np.round(year.mains * rng.uniform(0.8, 1.25)))
        write(scaled, directory / f"home{number:05}.parquet")
    return directory


def profile_command(*arguments, cores):
    """A fleet command's seconds, and the peak MB of its own process."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began, own_mb = time.perf_counter(), 0
    command = psutil.Popen(
        [sys.executable, "-m", "loadveil", "fleet", *map(str, (*arguments, "--workers", cores))],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    while command.poll() is None:
        with suppress(psutil.Error):
            own_mb = max(own_mb, command.memory_info().rss / 2**20)
        time.sleep(0.2)
    if command.returncode:
        sys.exit(f"fleet {arguments[0]} failed")
    return time.perf_counter() - began, own_mb


def measure_speed(count=1000):
    with tempfile.TemporaryDirectory() as temporary:

        def run(homes):
            source = make_fleet(Path(temporary, f"in{homes}"), homes)
            output = Path(temporary, f"out{homes}")
            return profile_command("hide", source, "-o", output, "--tariff", TARIFF, cores=2)

        run(1)  # compiles
        runs = {homes: run(homes) for homes in (max(count // 10, 2), count)}
    rows = ([homes, f"{s:.1f} s", f"{mb:.0f} MB"] for homes, (s, mb) in runs.items())
    print_table(["Home-years", "Time", "Peak memory, calling process"], rows)


def measure_table(count=1000):
    """The costliest order of rows, by time, with the cheapest method."""

    def run(homes):
        with tempfile.TemporaryDirectory() as temporary:
            files = make_fleet(Path(temporary, "in"), homes) / "*.parquet"
            rows = pl.scan_parquet(files, include_file_paths="home")
            name = pl.col("home").str.extract(r"(\w+)\.parquet")
            rows.with_columns(name).sort("time").sink_parquet(
                source := Path(temporary, "all.parquet")
            )
            output = Path(temporary, "out")
            seconds, own_mb = profile_command(
                "release", source, "-o", output, "--method", "noise", cores=2
            )
        return homes, f"{seconds:.1f} s", f"{own_mb:.0f} MB"

    headers = ["Home-years in one table", "Time", "Peak memory, calling process"]
    print_table(headers, map(run, (max(count // 4, 2), count)))


def measure_linkage():
    homes = load_measured()
    defences = {
        f"`{name}`": lambda home, seed, name=name: hide(home, tariff=TARIFF, method=name, seed=seed)
        for name in CONTROLLERS
    }
    defences["`noise`"] = lambda home, seed: release(home, "noise", seed=seed)
    for keep in ("daily", "profile", "bill"):
        defences[f"`decoy --keep {keep}`"] = lambda home, seed, keep=keep: release(
            home, keep=keep, tariff=TARIFF, seed=seed
        )

    def row(name, meters):
        week, *others = link(homes, meters).findings
        return [name, f"{week.protected:.0%}", *(f"{item.protected.value:.0%}" for item in others)]

    def rows():
        yield row("Raw", homes)
        for name, defend in defences.items():
            numbered = enumerate(homes.items())
            yield row(name, {home: defend(trace, seed).meter for seed, (home, trace) in numbered})

    print_table(["Data", "One week", "All later weeks", "Insider", "Bills"], rows())
    print(f"\nGuessing gives {1 / len(homes):.0%}.")


if __name__ == "__main__":
    words = sys.argv[1:] or ["speed", "table", "linkage"]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if not word.isdecimal():
            part = {"speed": measure_speed, "table": measure_table, "linkage": measure_linkage}[
                word
            ]
            part(*[int(following)] if following.isdecimal() else [])
