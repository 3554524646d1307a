import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from made_homes import make_noisy_home

from loadveil import store
from loadveil.attacks.nilm.model import Training
from loadveil.attacks.nilm.sparse import SparseViterbi
from loadveil.errors import InputError
from loadveil.formats.reading import read
from loadveil.formats.writing import write
from loadveil.metrics.mec import mec
from loadveil.progress import listening
from loadveil.releases.gan import placement
from loadveil.releases.gan.adversaries import train_adversaries
from loadveil.releases.gan.hybrid import HybridGan
from loadveil.releases.gan.model import GanModel
from loadveil.releases.inventory import Inventory
from loadveil.releases.methods import release
from loadveil.trace import Trace

HOME = make_noisy_home()
METER = Trace(HOME.grid, HOME.mains)


@pytest.fixture(scope="module")
def model():
    return release(HOME, "hybrid-gan", steps=700, states=2, seed=0).model


def test_generator_learns_each_appliances_residual(model):
    plan = HybridGan(threshold=50).make_plan(HOME, model.inventory)
    plan = replace(plan, decoys=plan.active.states)
    residual_w = model.render(plan, np.random.default_rng(0), evasive=False) - plan.planned_w
    assert residual_w[HOME.appliances["lamp"] > 0].std() == pytest.approx(1.8, rel=0.4)
    assert residual_w[HOME.appliances["fan"] > 0].std() == pytest.approx(6, rel=0.4)


def test_decoy_has_its_own_residual_and_not_true_appliances(model):
    lamp = (HOME.appliances["lamp"] > 0) & (HOME.appliances["fridge"] == 0)
    meter = release(HOME, "hybrid-gan", model=model, threshold=90, evasive=False, seed=0).meter
    assert meter.mains[lamp].mean() == pytest.approx(620, abs=5)
    assert np.diff(meter.mains[lamp]).std() > 2 * np.diff(HOME.mains[lamp]).std()
    assert abs(np.corrcoef(meter.mains[lamp], HOME.mains[lamp])[0, 1]) < 0.15


@pytest.mark.parametrize("threshold", [0.01, 2, 8, 100])
def test_every_reading_is_within_threshold_and_printed_as_meter_would(model, threshold):
    mains_w = HOME.mains.copy()
    mains_w[[0, 400, 401, -1]] = np.nan
    home = replace(METER, mains=mains_w)
    released_w = release(home, "hybrid-gan", model=model, threshold=threshold).meter.mains
    assert np.array_equal(np.isnan(released_w), np.isnan(mains_w))
    assert not (np.abs(released_w - mains_w) > threshold / 100 * mains_w).any()
    assert np.nanmax(released_w % 1) == 0


def test_evasion_misleads_papers_attacker_more(model):
    attacker = SparseViterbi(HOME, Training(published=True))

    def recovered(evasive):
        settings = {"threshold": 2, "evasive": evasive, "modulated": False}
        meter = release(HOME, "hybrid-gan", model=model, seed=0, **settings).meter
        return mec(HOME.appliances["fan"], attacker.estimate(meter)["fan"])

    assert recovered(True) < 0.5 * recovered(False)


def test_search_takes_sparse_viterbi_below_noise_despite_gaps_and_export(model):
    mains_w = np.where(np.arange(len(HOME)) // 50 == 9, np.nan, HOME.mains)
    meter, gan = Trace(HOME.grid, mains_w, 0 * mains_w), HybridGan(threshold=8)
    plan, rng = gan.make_plan(meter, model.inventory), np.random.default_rng(0)
    labels = set()
    with listening(lambda label, *_: labels.add(label)):
        adversaries = train_adversaries(HOME, model.inventory, 2)
        released = gan.render_conditioned(plan, model, rng, adversaries).meter
    assert labels >= {"Training the adversaries", "Generating", "Querying the adversaries"}
    assert np.array_equal(released.present, meter.present)
    assert list(adversaries) == ["co", "fhmm", "paper", "coarse", "smoothed", "boosted"]
    noisy = release(meter, "noise", threshold=8, seed=0).meter

    def compute_mean_mec(name, meter):
        estimates_w = adversaries[name].estimate(meter)
        return np.mean([mec(HOME.appliances[key], estimates_w[key]) for key in ("lamp", "fan")])

    for name in ("paper", "coarse", "smoothed"):
        assert compute_mean_mec(name, released) < compute_mean_mec(name, noisy)


def test_placement_matches_naive_search():
    rng = np.random.default_rng(0)
    true_w = rng.uniform(95, 105, 60)
    limits_w = np.outer(true_w, [0.92, 1.08])
    planned_w, telltales = rng.uniform(90, 110, 60), rng.random((3, 120), np.float32)
    starts, hidden = np.array([0, 30]), np.array([[True, False, True], [False, True, False]])
    min_w, max_w, heights = np.array([-8.0, -1]), np.array([3.0, 6]), np.linspace(0, 1, 41)

    def inside(row, move_w):
        options_w = planned_w[row] + move_w + 2.0 * np.array(sorted(range(-20, 21), key=abs))
        return options_w[(options_w >= limits_w[row, 0]) & (options_w <= limits_w[row, 1])][0]

    expected_w, excess = planned_w.copy(), 0
    for span, start in enumerate(starts):
        rows, moves_w = range(start, start + 20), np.linspace(min_w[span], max_w[span], 41)
        tries = np.array([[inside(row, move_w) for row in rows] for move_w in moves_w])
        reported = telltales[hidden[span]].sum(axis=0)[np.rint(tries).astype(int)].mean(axis=1)
        expected_w[rows] = tries[np.argmin(reported + (0.1 if excess > 0 else -0.1) * heights)]
        excess += (expected_w - true_w)[rows].sum()
    spans = starts, np.array([20, 20]), hidden, min_w, max_w
    placement._place_spans(planned_w, limits_w, 2.0, *spans, telltales)
    assert planned_w == pytest.approx(expected_w)


def test_spans_with_no_decoy_go_up_and_down_so_that_energy_stays_true(model):
    flat = release(HOME, "obfuscate", states=2, threshold=8).summary()
    placed = release(
        HOME, "hybrid-gan", model=model, threshold=8, modulated=False, seed=0
    ).summary()
    assert placed["no_decoy_energy_share"] > 0.8
    assert abs(placed["energy_error"]) < 0.005 < abs(flat["energy_error"])


def test_saved_model_gives_same_release_without_jax_or_labels(model, tmp_path):
    assert model.policy.any()
    model.save(tmp_path / "gan.safetensors")
    write(METER, tmp_path / "meter.parquet")
    program = (
        "import sys; sys.modules['jax'] = sys.modules['optax'] = None\n"
        "from loadveil.cli import main\n"
        "common = 'release meter.parquet --method hybrid-gan --seed 1 -o out.parquet'.split()\n"
        "assert main(common) == 2\n"
        "assert main([*common, '--model', 'gan.safetensors']) == 0\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "pip install '.[gan]'" in done.stderr
    written = read(tmp_path / "out.parquet")
    assert list(written.columns) == ["mains"]
    assert np.allclose(written.mains, release(METER, "hybrid-gan", model=model, seed=1).meter.mains)


def test_training_is_repeatable_and_reports_progress():
    seen = []
    with listening(lambda *step: seen.append(step)):
        first, again, other = (
            release(HOME, "hybrid-gan", steps=60, states=2, modulated=False, seed=seed).meter.mains
            for seed in (1, 1, 2)
        )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert ("Training the GAN", 1, 2) in seen


def test_published_form_learns_series_from_clock_alone():
    home = make_noisy_home(1200, step_s=1)
    gan = HybridGan(form="published", steps=700, always_active=["fridge"], threshold=8)
    plan = gan.make_plan(home, Inventory.learn(home, 2))
    drawn_w = gan.render_published(plan, np.random.default_rng(0))
    assert np.corrcoef(drawn_w, plan.planned_w)[0, 1] > 0.9
    released_w = release(home, gan.model_copy(update={"steps": 1})).meter.mains
    assert (np.abs(released_w - home.mains) <= 0.08 * home.mains).all()


def test_errors_name_hint(model, tmp_path):
    with pytest.raises(InputError, match="conditioned form"):
        release(make_noisy_home(8000), "hybrid-gan", form="published")
    with pytest.raises(InputError, match="is for 60 s readings"):
        release(METER.resample(300), "hybrid-gan", model=model)
    with pytest.raises(InputError, match="already trained"):
        release(METER, "hybrid-gan", model=model, train=HOME)
    store.save_arrays(tmp_path / "empty", "Hybrid-GAN", {}, {})
    with pytest.raises(InputError, match="damaged"):
        GanModel.load(tmp_path / "empty")
    for policy in (model.policy[1:], model.policy + 100):
        replace(model, policy=policy).save(tmp_path / "policy")
        with pytest.raises(InputError, match="damaged"):
            GanModel.load(tmp_path / "policy")
