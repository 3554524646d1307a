import json
import shlex
from datetime import date

import numpy as np
import polars as pl
import pytest

from loadveil import Trace, read, simulate_home, write


@pytest.fixture
def meter(tmp_path):
    write(simulate_home(3, 900, seed=0), tmp_path / "meter.parquet")
    return tmp_path / "meter.parquet"


def test_output_holds_only_meter_and_confirms_saving(cli, meter, tmp_path):
    out = tmp_path / "out.csv"
    result = json.loads(cli("hide", meter, "-o", out, "--tariff", "0.1,17-24=0.3", "--json").out)
    assert pl.read_csv(out).columns == ["time", "mains"]
    before, after = (
        (trace.mains * (0.1 + 0.2 * (trace.grid.hour >= 17))).sum()
        for trace in map(read, (meter, out))
    )
    assert result["saving"] == pytest.approx(1 - after / before, abs=1e-6)
    assert result["method"] == "veil"
    assert {"bits_per_day", "bound_leaves_out", "forced_jumps", "exposed_minutes"} <= set(result)


def test_details_add_up_to_load_and_say_so(cli, meter, tmp_path):
    out = tmp_path / "out.parquet"
    message = cli("hide", meter, "-o", out, "--details", "--method", "nill").out
    assert "do not share" in message
    assert "No saving is claimed" in message
    table = pl.read_parquet(out)
    assert (table["mains"] + table["battery"]).to_numpy() == pytest.approx(read(meter).mains)


def test_suggested_audit_runs_as_printed(cli, tmp_path):
    path = tmp_path / "my meter.csv"
    rows = (f"2024-06-01 0{hour}:00,0.{hour % 3 + 1}" for hour in range(9))
    path.write_text("\n".join(["Time,Usage", *rows]))
    options = "--tz", "Europe/Paris", "--unit", "kWh", "--tariff", "0.1,17-24=0.3"
    message = cli("hide", path, "-o", tmp_path / "out.csv", *options).out
    assert "still in the battery" in message
    status, out, _ = cli(*shlex.split(message.partition("Test it with: loadveil")[2]))
    assert status == 0
    assert "The bill rises" in out


def test_controllers_settings_reach_it(cli, meter, tmp_path):
    out = tmp_path / "out.parquet"
    options = "--method", "rl-blh", "--rl-blh.levels", 2, "--rl-blh.peak-kw", 4
    assert cli("hide", meter, "-o", out, *options).status == 0
    assert set(read(out).mains) == {0, 4000}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--capacity", "-1"], "capacity"),
        (["--efficiency", "90"], "efficiency"),
        (["--privacy", "0"], "privacy"),
        (["--method", "magic"], "choose from veil, rl-blh"),
        (["--method", "rl-blh", "--capacity", "1"], "use --capacity 2.4"),
        (["--column", "nothing"], "nothing"),
        (["--tariff", "cheap"], "cheap"),
        (["--method", "nill", "--privacy", "0.5"], "privacy is a setting of veil"),
        (["--rl-blh.levels", "4"], "choose --method rl-blh"),
        (["--seed", "-1"], "--seed"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, meter, tmp_path, options, message):
    status, out, err = cli("hide", meter, "-o", tmp_path / "out.csv", *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert list(tmp_path.iterdir()) == [meter]


def test_input_is_never_replaced(cli, meter):
    before = meter.read_bytes()
    assert cli("hide", meter, "-o", meter).status == 2
    assert meter.read_bytes() == before


def test_every_measured_home_can_be_hidden_as_it_is(cli, measured, tmp_path):
    homes = sorted((measured / "homes").iterdir())
    assert homes
    for home in homes:
        options = "--method", "rl-blh", "--tariff", "srp-2016", "--json", "--seed", 0
        result = json.loads(cli("hide", home, "-o", tmp_path / "out.parquet", *options).out)
        assert result["bill_with"] > 0
        assert (read(tmp_path / "out.parquet").present == read(home).present).all()


def test_days_away_are_priced_and_attacked(cli, tmp_path):
    home = simulate_home(84, 1800, seed=0, start=date(2026, 6, 1))
    is_away = (home.grid.day - home.grid.day[0] - 40) // 14 == 0
    write(
        Trace(home.grid, np.where(is_away, 50 + home.mains / 50, home.mains)),
        tmp_path / "in.parquet",
    )
    options = "--tariff=srp-2016", "--away=2026-07-11..2026-07-24", "--dump-load=2", "--seed=1"
    hidden = cli("hide", tmp_path / "in.parquet", "-o", tmp_path / "out.csv", *options)
    assert "Hiding 14 days away uses" in hidden.out
    compared = cli(
        "compare", tmp_path / "in.parquet", *options, "--methods=veil", "--sizes=10", "--json"
    )
    away = json.loads(compared.out)["away"]
    assert 0.2 < away["extra_cost_per_day"] < 1
    assert away["before"]["protected"]["value"] > away["after"]["protected"]["high"]


def test_output_names_car_and_missing_solar(cli, tmp_path):
    home = simulate_home(3, 900, seed=0, solar_kw=3)
    columns = {"EV charger": home.mains * 0.5}
    write(Trace(home.grid, home.mains, home.export, appliances=columns), tmp_path / "in.parquet")
    command = "hide", tmp_path / "in.parquet", "-o", tmp_path / "out.csv"
    message = " ".join(cli(*command).out.split())
    assert "neither serves nor hides" in message
    assert "without the solar output" in message
    assert "neither" not in cli(*command, "--pass-through=none").out
    assert "not an appliance column" in cli(*command, "--pass-through=boat").err


@pytest.mark.parametrize(
    "command", ["hide -o out.csv", "audit", "compare --methods=nill --sizes=5 --seed=0"]
)
@pytest.mark.parametrize(("window_minutes", "is_understated"), [(5, True), (15, False)])
def test_demand_charge_on_long_readings_is_qualified(
    cli, meter, tmp_path, monkeypatch, command, window_minutes, is_understated
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tariff.toml").write_text(
        f"price = 0.2\n[[demand]]\nprice_per_kw_a_month = 4\nwindow_minutes = {window_minutes}"
    )
    outcome = cli(*command.split(), meter, "--tariff=tariff.toml")
    assert (outcome.status, "5-minute peaks" in outcome.out) == (0, is_understated)
