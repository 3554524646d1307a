"""What only a real Home Assistant core can show. Run by `make test-home-assistant` alone."""

import os
import signal
import time
from datetime import UTC, datetime

import pytest
from live.makes import Sungrow
from live.rig import (
    LOOPBACK,
    ConstantController,
    Home,
    ManualClock,
    run_in_real_time,
    start_service,
    wait_until,
    write_config,
)
from live.servers import MODE, TIMER, WATTS, Integration, RealCore, make_device_table

from loadveil import read
from loadveil.live.assembly import build_loop
from loadveil.live.drivers.home_assistant.connector import open_session
from loadveil.live.drivers.home_assistant.inverters.package import build_watchdog_package


def get_states(server):
    return {entity["entity_id"]: entity["state"] for entity in server.request_api("GET", "states")}


def test_status_is_discovered_and_watchdog_releases_after_crash(tmp_path, server):
    status = f'[status]\nhost = "{LOOPBACK}"\nport = {server.mqtt_port}'
    write_config(tmp_path, make_device_table(server, extra=status))
    with run_in_real_time(Integration(server, Home()).step), start_service(tmp_path) as process:
        wait_until(lambda: get_states(server).get("binary_sensor.loadveil_protecting") == "on", 300)
        wait_until(
            lambda: server.get_state(MODE) == "manual" and server.get_state(TIMER) == "active"
        )
        displayed = get_states(server)
        assert displayed["sensor.loadveil_reason"] == "holding the meter at its target"
        assert 0 <= float(displayed["sensor.loadveil_target"]) <= 5700
        assert abs(float(displayed["sensor.loadveil_saving_today"])) < 0.1
        assert displayed["sensor.loadveil_warning"] == "none"
        process.send_signal(signal.SIGKILL)
        wait_until(lambda: server.get_state("binary_sensor.loadveil_protecting") == "unavailable")
        assert server.get_state(MODE) == "manual"
        wait_until(lambda: server.get_state(MODE) == "auto")


def test_watchdog_releases_when_home_assistant_starts_without_loadveil(server):
    server.call_action("input_select/select_option", MODE, option="manual")
    server.call_action("input_number/set_value", "input_number.grid_setpoint", value=700)
    server.stop()
    server.start()
    assert server.get_state("input_number.grid_setpoint") == "700.0"  # helpers keep their states
    wait_until(lambda: server.get_state(MODE) == "auto")


SUNGROW_HELPERS = f"""
input_select:
  mode: {{options: ["Self-consumption mode (default)", "Forced mode"]}}
  direction: {{options: {list(Sungrow.SIGNS)}}}
input_number:
  forced: {{min: 0, max: 5000, step: 100, unit_of_measurement: W}}
input_boolean:
  heater:
"""
SUNGROW_TABLE = f"""
kind = "home-assistant"
host = "{LOOPBACK}"
port = PORT
token_file = "core/token"
grid_power = "sensor.grid"
battery_power = "sensor.battery"
charge = "sensor.charge"
profile = "sungrow"
memory = "ram"
parameters.mode = "input_select.mode"
parameters.direction = "input_select.direction"
parameters.forced_power = "input_number.forced"
dump_load = {{ entity = "input_boolean.heater", power = 2, daily_limit = 5, minimum_off = 10 }}
"""


@pytest.fixture
def start_core(tmp_path, broker, stack):
    def start(overrides):
        core = RealCore(
            os.environ["LOADVEIL_HASS_PYTHON"], tmp_path / "core", broker.port, overrides
        )
        stack.callback(core.stop)
        return core, write_config(tmp_path, SUNGROW_TABLE.replace("PORT", str(core.port)))

    return start


def test_generated_package_undoes_profile_and_dump_load_after_crash(tmp_path, start_core):
    package = build_watchdog_package(
        write_config(tmp_path, SUNGROW_TABLE.replace("PORT", "1")).device
    )
    core, config = start_core(package + SUNGROW_HELPERS)
    for entity, state in [
        ("sensor.grid", (0, WATTS)),
        ("sensor.battery", (400, WATTS)),
        ("sensor.charge", (50, {})),
    ]:
        core.set(entity, *state)
    loop, device = build_loop(config, ConstantController(), clock=(clock := ManualClock()))
    names = "input_select.mode", "input_select.direction", "input_boolean.heater"

    def tick():
        time.sleep(0.2)
        clock.wait()
        loop.tick()
        device.apply_dump_load(2000)
        return [*map(core.state, names)] == ["Forced mode", "Forced charge", "on"]

    wait_until(tick)
    assert float(core.get_state("input_number.forced")) >= 600
    device._client.close()
    wait_until(
        lambda: (
            [*map(core.state, names)]
            == ["Self-consumption mode (default)", "Stop (default)", "off"]
        )
    )


def test_history_and_proposal_come_from_energy_dashboard(tmp_path, start_core, cli):
    core, config = start_core("recorder: {db_url: 'sqlite:///%s'}\nenergy: {}" % (tmp_path / "db"))
    first_s = int(time.time()) // 3600 * 3600 - 40 * 86400
    rows = [
        {
            "start": datetime.fromtimestamp(first_s + 3600 * hour, UTC).isoformat(),
            "sum": 500.0 * hour,
        }
        for hour in range(900)
    ]
    metadata = {
        "has_sum": True,
        "mean_type": 0,
        "name": None,
        "source": "recorder",
        "statistic_id": "sensor.imported",
        "unit_class": "energy",
        "unit_of_measurement": "Wh",
    }
    grid = {
        "type": "grid",
        "stat_energy_from": "sensor.imported",
        "cost_adjustment_day": 0,
        "number_energy_price": 0.3,
        "power_config": {"stat_rate": "sensor.grid"},
    }
    with open_session(config.device) as request:
        request("recorder/import_statistics", metadata=metadata, stats=rows)
        assert request("energy/save_prefs", energy_sources=[grid])
        assert request("energy/solar_forecast") == {}
    options = "--host", LOOPBACK, "--port", core.port, "--token-file", tmp_path / "core" / "token"
    wait_until(
        lambda: cli("home-assistant", "history", *options, "-o", tmp_path / "a.csv").status == 0
    )
    assert read(tmp_path / "a.csv").mains == pytest.approx([500] * 899)
    proposal = cli("home-assistant", "propose", *options).out
    assert 'timezone = "Europe/Amsterdam"\ntariff = "0.3"' in proposal
    assert 'grid_power = "sensor.grid"' in proposal
