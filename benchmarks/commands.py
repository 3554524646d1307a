"""Each command and its Python function on small, usual and ten-times inputs, all simulated.

A command is timed from start-up to its written output. On the usual input it is also timed with an
empty cache of compiled kernels. A function is timed on a trace that is already in memory, and a
quick one is the best of up to three. Give the start of the rows' names, or nothing for all.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import chain, starmap
from pathlib import Path

from harness import print_table

SRP = "--tariff srp-2016"
# Each kind of input: what it is, its three sizes, and the file that holds size N.
INPUTS = {
    "halves": ("days of half-hours", (30, 365, 3650), "halves{}.csv"),
    "minutes": ("days of minutes", (7, 365, 3650), "minutes{}.parquet"),
    "seconds": ("hours of seconds", (1, 24, 240), "seconds{}.parquet"),
    "days": ("simulated days", (1, 2, 20), "days{}.toml"),
    "homes": ("half-hourly home-years", (2, 4, 40), "homes{}"),
    "none": ("days of minutes", (91,), "{}"),
}
# The kind of input, the command's arguments, and the same job in Python. Outputs go in out/.
JOBS = {
    "demo": ("none", "demo -o out", "demo('out')"),
    "inspect": ("minutes", "inspect IN", "inspect(path)"),
    "hide": ("minutes", f"hide IN {SRP} -o out/a.parquet", "hide(home, tariff=srp)"),
    "audit": ("minutes", "audit IN -o out/a.html", "audit(home)"),
    "audit --protected": (
        "minutes",
        "audit IN --protected hidden-IN -o out/a.html",
        "audit(home, 'hidden-' + path)",
    ),
    "compare, one option": (
        "minutes",
        f"compare IN {SRP} --methods veil --sizes 10",
        "compare(home, Battery(capacity=10), srp, methods=['veil'])",
    ),
    "release": ("minutes", f"release IN {SRP} -o out/a.parquet", "release(home, tariff=srp)"),
    "release, obfuscate": (
        "minutes",
        "release IN --method obfuscate --train train.parquet -o out/a.parquet",
        "release(home, 'obfuscate', train=train)",
    ),
    "disaggregate": (
        "minutes",
        "disaggregate IN --train train.parquet -o out/a.parquet",
        "disaggregate(home, train)",
    ),
    "reproduce rl-blh": ("minutes", "reproduce rl-blh IN", "reproduce_rl_blh(home)"),
    "release, hybrid-gan": (
        "seconds",
        "release IN --method hybrid-gan --no-modulated -o out/a.parquet",
        "release(home, 'hybrid-gan', modulated=False)",
    ),
    "run": ("days", "run IN", "run(path)"),
    "fleet hide": ("homes", f"fleet hide IN {SRP} -o out/a", "hide_fleet(path, out, tariff=srp)"),
    "fleet audit": ("homes", "fleet audit IN -o out/a", "audit_fleet(path, out)"),
    "fleet release, decoy": (
        "homes",
        f"fleet release IN --method decoy {SRP} -o out/a",
        "release_fleet(path, out, 'decoy', tariff=srp)",
    ),
}
EVERYDAY = "inspect", "hide", "audit", "audit --protected", "release"
ROWS = [(name, "halves") for name in EVERYDAY] + [(name, job[0]) for name, job in JOBS.items()]
PREPARE = """
from dataclasses import replace
from pathlib import Path
from loadveil import *

def labelled(home):
    kept = {name: home.appliances[name] for name in ("kettle", "oven", "dishwasher")}
    return replace(home, occupied=None, appliances=kept)

write(labelled(simulate_home(14, seed=1, variant=7)), "train.parquet")
for days in SIZES["minutes"]:
    write(home := simulate_home(days, seed=days, variant=7).unlabelled(), f"minutes{days}.parquet")
    write(hide(home, tariff="srp-2016").meter, f"hidden-minutes{days}.parquet")
for days in SIZES["halves"]:
    write(home := simulate_home(days, 1800, seed=days, variant=8).unlabelled(), f"halves{days}.csv")
    write(hide(home, tariff="srp-2016").meter, f"hidden-halves{days}.csv")
home = labelled(simulate_home(11, 1, seed=2, variant=7))
home = home[(home.appliances["oven"] > 0).argmax() - 600 :]
for hours in SIZES["seconds"]:
    write(home[: 3600 * hours], f"seconds{hours}.parquet")
for days in SIZES["days"]:
    top = 'timezone = "Europe/London"; tariff = "srp-2016"; control = true'
    files = 'state = "out/state.json"; history = "out"'
    device = f'[device]; kind = "simulated"; days = {days}'
    Path(f"days{days}.toml").write_text("; ".join([top, files, device]).replace("; ", chr(10)))
for number in range(max(SIZES["homes"])):
    home = simulate_home(365, 1800, seed=number, variant=number).unlabelled()
    for count in (count for count in SIZES["homes"] if number < count):
        write(home, f"homes{count}/{number}.parquet")
"""
CALL = """
import shutil, time
from loadveil import *
from loadveil.fleet.auditing import audit_fleet
from loadveil.fleet.hiding import hide_fleet
from loadveil.fleet.releasing import release_fleet
from loadveil.live.service import run

srp, train, out = "srp-2016", read("train.parquet"), "out/a"
for path in {paths}:
    home = read(path, tz="Europe/London") if path.endswith((".parquet", ".csv")) else None
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 1:
        began = time.perf_counter()
        {call}
        seconds.append(time.perf_counter() - began)
        shutil.rmtree("out", ignore_errors=True)
    print(min(seconds))
"""


def run_python(script):
    """Run in a process of its own, since a child's peak memory starts from its parent's."""
    return subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True).stdout


def time_command(line, **environment):
    """Wall seconds and peak MB."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "loadveil", *line.split()]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, line
    seconds = time.perf_counter() - began
    shutil.rmtree("out", ignore_errors=True)
    return seconds, usage.ru_maxrss / 1024


def measure_rows(name, kind):
    (unit, sizes, file), (_, line, call) = INPUTS[kind], JOBS[name]
    paths, usual = [file.format(size) for size in sizes], len(sizes) // 2
    lines = [
        line.replace("IN", path) + " --tz Europe/London" * (kind == "halves") for path in paths
    ]
    first_s = time_command(lines[usual], NUMBA_CACHE_DIR=tempfile.mkdtemp(dir="."))[0]
    # The usual size goes first, unrecorded, so that all that it needs is compiled and imported.
    calls_s = run_python(CALL.format(paths=[paths[usual], *paths], call=call)).split()[1:]
    for index, size in enumerate(sizes):
        (whole_s, peak_mb), call_s = time_command(lines[index]), float(calls_s[index])
        times = f"{first_s:.1f}" * (index == usual), f"{whole_s:.1f}", f"{call_s:.2f}"
        yield f"`{name}`" * (not index), f"{size:,} {unit}", *times, f"{peak_mb:,.0f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(Path(scratch))
        sizes = {kind: each[1] for kind, each in INPUTS.items()}
        run_python(f"SIZES = {sizes}{PREPARE}")
        print(f"--help: {min(time_command('--help')[0] for _ in range(9)):.2f} s")
        headers = ["Command", "Input", "First run, s", "Command, s", "Function, s", "Peak MB"]
        selected = (row for row in ROWS if row[0].startswith((*sys.argv[1:],) or ""))
        print_table(headers, chain.from_iterable(starmap(measure_rows, selected)))
