"""The models and live files of each release still open whole. All are of simulated homes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from loadveil import disaggregate, load_disaggregator, read, release, simulate_home
from loadveil.app.home_assistant.controller import LiveController
from loadveil.app.home_assistant.supervisor import SupervisorSettings
from loadveil.appliances import load_appliances
from loadveil.live.config import Config
from loadveil.live.drivers.device import Clock
from loadveil.live.drivers.home_assistant.write_budget import WriteBudget
from loadveil.live.persistence.state_file import parse_state
from loadveil.live.service import run
from loadveil.releases.gan.model import GanModel

STORED = Path(__file__).parent / "stored"
# Each disaggregator's score in the version that saved it.
KETTLE_F1 = {
    "boosted": 0.905,
    "sparse-viterbi": 0.808,
    "fhmm": 0.792,
    "co": 0.144,
    "published": 0.46,
}


def parametrize_paths(pattern):
    """Run a test on each stored ``path`` that matches, in every release's directory."""
    paths = sorted(STORED.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(STORED)))


def assert_saves_same_arrays(model, path, tmp_path):
    model.save(copy := tmp_path / "copy")
    saved = load_file(copy)
    for name, expected in load_file(path).items():
        np.testing.assert_array_equal(saved[name], expected, name)


@pytest.mark.parametrize(
    ("version", "oven_w"), [("1", [0, 761, 2063]), ("0.3.0", [0, 608, 958, 2007])]
)
def test_appliances_open(version, oven_w):
    kettle, oven = load_appliances(STORED / version / "appliances.safetensors")
    assert (kettle.name, oven.name) == ("kettle", "oven")
    assert oven.levels_w.round().tolist() == oven_w


@pytest.mark.parametrize(("version", "replaced_share"), [("1", 0.076), ("0.3.0", 0.036)])
def test_gan_still_releases(version, replaced_share, tmp_path):
    home = simulate_home(3, 300, seed=1)
    model = GanModel.load(path := STORED / version / "gan.safetensors")
    released = release(home, "hybrid-gan", model=model, seed=1)
    assert released.facts["replaced_time_share"] == pytest.approx(replaced_share, abs=0.01)
    assert 0 < np.abs(released.meter.mains / home.mains - 1).max() <= 0.05
    assert_saves_same_arrays(model, path, tmp_path)


@pytest.mark.parametrize("name", KETTLE_F1)
def test_disaggregator_still_finds_kettle(name, tmp_path):
    model = load_disaggregator(path := STORED / "0.3.0" / "disaggregators" / f"{name}.safetensors")
    assert (model.step_s, model.appliance_names) == (60, ("kettle", "oven"))
    result = disaggregate(simulate_home(3, 60, seed=0), model=model)
    assert result.scores["kettle"].estimate.f1 == pytest.approx(KETTLE_F1[name], abs=0.02)
    assert_saves_same_arrays(model, path, tmp_path)


@parametrize_paths("live/*")
def test_live_service_resumes_state_and_history(path, tmp_path):
    directory = shutil.copytree(path, tmp_path / "live")
    body, before = parse_state(state := directory / "state.json")
    settings = {"timezone": "Europe/London", "tariff": "srp-2016", "control": True}
    settings |= {"method": body["setup"]["method"], "device": {"kind": "simulated", "days": 1 / 24}}
    session = run(Config(state=state, history=directory / "history", **settings))
    after = parse_state(state)[1].checkpoint
    assert after.until_s == before.checkpoint.until_s + 3600
    name = "history" if settings["method"] == "veil" else "loads"
    is_learned = np.nan_to_num(learned := before.checkpoint.state[name]) != 0
    assert is_learned.any()
    assert np.array_equal(after.state[name][is_learned], learned[is_learned])
    assert not list(directory.rglob("*-1"))
    for file in (session.load_file, session.meter_file):
        stored = path / file.relative_to(directory)
        expected_w = read(stored).mains if stored.exists() else []
        mains_w = read(file).mains
        assert (mains_w[:-4].tolist(), np.isnan(mains_w).any()) == (list(expected_w), False)


@parametrize_paths("state.json.writes")
def test_write_budget_keeps_its_count(path, tmp_path, monkeypatch):
    clock, day = Clock(), json.loads(path.read_bytes())["day"]
    monkeypatch.setattr(clock, "get_time_s", lambda: 86400 * (day + 0.5))
    budget = WriteBudget(Path(shutil.copy(path, tmp_path)), 24, "Europe/London", clock)
    assert (budget.remaining, budget.is_held) == (21, True)


@parametrize_paths("setup.json")
def test_home_assistant_app_resumes_its_setup(path, tmp_path):
    shutil.copy(path, tmp_path)
    controller = LiveController(SupervisorSettings(data_directory=tmp_path))
    controller.resume()
    assert (controller.error, controller.setup.has_watched) == ("", True)
    assert controller.tables["device"]["grid_setpoint"]["entity"] == "number.grid_setpoint"
