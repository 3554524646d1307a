"""Populations: python benchmarks/population.py [fidelity] [speed [HOMES]] [faraday PYTHON]

Every third London home was used for tuning, and none of those is used here. A fleet that is larger
than its source repeats homes. PYTHON is the interpreter of an environment with Faraday.
"""

import io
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

from loadveil.fleet.population.accounting import PrivacyBudget
from loadveil.fleet.population.fidelity import LoadSummary, compare_loads
from loadveil.fleet.population.generator import PopulationModel, draw_homes
from loadveil.fleet.population.options import Population
from loadveil.fleet.population.period import infer_period
from loadveil.fleet.population.private_statistics import (
    FeatureStore,
    extract_features,
    measure_statistics,
)
from loadveil.formats.reading import read

RUN_COUNT = 10


def list_london_files():
    files = sorted((DATA / "london").glob("*.parquet"))
    return [file for index, file in enumerate(files) if index % 3]


def load_swiss_homes():
    table = pl.read_parquet(DATA / "swiss.parquet")
    return [read(rows) for rows in table.partition_by("home", include_key=False)]


def measure_fleet(homes, size):
    """Return the features and the real figures of ``size`` homes, drawn with replacement."""
    period = infer_period([home.grid for home in homes], None, None)
    extracted = [extract_features(home, period) for home in homes]
    store, real = FeatureStore(period, io.BytesIO()), LoadSummary(period)
    rng = np.random.default_rng(0)
    for index in rng.permutation(size) if size == len(homes) else rng.choice(len(homes), size):
        features, readings_w = extracted[index]
        store.add_home(features, readings_w)
        real.add_home(readings_w, float(features["export_w"]))
    return store, real


def generate_population(store):
    """The steps of a release at the default budget, without its files."""
    settings, rng = Population(), np.random.default_rng()
    noisy = measure_statistics(store, PrivacyBudget(settings.epsilon, settings.delta))
    homes = draw_homes(noisy, round(noisy.home_count), rng)
    model, synthetic = PopulationModel(noisy, homes), LoadSummary(noisy.period)
    for first in range(0, len(homes), 100):
        flows_w = model.generate_readings(homes[first : first + 100], rng)
        for import_w, export_w in zip(*flows_w, strict=True):
            synthetic.add_home(import_w, float(export_w.mean()))
    return synthetic


def print_figures(columns):
    """Print a column for each list of runs, with the statistic that its entry names."""
    first = next(iter(columns.values()))[0][0]
    rows = (
        [figure.label]
        + [
            f"{reduce([run[name].value for run in runs]):{figure.spec}}"
            for runs, reduce in columns.values()
        ]
        for name, figure in first.items()
    )
    print_table(["Error", *columns], rows)


def measure_fidelity():
    london = [read(file) for file in list_london_files()]
    for label, homes, sizes in [
        ("London", london, (300, 1000, 3000)),
        ("Swiss", load_swiss_homes(), (400, 3000)),
    ]:
        columns = {}
        for size in sizes:
            store, real = measure_fleet(homes, size)
            runs = [compare_loads(real, generate_population(store)) for _ in range(RUN_COUNT)]
            columns[f"{label}, {size:,}"] = runs, np.median
            if size == 3000:
                columns["3,000, largest"] = runs, np.max
        print_figures(columns)


def measure_speed(count=10_000):
    files, rng = list_london_files(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        (source := Path(temporary, "in")).mkdir()
        for number, index in enumerate(rng.choice(len(files), count)):
            (source / f"home{number:05}.parquet").symlink_to(files[index].resolve())
        arguments = ["fleet", "release", source, "-o", Path(temporary, "out"), "--workers", "2"]
        command = psutil.Popen([sys.executable, "-m", "loadveil", *arguments], stdout=2)
        started_s, cpu_s, peak_mb = time.perf_counter(), {}, 0
        while command.poll() is None:
            with suppress(psutil.Error):
                processes = [command, *command.children(recursive=True)]
                cpu_s |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
                peak_mb = max(peak_mb, sum(item.memory_info().rss for item in processes) / 2**20)
            time.sleep(0.2)
        wall_s = time.perf_counter() - started_s
    if command.returncode:
        sys.exit("fleet release failed")
    figures = count, sum(cpu_s.values()), cpu_s[command.pid], wall_s, peak_mb
    headers = ["Home-years", "CPU (s)", "CPU of the calling process (s)", "Wall time (s)"]
    print_table([*headers, "Peak memory (MB)"], [[f"{value:,.0f}" for value in figures]])


def sample_faraday(python, homes, period):
    """Return the figures of homes joined from Faraday's days, and its CPU seconds."""
    dates = np.datetime64(period.first_day) + np.arange(period.day_count)
    months, weekdays = dates.astype("datetime64[M]").astype(int) % 12, (dates.astype(int) + 3) % 7
    tables_w = np.zeros((len(homes), period.day_count, period.slot_count), np.float32)
    for table_w, home in zip(tables_w, homes, strict=True):
        table_w[period.days, period.slots] = extract_features(home, period)[1]
    with tempfile.TemporaryDirectory() as temporary:
        source, output = Path(temporary, "in.npz"), Path(temporary, "out.npz")
        np.savez(
            source,
            watts=tables_w.reshape(-1, period.slot_count),
            month=np.tile(months + 1, len(homes)),
            dayofweek=np.tile(weekdays, len(homes)),
            sample_count=5 * len(homes) * period.day_count,
        )
        script = Path(__file__).resolve().with_name("faraday_days.py")
        subprocess.run([python, script, source, output], check=True, cwd=temporary, stdout=2)
        days = dict(np.load(output))
    rng, synthetic = np.random.default_rng(0), LoadSummary(period)
    for index, (month, weekday) in enumerate(zip(months + 1, weekdays, strict=True)):
        matching = days["watts"][(days["month"] == month) & (days["dayofweek"] == weekday)]
        tables_w[:, index] = rng.choice(matching, len(homes))
    for table_w in tables_w:
        synthetic.add_home(table_w[period.days, period.slots], 0.0)
    return synthetic, float(days["cpu_s"])


def compare_with_faraday(python):
    """Both methods get the 400 Swiss homes, none of them repeated."""
    homes = load_swiss_homes()
    started_s = time.process_time()
    store, real = measure_fleet(homes, len(homes))
    runs = [compare_loads(real, generate_population(store))]
    own_s = time.process_time() - started_s
    runs += [compare_loads(real, generate_population(store)) for _ in range(RUN_COUNT - 1)]
    synthetic, faraday_s = sample_faraday(python, homes, store.period)
    faraday = [compare_loads(real, synthetic)]
    print_figures({"Loadveil": (runs, np.median), "Faraday": (faraday, np.median)})
    print(f"\nCPU seconds: Loadveil {own_s:.1f}, Faraday {faraday_s:.0f}")


if __name__ == "__main__":
    words = sys.argv[1:] or ["fidelity", "speed"]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "fidelity":
            measure_fidelity()
        elif word == "speed":
            measure_speed(*[int(following)] if following.isdecimal() else [])
        elif word == "faraday":
            compare_with_faraday(following)
