"""What is read from Home Assistant besides the battery: its address, solar, prices and history."""

import time
import tomllib
from datetime import datetime

import numpy as np
import pytest
from live.rig import (
    BATTERY,
    LOOPBACK,
    NOON_S,
    ConstantController,
    Home,
    ManualClock,
    find_free_port,
    wait_until,
    write_config,
)
from live.servers import WATTS, Integration, make_device_table

from loadveil import Grid, read
from loadveil.live.assembly import build_loop
from loadveil.live.config import load_config
from loadveil.live.drivers.home_assistant import client, connector
from loadveil.live.drivers.protocol import Site


@pytest.fixture
def connect(tmp_path, fake_server, stack):
    def connect_device(extra="", change=("", "")):
        Integration(fake_server, Home()).step()
        config = write_config(
            tmp_path, make_device_table(fake_server, extra=extra).replace(*change)
        )
        site = Site(BATTERY, config.timezone, config.state, ManualClock(), False)
        stack.callback((device := config.device.connect(site)).close)
        wait_until(lambda: not device._client.connection_error)
        return device

    return connect_device


def test_second_default_port_and_custom_path_are_used(connect, fake_server, monkeypatch):
    monkeypatch.setattr(connector, "DEFAULT_PORTS", (find_free_port(), fake_server.port))
    device = connect(change=(f"port = {fake_server.port}", 'path = "/core/websocket"'))
    assert device.read().charge_percent == 55
    assert fake_server.paths == ["/core/websocket"]


def test_solar_and_pass_through_power_are_read(connect, fake_server):
    fake_server.set("sensor.solar", 1.5, {"unit_of_measurement": "kW"})
    fake_server.set("sensor.car", 7000, WATTS)
    sensors = 'solar_power = "sensor.solar"\npass_through_power = "sensor.car"'
    ac = connect(sensors).read()
    assert (ac.solar_w, ac.pass_through_w, ac.dc_solar_w) == (1500, 7000, 0)
    dc = connect(f"{sensors}\ndc_solar = true").read()
    assert (dc.solar_w, dc.battery_w, dc.dc_solar_w) == (None, ac.battery_w + 1500, 1500)


def test_solar_forecasts_are_summed_by_hour_and_survive_bad_reply(connect, fake_server):
    east = {"2026-06-15T12:00:00+02:00": 300, "2026-06-15T12:30:00+02:00": 200}
    west = {"2026-06-15T10:00:00+00:00": 100, "2026-06-15T12:00:00+00:00": 900}
    forecasts = {"east": {"wh_hours": east}, "west": {"wh_hours": west}}
    fake_server.results["energy/solar_forecast"] = lambda _: forecasts
    device = connect()
    trace = wait_until(device.get_solar_forecast)
    assert (trace.grid.start_s, trace.step_s, list(trace.mains)) == (NOON_S, 3600, [600, 0, 900])
    forecasts["west"] = {"wh_hours": {"noon": None}}
    device.clock.elapsed_s += client.POLL_INTERVAL_S
    device.get_solar_forecast()
    wait_until(lambda: not device._client._calls)
    assert device.get_solar_forecast() is trace


def get_prices(device, step_s, count):
    grid = Grid(NOON_S, step_s, count)
    series = wait_until(lambda: (device.read(), device.get_prices())[1])
    return series.prices(grid).buy.tolist()


def test_entsoe_rates_last_until_next_start(connect, fake_server):
    rows = [{"time": f"2026-06-15 12:{15 * i:02}:00+02:00", "price": i - 1} for i in range(3)]
    fake_server.set("sensor.average", 0, {"prices_today": rows, "unit_of_measurement": "€/kWh"})
    device = connect('prices = { entities = ["sensor.average"] }')
    assert get_prices(device, 900, 3) == [-1, 0, 1]
    assert device.get_prices().edges_s[-1] == NOON_S + 2700


def make_amber_rate(start, end, price):
    times = {"start_time": f"2026-06-15T{start}:01Z", "end_time": f"2026-06-15T{end}:00Z"}
    return times | {"per_kwh": price}


AMBER_SENSORS = {
    "sensor.price": make_amber_rate("10:00", "10:30", 0.2) | {"channel_type": "general"},
    "sensor.forecast": {"forecasts": [make_amber_rate("10:30", "11:00", 0.3)]},
    "sensor.sale": make_amber_rate("10:00", "10:15", 0.08) | {"channel_type": "feedIn"},
    "sensor.sales": {
        "forecasts": [make_amber_rate("10:30", "12:00", -0.02)],
        "channel_type": "feedIn",
    },
}


@pytest.mark.parametrize("separator", ["], export_entities = [", ", "])
def test_amber_import_and_feed_in_prices_join(connect, fake_server, separator):
    for name, attributes in AMBER_SENSORS.items():
        fake_server.set(name, 0, attributes | {"unit_of_measurement": "$/kWh"})
    names = f'"sensor.price", "sensor.forecast"{separator}"sensor.sale", "sensor.sales"'
    adjustments = "factor = 2, surcharge = 0.1, export_price = 0.05"
    device = connect(f"prices = {{ entities = [{names}], {adjustments} }}")
    assert get_prices(device, 1800, 2) == pytest.approx([0.5, 0.7])
    series = device.get_prices()
    assert series.prices(Grid(NOON_S, 900, 4)).sell == pytest.approx([0.08, 0.05, -0.02, -0.02])
    assert series.edges_s[-1] == NOON_S + 3600


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sensor.sales", "Export earns -0.02 per kWh"), ("sensor.typo", "None of export_entities")],
)
def test_check_reports_export_prices(connect, fake_server, name, expected):
    for entity, attributes in AMBER_SENSORS.items():
        fake_server.set(entity, 0, attributes)
    device = connect(f'prices = {{ entities = ["sensor.forecast"], export_entities = ["{name}"] }}')
    assert expected in device.inspect()[-1].text


def test_nord_pool_is_asked_for_each_day_in_price_per_mwh(connect, fake_server):
    def respond(message):
        data = message["service_data"]
        assert (message["service"], data["config_entry"]) == ("get_prices_for_date", "01A")
        day = data["date"]
        row = {"start": f"{day}T10:00:00+00:00", "end": f"{day}T11:00:00+00:00", "price": 80.0}
        return {"response": {"NL": [row], "BE": []}}

    fake_server.results = {
        "config_entries/get": lambda _: [{"entry_id": "01A"}],
        "call_service": respond,
    }
    device = connect('prices = { integration = "nordpool", area = "NL", surcharge = 0.1 }')
    assert get_prices(device, 3600, 1) == pytest.approx([0.18])
    wait_until(lambda: device.get_prices().edges_s[-1] == NOON_S + 25 * 3600)


def test_tibber_prices_of_only_home_are_read(connect, fake_server):
    rows = [{"start_time": f"2026-06-15T12:{m}:00.000+02:00", "price": 0.3} for m in ("00", "15")]
    fake_server.results["call_service"] = lambda _: {"response": {"prices": {"Home": rows}}}
    assert get_prices(connect('prices = { integration = "tibber" }'), 900, 2) == pytest.approx(
        [0.3] * 2
    )


FLAT_GRID = {"type": "grid", "stat_energy_from": "sensor.in", "stat_energy_to": "sensor.out"}
NESTED_GRID = {
    "type": "grid",
    "flow_from": [{"stat_energy_from": "sensor.in"}],
    "flow_to": [{"stat_energy_to": "sensor.out"}],
}
BATTERY_SOURCE = {"type": "battery", "stat_energy_from": "sensor.discharge", "stat_energy_to": None}


@pytest.fixture
def dashboard(fake_server):
    """Forty days of hourly statistics. One import row is missing, and the next includes it."""
    first_s, sources = int(time.time()) // 3600 * 3600 - 41 * 86400, []

    def get_statistics(message):
        start_s, end_s = (
            datetime.fromisoformat(message[key]).timestamp() for key in ("start_time", "end_time")
        )
        assert end_s - start_s <= 31 * 86400
        [name] = message["statistic_ids"]
        kwh = dict.fromkeys(range(960), {"sensor.in": 1.0, "sensor.out": 0.25}.get(name, 0.5))
        if name == "sensor.in":
            kwh[101] += kwh.pop(100)
        rows = [{"start": 1000 * (first_s + 3600 * hour), "change": kwh[hour]} for hour in kwh]
        return {name: [row for row in rows if start_s <= row["start"] / 1000 < end_s]}

    fake_server.results = {
        "energy/get_prefs": lambda _: {"energy_sources": sources},
        "get_config": lambda _: {
            "time_zone": "Europe/Oslo",
            "components": ["tibber", "huawei_solar"],
        },
        "recorder/statistics_during_period": get_statistics,
    }
    return sources


@pytest.fixture
def run_command(cli, fake_server, tmp_path):
    connection = "--host", LOOPBACK, "--port", fake_server.port, "--token-file", tmp_path / "token"
    return lambda *arguments: cli("home-assistant", *arguments, *connection)


@pytest.mark.parametrize(
    ("sources", "options", "expected_w"),
    [
        ([NESTED_GRID], [], (1000, 250)),
        ([FLAT_GRID, BATTERY_SOURCE], [], (1250, 0)),
        ([FLAT_GRID, BATTERY_SOURCE], ["--metered"], (1000, 250)),
    ],
)
def test_history_is_read_in_pages_and_gap_stays_gap(
    run_command, dashboard, tmp_path, sources, options, expected_w
):
    dashboard += sources
    assert run_command("history", "-o", tmp_path / "home.parquet", *options).status == 0
    trace = read(tmp_path / "home.parquet")
    assert (trace.zone, len(trace)) == ("Europe/Oslo", 959)
    assert np.flatnonzero(~trace.present).tolist() == [99, 100]
    assert (np.nanmax(trace.mains), np.nanmax(trace.export)) == pytest.approx(expected_w)


def test_history_says_what_is_missing(run_command, dashboard, tmp_path):
    assert "has no grid import" in run_command("history", "-o", tmp_path / "home.csv").err
    dashboard.append({"kind": "grid"})
    assert "unknown format" in run_command("history", "-o", tmp_path / "home.csv").err
    (tmp_path / "token").write_text("wrong")
    assert "refused the token" in run_command("history", "-o", tmp_path / "home.csv").err


def test_first_start_learns_from_recorder(dashboard, fake_server, tmp_path, stack):
    dashboard.append(FLAT_GRID)
    config = write_config(tmp_path, make_device_table(fake_server))
    loop, device = build_loop(config, ConstantController())
    stack.callback(device.close)
    assert loop._planner.checkpoint.state["seen"] == 959 * 60


@pytest.mark.parametrize(
    ("entities", "profile", "parameters"),
    [
        ([], "huawei", {"device_id": "0a1b"}),
        (
            ["switch.ss_use_timer", "number.ss_grid_charge_battery_current"],
            "deye",
            {
                "battery_voltage": 53,
                "use_timer": "switch.ss_use_timer",
                "charge_current": "number.ss_grid_charge_battery_current",
            },
        ),
    ],
)
def test_proposal_is_config_that_only_watches(
    run_command, dashboard, fake_server, tmp_path, entities, profile, parameters
):
    dashboard += [
        FLAT_GRID | {"stat_rate": "sensor.p"},
        BATTERY_SOURCE | {"stat_rate": "sensor.b", "capacity": 5},
    ]
    states = {name: {} for name in entities} | {
        "sensor.batteries_state_of_capacity": {"device_class": "battery"}
    }
    registry = [
        {"entity_id": name, "platform": "huawei_solar", "device_id": "0a1b"} for name in states
    ]
    fake_server.results |= {
        "get_states": lambda _: [
            {"entity_id": name, "attributes": states[name]} for name in states
        ],
        "config/entity_registry/list": lambda _: registry,
    }
    (path := tmp_path / "config.toml").write_text(text := run_command("propose").out)
    config, device = load_config(path), tomllib.loads(text)["device"]
    assert (config.control, config.timezone, config.battery.capacity_kwh) == (
        False,
        "Europe/Oslo",
        5,
    )
    assert (device["grid_power"], device["battery_power"]) == ("sensor.p", "sensor.b")
    assert device["charge"] == "sensor.batteries_state_of_capacity"
    assert (device["profile"], device["parameters"]) == (profile, parameters)
    assert device["prices"] == {"integration": "tibber"}
    assert fake_server.token not in text


def test_proposal_separates_feed_in_prices(run_command, dashboard, fake_server):
    states = [{"entity_id": name, "attributes": AMBER_SENSORS[name]} for name in AMBER_SENSORS]
    fake_server.results |= {
        "get_states": lambda _: states,
        "config/entity_registry/list": lambda _: [],
    }
    assert tomllib.loads(run_command("propose").out)["device"]["prices"] == {
        "entities": ["sensor.price", "sensor.forecast"],
        "export_entities": ["sensor.sale", "sensor.sales"],
    }


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("home", False),
        ("on", False),
        ("2", False),
        ("not_home", True),
        ("Work", True),
        ("0", True),
        ("off", True),
        ("unavailable", None),
    ],
)
def test_presence_is_read(connect, fake_server, state, expected):
    fake_server.set("group.family", state, {})
    assert connect('presence = "group.family"').read().is_away is expected
