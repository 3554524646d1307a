import itertools

import numpy as np
import pytest
from made_homes import make_daily_load, make_fridge, make_home

from loadveil.grid import DAY_S, Grid
from loadveil.releases.gan import adversaries, modulation, policy_search, probe
from loadveil.releases.gan.modulation import (
    PATTERNS,
    Modulator,
    Pattern,
    classify_readings,
    create_identity_policy,
)
from loadveil.releases.gan.policy_search import Objective, descend_coordinates, search_policies
from loadveil.releases.inventory import Inventory
from loadveil.releases.obfuscator import Obfuscator

HOME = make_home(
    {
        "fridge": 3 * make_fridge(),
        "tv": make_daily_load(500, 19, 20),
        "oven": make_daily_load(900, 20),
    }
)
PLAN = Obfuscator(threshold=8).make_plan(HOME, Inventory.learn(HOME, 2))


def create_modulator():
    return Modulator.from_plan(PLAN, HOME.mains, np.random.default_rng(0))


class BandDetector:
    """Detects the TV alone at 500 W or 710 W, within ``below`` and ``above`` as shares."""

    def __init__(self, below, above):
        self.below, self.above = below, above

    def estimate(self, meter):
        ratios = meter.mains[:, None] / [500, 710] - 1
        is_on = ((ratios > -self.below) & (ratios < self.above)).any(axis=1)
        return {"tv": 500.0 * is_on, "oven": np.zeros(len(meter))}


def test_pattern_has_its_levels_and_mean_run_lengths():
    rng = np.random.default_rng(0)
    assert Pattern(-1, 2).sample_offsets(5, rng).tolist() == [-1, 2, -1, 2, -1]
    assert Pattern(0, 1, 3, 1).sample_offsets(40_000, rng).mean() == pytest.approx(0.25, abs=0.01)


def test_class_is_block_rarest_hidden_appliance_and_level():
    shape = (12, *create_identity_policy(3).shape)
    blocks, rows, cells = np.unravel_index(classify_readings(PLAN), shape)
    assert np.array_equal(blocks, np.arange(len(HOME)) // 360)
    assert rows[[0, 19 * 60, 20 * 60]].tolist() == [3, 1, 2]
    assert len(np.unique(cells[rows == 1])) == 2  # the TV, with and without the fridge


def test_policy_changes_only_its_classes_and_stays_within_threshold():
    policy, is_oven = create_identity_policy(3), HOME.appliances["oven"] > 0
    for index in range(1, len(PATTERNS)):
        policy[2] = index
        changes_w = np.abs(create_modulator().apply_policy(policy) - HOME.mains)
        assert not changes_w[~is_oven].any()
        assert 0.03 < (changes_w[is_oven] / HOME.mains[is_oven]).max() <= 0.08 + 1e-9


def test_descent_ends_where_no_single_change_is_cheaper():
    rng = np.random.default_rng(0)
    table = rng.random((4, 3, 2 + 2 * 2 * 2)) * np.array([0.001, 0.25] + [1, 5] * 4)
    objective = Objective(np.array([4.0, 6.0]), np.array([0.2, 0.3]))
    choices = np.ones(4, int)
    for _ in range(3):
        choices = descend_coordinates(table, choices, objective, rng)
    costs = {
        other: objective.compute_cost(table[range(4), other].sum(axis=0))
        for other in itertools.product(range(3), repeat=4)
        if np.count_nonzero(choices != other) <= 1
    }
    assert min(costs, key=costs.get) == tuple(choices) != (1, 1, 1, 1)


def test_objective_computes_mean_f1_by_adversary():
    totals = np.array([0, 0, 10, 10, 0, 5, 5, 10, 20, 20.0])
    assert Objective(np.array([10.0, 20.0])).compute_f1(totals).tolist() == [0.5, 0.75]


def search_and_detect():
    """Only a reading 5% to 8% above the TV's level evades all three detectors."""
    detectors = {"boosted": BandDetector(0.07, 0.01), "co": BandDetector(0.01, 0.05)}
    detectors["paper"] = BandDetector(0.09, 0.01)
    modulator = create_modulator()
    policy, _ = search_policies(PLAN, modulator, detectors, np.random.default_rng(0))
    meter = HOME.metered(modulator.apply_policy(policy))
    is_alone = (HOME.appliances["tv"] > 0) & (HOME.appliances["oven"] == 0)
    recalls = [(item.estimate(meter)["tv"][is_alone] > 0).mean() for item in detectors.values()]
    return max(recalls), meter.import_kwh / HOME.import_kwh - 1


def test_search_evades_every_adversary_unless_energy_error_forbids(monkeypatch):
    recall, energy_error = search_and_detect()
    assert recall < 0.4  # 0.42 under noise of 8%, for the widest band
    assert abs(energy_error) < 0.003
    monkeypatch.setattr(policy_search, "_ENERGY_ERROR_WEIGHT", 0.0)
    monkeypatch.setattr(policy_search, "_MODULATED_SHARE_WEIGHT", 0.0)
    recall, energy_error = search_and_detect()
    assert recall == 0
    assert abs(energy_error) > 0.01


def test_search_is_identity_where_no_appliance_is_detected():
    detectors = {"boosted": BandDetector(0, 0)}
    policies = search_policies(PLAN, create_modulator(), detectors, np.random.default_rng(0))
    assert not np.any(policies)


def test_long_trace_is_probed_on_whole_days_and_scaled_to_its_length(monkeypatch):
    rows = probe.select_probed_rows(Grid(0, 1, 13 * DAY_S + 5, "UTC"))
    assert (rows[::DAY_S] / DAY_S).tolist() == [0, 2, 4, 6, 8, 10, 12]
    monkeypatch.setattr(probe, "MAX_SEARCHED_READINGS", 1440)
    monkeypatch.setattr(modulation, "MAX_SEARCHED_READINGS", 1440)
    sampled = probe.Probe(PLAN, create_modulator(), {"boosted": BandDetector(0.01, 0.01)})
    assert len(sampled.modulator.true_w) == 1440
    assert sampled.positives == pytest.approx([3 * 60])


def test_sampled_classifier_reads_few_rows_and_keeps_steps_and_gaps(monkeypatch):
    class Identity:
        def estimate(self, meter):
            self.row_count = meter.present.sum()
            return {"tv": np.where(meter.present, meter.mains, np.nan)}

    monkeypatch.setattr(adversaries, "_PERIODIC_SAMPLE_COUNT", 100)
    monkeypatch.setattr(adversaries, "_STEP_SAMPLE_COUNT", 400)
    mains_w, classifier = HOME.mains.copy(), Identity()
    mains_w[[0, 1, 700, 701]] = np.nan
    estimates_w = adversaries.SubsampledClassifier(classifier).estimate(HOME.metered(mains_w))
    np.testing.assert_array_equal(estimates_w["tv"], mains_w)
    assert classifier.row_count <= 500 < len(HOME) / 8


def test_vote_weights_trees_detections_and_ignores_markov_models_own():
    always, never = BandDetector(2, 100), BandDetector(0, 0)
    detectors = {"fhmm": always, "smoothed": never, "boosted": BandDetector(0.01, 0.01)}
    expected = 0.75 * 3 * 60
    assert probe.Probe(PLAN, create_modulator(), detectors).positives == pytest.approx([expected])
