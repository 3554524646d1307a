"""The config file, and ``loadveil run`` as a user first meets it."""

import json
from types import SimpleNamespace

import pytest
from live.rig import CONFIG, write_config
from live.servers import BATTERY_SETPOINT, make_device_table

from loadveil import InputError
from loadveil.live.config import load_config

VICTRON = 'kind = "victron"\nhost = "127.0.0.1"\nport = 1883\nportal = "gx1"'
EXAMPLE = CONFIG.format(control="true", top="export_mask = false", device=VICTRON)
SERVER = SimpleNamespace(port=8123)
HOME_ASSISTANT = CONFIG.format(
    control="true", top="export_mask = false", device=make_device_table(SERVER)
)


def test_paths_count_from_config_and_control_is_off_by_default(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(EXAMPLE.replace("control = true", ""), "utf-8-sig", newline="\r\n")
    config = load_config(path)
    assert (config.state, config.history) == (tmp_path / "state.json", tmp_path / "history")
    assert (config.control, config.battery.grid_limit_kw, config.method) == (False, 5.7, "veil")


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (EXAMPLE, "grid_limit = 5.7", "", "needs grid_limit"),
        (EXAMPLE, "power = 3", "", "needs power"),
        (EXAMPLE, "export_mask = false", "", "false if the site may not export at all"),
        (EXAMPLE, "state =", 'away.dates = ["1/7/2027"]\nstate =', "year first"),
        (EXAMPLE, "control = true", 'control = "no"', "control"),
        (EXAMPLE, "capacity", "capacty", "capacty"),
        (EXAMPLE, "Amsterdam", "Amsterdm", "unknown time zone"),
        (EXAMPLE, '"gx1"', '"gx1/#"', "portal: use only letters"),
        (EXAMPLE, '"victron"', '"tesla"', "home-assistant"),
        (EXAMPLE, "127.0.0.1", "mqtt://gx", "host: give a name or an address"),
        (EXAMPLE, "127.0.0.1", "gx:1883", "give the port as port"),
        (EXAMPLE, "port = 1883", 'password = "hunter2"', "use password_env or password_file"),
        (EXAMPLE, "port = 1883", "tls = true\ncheck_hostname = false", "needs ca_file"),
        (EXAMPLE, "state =", 'method = "vale"\nstate =', "unknown controller"),
        (EXAMPLE, "state =", "controller = { secrecy = 2 }\nstate =", "secrecy"),
        (EXAMPLE, "[device]", "[device", "not valid TOML"),
        (HOME_ASSISTANT, "release =", "# release =", "release, the action"),
        (HOME_ASSISTANT, "memory =", "# memory =", '"ram" or "flash"'),
        (HOME_ASSISTANT, 'token_file = "token"', 'token = "hunter2"', "use token_env"),
        (HOME_ASSISTANT, '"sensor.grid"', '"Grid power"', "such as sensor.grid_power"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_bad_config_is_named_in_one_line(tmp_path, cli, monkeypatch, text, old, new, message):
    monkeypatch.setattr(
        "loadveil.live.service.build_loop", lambda *_: pytest.fail("it was accepted")
    )
    (tmp_path / "config.toml").write_text(text.replace(old, new))
    status, out, err = cli("run", tmp_path / "config.toml")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err and "config.toml" in err and "hunter2" not in err


def test_export_mask_is_on_by_default_only_where_export_is_known_to_be_allowed(tmp_path):
    assert write_config(tmp_path).masks_export
    assert not write_config(tmp_path, VICTRON, "# export_mask", control=False).masks_export
    text = EXAMPLE.replace("export_mask = false", "").replace(
        "power = 3", "power = 3\nexport_limit = 2"
    )
    (tmp_path / "config.toml").write_text(text)
    assert load_config(tmp_path / "config.toml").masks_export


def test_flash_gets_hourly_pulses_and_no_battery_command(tmp_path):
    flash = write_config(tmp_path, make_device_table(SERVER, memory="flash"))
    assert flash.create_controller().slot_minutes == 60
    with pytest.raises(InputError, match="wear out flash"):
        write_config(tmp_path, make_device_table(SERVER, BATTERY_SETPOINT, "flash"))


def test_secret_comes_from_environment(tmp_path, monkeypatch):
    device = write_config(tmp_path, VICTRON + '\npassword_env = "GX_PASSWORD"').device
    monkeypatch.delenv("GX_PASSWORD", raising=False)
    with pytest.raises(InputError, match="holds no password"):
        device.load_password()
    monkeypatch.setenv("GX_PASSWORD", "hunter2")
    assert (device.load_password(), "hunter2" in repr(device)) == ("hunter2", False)


def test_changing_kind_alone_runs_simulation_that_continues(tmp_path, cli):
    write_config(tmp_path, VICTRON.replace("victron", "simulated") + "\ndays = 0.125")
    first = json.loads(cli("run", tmp_path / "config.toml", "--json", "--seed", 1).out)
    assert (first["simulated"], first["days"]) == (True, 0.125)
    assert first["protected_share"] > 0.9
    second = cli("run", tmp_path / "config.toml")
    assert f"loadveil audit {first['load_file']} --protected {first['meter_file']}" in second.out
    inspected = json.loads(cli("inspect", first["meter_file"], "--json").out)
    assert inspected["step_seconds"] == 900
    assert len((tmp_path / "history/simulated/meter.csv").read_text().splitlines()) == 1 + 24


def test_probe_needs_control(tmp_path, cli):
    write_config(tmp_path, control=False)
    assert cli("run", tmp_path / "config.toml", "--check").status == 0
    assert "set control = true" in cli("run", tmp_path / "config.toml", "--probe").err


def test_zone_may_be_typed_in_any_case(tmp_path):
    (path := tmp_path / "config.toml").write_text(EXAMPLE.replace("Europe/Ams", "europe/ams"))
    assert load_config(path).timezone == "Europe/Amsterdam"


def test_prices_that_tariff_names_are_not_replaced(cli, tmp_path):
    (prices := tmp_path / "prices.csv").write_text("time,price\n")
    (tmp_path / "tariff.toml").write_text('prices = "prices.csv"')
    top = 'timezone = "UTC"\ntariff = "tariff.toml"\nstate = "prices.csv"'
    (path := tmp_path / "config.toml").write_text(f'{top}\n[device]\nkind = "simulated"')
    status, _, message = cli("run", path)
    assert (status, prices.read_text()) == (2, "time,price\n")
    assert "is an input" in message
