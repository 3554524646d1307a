"""The speed of the obfuscator and the Hybrid-GAN, through the API and the command line."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import DATA, get_peak_mb, measure_best_seconds, print_table

from loadveil.formats.reading import read
from loadveil.formats.writing import write
from loadveil.grid import DAY_S
from loadveil.household import simulate_home
from loadveil.releases.inventory import Inventory
from loadveil.releases.methods import release
from loadveil.releases.obfuscator import Obfuscator
from loadveil.trace import Trace


def make_twenty_appliances(days):
    """Two simulated homes behind one meter."""
    first, second = (simulate_home(days, 1, seed=seed) for seed in (1, 2))
    appliances = {**first.appliances, **{f"{n}_2": w for n, w in second.appliances.items()}}
    return Trace(first.grid, first.mains + second.mains, appliances=appliances)


def obfuscate(home, inventory):
    plan = Obfuscator().make_plan(home, inventory)
    return plan.build_release(plan.planned_w)


def time_command(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "loadveil", "release", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def generate_rows(directory):
    eco = read(DATA / "homes" / "eco_house2_plugs_1s.parquet")
    for name, home in {"ECO, 7": eco, "Simulated, 20": make_twenty_appliances(3)}.items():
        works = {
            "once learned": partial(obfuscate, home, Inventory.learn(home, 4)),
            "learning included": partial(release, home, "obfuscate"),
        }
        for part, work in works.items():
            rate = len(home) / measure_best_seconds(work, repeats=2) / 1e6
            yield f"Obfuscator, {part}. {name} appliances", f"{rate:.2f} million readings a second"
    day, model, output = directory / "day.parquet", directory / "gan", directory / "out.parquet"
    write(eco[:DAY_S], day)
    options = ("--method", "hybrid-gan", "--no-modulated", "-o", output)
    seconds = time_command(day, *options, "--save-model", model)
    yield "Command: train the GAN and release a day of 1-second readings", f"{seconds:.1f} s"
    seconds = time_command(day, *options, "--model", model)
    yield "Command: release that day with the saved model", f"{seconds:.1f} s"
    write(eco[: 7 * DAY_S], week := directory / "week.parquet")
    seconds = time_command(week, "--method", "hybrid-gan", "-o", output)
    yield "Command: train, search and release a week of 1-second readings", f"{seconds:.0f} s"
    yield "Peak memory of the obfuscator's runs", f"{get_peak_mb():.0f} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Work", "Measured"], generate_rows(Path(scratch)))
