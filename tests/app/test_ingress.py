"""The Home Assistant app's entry point, behind a fake Supervisor.

The core is a fake too, or under `make test-home-assistant` a real one. Only that run includes
the slowest cases: the probe, and a killed page.
"""

import json
import os
import signal
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest
import yaml
from app.client import AppClient, start_app
from app.supervisor import INGRESS_ADDRESS, INGRESS_PATH, LOOPBACK, start_supervisor
from live.rig import (
    MOSQUITTO,
    Home,
    Listener,
    Mosquitto,
    find_unused_libraries,
    run_in_real_time,
    wait_until,
)
from live.servers import MODE, TIMER, WATTS, FakeServer, Integration, RealCore
from starlette.datastructures import QueryParams

from loadveil import simulate_home
from loadveil.app.home_assistant.configuration import build_config_tables
from loadveil.app.home_assistant.setup_form import PROFILES
from loadveil.app.home_assistant.supervisor import SupervisorSettings
from loadveil.live.config import Config
from loadveil.live.drivers.home_assistant.connector import open_session
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer
from loadveil.live.persistence.history import HistoryFile

IS_REAL_CORE = "LOADVEIL_HASS_PYTHON" in os.environ
APP_CONFIG = yaml.safe_load((Path(__file__).parents[2] / "config.yaml").read_text())
HOURLY_KWH = simulate_home(28, 3600, seed=1).mains / 1000
FIRST_S = (int(time.time()) // 3600 - len(HOURLY_KWH) - 1) * 3600
GRID = {"type": "grid", "stat_energy_from": "sensor.imported", "cost_adjustment_day": 0}
GRID |= {"number_energy_price": 0.3, "power_config": {"stat_rate": "sensor.grid"}}
SCRIPTS = {"script.manual_mode": "manual", "script.auto_mode": "auto"}
ANSWERS = {"grid_power": "sensor.grid", "battery_power": "sensor.charging", "price": "0.3"}
ANSWERS |= {"battery_power_sign": "invert", "charge": "sensor.charge", "memory": "ram"}
ANSWERS |= {"profile": "grid_setpoint", "setpoint": "input_number.grid_setpoint"}
ANSWERS |= {"engage": "script.manual_mode", "release": "script.auto_mode", "tz": "Europe/Amsterdam"}
ANSWERS |= {"capacity_kwh": "5", "power_kw": "3", "minimum_charge": "10", "grid_limit_kw": "5.7"}
ANSWERS |= {"export_mask": "no", "currency": "€"}


class FakeCore(FakeServer):
    """Adds the two scripts, the Energy dashboard and the recorder."""

    def __init__(self):
        super().__init__()
        for script in SCRIPTS:
            self.set(script, "off", {})
        rows = [
            {"start": 1000 * (FIRST_S + 3600 * i), "change": x} for i, x in enumerate(HOURLY_KWH)
        ]
        self.results |= {
            "get_config": lambda _: {"time_zone": "Europe/Amsterdam", "components": []},
            "get_states": lambda _: [
                {"entity_id": name, "attributes": state[1]} for name, state in self._states.items()
            ],
            "energy/get_prefs": lambda _: {"energy_sources": [GRID | {"stat_rate": "sensor.grid"}]},
            "recorder/statistics_during_period": lambda _: {"sensor.imported": rows},
        }

    def _call(self, message):
        if message["domain"] != "script":
            return super()._call(message)
        return self.set(MODE, SCRIPTS[message["target"]["entity_id"]], self._states[MODE][1])


def start_real_core(directory, broker_port):
    select = {"action": "input_select.select_option", "target": {"entity_id": MODE}}
    scripts = {
        name[7:]: {"sequence": [select | {"data": {"option": option}}]}
        for name, option in SCRIPTS.items()
    }
    scripts["loadveil_release"] = scripts["auto_mode"]
    overrides = {
        "script": scripts,
        "recorder": {"db_url": f"sqlite:///{directory}/db"},
        "energy": {},
    }
    return RealCore(
        os.environ["LOADVEIL_HASS_PYTHON"], directory / "core", broker_port, json.dumps(overrides)
    )


def import_statistics(core, directory):
    server = HomeAssistantServer(host=LOOPBACK, port=core.port, token_file=directory / "core/token")
    metadata = {"has_sum": True, "mean_type": 0, "name": None, "source": "recorder"}
    metadata |= {
        "statistic_id": "sensor.imported",
        "unit_class": "energy",
        "unit_of_measurement": "kWh",
    }
    rows = [
        {"start": datetime.fromtimestamp(FIRST_S + 3600 * hour, UTC).isoformat(), "sum": total}
        for hour, total in enumerate(HOURLY_KWH.cumsum().tolist())
    ]
    with open_session(server) as request:
        request("recorder/import_statistics", metadata=metadata, stats=rows)
        assert request("energy/save_prefs", energy_sources=[GRID])
        query = {
            "start_time": rows[0]["start"],
            "statistic_ids": ["sensor.imported"],
            "period": "hour",
        }
        wait_until(lambda: request("recorder/statistics_during_period", **query))


@pytest.fixture(scope="module")
def supervisor(tmp_path_factory):
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    directory = tmp_path_factory.mktemp("core")
    with ExitStack() as stack:
        stack.callback((broker := Mosquitto(directory)).kill)
        core = start_real_core(directory, broker.port) if IS_REAL_CORE else FakeCore()
        stack.callback(core.stop)
        if IS_REAL_CORE:
            import_statistics(core, directory)
        core.set("sensor.grid", 0, WATTS)
        server = stack.enter_context(start_supervisor(core.port))
        server.core = core
        server.broker = {
            "host": LOOPBACK,
            "port": broker.port,
            "username": "a",
            "password": "hunter2",
        }
        yield server


@contextmanager
def start_ingress(supervisor, directory):
    """Yield a client that goes through the proxy, whose ``direct`` client does not."""
    arguments = ["home-assistant", "serve", "--data-directory", directory, "--port", 0]
    arguments += ["--listen-address", LOOPBACK, "--ingress-address", INGRESS_ADDRESS]
    arguments += ["--supervisor-host", LOOPBACK, "--supervisor-port", supervisor.server_port]
    with start_app(directory, arguments, SUPERVISOR_TOKEN=supervisor.core.token) as direct:
        supervisor.app_port = direct.port
        app = AppClient(f"http://{LOOPBACK}:{supervisor.server_port}{INGRESS_PATH}/")
        app.direct, app.process = direct, direct.process
        yield app


@pytest.fixture(scope="module")
def app(supervisor, tmp_path_factory):
    with start_ingress(supervisor, tmp_path_factory.mktemp("data")) as client:
        yield client


def test_only_supervisor_is_served(app):
    assert "frame-ancestors 'self'" in app.request().headers["content-security-policy"]
    forwarded = {"X-Forwarded-For": INGRESS_ADDRESS, "X-Ingress-Path": INGRESS_PATH}
    assert app.direct.request("/", None, forwarded).status == 403
    assert app.request("live/stop", b"", {"Sec-Fetch-Site": "cross-site"}).status == 403


def test_entry_point_needs_supervisor_token(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("SUPERVISOR_TOKEN", raising=False)
    options = "--data-directory", tmp_path, "--listen-address", LOOPBACK, "--port", 0
    status, _, error = cli("home-assistant", "serve", *options)
    assert (status, "SUPERVISOR_TOKEN" in error) == (2, True)


def test_history_is_audited_without_upload(app, tab):
    tab.goto(app.url)
    tab.get_by_role("button", name="Read the history").click()
    tab.wait_for_selector(".takeaway")
    assert f"{HOURLY_KWH[1:].sum():.0f} kWh" in tab.inner_text(".tiles")
    reading_id = tab.url.rpartition("/")[2]
    assert "hour by hour" in app.submit(f"audit/{reading_id}")[1].text


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"capacity_kwh": "", "export_mask": ""}, {"capacity_kwh", "export_mask"}),
        ({"grid_power": "http://127.0.0.1:1/"}, {"grid_power"}),
        ({"profile": "mine.toml"}, {"profile"}),
        ({"profile": "fronius", "fronius.charge_limit": "number.a"}, {"fronius.reference_power"}),
        ({"memory": ""}, {"memory"}),
        ({"dump_entity": "light.a", "dump_power": "1", "dump_daily_limit": "1"}, {"dump_entity"}),
        ({"price_source": "entities", "entities": "not an entity"}, {"entities"}),
        ({"price_source": "tibber", "export_entities": "not an entity"}, {"export_entities"}),
    ],
)
def test_setup_error_is_beside_its_field(app, changes, expected):
    assert app.submit("live/setup", **ANSWERS | changes)[1].errors.keys() >= expected


@pytest.mark.parametrize("name", PROFILES)
def test_each_profile_gives_config_for_control(name):
    answers = ANSWERS | {"profile": name, "memory": PROFILES[name].memory or "ram"}
    for key, default in PROFILES[name].parameters.items():
        answers[f"{name}.{key}"] = str(default).replace("*", "a") or "5000"
    answers |= {"price_source": "nordpool", "surcharge": "0,12", "dynamic_export_price": "0.05"}
    answers["export_entities"] = "sensor.a, sensor.b"
    tables = build_config_tables(QueryParams(answers), SupervisorSettings().core)
    device = Config.model_validate(json.loads(json.dumps(tables)) | {"control": True}).device
    assert device.inverter.name == PROFILES[name].name
    assert (device.prices.surcharge, device.prices.export_price) == (0.12, 0.05)
    assert device.prices.export_entities == ("sensor.a", "sensor.b")


@pytest.fixture
def core(supervisor):
    """The core, with a simulated battery behind its entities."""
    with run_in_real_time(Integration(supervisor.core, Home()).step):
        yield supervisor.core


def test_setup_leads_through_checks_to_dry_run(app, core, tab):
    tab.goto(f"{app.url}live/setup")
    assert tab.input_value("[name=grid_power]") == "sensor.grid"
    for name, value in ANSWERS.items():
        if name == "export_mask":
            tab.check(f"[name={name}][value={value}]")
        elif tab.locator(f"select[name={name}]").count():
            tab.select_option(f"[name={name}]", value)
        else:
            tab.fill(f"[name={name}]", value)
    tab.get_by_role("button", name="Save and check").click()
    tab.wait_for_selector(".verdicts")
    assert "no dry run" in app.request("live/control", b"").text
    tab.get_by_role("button", name="Start a dry run").click()
    tab.get_by_role("switch", name="Away").click()
    tab.wait_for_selector("[aria-checked=true]")
    assert (core.get_state(MODE), core.get_state(TIMER)) == ("auto", "idle")
    assert "script.auto_mode" in app.request("live/files/loadveil.yaml").text
    if IS_REAL_CORE:
        tab.get_by_role("button", name="Take control").click()
        tab.get_by_text("Protecting").wait_for()
        wait_until(lambda: core.get_state(MODE) == "manual")
    tab.get_by_role("button", name="Stop").click()
    tab.get_by_text("Stopped").wait_for()
    wait_until(lambda: core.get_state(MODE) == "auto")


@pytest.mark.parametrize("number", [signal.SIGTERM, *[signal.SIGKILL] * IS_REAL_CORE])
def test_control_resumes_and_is_relinquished_on_exit(supervisor, core, tmp_path, number):
    setup = {"answers": ANSWERS, "mode": "controlling", "is_checked": True, "has_watched": True}
    (tmp_path / "setup.json").write_text(json.dumps(setup))
    for name in ("load.csv", "meter.csv"):
        file = HistoryFile(tmp_path / "true-load" / name)
        file.add(datetime.fromtimestamp(time.time() // 900 * 900, UTC), 400, 0)
        file.flush()
    with (
        closing(Listener(supervisor.broker["port"], "loadveil/loadveil/state")) as listener,
        start_ingress(supervisor, tmp_path) as app,
    ):
        assert '"True load"' in app.request("live").text
        listener.messages.clear()  # the one that the broker retained
        wait_until(lambda: core.get_state(MODE) == "manual" and listener.messages, 300)
        assert "€0.00" in wait_until(lambda: "Protecting" in (x := app.request("live").text) and x)
        [worker] = psutil.Process(app.process.pid).children()
        assert not find_unused_libraries(worker.pid)
        app.process.send_signal(number)
        wait_until(lambda: core.get_state(MODE) == "auto", APP_CONFIG["timeout"])
        assert app.process.wait(APP_CONFIG["timeout"]) in (0, -signal.SIGKILL)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    content = "".join(path.read_text(errors="ignore") for path in files)
    assert core.token not in content
    assert supervisor.broker["password"] not in content
    backed_up = [path for path in files if not any(map(path.match, APP_CONFIG["backup_exclude"]))]
    assert [path.name for path in backed_up] == ["setup.json"]
