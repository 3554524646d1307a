"""Where the measured data is, and how a benchmark is timed."""

import os
import resource
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("LOADVEIL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def measure_best_seconds(work, repeats=3):
    """The shortest wall time of ``work()``, after one call that compiles and warms it."""
    work()
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def get_peak_mb():
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def print_table(headers, rows):
    """Print a Markdown table, row by row as ``rows`` yields them."""
    print("\n| " + " | ".join(headers) + " |\n|" + "---|" * len(headers))
    for row in rows:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
