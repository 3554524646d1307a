"""Odd input gives a result or one plain line, and never a traceback."""

import json
import re
import zipfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from loadveil import InputError, Trace, read, simulate_home, write
from loadveil.live.config import Config, load_config
from loadveil.live.drivers.home_assistant.settings import HomeAssistantSettings
from loadveil.live.drivers.simulated import SimulatedSettings
from loadveil.live.drivers.victron import VictronSettings

ODD_VALUES = [
    *("", " ", "0", "-1", "1", "2", "0.5", "1e-308", "1e308", "nan", "inf", "9" * 30, "é", "*"),
    *("~nobody/x", "/", ".", "..", "a\0b", "x" * 300, "Factory", "localtime", "UTC", "mains"),
    *("home.parquet", "missing/x.csv", "[red]", "{}", "true", "a:b", "0.2,x=1", "1e9999"),
]
COMMANDS = {
    "inspect": "home.parquet",
    "audit": "home.parquet",
    "hide": "home.parquet -o out.csv",
    "compare": "home.parquet --methods nill",
    "release": "home.parquet -o out.csv",
    "disaggregate": "home.parquet --train home.parquet -o out.csv --method co",
    "demo": "-o home.parquet",
    "reproduce rl-blh": "bare.csv",
    "reproduce hybrid-gan": "bare.csv",
    "fleet audit": "empty -o out",
    "fleet hide": "empty -o out",
    "fleet release": "empty -o out",
    "run": "missing.toml",
}
# An option is tried with the method that reads it.
METHODS = {
    "--rl-blh": "rl-blh",
    "--stepping": "stepping",
    "--threshold": "obfuscate",
    "--states": "obfuscate",
    "--always-active": "obfuscate",
    "--train": "obfuscate",
    "--model": "hybrid-gan",
}
FUZZ = settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = simulate_home(2, 1800, seed=0)
    write(home, "home.parquet")
    write(home[:12].metered(2 * home.mains[:12]), "bare.csv")
    (tmp_path / "empty").mkdir()


def check_outcome(outcome):
    assert outcome.status in (0, 2)
    assert outcome.status == 0 or re.fullmatch(r"loadveil: .*\n", outcome.err)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_accepts_or_rejects_odd_values(cli, command):
    help_text = cli(*command.split(), "--help").out
    options = sorted(set(re.findall(r"--[a-z][\w.-]*\w", help_text)) - {"--help", "--output"})

    @FUZZ
    @given(st.sampled_from(options), st.sampled_from(ODD_VALUES))
    def run_command(option, value):
        arguments = f"{command} {COMMANDS[command]}".split()
        if command in ("hide", "release") and (method := METHODS.get(option.partition(".")[0])):
            arguments += ["--method", method]
        if command in ("hide", "release", "compare") and option != "--tariff":
            arguments += ["--tariff", "srp-2016"]
        check_outcome(cli(*arguments, f"{option}={value}"))

    run_command()


@pytest.mark.parametrize("path", ODD_VALUES)
def test_odd_paths(cli, path):
    check_outcome(cli("inspect", path))
    check_outcome(cli("run", path))
    check_outcome(cli("fleet", "hide", "empty", "-o", path))
    check_outcome(cli("hide", "bare.csv", "--method", "nill", "-o", f"out/{path}.csv"))


DEVICES = {
    SimulatedSettings: {"kind": "simulated", "days": 0.002},
    VictronSettings: {"kind": "victron", "host": "127.0.0.1", "portal": "gx1"},
    HomeAssistantSettings: {"kind": "home-assistant", "host": "127.0.0.1"}
    | dict.fromkeys(("grid_power", "battery_power", "charge"), "sensor.a"),
}
TOML_VALUES = [
    *(json.dumps(text) for text in ODD_VALUES),
    *("0", "-1", "1", "1e-308", "1e308", "nan", "true", "[]", "{}", "{ a = 1 }", "2025-01-01"),
]


@pytest.mark.parametrize("device", DEVICES)
def test_every_config_key_accepts_or_rejects_odd_values(cli, tmp_path_factory, device):
    keys = [*Config.model_fields, *(f"device.{name}" for name in device.model_fields)]
    keys += [f"battery.{name}" for name in ("capacity", "power", "efficiency", "wear")]

    @FUZZ
    @given(st.sampled_from(keys), st.sampled_from(TOML_VALUES))
    def run_config(key, value):
        fields = {f"device.{name}": json.dumps(item) for name, item in DEVICES[device].items()}
        fields |= {"timezone": '"UTC"', key: value}
        is_outside = key in ("history", "state") and value in ('"/"', '".."', '"~nobody/x"')
        if key == "device.days" or is_outside:
            return  # these would run for days, or write outside the test's directory
        path = tmp_path_factory.mktemp("config") / "config.toml"
        path.write_text("".join(f"{name} = {text}\n" for name, text in fields.items()))
        if device is SimulatedSettings:
            check_outcome(cli("run", path))
            return
        try:  # a real device's config is only loaded, so that no connection is attempted
            assert load_config(path).timezone
        except InputError as error:
            assert "config.toml" in str(error)

    run_config()


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect bare.csv --tz Factory",
        "hide bare.csv -o out.csv --method rl-blh --rl-blh.peak-kw 1e308",
        "release home.parquet -o out.csv --method hybrid-gan --model bfloat16",
        "fleet hide ~nobody/x -o out",
        "inspect lzma.zip",
        "run root.toml",
    ],
)
def test_known_odd_inputs_are_rejected(cli, tmp_path, arguments):
    save_file({"weights": np.ones(4, ml_dtypes.bfloat16)}, "bfloat16")
    with zipfile.ZipFile("lzma.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.write("bare.csv")
    content = bytearray((tmp_path / "lzma.zip").read_bytes())
    content[48:60] = b"\xff" * 12
    (tmp_path / "lzma.zip").write_bytes(content)
    (tmp_path / "root.toml").write_text('timezone = "UTC"\nstate = "/"\ndevice.kind = "simulated"')
    check_outcome(outcome := cli(*arguments.split()))
    assert outcome.status == 2


def test_highly_compressed_zip_is_rejected_before_it_is_unpacked():
    with (
        zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("meter.csv", "w") as file,
    ):
        for _ in range(110):
            file.write(b"2025-01-01T00:00:00Z,0.25000000\n" * 2**15)
    with pytest.raises(InputError, match="unpacks to 110 MB, over 50 times its size"):
        read("large.zip")


@pytest.mark.parametrize("watts", [0, 250])
def test_constant_file_is_not_said_to_reveal_anything(cli, watts):
    grid = simulate_home(30, 1800, seed=0).grid
    write(Trace(grid, np.full(grid.count, watts)), "constant.csv")
    output = cli("audit", "constant.csv", "-o", "report.html").out
    assert f"Every reading is {watts} W" in output
    assert "hour by hour" not in output
