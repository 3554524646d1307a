"""Sparse Viterbi beside SparseNILM (Makonin et al. 2016), on UK-DALE 2 in one process.

    python benchmarks/sparse_nilm.py PATH

PATH is a checkout of github.com/smakonin/SparseNILM. Both decoders get readings in 10 W bins and at
most four states for each appliance. Only decoding is timed, in CPU seconds.
"""

import sys
import time
from itertools import pairwise
from timeit import repeat

import numpy as np
from attacks import split_home
from harness import print_table

from loadveil.appliances import DEFAULT_STATES
from loadveil.attacks.nilm.model import Training
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.metrics.scores import score_appliance

BIN_W = 10
BIN_COUNT = 2000
EPSILON = 0.00021  # the step of SparseNILM's search for peaks


def select_complete_rows(trace):
    """One row of watts for the mains, then one for each appliance, where none is missing."""
    watts = np.array([trace.mains, *trace.appliances.values()])
    return watts[:, ~np.isnan(watts).any(axis=0)]


def quantise(watts):
    return np.rint(watts / BIN_W).clip(0, BIN_COUNT - 1).astype(int).tolist()


def measure_rate(decode, reading_count, repeat_count):
    return reading_count / min(
        repeat(decode, timer=time.process_time, repeat=repeat_count, number=1)
    )


def run_peer(train_w, mains_w):
    """Return SparseNILM's readings a second, and its estimates."""
    import libSSHMM
    from algo_SparseViterbi import disagg_algo
    from libPMF import EmpiricalPMF

    # Its ``filter(None.__ne__, items)``, used only in training, raises TypeError from Python 3.14.
    libSSHMM.filter = lambda _, items: (item for item in items if item is not None)
    observed, *columns = quantise(train_w)
    histograms = [EmpiricalPMF("", BIN_COUNT, column, verbose=False) for column in columns]
    for histogram in histograms:
        histogram.quantize(DEFAULT_STATES, EPSILON, verbose=False)
    model = libSSHMM.SuperStateHMM(histograms, range(BIN_COUNT), verbose=False)
    model.build(observed, list(zip(*columns, strict=True)), verbose=False)
    pairs, path = list(pairwise(quantise(np.append(mains_w[0], mains_w)))), []

    def decode():
        path[:] = [disagg_algo(model, pair)[1] for pair in pairs]

    rate = measure_rate(decode, len(pairs), 2)
    levels = [model.y_estimate(model.detangle_k(state), True) for state in range(model.K)]
    return rate, float(BIN_W) * np.array(levels)[path].T


def run_loadveil(train, mains_w, training):
    decoder = SparseViterbi(train, training)
    rows = zip(decoder.appliances, decoder.decode(mains_w), strict=True)
    estimates_w = [appliance.get_levels_w(states) for appliance, states in rows]
    return measure_rate(lambda: decoder.decode(mains_w), len(mains_w), 20), estimates_w


def generate_rows():
    train, test = split_home("ukdale_house2")
    mains_w, *true_w = select_complete_rows(test)
    results = {
        "SparseNILM": run_peer(select_complete_rows(train), mains_w),
        "--published": run_loadveil(train, mains_w, Training(published=True, bin_w=BIN_W)),
        "The whole path": run_loadveil(train, mains_w, Training()),
    }
    for label, (rate, estimates_w) in results.items():
        f1 = np.mean(
            [card.estimate.f1 for card in map(score_appliance, true_w, estimates_w, strict=True)]
        )
        yield label, f"{rate:,.0f}", f"{rate / results['SparseNILM'][0]:.0f}", f"{f1:.2f}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.path.append(sys.argv[1])
    print_table(["Decoder", "Readings/s", "Ratio", "F1"], generate_rows())
