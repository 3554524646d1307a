"""How long a year of readings takes to read and write, beside pandas, and the memory it needs."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import get_peak_mb, measure_best_seconds, print_table

ZONE = "Europe/London"
YEAR_S = 365 * 86400


def make_year(step_s):
    import numpy as np

    from loadveil.grid import Grid
    from loadveil.trace import Trace

    count = YEAR_S // step_s
    watts = np.random.default_rng(0).gamma(2, 200, count).round(1)
    return Trace(Grid(1_672_531_200, step_s, count, ZONE), watts)


def time_work(work):
    """The best wall time, and the mean CPU time of this process and its children."""
    began = sum(os.times()[:4])
    wall_s = measure_best_seconds(work, repeats=2)
    return f"{wall_s:.2f} s ({(sum(os.times()[:4]) - began) / 3:.2f} s of CPU)"


def measure_minutes(directory):
    import pandas as pd
    import polars as pl

    from loadveil.formats.reading import read
    from loadveil.formats.writing import write

    trace, plain, local = make_year(60), directory / "plain.csv", directory / "local.csv"
    write(trace, plain)
    time = pl.col("time").dt.to_string("%d.%m.%Y %H:%M")
    german = trace.to_frame().select(Zeit=time, kWh=(pl.col("mains") / 60000).round(5))
    german.write_csv(local, separator=";", decimal_comma=True)

    def pandas_plain():
        return pd.to_datetime(pd.read_csv(plain)["time"], utc=True, format="ISO8601")

    def pandas_local():
        wall = pd.read_csv(local, sep=";", decimal=",")["Zeit"]
        return pd.to_datetime(wall, format="%d.%m.%Y %H:%M").dt.tz_localize(ZONE, ambiguous="infer")

    for job, own, other in (
        ("Read CSV, ISO times and watts", lambda: read(plain), pandas_plain),
        ("Read CSV, local times and decimal commas", lambda: read(local, tz=ZONE), pandas_local),
        ("Write CSV", lambda: write(trace, directory / "out.csv"), None),
        ("Write Parquet", lambda: write(trace, directory / "out.parquet"), None),
        ("Read Parquet", lambda: read(directory / "out.parquet"), None),
    ):
        yield job, time_work(own), time_work(other) if other else ""
    command = [sys.executable, "-m", "loadveil", "inspect", plain]
    complete = time_work(lambda: subprocess.run(command, check=True, capture_output=True))
    yield "`loadveil inspect` of the first CSV, start to finish", complete, ""


def write_seconds(path):
    import polars as pl

    # One row in a thousand is left out, so that the reader must find and place the gaps.
    frame = make_year(1).to_frame()
    frame.filter(pl.int_range(frame.height) % 1000 != 500).write_parquet(path)


def read_seconds(path):
    from loadveil.formats.reading import read

    wall_s, cpu_s = time.perf_counter(), time.process_time()
    read(path)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    print(
        f"A year of seconds in Parquet reads in {wall_s:.1f} s ({cpu_s:.1f} s of CPU) "
        f"and {get_peak_mb():,.0f} MB."
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        # Each runs in a process of its own, so that the peak memory is the reader's alone.
        for job in ("write_seconds", "read_seconds"):
            subprocess.run([sys.executable, __file__, job, f"{name}/seconds.parquet"], check=True)
        print_table(["A year of minutes", "Loadveil", "pandas"], measure_minutes(Path(name)))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"write_seconds": write_seconds, "read_seconds": read_seconds}[sys.argv[1]](sys.argv[2])
    else:
        main()
