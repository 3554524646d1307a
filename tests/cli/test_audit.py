import json
from functools import partial

import numpy as np
import pytest
from rich.console import Console

from loadveil import simulate_home, write
from loadveil.attacks.adaptive import AdaptiveAttacker
from loadveil.cli import output
from loadveil.evaluation import comparison
from loadveil.formats.battery_details import read_stored_kwh
from loadveil.trace import Trace


@pytest.fixture(scope="module")
def home():
    complete = simulate_home(15, 1800, seed=1)
    return Trace(complete.grid, complete.mains)


@pytest.fixture
def meter(home, tmp_path):
    write(home, tmp_path / "meter.csv")
    return tmp_path / "meter.csv"


def test_plain_file_gets_sentences_and_report(cli, meter, tmp_path):
    status, out, _ = cli("audit", meter, "-o", tmp_path / "report.html")
    assert status == 0
    assert "usually gets up at about" in out
    assert "needs 28 days of readings; there are 15" in out
    assert "Every day at a glance" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["hidden.csv", "hidden.parquet"])
def test_file_with_details_brings_its_battery_level(cli, home, meter, tmp_path, name):
    level_kwh = np.linspace(0, 5, len(home)).round(2)
    hidden, report = tmp_path / name, tmp_path / "report.html"
    write(home.metered(0.8 * home.mains), hidden, {"stored_kwh": level_kwh})
    np.testing.assert_allclose(read_stored_kwh(hidden, home.grid[5:]), level_kwh[5:], atol=1e-6)
    assert read_stored_kwh(meter, home.grid) is None
    out = cli("audit", meter, "--protected", hidden, "--tariff", "0.2", "--json", "-o", report).out
    summary = json.loads(out)
    assert summary["saving"]["share"] == pytest.approx(0.2, abs=1e-3)
    assert summary["timing_leak"]["protected"]["value"] > 0.97
    assert summary["daily_leak"]["raw"]["value"] is None
    assert "Battery level" in report.read_text("utf-8")


@pytest.mark.parametrize(
    "arguments", [["-o", "meter.csv"], ["--protected", "absent.csv"], ["--tariff", "nonsense"]]
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, meter, arguments, monkeypatch):
    monkeypatch.chdir(meter.parent)
    before = meter.read_bytes()
    status, _, err = cli("audit", meter, *arguments, *["-o", "r.html"] * ("-o" not in arguments))
    assert (status, err.count("\n")) == (2, 1)
    assert [path.read_bytes() for path in meter.parent.iterdir()] == [before]


def test_swapped_files_are_recognised_by_battery_column(cli, meter, tmp_path):
    hidden = tmp_path / "hidden.csv"
    cli("hide", meter, "--method", "best-effort", "--details", "-o", hidden)
    assert "swapped" not in cli("audit", meter, "--protected", hidden).out
    assert "The two files are swapped" in cli("audit", hidden, "--protected", meter).out


def test_adaptive_attack_simulates_given_defence(cli, meter, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "AdaptiveAttacker", partial(AdaptiveAttacker, years=0.2))
    hidden, defence = tmp_path / "hidden.csv", ("--method", "best-effort", "--capacity", 2)
    cli("hide", meter, *defence, "-o", hidden)
    default, adaptive = (
        json.loads(cli("audit", meter, "--protected", hidden, "--json", *more).out)["timing_leak"]
        for more in ((), ("--adaptive-attack", *defence))
    )
    assert adaptive["attack"].startswith("adaptive")
    assert adaptive["protected"]["value"] >= default["protected"]["value"]
    compared = json.loads(cli("compare", meter, *defence, "--adaptive-attack", "--json").out)
    assert compared["recommendation"]["timing_leak"] == adaptive
    assert "add --protected" in cli("audit", meter, "--adaptive-attack").err


def test_comparison_fits_80_columns_and_can_be_checked(cli, meter, monkeypatch):
    monkeypatch.setattr(output, "_create_console", lambda: Console(width=80))
    offer = "--price-per-kwh", 300, "--install-price", 1000, "--sizes", 5
    out = cli("compare", meter, "--method", "cost-only", "--tariff", "srp-2016", *offer).out
    assert "…" not in out
    assert all(text in out for text in ("$2,500", "Exposed", "Without a battery the bill is"))
