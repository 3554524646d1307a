from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_homes import make_fridge, make_home

from loadveil.appliances import (
    GAP,
    Appliance,
    find_cluster_centres,
    learn_appliances,
    load_appliances,
    save_appliances,
)
from loadveil.errors import InputError


def make_washer():
    levels_w = np.repeat(np.tile([2.0, 200.0, 2000.0], 20), 50)
    return levels_w + np.random.default_rng(0).normal(0, 0.02, len(levels_w)) * levels_w


def test_elbow_finds_true_states():
    appliance = Appliance.learn("washer", make_washer(), max_states=8)
    assert appliance.levels_w == pytest.approx([2, 200, 2000], rel=0.01)
    assert appliance.spreads_w == pytest.approx([0.04, 4, 40], rel=0.1)
    assert appliance.shares == pytest.approx([1 / 3] * 3)
    assert appliance.transitions[1] == pytest.approx([0, 0.98, 0.02], abs=0.001)
    assert appliance.transitions.min() > 0


def test_most_states_includes_off():
    assert len(Appliance.learn("washer", make_washer(), max_states=2)) == 2
    with pytest.raises(InputError, match="`states`"):
        Appliance.learn("washer", make_washer(), max_states=1)


@given(st.lists(st.integers(1, 30), min_size=3, max_size=9, unique=True))
def test_clusters_are_best_of_every_split(tens):
    values = 10.0 * np.sort(tens)
    best = min(
        sum(part.var() * len(part) for part in np.split(values, cuts))
        for cuts in combinations(range(1, len(values)), 2)
    )
    assert np.square(values[:, None] - find_cluster_centres(values, 3)).min(
        axis=1
    ).sum() == pytest.approx(best)


def test_gap_is_neither_state_nor_move():
    watts = np.array([0, 0, np.nan, 100, 100])
    appliance = Appliance.learn("lamp", watts)
    assert appliance.classify_states(watts).tolist() == [0, 0, GAP, 1, 1]
    np.testing.assert_array_equal(appliance.get_levels_w(appliance.classify_states(watts)), watts)
    assert appliance.transitions[0, 1] == appliance.transitions[1, 0]


def test_appliance_may_be_never_or_always_on():
    assert Appliance.learn("idle", np.full(9, 3.0)).levels_w.tolist() == [3]
    assert Appliance.learn("router", np.full(9, 12.0)).levels_w.tolist() == [0, 12]


def test_saved_models_load_as_they_were(tmp_path):
    learned = learn_appliances(
        make_home({"fridge": make_fridge()[:3000], "wä.sher": make_washer()})
    )
    save_appliances(learned, tmp_path / "model")
    for before, after in zip(learned, load_appliances(tmp_path / "model"), strict=True):
        np.testing.assert_equal(vars(before), vars(after))
