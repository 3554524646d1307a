"""Write this version's stored files, from simulated homes, to a directory named after it.

Run it once for each release. `1/` has those of format version 1 up to 0.2.0. Reports hold
plotly.js, so they are deleted, or in `1/` stripped of it.
"""

import os
import shutil
from pathlib import Path

import polars as pl

import loadveil
from loadveil.app.home_assistant.controller import SavedSetup
from loadveil.appliances import learn_appliances, save_appliances
from loadveil.attacks.detector import DetectorSettings
from loadveil.attacks.nilm import boosted
from loadveil.attacks.nilm.methods import DISAGGREGATORS
from loadveil.fleet.benchmark.comparing import compare_fleet
from loadveil.fleet.releasing import release_fleet
from loadveil.live.config import Config
from loadveil.live.drivers.device import Clock
from loadveil.live.drivers.home_assistant.write_budget import WriteBudget
from loadveil.live.service import run

ZONE = "Europe/London"
ANSWERS = {"grid_power": "sensor.grid", "battery_power": "sensor.battery", "price": "0.3"}
ANSWERS |= {"charge": "sensor.charge", "memory": "ram", "profile": "grid_setpoint", "tz": ZONE}
ANSWERS |= {"setpoint": "number.grid_setpoint", "release": "script.auto_mode", "export_mask": "no"}
ANSWERS |= {"capacity_kwh": "5", "power_kw": "3", "minimum_charge": "10", "grid_limit_kw": "5.7"}


def simulate_labelled_home(days, step_s):
    home = loadveil.simulate_home(days, step_s, seed=0)
    appliances = {name: home.appliances[name] for name in ("kettle", "oven")}
    return loadveil.Trace(home.grid, home.mains, appliances=appliances)


def write_models():
    home = simulate_labelled_home(14, 300)
    save_appliances(learn_appliances(home), "appliances.safetensors")
    loadveil.release(home, "hybrid-gan", steps=200, seed=1).model.save("gan.safetensors")
    boosted._FIRST = DetectorSettings(3000, 5, 0.3)  # so that a short trace gets both stages
    variants = {name: {"method": name} for name in DISAGGREGATORS}
    variants["published"] = {"method": "sparse-viterbi", "published": True, "bin_w": 100}
    home = simulate_labelled_home(7, 60)
    for name, settings in variants.items():
        loadveil.train_disaggregator(home, **settings).save(f"disaggregators/{name}.safetensors")


def write_live_files():
    for method in ("veil", "rl-blh"):
        paths = {"state": f"live/{method}/state.json", "history": f"live/{method}/history"}
        settings = {"timezone": ZONE, "tariff": "srp-2016", "method": method, "control": True}
        run(Config(device={"kind": "simulated", "days": 0.5}, **settings, **paths))
    WriteBudget(Path("state.json.writes"), 24, ZONE, Clock()).spend(reserved=0, count=3)
    setup = SavedSetup(answers=ANSWERS, is_checked=True, has_watched=True)
    Path("setup.json").write_text(setup.model_dump_json(indent=2))


def write_fleet_files():
    homes = [loadveil.simulate_home(2, 3600, seed=n, variant=n).unlabelled() for n in range(30)]
    for number, home in enumerate(homes[:2]):
        loadveil.write(home, f"fleet/homes/home{number}.parquet")
    release_fleet("fleet/homes", "fleet/shared", "noise", seed=1, workers=1)
    settings = {"methods": ["best-effort"], "seeds": 1, "warm_up_days": 0, "workers": 1}
    compare_fleet("fleet/homes", "fleet/benchmark", [loadveil.Battery()], ["srp-2016"], **settings)
    Path("population").mkdir()
    frames = (home.to_frame().with_columns(home=number) for number, home in enumerate(homes))
    pl.concat(frames).write_parquet("population/homes.parquet")
    release_fleet("population/homes.parquet", "population/shared", epsilon=50, workers=1)


if __name__ == "__main__":
    directory = Path(__file__).resolve().parent / loadveil.__version__
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    os.chdir(directory)
    write_models()
    write_live_files()
    write_fleet_files()
    for path in (*directory.rglob("report.html"), *directory.rglob("*.lock")):
        path.unlink()
