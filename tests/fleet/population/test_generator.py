from datetime import date

import numpy as np
import pytest

from loadveil import Trace, read
from loadveil.fleet.population.accounting import UNIT, PrivacyBudget, get_noise_deviation
from loadveil.fleet.population.estimation import denoise_mean_day
from loadveil.fleet.population.fidelity import LoadSummary, compare_loads
from loadveil.fleet.population.generator import PopulationModel, draw_homes
from loadveil.fleet.population.histograms import (
    BIN_EDGES_W,
    BIN_KERNELS,
    denoise_histogram,
)
from loadveil.fleet.population.noisy_statistics import NoisyStatistics
from loadveil.fleet.population.period import PublicPeriod
from loadveil.fleet.population.private_statistics import measure_statistics


class SeededBudget(PrivacyBudget):
    """Noise of the right deviation that repeats, so that these tests are deterministic."""

    def __init__(self, epsilon, seed):
        super().__init__(epsilon, 1e-8)
        self.seed = seed

    def add_noise(self, name, total):
        rng = np.random.default_rng([*name.encode(), self.seed])
        deviation = get_noise_deviation(name, self.noise_scale)
        return total / UNIT + rng.normal(0, deviation, len(total))


def generate_population(store, epsilon=1, count=1000, seed=0):
    noisy, rng = measure_statistics(store, SeededBudget(epsilon, seed)), np.random.default_rng(0)
    homes, synthetic = draw_homes(noisy, count, rng), LoadSummary(noisy.period)
    imports_w, exports_w = PopulationModel(noisy, homes).generate_readings(homes, rng)
    for import_w, export_w in zip(imports_w, exports_w, strict=True):
        synthetic.add_home(import_w, float(export_w.mean()))
    return synthetic, imports_w, exports_w


def assert_targets_met(real, *populations):
    """The targets are for the median run, as published: a single run can miss one."""
    runs = [compare_loads(real, synthetic) for synthetic in populations]
    errors = {name: np.median([run[name].value for run in runs]) for name in runs[0]}
    assert errors["mean_day"] < 0.04
    assert errors["fleet_peak"] < 0.1
    assert max(errors[name] for name in ("use_deciles", "peak_of_10", "peak_of_100")) < 0.15


def test_population_keeps_mean_day_peaks_and_cold_days(period, simulate_homes, load_homes):
    store, real = load_homes(period, simulate_homes(period, 3000))
    synthetic, _, exports_w = generate_population(store)
    assert_targets_met(real, synthetic)
    assert np.corrcoef(real.daily_w, synthetic.daily_w)[0, 1] > 0.9
    assert not exports_w.any()


def test_london_population_meets_targets(measured, load_homes):
    period = PublicPeriod(date(2013, 1, 1), date(2013, 12, 31), 1800, "Europe/London")
    homes = [read(path).on(period.grid) for path in sorted((measured / "london").iterdir())]
    store, real = load_homes(period, homes * 25)
    assert_targets_met(real, *(generate_population(store, 1, 500, seed)[0] for seed in range(3)))


def test_solar_homes_export_by_day_only(period, simulate_homes, load_homes):
    store, real = load_homes(period, simulate_homes(period, 1000, solar_share=0.3))
    synthetic, imports_w, exports_w = generate_population(store, epsilon=5)
    assert exports_w.any(axis=1).mean() == pytest.approx(0.3, abs=0.04)
    assert exports_w.mean() == pytest.approx(np.mean(real.export_levels_w), rel=0.2)
    assert not exports_w[:, np.abs(period.grid.hour - 12) > 7].any()
    assert not (imports_w * exports_w).any()
    assert compare_loads(real, synthetic)["mean_day"].value < 0.06


@pytest.mark.parametrize("watts", [0.0, 500.0, 1e7])
@pytest.mark.parametrize(("day_count", "step_s"), [(1, 3600), (9, 86_400)])
def test_degenerate_fleets_give_finite_readings(watts, day_count, step_s, load_homes):
    period = PublicPeriod(date(2024, 1, 1), date(2024, 1, day_count), step_s, None)
    store, real = load_homes(period, [Trace(period.grid, np.full(len(period.grid), watts))] * 60)
    synthetic, imports_w, _ = generate_population(store, epsilon=20, count=30)
    assert imports_w.min() >= 0
    assert imports_w.mean() == pytest.approx(np.mean(real.levels_w), rel=0.2, abs=4)
    assert all(np.isfinite(figure.value) for figure in compare_loads(real, synthetic).values())


def test_histogram_keeps_two_modes_and_drops_noise():
    rng = np.random.default_rng(0)
    watts = np.append(rng.lognormal(5.5, 0.3, 2000), rng.lognormal(8.5, 0.3, 500))
    counts, noise = np.histogram(watts, BIN_EDGES_W)[0], rng.normal(0, 17, len(BIN_EDGES_W) - 1)
    denoised = denoise_histogram(counts @ BIN_KERNELS + noise, 17, 2500, 500, 1.5)
    assert denoised[BIN_EDGES_W[1:] > 1500].sum() == pytest.approx(500, rel=0.2)
    assert denoised[BIN_EDGES_W[1:] > 30_000].sum() < 2
    assert not denoise_histogram(noise, 17, 0, 500, 1.5).any()


def test_histogram_keeps_thin_lower_tail():
    rng = np.random.default_rng(0)
    watts = np.append(rng.lognormal(7.4, 0.45, 2600), rng.lognormal(5.8, 0.9, 400))
    counts, is_low = np.histogram(watts, BIN_EDGES_W)[0], BIN_EDGES_W[1:] < 450
    noisy = counts @ BIN_KERNELS + rng.normal(0, 18, (10, len(counts)))
    tails = [denoise_histogram(row, 18, 3000, 500, 1.5)[is_low].sum() for row in noisy]
    assert np.mean(tails) == pytest.approx(counts[is_low].sum(), rel=0.3)


def test_lowest_decile_is_stable_in_thin_tail():
    """With a plain histogram alone, the worst of these runs is off by about 50%."""
    rng = np.random.default_rng(0)
    watts = np.append(rng.lognormal(7.4, 0.45, 2600), rng.lognormal(5.8, 0.9, 400))
    kernels = np.histogram(watts, BIN_EDGES_W)[0] @ BIN_KERNELS

    def estimate_decile_w(seed):
        add_noise, noisy = SeededBudget(1, seed).add_noise, NoisyStatistics(None, 5.39)
        noisy.sums["home_count"] = add_noise("home_count", np.array([3000 * UNIT]))
        noisy.sums["level_histogram"] = add_noise("level_histogram", kernels * UNIT)
        decile_w = noisy.estimate_quantiles_w("level_histogram", 0.1)
        noisy.bounds_w["low"] = low_w = BIN_EDGES_W[np.abs(BIN_EDGES_W - decile_w).argmin()]
        balance = np.where(watts < low_w, UNIT, -UNIT).sum(keepdims=True)
        noisy.sums["low_level_balance"] = add_noise("low_level_balance", balance)
        return noisy.estimate_quantiles_w("level_histogram", 0.1)

    errors = np.abs(np.array([*map(estimate_decile_w, range(20))]) / np.quantile(watts, 0.1) - 1)
    assert errors.max() < 0.25
    assert errors.mean() < 0.1


@pytest.mark.parametrize(
    "day",
    [np.repeat([0.5, -0.3, 0.2, -0.4], 24), 0.4 * np.sin(np.arange(96) / 12)],
    ids=["timed", "smooth"],
)
def test_mean_day_loses_half_of_its_noise(day):
    noisy = day + np.random.default_rng(0).normal(0, 0.06, (5, 96))
    errors = [denoise_mean_day(row, 0.06) - day for row in noisy]
    assert np.sqrt(np.mean(np.square(errors))) < 0.03
