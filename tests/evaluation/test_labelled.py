"""Calibration on known answers, and the controls."""

from dataclasses import replace

import numpy as np
import pytest
from made_homes import MIDNIGHT_S

from loadveil import Grid, Trace, read
from loadveil.evaluation.labelled import (
    attack_appliances,
    labelled_findings,
    score_trained_occupancy,
)
from loadveil.evaluation.scoring.classification_attack import assign_folds


@pytest.fixture(scope="module")
def home():
    """Three weeks with a loose routine: more often in, and cooking, in the evening."""
    rng, count = np.random.default_rng(0), 21 * 288
    evening = np.arange(count) % 288 >= 192
    occupied = np.repeat(rng.random(count // 24), 24) < np.where(evening, 0.8, 0.45)
    oven_w = 2000.0 * (occupied & (np.repeat(rng.random(count // 6), 6) < 0.15))
    mains_w = rng.normal(150, 10, count) + occupied * rng.uniform(20, 400, count) + oven_w
    grid = Grid(MIDNIGHT_S, 300, count, "UTC")
    return Trace(grid, mains_w, occupied=occupied * 1.0, appliances={"oven": oven_w})


def get_trained_findings(raw, protected):
    findings = {item.name: item for item in labelled_findings(raw, protected)}
    return findings["occupancy"], findings["oven"]


def test_constant_leaks_nothing(home):
    for finding in get_trained_findings(home, Trace(home.grid, np.full(len(home), 400.0))):
        assert finding.verdict == "little recovered"
        assert finding.protected.value == pytest.approx(finding.without_meter.value, abs=0.02)


def test_identity_leaks_everything(home):
    for finding in get_trained_findings(home, home):
        assert finding.verdict == "exposed"
        assert finding.protected == finding.unaware == finding.raw


def test_rescaled_and_delayed_copy_misleads_only_attacker_who_did_not_retrain(home):
    later = replace(home.grid, start_s=home.grid.start_s + 7 * 3600 + 300)
    for finding in get_trained_findings(home, Trace(later, home.mains / 10)):
        assert finding.share_left > 0.85
        assert finding.unaware.value < finding.raw.value / 2
        assert "delay" in finding.attack


def test_appliance_that_meter_never_shows_is_inconclusive(home):
    unrelated_w = 100.0 * np.repeat(np.random.default_rng(0).random(len(home) // 6) < 0.3, 6)
    columns = {"elsewhere": unrelated_w, "unused": np.zeros(len(home))}
    _, elsewhere, unused = attack_appliances(replace(home, appliances=columns))
    assert (elsewhere.verdict, unused.verdict) == ("inconclusive", "needs more data")


def test_too_little_data_says_how_much_is_needed(home):
    assert labelled_findings(Trace(home.grid, home.mains)) == []
    for findings in (labelled_findings(home[:12]), labelled_findings(home, home[:12])):
        assert [item.needs[:6] for item in findings] == ["7 days"] * 2


def test_folds_are_whole_weeks_or_else_days(home):
    by_day = assign_folds(home.grid, home.present).reshape(21, -1)
    assert (by_day == np.repeat([0, 1, 2], 7)[:, None]).all()
    short = home[: 7 * 288]
    assert assign_folds(short.grid, short.present)[::288].tolist() == [0, 1, 2, 0, 1, 2, 0]


def test_occupancy_of_measured_home(measured):
    finding = score_trained_occupancy(read(measured / "homes" / "eco_house2_15min.parquet"))
    assert finding.raw.value > 0.86
    assert finding.without_meter.value < 0.5
