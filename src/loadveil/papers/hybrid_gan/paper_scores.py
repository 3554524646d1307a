"""The scores that Desai et al. (2022) report on DRED, as MEC from 0 to 1."""

from collections.abc import Mapping

from loadveil.papers.hybrid_gan.scoring import Score

THRESHOLDS_PCT = (2, 3, 5, 8)
WIDEST_PCT = THRESHOLDS_PCT[-1]
ALWAYS_ACTIVE = ("fridge", "heater")

TABLE_1 = {
    "Suggested": "decay 1e-4, beta 0.4",
    "Decay 1e-1": "the largest tried; poor",
    "Decay 1e-2": "poor",
    "Decay 1e-7": "the smallest tried",
    "Beta 0.1": "the smallest tried",
    "Beta 0.9": "the largest tried; less stable",
}
"""What the paper says of each training setting. It gives no scores."""

_TABLE_2_PCT = {  # CO, FHMM, sparse Viterbi
    "fridge": (40.60, 77.28, 96.58),
    "fan": (29.26, 28.42, 97.02),
    "cooker": (19.61, 61.39, 93.72),
    "television": (22.47, 35.53, 97.01),
    "socket": (0.01, 43.03, 95.88),
    "laptop": (19.60, 23.32, 97.57),
    "heater": (3.07, 70.92, 99.59),
}
_TABLE_6_PCT = {  # noise at each threshold, and then the Hybrid-GAN
    "fridge": (93.98, 92.71, 91.81, 91.41, 92.26, 91.21, 92.51, 91.66),
    "television": (74.05, 71.35, 64.73, 65.93, 49.52, 46.74, 43.17, 39.76),
    "fan": (90.10, 89.67, 91.21, 88.30, 81.25, 76.56, 73.04, 40.16),
    "laptop": (86.99, 83.38, 74.24, 72.20, 73.87, 71.69, 66.30, 61.60),
    "heater": (94.65, 93.72, 93.07, 94.01, 92.78, 90.29, 91.64, 88.68),
    "socket": (74.71, 69.41, 58.25, 47.67, 53.28, 44.13, 41.94, 36.63),
}


def _read_column(table_pct: Mapping[str, tuple[float, ...]], column: int) -> Score:
    return Score.from_mec(
        {name: row[column] / 100 for name, row in table_pct.items()}, ALWAYS_ACTIVE
    )


TABLE_2 = {
    name: _read_column(_TABLE_2_PCT, column) for column, name in enumerate(("co", "fhmm", "paper"))
}
"""By decoder."""

TABLE_6_RAW = _read_column({name: _TABLE_2_PCT[name] for name in _TABLE_6_PCT}, 2)
"""Table 2's sparse Viterbi, for the appliances of Table 6."""

TABLE_6 = {
    method: {
        pct: _read_column(_TABLE_6_PCT, column) for column, pct in enumerate(THRESHOLDS_PCT, first)
    }
    for method, first in (("noise", 0), ("published", len(THRESHOLDS_PCT)))
}
"""By method and threshold."""
