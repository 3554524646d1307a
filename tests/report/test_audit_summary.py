"""What the audit's page says first."""

from dataclasses import replace

import numpy as np
import pytest

from loadveil import audit, simulate_home
from loadveil.report.auditing.page import build_audit_page


@pytest.fixture(scope="module")
def home():
    return simulate_home(100, 3600, seed=1).unlabelled()


def flatten_load(home):
    return home.metered(np.full(len(home), home.mains.mean()))


def test_partial_cover_states_its_span_and_is_inconclusive_on_days(home):
    result = audit(home, flatten_load(home[24 * 24 : 55 * 24]), "flat")
    page = build_audit_page(result)
    assert page.subtitle.startswith("1 May to 31 May 2025 (31 days)")
    assert "Only 1 May to 31 May 2025 (31 days) is scored" in " ".join(page.answer)
    assert result.daily.verdict == "inconclusive"
    assert (page.tiles[1].detail, page.tiles[1].tone) == ("inconclusive", "plain")


def test_other_home_is_said_first_and_saves_nothing(home):
    other = simulate_home(30, 3600, seed=2)
    result = audit(home[:720], other.metered(other.mains / 2), "flat")
    page = build_audit_page(result)
    assert "different homes" in page.answer[0]
    assert result.summary()["saving"] is None
    assert result.timing.protected is not None
    assert "good" not in {tile.tone for tile in page.tiles}


def test_page_says_when_partial_copy_leaks(home):
    month = home[:720]
    is_night = (month.grid.hour >= 22) | (month.grid.hour < 7)
    meter = month.metered(np.where(is_night, month.mains, month.mains[~is_night].mean()))
    page = build_audit_page(audit(month, meter))
    assert "It leaks most from 22:00 to 7:00" in " ".join(page.answer)
    assert page.tiles[0].tone == "bad"


def test_page_gives_energy_totals_and_names_pass_through_load(home):
    car_w = 7000.0 * (home.grid.hour == 1)
    raw = replace(home.metered(500 + car_w), export=0 * car_w + 100, appliances={"car": car_w})[:48]
    assert "imported 38.0 kWh and exported 4.8 kWh" in " ".join(build_audit_page(audit(raw)).answer)
    assert "“car” is not hidden" in " ".join(build_audit_page(audit(raw, raw.unlabelled())).answer)


def test_inconclusive_share_of_large_steps_is_not_stated():
    day = simulate_home(1, 60, seed=1).unlabelled()
    result = audit(day, flatten_load(day))
    assert result.defence.steps.verdict == "inconclusive"
    assert "switchings" not in " ".join(build_audit_page(result).answer)
