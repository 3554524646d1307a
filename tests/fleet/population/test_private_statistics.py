import ast
import math
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta

from loadveil import Grid, Trace
from loadveil.fleet import population
from loadveil.fleet.population import noisy_statistics, private_statistics
from loadveil.fleet.population.accounting import BUDGET_SHARES, SENSITIVITY, UNIT, PrivacyBudget
from loadveil.fleet.population.period import PublicPeriod
from loadveil.fleet.population.private_statistics import measure_statistics, sum_clipped


class RecordingBudget(PrivacyBudget):
    """Records each exact total. With ``replayed``, it returns an earlier run's noisy values."""

    def __init__(self, replayed=None):
        super().__init__(10, 1e-8)
        self.totals, self.replayed = {}, replayed

    def add_noise(self, name, total):
        self.totals[name] = total
        return self.replayed[name] if self.replayed else super().add_noise(name, total)


def make_extreme_homes(grid):
    rng, count = np.random.default_rng(0), len(grid)
    spike = np.where(np.arange(count) == 5, 1e9, 0.0)
    sparse = np.where(np.arange(count) < 13, 5e4, np.nan)
    longer = Grid(grid.start_s - 86_400 * 40, 900, 20 * count, "Asia/Kathmandu")
    return {
        "constant": Trace(grid, np.full(count, 1e300), np.full(count, 1e300)),
        "zero": Trace(grid, np.zeros(count), np.full(count, np.nan)),
        "spike": Trace(grid, spike, spike),
        "sparse": Trace(grid, sparse, sparse),
        "infinite": Trace(grid, *rng.choice([np.inf, -np.inf, np.nan, -5e3, 1.0], (2, count))),
        "alternating": Trace(grid, 1e5 * (np.arange(count) % 2), 1e5 * (grid.day % 2)),
        "other grid": Trace(longer, rng.lognormal(8, 3, len(longer))),
    }


def test_one_home_changes_each_total_by_at_most_sensitivity(period, simulate_homes, load_homes):
    homes = list(simulate_homes(period, 60, solar_share=0.5))
    noisy = measure_statistics(load_homes(period, homes)[0], without := RecordingBudget())
    assert without.totals.keys() == noisy.sums.keys() == BUDGET_SHARES.keys()
    largest = dict.fromkeys(BUDGET_SHARES, 0.0)
    for extreme in make_extreme_homes(period.grid).values():
        store, _ = load_homes(period, [*homes[:30], extreme, *homes[30:]])
        replayed = measure_statistics(store, budget := RecordingBudget(noisy.sums))
        assert replayed.bounds_w == noisy.bounds_w
        for name, total in budget.totals.items():
            largest[name] = max(largest[name], np.linalg.norm(total - without.totals[name]))
    assert max(largest.values()) <= SENSITIVITY
    assert min(largest.values()) > 0.99 * UNIT


def test_clipping_keeps_direction_and_drops_non_finite_vectors():
    vectors = np.array([[3, -4], [0.25, 0], [np.nan, 1], [np.inf, 0]])
    assert sum_clipped(vectors, 2) / UNIT == pytest.approx([0.85, -0.8], abs=1e-5)


def test_refusal_measures_only_count(period, load_homes):
    budget = PrivacyBudget(0.1, 1e-8)
    noisy = measure_statistics(load_homes(period, [])[0], budget)
    assert list(noisy.sums) == ["home_count"]
    assert "needs at least" in noisy.describe_refusal(budget.delta)
    assert budget.compute_spent_epsilon() < 0.03


def test_delta_must_be_far_below_one_over_count(period):
    noisy = noisy_statistics.NoisyStatistics(period, 5.0, {"home_count": np.array([2e6])})
    assert "`delta` below 5.0e-09" in noisy.describe_refusal(1e-8)
    assert noisy.describe_refusal(1e-9) is None


def test_gap_takes_mean_of_its_slot(period):
    watts = 100.0 + period.grid.hour
    features, readings_w = private_statistics.extract_features(
        Trace(period.grid, np.where(period.days < 7, np.nan, watts)), period
    )
    assert readings_w == pytest.approx(watts)
    assert features["coverage"] == pytest.approx(0.75, abs=0.01)


def test_generator_imports_nothing_that_sees_readings():
    allowed = {"generator", "estimation", "histograms", "noisy_statistics", "accounting", "period"}
    for name in allowed:
        tree = ast.parse(Path(population.__file__).with_name(f"{name}.py").read_text())
        imported = {
            f"{node.module}.{alias.name}".split(".")[3]
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.module.startswith("loadveil.fleet")
            for alias in node.names
        }
        assert imported <= allowed


def sum_unclipped(contributions, size):
    return sum(((vector * UNIT).astype(np.int64) for vector in contributions), np.zeros(size, int))


@pytest.mark.parametrize("removed", [None, "noise", "clipping"])
def test_membership_inference_stays_within_epsilon(removed, load_homes, monkeypatch):
    """A threshold attack on the noisy mean day, whose evening a 250 kW canary would raise."""
    period = PublicPeriod(date(2024, 1, 1), date(2024, 1, 1), 3 * 3600, "UTC")
    homes = [Trace(period.grid, np.full(8, 300.0))] * 5  # flat, so that they do not mask the canary
    canary = Trace(period.grid, 2.5e5 * (period.grid.hour == 18))
    monkeypatch.setattr(noisy_statistics.NoisyStatistics, "describe_refusal", lambda *_: None)
    if removed == "noise":
        monkeypatch.setattr(PrivacyBudget, "add_noise", lambda self, name, total: total / UNIT)
    if removed == "clipping":
        monkeypatch.setattr(private_statistics, "sum_clipped", sum_unclipped)

    def score_releases(fleet, count):
        store, _ = load_homes(period, fleet)
        runs = (measure_statistics(store, PrivacyBudget(1, 1e-8)) for _ in range(count))
        return np.array([noisy.sums["mean_day"][1 + 6] for noisy in runs])

    trial_count, fleets = 30, ([*homes, canary], homes)
    high, low = (np.median(score_releases(fleet, 3)) for fleet in fleets)
    threshold = low + min((high - low) / 2, 60)  # 60 is six deviations of the noise
    true_count, false_count = (
        (score_releases(fleet, trial_count) > threshold).sum() for fleet in fleets
    )
    # Clopper-Pearson limits, each at 99.9%.
    true_rate = beta.ppf(0.001, max(true_count, 1e-9), trial_count - true_count + 1)
    false_rate = beta.ppf(0.999, false_count + 1, max(trial_count - false_count, 1e-9))
    is_within_bound = true_rate <= math.e * false_rate + 1e-8
    assert is_within_bound == (removed is None), (true_count, false_count)


@pytest.mark.parametrize(("cycle_count", "gain"), [(2, 0.5), (8, 1.0), (20, 1.0)])
def test_emphasis_attenuates_slow_cycles_and_is_invertible(cycle_count, gain):
    day = np.cos(2 * np.pi * cycle_count * np.arange(45) / 45)
    emphasised = noisy_statistics.emphasise_day(day)
    assert emphasised == pytest.approx(gain * day)
    assert noisy_statistics.emphasise_day(emphasised, -1) == pytest.approx(day)
