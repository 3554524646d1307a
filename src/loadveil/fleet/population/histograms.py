"""The public bins of every histogram, and how to remove the noise from one.

A home adds a kernel of norm 1 around its bin. A quantile sums many bins, and its noise is then
about half of what a single 1 for each home would give.

Noise in an empty bin at 100 kW would dominate a mean, so a histogram is fitted with log-normal
components, and a component is added only if noise cannot explain it.
"""

from functools import cache

import numpy as np
lazy from scipy.optimize import nnls
lazy from scipy.special import softmax

from loadveil.grid import Floats

MAX_POWER_W = 2.0**18
BIN_EDGES_W = np.concatenate([[0.0], np.geomspace(4, MAX_POWER_W, 81)])
"""Five bins to an octave."""

_BIN_OCTAVES = np.log2(BIN_EDGES_W[1:]) - 0.1
BIN_KERNELS = np.exp(-np.abs(_BIN_OCTAVES[:, None] - _BIN_OCTAVES) / 0.5)
"""In each bin's row, what a home in that bin adds. It decays by a factor of e in half an octave."""
BIN_KERNELS /= np.linalg.norm(BIN_KERNELS, axis=1, keepdims=True)

_CENTRES, _WIDTHS = (
    values.ravel() for values in np.meshgrid(np.linspace(2, 18, 97), np.geomspace(0.1, 2.5, 15))
)
_MIN_Z_SCORE, _MIN_NEAR_Z_SCORE = 5.0, 2.2
_LARGE_TOTAL = 70
_MAX_COMPONENTS = 12
_FIT_ERROR = 0.25
_TAIL_ERROR = 2.0  # of the count in a tail, as a multiple of the noise


def denoise_histogram(
    noisy: Floats, deviation: float, total: float, typical_w: float, uncertainty: float
) -> Floats:
    """Return the counts, from the sum of ``BIN_KERNELS`` plus noise of that standard ``deviation``.

    ``total`` estimates their sum. The median is ``typical_w``, within ``uncertainty`` octaves.
    """
    candidates, signals = _build_candidates()
    components = [_fit_log_normal(noisy, deviation, total, typical_w, uncertainty)]
    weights, fitted = np.array([total]), total * components[0]
    # A skewed tail has few homes in each bin. In a large fleet, a false one near the bulk is minor.
    centre = components[0] @ _BIN_OCTAVES
    top = centre + 2.5 * np.sqrt(components[0] @ (_BIN_OCTAVES - centre) ** 2)
    is_near = (
        (centre - 6 < _CENTRES)
        & (top > _CENTRES + 2 * _WIDTHS)
        & (total > _LARGE_TOTAL * deviation)
    )
    thresholds = np.where(is_near, _MIN_NEAR_Z_SCORE, _MIN_Z_SCORE)
    for _ in range(_MAX_COMPONENTS):
        # A candidate is scored by its part that the present components cannot express.
        basis = np.linalg.qr((np.array(components)[weights > 0] @ BIN_KERNELS).T)[0]
        novel = signals - signals @ basis @ basis.T
        norms = np.maximum(np.linalg.norm(novel, axis=1), 0.01 * np.linalg.norm(signals, axis=1))
        scores = novel @ (noisy - fitted @ BIN_KERNELS) / norms / deviation
        if not (scores := np.where(scores >= thresholds, scores, 0.0)).any():
            break
        components.append(candidates[scores.argmax()])
        weights = nnls((components @ BIN_KERNELS).T, noisy)[0]
        fitted = weights @ components
    # The posterior mean, if each count differs from the fit by a share of about _FIT_ERROR.
    cross = (_FIT_ERROR * fitted[:, None]) ** 2 * BIN_KERNELS
    covariance = BIN_KERNELS.T @ cross + deviation**2 * np.eye(len(noisy))
    counts: Floats = fitted + cross @ np.linalg.solve(covariance, noisy - fitted @ BIN_KERNELS)
    return counts.clip(0.0)


def correct_lower_tail(
    counts: Floats, deviation: float, edge_w: float, share: float, share_error: float
) -> Floats:
    """Rescale the counts on each side of ``edge_w``, given a measured ``share`` of homes below it.

    A thin tail's quantiles move far with a few homes, so the histogram alone is not enough there.
    """
    is_below, total = BIN_EDGES_W[:-1] < edge_w, max(counts.sum(), 1.0)
    prior = float(np.clip(counts[is_below].sum() / total, 1e-6, 1 - 1e-6))
    prior_error = min(_TAIL_ERROR * deviation / total, prior / 2, (1 - prior) / 2)
    change = (share - prior) * prior_error**2 / (prior_error**2 + share_error**2)
    factors = np.where(is_below, 1 + change / prior, 1 - change / (1 - prior))
    corrected: Floats = counts * factors.clip(0.25)
    return corrected


def compute_quantiles_w(counts: Floats, probabilities: Floats | float) -> Floats:
    """Interpolate linearly within each bin."""
    cumulative = np.append(0.0, np.cumsum(counts + 1e-12))
    return np.asarray(np.interp(probabilities, cumulative / cumulative[-1], BIN_EDGES_W))


@cache
def _build_candidates() -> tuple[Floats, Floats]:
    """Return every candidate component, and the mean kernel of its homes."""
    candidates = _build_components(_CENTRES, _WIDTHS)
    return candidates, candidates @ BIN_KERNELS


def _build_components(centres: Floats, widths: Floats) -> Floats:
    """Return a row of bin probabilities for each centre and width, both in octaves."""
    densities = np.exp(-(((_BIN_OCTAVES - centres[:, None]) / widths[:, None]) ** 2) / 2)
    components: Floats = densities / densities.sum(axis=1, keepdims=True)
    return components


def _fit_log_normal(
    noisy: Floats, deviation: float, total: float, typical_w: float, uncertainty: float
) -> Floats:
    """Return the component whose centre and width are the posterior means."""
    costs = ((total * _build_candidates()[1] - noisy) ** 2).sum(axis=1) / deviation**2
    costs += ((_CENTRES - np.log2(typical_w)) / uncertainty) ** 2 + (
        np.log(_WIDTHS / 0.8) / 0.3
    ) ** 2
    weights = softmax(-costs / 2)[None]
    return _build_components(weights @ _CENTRES, weights @ _WIDTHS).ravel()
