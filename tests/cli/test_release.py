import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from loadveil.formats.reading import read
from loadveil.formats.writing import write
from loadveil.household import simulate_home
from loadveil.tariff import PRESETS


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = simulate_home(3, 120, seed=1)
    write(trace, "home.parquet")
    return trace


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_default_is_decoy_with_right_bill(cli, home, output):
    status, out, _ = cli("release", "home.parquet", "--tariff", "srp-2016", "-o", output)
    assert status == 0
    assert "synthetic" in out
    assert f"{home.grid.sum_kwh(home.mains * (home.grid.hour >= 17)):.8g} kWh at $0.2109" in out
    assert (pl.read_csv if "csv" in output else pl.read_parquet)(output).columns == [
        "time",
        "mains",
    ]
    tariff = PRESETS["srp-2016"]
    assert tariff.bill(read(output, tz=home.zone)) == pytest.approx(tariff.bill(home), 1e-7)


def test_source_format_keeps_layout_and_bill(cli, home):
    rows = (
        f"0.250, {home.grid.to_datetime(time_s).isoformat()}, "
        f"{home.grid.to_datetime(time_s + 1800).isoformat()}\n"
        for time_s in home.grid.with_step(1800).epoch_s
    )
    Path("in.csv").write_text("Consumption (kWh), Start, End\n" + "".join(rows))
    options = "--tariff", "srp-2016", "--format", "source", "-o", "out.csv"
    assert cli("release", "in.csv", *options).status == 0
    assert Path("out.csv").read_text().startswith("Consumption (kWh), Start, End\n0.")
    tariff = PRESETS["srp-2016"]
    assert tariff.bill(read("out.csv")) == pytest.approx(tariff.bill(read("in.csv")), 1e-3)
    assert "--format source needs NEM12" in cli("release", "home.parquet", *options).err


def test_meter_number_reaches_nem12(cli):
    options = "--keep", "daily", "--format", "nem12", "--meter-number", "NMI0000042"
    assert "market time" in cli("release", "home.parquet", *options, "-o", "out.csv").out
    assert "200,NMI0000042,E1" in Path("out.csv").read_text()


def test_json_holds_disclosure_of_decoy_drawn_from_directory(cli):
    write(simulate_home(4, 60, seed=2), "public/donor.parquet")
    options = "--keep", "daily", "--donors", "public", "--json"
    summary = json.loads(cli("release", "home.parquet", *options, "-o", "out.csv").out)
    assert [cell["dates"][-2:] for cell in summary["disclosure"]["cells"]] == ["07", "08", "09"]


def test_donor_with_plain_times_takes_homes_zone(cli):
    donor = simulate_home(4, 60, seed=2).to_frame()
    donor.select(pl.col("time").dt.replace_time_zone(None), "mains").write_parquet("donor.parquet")
    command = "release", "home.parquet", "--keep", "daily", "--donors", "donor.parquet"
    assert "--tz" in cli(*command, "-o", "out.csv").err
    assert cli(*command, "--tz", "Europe/London", "-o", "out.csv").status == 0


def test_obfuscators_options_reach_it(cli, home):
    options = "--train", "home.parquet", "--threshold", 2, "--always-active", "kettle", "--any-time"
    outcome = cli(
        "release", "home.parquet", "--method", "obfuscate", *options, "--json", "-o", "o.parquet"
    )
    assert json.loads(outcome.out)["always_active"] == ["kettle"]
    assert 0.015 < np.abs(read("o.parquet").mains / home.mains - 1).max() <= 0.02


def test_saved_gan_is_used_again(cli):
    command = "release", "home.parquet", "--method", "hybrid-gan", "-o", "out.parquet"
    assert (
        cli(*command, "--steps", 2, "--no-modulated", "--save-model", "gan.safetensors").status == 0
    )
    write(simulate_home(1, 120, seed=5).metered(np.full(720, 300.0)), "home.parquet")
    assert cli(*command, "--model", "gan.safetensors").status == 0
    assert len(read("out.parquet")) == 720


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ("-o out.csv", "--tariff"),
        ("--tariff flat -o home.parquet", "is an input"),
        ("--tariff flat -o out.txt", ".csv or .parquet"),
        ("--tariff flat --billing-day 32 -o out.csv", "31"),
        ("--tariff flat --donors . -o out.csv", "home.parquet holds this home's own"),
        ("--tariff flat --train home.parquet -o out.csv", "--train"),
        ("--threshold 5 -o out.csv", "--method"),
        ("--method noise --save-model m -o out.csv", "--save-model"),
        ("--method hybrid-gan --save-model out.csv -o out.csv", "both"),
        ("--method hybrid-gan --model home.parquet -o out.csv", "not a saved"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(cli, tmp_path, options, fault):
    status, _, err = cli("release", "home.parquet", *options.split())
    assert (status, err.count("\n")) == (2, 1)
    assert fault in err
    assert [path.name for path in tmp_path.iterdir()] == ["home.parquet"]
