"""Saving and loading, and the second stage of the boosted trees."""

from dataclasses import replace

import numpy as np
import pytest
from made_homes import make_home

from loadveil import disaggregate, load_disaggregator, store, train_disaggregator
from loadveil.appliances import learn_appliances, save_appliances
from loadveil.attacks.detector import DetectorSettings
from loadveil.attacks.features.context import compute_context_features
from loadveil.attacks.nilm import boosted
from loadveil.attacks.nilm.methods import DISAGGREGATORS
from loadveil.errors import InputError

VARIANTS = {name: {"method": name} for name in DISAGGREGATORS}
VARIANTS["published"] = {"method": "sparse-viterbi", "published": True, "bin_w": 20}


def make_cycle_home(seed, reading_count=6000):
    """A washer heats and then idles at 25 W, which the remainder's own small steps mask."""
    rng, washer_w = np.random.default_rng(seed), np.zeros(reading_count)
    for start in range(0, reading_count - 150, 150):
        first, length = start + rng.integers(60), rng.integers(10, 70)
        washer_w[first : first + length] = np.where(np.arange(length) < 4, 2000, 25)
    other_w = 300 + np.repeat(rng.choice([0.0, 45, 110, 170], reading_count // 12), 12)
    kettle_w = 2800.0 * np.repeat(rng.random(reading_count // 3) < 0.02, 3)
    return make_home({"washer": washer_w, "kettle": kettle_w}, 60, other_w=other_w)


@pytest.fixture(scope="module")
def models():
    with pytest.MonkeyPatch.context() as patch:  # so that a short trace gets both stages
        patch.setattr(boosted, "_FIRST", DetectorSettings(3000, 5, 0.3))
        home = make_cycle_home(0)
        return {name: train_disaggregator(home, **options) for name, options in VARIANTS.items()}


def test_second_stage_finds_quiet_phase_that_first_misses(models, tmp_path):
    models["boosted"].save(path := tmp_path / "model")
    fields, arrays = store.load_arrays(path, "disaggregator")
    first_only = {name: values for name, values in arrays.items() if "/second/" not in name}
    store.save_arrays(path, "disaggregator", fields, first_only)
    one, two = (
        disaggregate(make_cycle_home(1), model=model).scores["washer"].estimate.f1
        for model in (path, models["boosted"])
    )
    assert 1 - two < (1 - one) / 2


def test_block_size_changes_no_estimate(models, monkeypatch):
    meter = make_cycle_home(1).unlabelled()
    expected = models["boosted"].disaggregator.estimate(meter)["washer"]
    monkeypatch.setattr("loadveil.attacks.nilm.cascade._BLOCK_ROWS", 1000)
    np.testing.assert_array_equal(
        models["boosted"].disaggregator.estimate(meter)["washer"], expected
    )


def test_context_measures_distance_and_level_from_last_activation():
    watts = np.repeat(np.float32([100, 2100, 125, 100]), [10, 4, 10, 10])
    log_odds = np.where(watts > 2000, 5, -5).astype(np.float32)
    levels_w, rows = np.array([25.0]), np.array([20, 30])
    table = compute_context_features(watts, log_odds, log_odds, levels_w, rows, [5, 15])
    since_end, length, above_after_w, since_start, above_before_w = table[20:25].tolist()
    assert (since_end, length, since_start) == ([7, 17], [3, 3], [10, 20])
    assert (above_after_w, above_before_w) == ([0, -25], [25, 0])


def test_only_outlying_runs_are_thinned():
    is_on = np.repeat(np.arange(12) % 2 == 1, [5, 4, 5, 4, 5, 4, 5, 4, 5, 4, 5, 100])
    is_kept = boosted._thin_long_runs(is_on)
    assert is_kept[:-100].all()
    assert is_kept[-100:].sum() == 4


@pytest.mark.parametrize("name", VARIANTS)
def test_loaded_model_gives_same_estimates(models, name, tmp_path):
    home = make_cycle_home(1, 1200)
    models[name].save(path := tmp_path / "model")
    loaded = load_disaggregator(path)
    assert (loaded.method, loaded.step_s) == (VARIANTS[name]["method"], 60)
    assert loaded.training == models[name].training
    expected = disaggregate(home, model=models[name]).appliances
    assert expected["kettle"].max() > 2000
    np.testing.assert_equal(disaggregate(home, model=loaded).appliances, expected)


@pytest.mark.parametrize("name", VARIANTS)
def test_inconsistent_arrays_are_rejected_before_any_kernel_reads_them(models, name, tmp_path):
    models[name].save(path := tmp_path / "model")
    fields, arrays = store.load_arrays(path, "disaggregator")
    indices = {
        "boosted": ["0/first/0/parents", "0/second/0/columns"],
        "sparse-viterbi": ["sources", "targets", "table"],
        "published": ["emit_starts", "emitters", "move_starts", "targets"],
        "co": ["table"],
        "fhmm": [],
    }[name]
    key = "0/power/values" if name == "boosted" else "0.transitions"
    changes = [{item: arrays[item] + np.int32(9999)} for item in indices]
    for damaged in ({}, *(arrays | item for item in (*changes, {key: arrays[key][:, :1]}))):
        store.save_arrays(path, "disaggregator", fields, damaged)
        with pytest.raises(InputError, match="damaged"):
            disaggregate(make_cycle_home(1, 1200), model=path)


def test_file_of_another_kind_is_rejected(tmp_path):
    save_appliances(learn_appliances(make_cycle_home(0, 600)), path := tmp_path / "model")
    with pytest.raises(InputError, match="holds a saved set of appliances, not a disaggregator"):
        load_disaggregator(path)


def test_model_takes_finer_readings_and_rejects_coarser(models):
    home = make_cycle_home(1, 1200)
    assert disaggregate(home.resample(30), model=models["co"]).scores["kettle"].estimate.f1 > 0.95
    with pytest.raises(InputError, match="needs a reading every 60 s"):
        disaggregate(home.resample(120), model=models["co"])


def test_users_class_is_loaded_only_when_caller_names_it(tmp_path):
    class Share:
        def __init__(self, labelled, training):
            self.share = labelled.appliances["kettle"].sum() / labelled.mains.sum()

        def estimate(self, meter):
            return {"kettle": self.share * meter.mains}

        def serialize(self):
            return {"share": np.array(self.share)}

        @classmethod
        def restore(cls, names, arrays):
            model = cls.__new__(cls)
            model.share = float(arrays["share"])
            return model

    model = train_disaggregator(make_cycle_home(0, 600), Share)
    model.save(path := tmp_path / "model")
    assert load_disaggregator(path, Share).disaggregator.share == model.disaggregator.share
    with pytest.raises(InputError, match="was trained by 'Share'"):
        load_disaggregator(path)
    with pytest.raises(InputError, match="cannot be saved"):
        replace(model, disaggregator=object()).save(path)
