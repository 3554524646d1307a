from dataclasses import replace

import numpy as np
import pytest
from made_homes import make_daily_load, make_fridge, make_home, make_noisy_home

from loadveil.errors import InputError
from loadveil.formats.reading import read
from loadveil.releases.inventory import Inventory, find_always_active
from loadveil.releases.methods import release
from loadveil.releases.obfuscator import Obfuscator
from loadveil.trace import Trace

HOME = make_home(
    {
        "fridge": make_fridge(),
        "tv": make_daily_load(500, 20),
        "dryer": make_daily_load(210, 10),
        "fan": make_daily_load(300, 14),
        "kettle": make_daily_load(2500, 7),
    }
)
HOUR = HOME.grid.hour


def compute_change_w(home=HOME, **settings):
    return release(home, "obfuscate", **settings).meter.mains - home.mains


def test_combination_of_inactive_states_replaces_television():
    assert compute_change_w()[HOUR == 20] == pytest.approx(210 + 300 - 500)


def test_always_active_appliances_are_kept_and_never_used_as_decoys():
    assert not compute_change_w()[~np.isin(HOUR, (7, 10, 14, 20))].any()
    plan = Obfuscator().make_plan(HOME, Inventory.learn(HOME, 4))
    assert np.array_equal(plan.decoys[:, 0], plan.active.states[:, 0])


def test_always_active_appliances_can_be_named():
    assert not compute_change_w(always_active=["fridge", "tv"])[HOUR == 20].any()
    assert compute_change_w(always_active=[])[(HOUR == 3) & (HOME.mains > 0)].all()


def test_kettle_finds_no_decoy_and_stays_within_threshold():
    home = make_home(
        {
            "tv": make_daily_load(500, 20),
            "pump": make_daily_load(510, 3),
            "kettle": make_daily_load(2500, 7),
        }
    )
    released = release(home, "obfuscate", threshold=8)
    assert released.meter.mains[HOUR == 7] == pytest.approx(2500 * 0.92, abs=0.01)
    assert released.summary()["unchanged_time_share"] == pytest.approx(21 / 24)
    assert released.summary()["no_decoy_time_share"] == pytest.approx(1 / 24)
    assert released.summary()["no_decoy_energy_share"] == pytest.approx(2500 / 3510)


def test_unexplained_load_is_carried_over():
    other_w = 30 + 45.0 * (np.arange(len(HOME)) % 14 < 7)
    assert compute_change_w(make_home(dict(HOME.appliances), other_w=other_w))[
        HOUR == 20
    ] == pytest.approx(10)


def test_decoy_is_flat_until_state_changes():
    home = make_noisy_home()
    fan = (home.appliances["fan"] > 0) & (home.appliances["fridge"] == 0)
    plan = Obfuscator(always_active=["fridge"]).make_plan(home, Inventory.learn(home, 2))
    assert (
        np.mean(np.diff(plan.planned_w[fan]) == 0)
        > 0.9
        > 0.2
        > np.mean(np.diff(home.mains[fan]) == 0)
    )


@pytest.mark.parametrize("zones", [("UTC", "UTC"), (None, "Asia/Tokyo"), ("Asia/Tokyo", None)])
def test_decoy_is_one_that_home_uses_at_that_hour(zones):
    appliances = {
        "tv": make_daily_load(1000, 20),
        "grill": make_daily_load(1010, 8),
        "oven": make_daily_load(1040, 19, 21),
    }
    train, home = (make_home(appliances, zone=zone) for zone in zones)
    assert compute_change_w(home, train=train)[HOUR == 20] == pytest.approx(40)
    assert compute_change_w(home, train=train, plausible=False)[HOUR == 20] == pytest.approx(10)


def test_file_with_only_mains_is_released_with_training_file():
    assert compute_change_w(Trace(HOME.grid, HOME.mains), train=HOME)[HOUR == 20] == pytest.approx(
        10
    )


def test_training_data_is_averaged_to_files_step():
    coarse = Trace(HOME.grid, HOME.mains).resample(300)
    assert compute_change_w(coarse, train=HOME)[coarse.grid.hour == 20] == pytest.approx(10)


@pytest.mark.parametrize("threshold", [0.01, 2, 8, 100])
def test_every_reading_is_within_threshold_and_gaps_stay_gaps(threshold):
    home = make_noisy_home()
    mains_w = home.mains.copy()
    mains_w[[0, 400, 401, -1]] = np.nan
    changed_w = compute_change_w(replace(home, mains=mains_w), threshold=threshold)
    assert np.array_equal(np.isnan(changed_w), np.isnan(mains_w))
    assert not (np.abs(changed_w) > threshold / 100 * mains_w).any()
    assert np.nanmax(np.abs(changed_w)) > 0


def test_decoding_in_blocks_gives_whole_path(monkeypatch):
    home = make_noisy_home()
    inventory = Inventory.learn(home, 2)
    monkeypatch.setattr("loadveil.releases.inventory._BLOCK_READINGS", 700)
    monkeypatch.setattr("loadveil.releases.inventory._OVERLAP", 50)
    assert np.array_equal(
        inventory.decode_active_states(home.mains), inventory.decoder.decode(home.mains)
    )


def test_evening_of_television_is_not_taken_for_fridge():
    assert find_always_active(HOME) == ("fridge",)
    assert find_always_active(HOME[20 * 60 : 21 * 60]) == ()


def test_fridge_and_freezer_of_measured_home_are_found(measured):
    home = read(measured / "homes" / "eco_house2_plugs_1s.parquet")
    assert find_always_active(home) == ("fridge", "freezer")


@pytest.mark.parametrize(
    ("home", "settings", "remedy"),
    [
        (Trace(HOME.grid, HOME.mains), {}, "`train`"),
        (HOME, {"always_active": ["frige"]}, "choose from fridge, tv"),
        (make_home({"fridge": make_fridge()}), {}, "nothing would be hidden"),
    ],
)
def test_error_says_what_to_do(home, settings, remedy):
    with pytest.raises(InputError, match=remedy):
        release(home, "obfuscate", **settings)
