"""The unmetered remainder: the part of the mains that no known appliance explains."""

import numpy as np

from loadveil.appliances import GAP, Appliance
from loadveil.clustering import find_cluster_centres
from loadveil.grid import Floats
from loadveil.trace import Watts

_KNEE_W = 50.0
_CELL = 0.02
_BANDWIDTH_CELLS = 1.5


def compress_power(watts: Watts) -> Floats:
    """A scale that is linear near zero and logarithmic beyond, as a home's spread of loads is."""
    # This is arcsinh, which NumPy does not vectorise on most processors.
    ratio = np.abs(watts / _KNEE_W)
    return np.asarray(np.copysign(np.log(ratio + np.sqrt(ratio * ratio + 1)), watts))


def expand_power(compressed: Floats) -> Watts:
    return np.sinh(compressed) * _KNEE_W


def compute_kernel(distance: Floats) -> Floats:
    """Return Student's t density with 3 degrees of freedom. Its heavy tails cover unseen values."""
    density: Floats = 2 / (np.pi * np.sqrt(3)) / (1 + distance**2 / 3) ** 2
    return density


def fit_remainder_chain(remainder_w: Watts, max_states: int) -> Appliance:
    """The remainder as one more appliance, which is never off."""
    missing = np.isnan(remainder_w)
    compressed = compress_power(remainder_w)
    centres = find_cluster_centres(compressed[~missing], max_states)
    states = np.searchsorted((centres[:-1] + centres[1:]) / 2, compressed).astype(np.int8)
    states[missing] = GAP
    return Appliance.from_states("remainder", remainder_w, states)


def compute_log_density(remainder_w: Watts, at_w: Watts) -> Floats:
    """The log density per watt of the remainder at ``at_w``, from a smoothed histogram."""
    cells, counts = np.unique(
        np.rint(compress_power(remainder_w[~np.isnan(remainder_w)]) / _CELL), return_counts=True
    )
    query = compress_power(at_w) / _CELL
    knots = np.arange(np.floor(query.min()), query.max() + 1)
    per_cell = (
        compute_kernel((knots[:, None] - cells) / _BANDWIDTH_CELLS)
        @ counts
        / (_BANDWIDTH_CELLS * counts.sum())
    )
    cells_w = _CELL * np.hypot(expand_power(knots * _CELL), _KNEE_W)
    density: Floats = np.interp(query, knots, np.log(per_cell / cells_w))
    return density
