"""What every command promises, whatever its work."""

import os
import subprocess
import sys

import polars as pl
import pytest

import loadveil.cli
from loadveil import Trace, read, simulate_home, write


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(home := simulate_home(2, 900, seed=0), "meter.parquet")
    return home


@pytest.mark.parametrize(
    ("command", "prices"),
    [("hide", "p.csv"), ("release", "p.csv"), ("audit", "p.html"), ("compare", "p.html")],
)
def test_price_file_that_tariff_names_is_input(cli, home, tmp_path, command, prices):
    (tmp_path / prices).write_text("prices")
    (tmp_path / "t.toml").write_text(f"prices = '{prices}'")
    status, _, err = cli(command, "meter.parquet", "--tariff", "t.toml", "-o", prices)
    assert (status, (tmp_path / prices).read_text()) == (2, "prices")
    assert "is an input" in err


@pytest.mark.parametrize("command", ["audit", "compare", "reproduce rl-blh"])
def test_report_never_replaces_readings(cli, home, command):
    write(home, "hidden.parquet")
    status, _, err = cli(*command.split(), "meter.parquet", "-o", "hidden.parquet")
    assert (status, len(read("hidden.parquet"))) == (2, len(home))
    assert ".html" in err


def test_directory_that_cannot_be_made_is_named_by_output(cli, home):
    status, _, err = cli("release", "meter.parquet", "--tariff", 1, "-o", "meter.parquet/out.csv")
    assert status == 2
    assert "meter.parquet/out.csv: meter.parquet is a file" in err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_name_is_never_pattern(cli, home, suffix):
    names = {"*": home.appliances["kettle"], "^a.*$": home.appliances["fridge"]}
    names["a"] = home.appliances["lights"]
    frame = Trace(home.grid, home.mains, appliances=names).to_frame()
    trace = read(frame.rename({"*": "*kettle"}))
    assert trace.appliances["^a.*$"] == pytest.approx(names["^a.*$"])
    write(trace, path := f"named.{suffix}")
    options = "--train", path, "--method", "co", "--seed", 1, "-o", "out.parquet"
    assert cli("disaggregate", path, *options).status == 0
    assert list(pl.read_parquet_schema("out.parquet")) == ["time", "*kettle", "^a.*$", "a"]
    assert read(frame).mains == pytest.approx(home.mains)


@pytest.mark.parametrize("text", ["", "\n\n", "time,mains\n"])
def test_file_without_readings_prints_no_json(cli, tmp_path, text):
    (tmp_path / "meter.csv").write_text(text)
    status, out, err = cli("inspect", tmp_path / "meter.csv", "--json")
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_ctrl_c_while_command_loads_is_quiet(cli, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    monkeypatch.setattr(loadveil.cli, "build_app", interrupted)
    assert cli("audit", "meter.csv") == (130, "", "")


def test_closed_pipe_is_not_bad_input(home):
    reader, writer = os.pipe()
    os.close(reader)
    command = sys.executable, "-m", "loadveil", "inspect", "meter.parquet", "--json"
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_columns_name_cannot_drive_terminal(cli, home):
    write(Trace(home.grid, home.mains, appliances={"oven\x1b[2J": home.mains}), "named.parquet")
    assert "oven [2J" in cli("inspect", "named.parquet").out


@pytest.mark.parametrize("protected", ["download.csv", "meter.parquet"])
def test_second_file_takes_first_ones_options_only_if_it_needs_them(cli, home, protected):
    download = home.to_frame().select(Time="time", Usage=pl.col("mains") / 4000)
    download.write_csv("download.csv")
    options = "--protected", protected, "--unit", "kWh", "--tariff", "flat"
    assert "The bill stays" in cli("audit", "download.csv", *options).out


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["inspect"], "(1 day)"),
        (["audit"], "14 days of readings; there is 1"),
        (["hide", "--method", "nill", "-o", "out.csv"], "over 1 day,"),
        (["release", "--method", "noise", "-o", "out.csv"], "Released 1 day by"),
    ],
)
def test_one_day_is_singular(cli, home, arguments, expected):
    assert expected in cli(*arguments, "meter.parquet", "--to", home.start.date()).out
