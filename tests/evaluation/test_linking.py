"""The linkage attack, calibrated on known answers."""

import numpy as np
import pytest

from loadveil import Grid, Trace
from loadveil.attacks.features.fingerprints import compute_fingerprint
from loadveil.evaluation.linking import link

HOMES = 12
GRID = Grid(1_704_067_200, 1800, 48 * 7 * 12, "Europe/London")


def make_household(kind, draw):
    """``kind`` fixes the routine and the base load, and ``draw`` the days."""
    habits, days = np.random.default_rng(kind), np.random.default_rng([kind, draw])
    usual_w = habits.lognormal(5, 0.4) * habits.lognormal(0, 0.5, 24)[GRID.hour]
    return Trace(GRID, usual_w * days.lognormal(0, 0.5, GRID.count))


@pytest.fixture(scope="module")
def raw():
    return {f"home{kind}": make_household(kind, 0) for kind in range(HOMES)}


def transform_homes(raw, change):
    return {name: home.map_columns(GRID, change) for name, home in raw.items()}


def test_raw_weeks_are_traced(raw):
    found = link(raw)
    assert [finding.raw.value > 0.95 for finding in found.findings] == [True] * 3
    assert found.one_week.without_meter.value == 1 / HOMES
    assert found.by_home.keys() == raw.keys()


def test_constant_is_at_chance(raw):
    for finding in link(raw, transform_homes(raw, lambda watts: np.full_like(watts, 300))).findings:
        assert finding.protected.value == pytest.approx(1 / HOMES)


def test_delayed_and_rescaled_copy_is_recovered_by_retrained_attacker():
    raw = {f"home{kind}": make_household(kind, 0) for kind in range(60)}
    found = link(raw, transform_homes(raw, lambda watts: 1.5 * np.roll(watts, 14)))
    assert found.one_week.attack == "retrained"
    assert found.one_week.unaware.value < 0.2
    assert found.one_week.protected.value > 0.8
    assert found.bills.protected.value > 0.5


def test_unrelated_home_is_traced_only_by_insider_or_its_totals(raw):
    others = {name: make_household(100 + kind, 1) for kind, name in enumerate(raw)}
    found = link(raw, others)
    assert found.one_week.protected.value < 0.3
    assert found.insider.protected.value > 0.95

    def billed(name):
        month = GRID.month - GRID.month[0]
        scale = np.bincount(month, raw[name].mains) / np.bincount(month, others[name].mains)
        return Trace(GRID, others[name].mains * scale[month])

    assert link(raw, {name: billed(name) for name in raw}).bills.protected.value == 1


def test_too_little_data_says_what_it_needs(raw):
    short = {
        name: home[: 48 * (28 if name < "home2" and len(name) == 5 else 1)]
        for name, home in raw.items()
    }
    assert link(short).one_week.needs == "4 homes with 4 whole weeks each; there are 2"


def test_only_well_measured_weeks_count():
    mains = make_household(0, 0).mains.copy()
    mains[10:30] = mains[400:500] = np.nan
    found = compute_fingerprint(Trace(GRID, mains)[:-48])
    assert (found.week - found.week[0]).tolist() == [0, *range(2, 11)]
    assert np.isfinite(found.features).all()
    assert found.month_kwh.sum() == pytest.approx(GRID.sum_kwh(mains[:-48]))
