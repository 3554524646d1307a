"""Estimate a fleet's load from its noisy statistics. Such post-processing costs no budget."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.fft import dct, idct
lazy from scipy.special import logsumexp, softmax

from loadveil.fleet.population import noisy_statistics as public
from loadveil.fleet.population.noisy_statistics import NoisyStatistics
from loadveil.grid import Floats

_MIN_FACTOR = 0.02
_EXPORT_FLOOR = 0.04
_SOLAR_NOON_H, _SOLAR_HALF_DAY_H = 12.5, 6.5
_LEVEL_COUNT, _MAX_STEPPED_SLOTS = 128, 1440


class FilteredSeries(NamedTuple):
    """A posterior mean, and the log-likelihood of the noisy series in units of its noise."""

    series: Floats
    evidence: float


def estimate_mean_level_w(noisy: NoisyStatistics) -> float:
    """Combine the clipped sum with the histogram's mean, which is less noisy in a small fleet."""
    half_cap_w = noisy.bounds_w["mean_level"] / 2
    histogram_w = noisy.estimate_mean_w("level_histogram")
    measured_w = half_cap_w * (1 + noisy.sums["mean_level"][0] / noisy.home_count)
    error_w = half_cap_w * noisy.get_deviation("mean_level") / noisy.home_count
    histogram_error = 0.02 + 3 * noisy.get_deviation("level_histogram") / noisy.home_count
    return max(_blend(measured_w, error_w, histogram_w, histogram_error * histogram_w), 1.0)


def estimate_peak_w(noisy: NoisyStatistics, prior_w: float) -> float:
    """Return the fleet's capped peak for each home, shrunk towards ``prior_w``."""
    scale_w = noisy.bounds_w["fleet_peak"] / noisy.home_count
    measured_w = noisy.sums["fleet_peak"][0] * scale_w
    return _blend(measured_w, noisy.get_deviation("fleet_peak") * scale_w, prior_w, 0.2 * prior_w)


def estimate_import_factors(noisy: NoisyStatistics) -> Floats:
    """Return the fleet's import by day and slot, as a ratio to its mean."""
    slot_count = noisy.period.slot_count
    (emphasised,), error = _estimate_profile(noisy, "mean_day", slot_count)
    # Slow cycles now have more noise than ``error``, but they are too strong to be filtered.
    mean_day = public.emphasise_day(emphasised - emphasised.mean(), -1)
    error /= public.compute_emphasis_gains(slot_count)[-1]
    variation = _denoise_rows(*_estimate_profile(noisy, "day_variation", slot_count))
    shapes = np.vstack([denoise_mean_day(mean_day, error), variation])
    return _combine_factors(noisy, shapes, "daily_factors", _MIN_FACTOR, 0.0)


def estimate_export_factors(noisy: NoisyStatistics) -> Floats:
    """The same for export. At night, values that noise could explain become 0."""
    slot_count = noisy.period.slot_count
    hours = (np.arange(slot_count) + 0.5) * 24 / slot_count
    solar = np.maximum(1 - ((hours - _SOLAR_NOON_H) / _SOLAR_HALF_DAY_H) ** 2, 0.0) ** 2
    rows, error = _estimate_profile(noisy, "export_days", slot_count)
    priors = np.zeros_like(rows)
    priors[0] = solar / solar.mean() - 1
    shapes = priors + _denoise_rows(rows - priors, error)
    thresholds = _EXPORT_FLOOR * (1 + shapes[0].max()) + 4 * error * (solar == 0)
    return _combine_factors(noisy, shapes, "export_daily_factors", 0.0, thresholds)


def estimate_curves(noisy: NoisyStatistics) -> Floats:
    """Return each level class's duration curve: the posterior mean under a smooth prior."""
    class_count, knot_count = public.LEVEL_CLASS_COUNT, len(public.TYPICAL_CURVE)
    scale = public.CURVE_BOUND * class_count / noisy.home_count
    classes, knots = (np.subtract.outer(*[np.arange(n)] * 2) for n in (class_count, knot_count))
    prior = 0.3**2 * np.kron(np.exp(-((classes / 3) ** 2)), np.exp(-((knots / 3) ** 2)))
    noise = (noisy.get_deviation("duration_curves") * scale) ** 2 + 1e-4
    posterior = prior @ np.linalg.solve(
        prior + noise * np.eye(len(prior)), noisy.sums["duration_curves"] * scale
    )
    curves: Floats = public.TYPICAL_CURVE + posterior.reshape(class_count, knot_count)
    return curves


def estimate_dynamics(noisy: NoisyStatistics) -> Floats:
    scale = public.DYNAMICS_BOUND / noisy.home_count
    gain = _blend(1.0, noisy.get_deviation("dynamics") * scale, 0.0, 0.1)
    dynamics: Floats = public.TYPICAL_DYNAMICS + gain * scale * noisy.sums["dynamics"]
    return dynamics.clip(0.0, 0.98)


def denoise_mean_day(series: Floats, error: float) -> Floats:
    """Weigh a smooth estimate against one that keeps the steps of timed loads, by evidence."""
    estimates = [_filter_smooth(series, error)]
    if len(series) <= _MAX_STEPPED_SLOTS and np.ptp(series) < _LEVEL_COUNT * error:
        estimates.append(_filter_stepped(series, error))
    means, evidences = zip(*estimates, strict=True)
    denoised: Floats = softmax(evidences) @ np.array(means)
    return denoised


def _blend(measured: float, error: float, prior: float, prior_error: float) -> float:
    """Return the inverse-variance weighted mean of two estimates."""
    return float(prior + (measured - prior) * prior_error**2 / (prior_error**2 + error**2))


def _estimate_profile(noisy: NoisyStatistics, name: str, row_length: int) -> tuple[Floats, float]:
    """Return the homes' weighted mean profile in rows, and the standard deviation of its noise."""
    histogram, deviation = public.get_histogram_name(name), noisy.get_deviation(name)
    count = max(noisy.estimate_counts(histogram).sum(), 1.0)
    typical_norm = noisy.estimate_mean_w(histogram) / noisy.bounds_w[name]
    retained = 1 / math.hypot(1, 1.6 * typical_norm)  # the share of weight that clipping leaves
    if name == "mean_day":
        typical_norm = estimate_mean_level_w(noisy) / noisy.bounds_w[name]
    prior = count * typical_norm * retained
    weight = _blend(
        noisy.sums[name][0] / public.PROFILE_WEIGHT,
        deviation / public.PROFILE_WEIGHT,
        prior,
        prior * (0.35 - 0.33 * retained if name == "mean_day" else 0.25),
    )
    scale = public.get_profile_scale(name, row_length) / max(weight, 0.1 * prior)
    return noisy.sums[name][1:].reshape(-1, row_length) * scale, deviation * scale


def _denoise_rows(rows: Floats, error: float) -> Floats:
    return np.array([_filter_smooth(row, error).series for row in rows]).reshape(rows.shape)


def _combine_factors(
    noisy: NoisyStatistics,
    shapes: Floats,
    daily_name: str,
    minimum: float,
    threshold: Floats | float,
) -> Floats:
    """Scale each day's smooth shape to that day's use."""
    period, basis = noisy.period, noisy.period.day_basis
    (noisy_daily,), error = _estimate_profile(noisy, daily_name, period.day_count)
    trend = basis @ (basis.T @ noisy_daily) / period.day_count
    daily = 1 + trend + _filter_smooth(noisy_daily - trend, error).series
    shape = 1 + trend[:, None] + basis @ shapes
    shape = np.where(shape < threshold, 0.0, shape).clip(minimum)
    factors: Floats = shape * (daily.clip(_MIN_FACTOR) / shape.mean(axis=1).clip(1e-9))[:, None]
    return factors / max(float(factors.mean()), 1e-9)


def _filter_smooth(series: Floats, error: float) -> FilteredSeries:
    """Apply a Wiener filter to the DCT, averaged over power-law spectra by their likelihood."""
    coefficients = dct(series, norm="ortho")
    decays = (1 + np.arange(len(series)) / 4) ** -np.linspace(1, 4, 7)[:, None]
    signal_ratios = np.multiply.outer(np.geomspace(1e-2, 1e9, 80), decays).reshape(-1, len(series))
    costs = np.log1p(signal_ratios) + (coefficients / error) ** 2 / (1 + signal_ratios)
    likelihoods = -costs[:, 1:].sum(axis=1) / 2
    gains = softmax(likelihoods) @ (signal_ratios / (1 + signal_ratios))
    evidence = logsumexp(likelihoods, b=math.sqrt(2 * math.pi / len(series)) / len(costs))
    return FilteredSeries(idct(coefficients * gains, norm="ortho"), float(evidence))


def _filter_stepped(series: Floats, error: float) -> FilteredSeries:
    """Smooth a random walk with Student's t steps, by the forward-backward algorithm on a grid.

    The result is averaged over the steps' scales and degrees of freedom by their likelihood.
    """
    levels, spacing = np.linspace(
        series.min() / error - 2, series.max() / error + 2, _LEVEL_COUNT, retstep=True
    )
    emissions = np.exp(-((series[:, None] / error - levels) ** 2) / 2)
    squared_steps = np.subtract.outer(levels, levels) ** 2
    transitions = np.array(
        [
            (1 + squared_steps / (freedom * scale**2)) ** (-(freedom + 1) / 2)
            for scale in np.geomspace(1 / 8, 4, 8)
            for freedom in (1.5, 4.0)
        ]
    )
    transitions /= transitions.sum(axis=2, keepdims=True)
    filtered = np.empty((len(series), len(transitions), _LEVEL_COUNT))
    predicted, likelihoods = np.full(filtered.shape[1:], spacing), np.zeros(len(transitions))
    for index, emission in enumerate(emissions):
        totals = predicted @ emission
        likelihoods += np.log(totals)
        filtered[index] = predicted * emission / totals[:, None]
        predicted = np.vecmat(filtered[index], transitions)
    backward, means = np.ones_like(predicted), np.empty(filtered.shape[:2])
    for index in reversed(range(len(series))):
        posterior = filtered[index] * backward
        means[index] = posterior @ levels / posterior.sum(axis=1)
        backward = np.matvec(transitions, backward * emissions[index])
        backward /= backward.sum(axis=1, keepdims=True)
    evidence = logsumexp(likelihoods, b=1 / len(transitions))
    return FilteredSeries(error * means @ softmax(likelihoods), float(evidence))
