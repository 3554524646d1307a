"""Each release's fleet keys, records and privacy ledger still open. All homes are simulated."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from loadveil import read
from loadveil.fleet.benchmark.comparing import compare_fleet
from loadveil.fleet.population import ledger
from loadveil.fleet.releasing import release_fleet

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("version", ["1", "0.3.0"])
def test_release_keeps_its_key_and_pseudonyms(version, scheduler, tmp_path):
    directory = shutil.copytree(stored := STORED / version / "fleet", tmp_path / "fleet")
    arguments = directory / "homes", directory / "shared", "noise"
    result = release_fleet(*arguments, seed=2, scheduler=scheduler)
    expected = pl.read_csv(stored / "shared-private" / "summary.csv").select("home", "file")
    assert result.to_frame().select("home", "file").equals(expected)
    assert (directory / (key := "shared-private/key")).read_bytes() == (stored / key).read_bytes()
    for home, file in expected.rows():
        expected_kwh = read(stored / "homes" / f"{home}.parquet").import_kwh
        assert read(stored / "shared" / file).import_kwh == pytest.approx(expected_kwh, rel=0.01)


def test_ledger_gives_its_measurement_and_total(scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "__version__", "0.3.0")  # no other version reuses a measurement
    directory = shutil.copytree(stored := STORED / "0.3.0" / "population", tmp_path / "population")
    arguments = directory / "homes.parquet", directory / "shared"
    result = release_fleet(*arguments, epsilon=50, scheduler=scheduler)
    expected = json.loads((stored / "shared" / "manifest.json").read_bytes())
    assert result.manifest["noisy_home_count"] == expected["noisy_home_count"]
    assert any("records 1 measurement: in total, epsilon 50" in note for note in result.notes)


def test_benchmark_manifest_repeats_its_run(scheduler, tmp_path):
    stored = STORED / "0.3.0" / "fleet"
    settings = json.loads((stored / "benchmark" / "manifest.json").read_bytes())["settings"]
    result = compare_fleet(stored / "homes", tmp_path, **settings, scheduler=scheduler)
    expected = pl.read_csv(stored / "benchmark" / "trials.csv")["saving"].to_list()
    assert result.to_frame()["saving"].to_list() == pytest.approx(expected)
