"""The figures in docs/results/attacks.md.

Run it with any of: accuracy, occupancy, calibration, speed, memory, command. With none, it runs
them all.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import polars as pl
from commands import run_python, time_command
from harness import DATA, get_peak_mb, measure_best_seconds, print_table

from loadveil import Trace, read, simulate_home
from loadveil.appliances import ON_W, Appliance
from loadveil.attacks.features.windows import Windows
from loadveil.attacks.learners.boosting import Boosting
from loadveil.attacks.nilm.factorial_lattice import FactorialLattice
from loadveil.attacks.nilm.methods import DISAGGREGATORS, disaggregate
from loadveil.attacks.nilm.model import Training
from loadveil.attacks.nilm.viterbi import find_best_path
from loadveil.evaluation.labelled import attack_occupancy, labelled_findings

HOMES = {"UK-DALE 2": "ukdale_house2", "REFIT 20": "refit_house20"}
OTHER_HOMES = {
    "IDEAL 65": "ideal_home65",
    "ECO 2": "eco_house2",
    "ECO 2 at 15 min": "eco_house2_15min",
}
WRITE_YEARS = """
import numpy as np
from dataclasses import replace
from loadveil import Trace, read, write

home = read({path!r}).resample(60)[: 365 * 1440]
write(home, "1.parquet")
appliances = {{name: np.tile(watts, 10) for name, watts in home.appliances.items()}}
grid = replace(home.grid, count=10 * len(home))
write(Trace(grid, np.tile(home.mains, 10), appliances=appliances), "10.parquet")
"""


def load_home(name):
    return read(DATA / "homes" / f"{name}.parquet")


def split_home(name):
    """The first 70% and the last 30% of the file's first 400,000 rows."""
    trace = load_home(name)
    times = pl.read_parquet(DATA / "homes" / f"{name}.parquet", n_rows=400_000)["time"]
    rows = (times.dt.epoch("s").to_numpy() - trace.grid.start_s) // trace.step_s
    cut = rows[int(0.7 * len(rows))]
    return trace[:cut], trace[cut : rows[-1] + 1]


def measure_accuracy():
    runs = {name: (name, {}) for name in DISAGGREGATORS}
    runs["sparse-viterbi --published --bin 10"] = "sparse-viterbi", {"published": True, "bin_w": 10}

    def format_means(scores):
        *shares, error_w = np.nanmean([list(item.summary().values()) for item in scores], axis=0)
        return [*(f"{share:.3f}" for share in shares), f"{error_w:.1f}"]

    def generate_rows():
        for title, name in HOMES.items():
            train, test = split_home(name)
            for label, (method, settings) in runs.items():
                cards = disaggregate(test, train, method, **settings).scores.values()
                yield title, label, *format_means(card.estimate for card in cards)
            yield title, "always off", *format_means(card.always_off for card in cards)
        for title, name in OTHER_HOMES.items():
            train, test = split_home(name)
            cards = disaggregate(test, train).scores.values()
            yield title, "boosted", *format_means(card.estimate for card in cards)

    print_table(
        ["Home", "Method", "MEC", "F1", "MCC", "Finite-state F", "Error, W"], generate_rows()
    )


def measure_occupancy():
    trained, untrained = attack_occupancy(load_home("eco_house2_15min"))
    rows = {"Trained": trained.raw, "Thresholds": untrained.raw, "Clock": trained.without_meter}
    print_table(["Attack", "MCC"], ((name, f"{score:.3f}") for name, score in rows.items()))


def measure_calibration():
    raw = simulate_home(days=70, seed=1)
    copies = {
        "Identical": raw.mains,
        "Scaled by 0.1": raw.mains / 10,
        "Delayed by 5 h 7 min": np.roll(raw.mains, 307),
        "Constant": np.full(len(raw), 400.0),
    }

    def generate_rows():
        for name, watts in copies.items():
            findings = {item.name: item for item in labelled_findings(raw, Trace(raw.grid, watts))}
            for item in (findings["appliances"], findings["occupancy"]):
                scores = item.raw, item.protected, item.unaware, item.without_meter
                yield name, item.name, *(f"{score.value:z.2f}" for score in scores)

    print_table(["Copy", "Secret", "Raw", "Retrained", "Not retrained", "Clock"], generate_rows())


def compare_hmmlearn(sizes, readings):
    """Readings a second for both decoders on one random model, and whether their paths agree."""
    from hmmlearn.hmm import GaussianHMM

    rng, chains, mains_w = np.random.default_rng(0), [], np.zeros(30_000)
    for size in sizes:
        transitions = 0.95 * np.eye(size) + 0.05 * rng.dirichlet(np.ones(size), size)
        levels_w, spreads_w = np.sort(rng.uniform(0, 2000, size)), rng.uniform(5, 40, size)
        chains.append(Appliance("", levels_w, spreads_w, np.full(size, 1 / size), transitions))
        states = rng.integers(size, size=len(mains_w))[np.cumsum(rng.random(len(mains_w)) < 0.04)]
        mains_w += rng.normal(levels_w[states], spreads_w[states])
    lattice = FactorialLattice(chains)
    dense = GaussianHMM(lattice.size)
    dense.startprob_ = np.exp(lattice.log_start)
    dense.transmat_ = reduce(np.kron, [chain.transitions for chain in chains])
    dense.means_, dense.covars_ = lattice.means_w[:, None], lattice.variances[:, None]
    few_w = mains_w[:readings]
    same = np.array_equal(dense.predict(few_w[:, None]), find_best_path(lattice, few_w))
    own = len(mains_w) / measure_best_seconds(lambda: find_best_path(lattice, mains_w))
    other = readings / measure_best_seconds(lambda: dense.predict(few_w[:, None]), repeats=1)
    return f"{lattice.size:,}", f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.0f}", same


def compare_scikit_learn():
    """The same 100 trees on one thread, for whether UK-DALE 2's dishwasher is on."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    trace = split_home("ukdale_house2")[0]
    rows = np.flatnonzero(trace.present)[::7]
    features = Windows(trace.grid, trace.mains).compute_features(rows)
    on, later = trace.appliances["dishwasher"][rows] >= ON_W, rows > np.median(rows)
    by_row = np.ascontiguousarray(features, dtype=np.float64)
    own = Boosting(max_trees=100, early_stopping_rounds=100, penalty=10)
    other = HistGradientBoostingClassifier(
        max_leaf_nodes=15, max_bins=63, max_features=0.3, l2_regularization=10, random_state=0
    )
    other.set_params(early_stopping=True, n_iter_no_change=100)

    assert len(own.fit(features, on, later).stacked.values) > 90  # it drops those past its best

    def fit_scikit_learn():
        other.fit(by_row[~later], on[~later], X_val=by_row[later], y_val=on[later])
        return partial(other.decision_function, by_row)

    fits = {
        "Loadveil": lambda: partial(own.fit(features, on, later).predict, features),
        "scikit-learn": fit_scikit_learn,
    }
    with threadpool_limits(1):
        for name, fit in fits.items():
            rate = len(rows) / measure_best_seconds(predict := fit())
            loss = np.logaddexp(0, predict() * (1 - 2 * on))[later].mean()
            yield name, f"{measure_best_seconds(fit):.2f}", f"{rate:,.0f}", f"{loss:.4f}"


def measure_speed():
    print_table(["Trees", "Training, s", "Rows/s", "Held-out log loss"], compare_scikit_learn())
    models = [([4, 4, 3, 3, 6], 1500), ([3] * 7, 400)]
    headers = ["Joint states", "fhmm, readings/s", "hmmlearn", "Ratio", "Same path"]
    print_table(headers, (compare_hmmlearn(*model) for model in models))
    train, test = split_home("ukdale_house2")

    def measure_row(name):
        began = time.perf_counter()
        trained = DISAGGREGATORS[name](train, Training())
        training_s = time.perf_counter() - began
        seconds = measure_best_seconds(lambda: trained.estimate(test), 1 if name == "fhmm" else 9)
        return name, f"{training_s:.2f}", f"{test.present.sum() / seconds:,.0f}"

    print_table(
        ["Method, on UK-DALE 2", "Training, s", "Readings/s"], map(measure_row, DISAGGREGATORS)
    )


def measure_memory():
    def measure_row(method):
        command = [sys.executable, __file__, "--alone", method]
        return method, *subprocess.check_output(command, text=True).split()

    print_table(
        ["Method, on 14 days of seconds", "Seconds", "Peak MB"], map(measure_row, DISAGGREGATORS)
    )


def measure_command():
    """Train on and disaggregate a year of REFIT 20's minutes, and that year repeated ten times."""

    def measure_row(years):
        line = f"disaggregate {years}.parquet --train {years}.parquet -o out/a.parquet"
        seconds, peak_mb = time_command(line)
        return years, f"{seconds:.1f}", f"{peak_mb:,.0f}"

    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        run_python(WRITE_YEARS.format(path=str(DATA / "homes" / "refit_house20.parquet")))
        measure_row(1)  # compiles the kernels
        print_table(["Years of minutes", "Whole command, s", "Peak MB"], map(measure_row, (1, 10)))


def run_isolated(method):
    trace, began = load_home("eco_house2_plugs_1s"), time.perf_counter()
    disaggregate(replace(trace, appliances={}), trace, method)
    print(f"{time.perf_counter() - began:.1f} {get_peak_mb():.0f}")


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("measure_"): part
        for part in (
            measure_accuracy,
            measure_occupancy,
            measure_calibration,
            measure_speed,
            measure_memory,
            measure_command,
        )
    }
    if sys.argv[1:2] == ["--alone"]:
        run_isolated(sys.argv[2])
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
