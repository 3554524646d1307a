"""A user's class works wherever a built-in one does, as module:Class."""

import json
import sys

import pytest

from loadveil import InputError, hide, read, simulate_home, write

PLUGINS = '''
import numpy as np
from loadveil import Trace
from loadveil.evaluation.findings import Finding
from loadveil.formats.readers.channels import Block, Channel, Part
from loadveil.formats.tables.vocabulary import WATT
from loadveil.live.drivers.simulated import SimulatedSettings
from loadveil.metrics.intervals import Estimate
from loadveil.releases.protocol import Rewritten

class Flat:
    """Holds the meter at 400 W."""
    def advance(self, state, chunk):
        return np.full(len(chunk.net_w), 400.0)
    def facts(self, state):
        return {"level_w": 400}

class Doubled:
    def rewrite(self, trace, request):
        return Rewritten(Trace(trace.grid, 2 * trace.mains))

class Guess:
    def run(self, raw, protected):
        return {"guess": Finding("guess", "share", Estimate(0.9, 0.8, 1), None, Estimate(0.1))}

class Pairs:
    suffixes = (".pairs",)
    def accepts(self, source):
        return source.head.startswith("PAIRS")
    def read(self, source, context):
        times_s, watts = np.array(source.text.split()[1:], dtype=np.int64).reshape(-1, 2).T
        block = Block(times_s, [Channel("mains", 1.0 * watts, WATT)])
        return [Part(context, "pairs", [block], "UTC")]

class Bench(SimulatedSettings):
    rack: int

class AlwaysOff:
    def __init__(self, labelled, training): ...
    def estimate(self, meter):
        return {"oven": np.zeros(len(meter))}
'''


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    (tmp_path / "mine.py").write_text(PLUGINS)
    write(simulate_home(2, 1800, seed=0), "homes/home.parquet")
    (tmp_path / "pairs").mkdir()
    (tmp_path / "pairs" / "a.pairs").write_text("PAIRS 1800000000 500 1800003600 1500")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("hide homes/home.parquet -o out.csv --method mine:Flat --json", '"level_w": 400'),
        ("compare homes/home.parquet --methods mine:Flat nill --sizes 5", "Flat"),
        ("release homes/home.parquet -o out.csv --method mine:Doubled", "energy 100.000%"),
        ("audit homes/home.parquet --attack mine:Guess", "0.90 (0.80 to 1.00)"),
        ("inspect pairs --reader mine:Pairs", "2.000 kWh"),
        (
            "disaggregate homes --train homes -o out.csv --method mine:AlwaysOff",
            "oven",
        ),
        ("fleet hide pairs -o out --method mine:Flat --reader mine:Pairs", "Hid 1 home with Flat"),
        ("fleet audit homes -o out --attack mine:Guess", "Guess"),
    ],
)
def test_command_line_loads_class(cli, command, expected):
    outcome = cli(*command.split())
    assert (outcome.status, outcome.err) == (0, "")
    assert expected in outcome.out


def test_config_loads_driver_and_controller(cli, tmp_path):
    config = 'timezone = "UTC"\nmethod = "mine:Flat"\ndevice = { kind = "mine:Bench", days = 0.01 }'
    (tmp_path / "config.toml").write_text(config)
    assert "device.rack: field required" in cli("run", "config.toml").err
    (tmp_path / "config.toml").write_text(config.replace("days", "rack = 1, days"))
    assert json.loads(cli("run", "config.toml", "--json").out)["simulated"]


def test_report_describes_controller_by_its_docstring(cli, tmp_path):
    cli("compare", "homes/home.parquet", "--methods", "mine:Flat", "-o", "report.html")
    assert "Holds the meter at 400 W." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("flat", "choose from veil"),
        ("missing:Flat", "No module named 'missing'"),
        ("mine:Missing", "has no attribute"),
        ("mine:Doubled", "must be an object with advance"),
        ("mine:AlwaysOff", "cannot create"),
    ],
)
def test_bad_plugin_is_named(method, message):
    with pytest.raises(InputError, match=message):
        hide("homes/home.parquet", method=method)


def test_library_names_setting_and_command_line_option(cli, tmp_path):
    (tmp_path / "m.csv").write_text("Time,kWh\n2025-01-13 00:00,1\n2025-01-13 01:00,2\n")
    with pytest.raises(InputError, match="`tz=Europe/London`"):
        read("m.csv")
    assert "--tz Europe/London" in cli("inspect", "m.csv").err
