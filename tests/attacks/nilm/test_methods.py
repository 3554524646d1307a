"""One contract for every disaggregator."""

from dataclasses import replace

import numpy as np
import pytest
from made_homes import make_home

from loadveil import Trace, read
from loadveil.attacks.nilm.methods import DISAGGREGATORS, disaggregate
from loadveil.errors import InputError

every_method = pytest.mark.parametrize("method", DISAGGREGATORS)


def make_random_home(seed, readings=1200, step_s=60):
    """Two appliances, over an unmetered load that is larger than one of them."""
    rng = np.random.default_rng(seed)

    def segments(watts, share, length):
        return watts * np.repeat(rng.random(readings // length) < share, length)

    appliances = {"kettle": segments(2000.0, 0.1, 4), "heater": segments(500.0, 0.4, 20)}
    return make_home(appliances, step_s, other_w=rng.normal(700, 15, readings))


@every_method
@pytest.mark.parametrize("step_s", [1, 60])
def test_appliances_are_told_from_remainder_and_gaps_stay_gaps(method, step_s):
    test = make_random_home(1, step_s=step_s)
    test = replace(test, mains=np.where(np.arange(1200) % 100 < 3, np.nan, test.mains))
    result = disaggregate(test, make_random_home(0, step_s=step_s), method)
    for name, watts in result.appliances.items():
        np.testing.assert_array_equal(np.isnan(watts), ~test.present)
        card = result.scores[name]
        assert card.estimate.f1 > 0.95
        assert card.estimate.mean_error_w < card.always_off.mean_error_w / 5
    assert result.seen_share < 0.01


@every_method
@pytest.mark.parametrize("readings", [1, 2, 12])
def test_few_readings_and_idle_appliances_are_enough(method, readings):
    columns = {"idle": np.zeros(readings), "router": np.full(readings, 20.0)}
    tiny = make_home(columns | {"lamp": 60.0 * (np.arange(readings) % 4 > 1)})
    result = disaggregate(tiny, tiny, method)
    assert not result.appliances["idle"].any()
    assert result.appliances["router"] == pytest.approx(20)
    assert result.seen_share == 1
    blank = disaggregate(Trace(tiny.grid, np.full(readings, np.nan)), tiny, method)
    assert np.isnan(blank.appliances["lamp"]).all()


@every_method
def test_training_needs_appliances(method):
    with pytest.raises(InputError, match="no appliance readings"):
        disaggregate(make_random_home(1), replace(make_random_home(0), appliances={}), method)


@pytest.mark.parametrize(("train_s", "test_s"), [(60, 120), (120, 60)])
def test_steps_may_differ(train_s, test_s):
    test = make_random_home(1).resample(test_s)
    result = disaggregate(test, make_random_home(0).resample(train_s), "co")
    assert result.grid == test.grid
    assert result.scores["kettle"].estimate.f1 == 1


def test_users_own_method_is_scored_but_not_shown_answers():
    class Everything:
        def __init__(self, labelled, training):
            assert training.states == 3

        def estimate(self, meter):
            assert not meter.appliances
            return {"heater": meter.mains}

    result = disaggregate(make_random_home(1), make_random_home(0), Everything, states=3)
    assert (result.method, result.scores["heater"].estimate.mcc) == ("Everything", 0)


@pytest.mark.parametrize(
    ("method", "peer"), [("co", 0.09), ("fhmm", 0.42), ("sparse-viterbi", 0.53)]
)
def test_decoders_beat_their_peers_on_measured_home(measured, method, peer):
    trace = read(measured / "homes" / "ukdale_house2.parquet")
    cards = disaggregate(trace[-50_000:], trace[:-50_000], method).scores.values()
    assert np.nanmean([card.estimate.f1 for card in cards]) > peer
