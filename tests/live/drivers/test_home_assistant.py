"""The Home Assistant driver, end to end. `make test-home-assistant` runs this on a real core."""

import errno
import logging
from datetime import UTC, datetime

import pytest
from live.rig import NOON_S, ConstantController, Home, ManualClock, wait_until, write_config
from live.servers import (
    BATTERY_SETPOINT,
    GRID_SETPOINT,
    HELPERS,
    MODE,
    TIMER,
    WATTS,
    Integration,
    make_device_table,
)

from loadveil import Grid, InputError
from loadveil.live.assembly import build_loop
from loadveil.live.diagnostics import check_setup
from loadveil.live.drivers.home_assistant import client
from loadveil.live.drivers.home_assistant.entities import NumberRange
from loadveil.live.drivers.home_assistant.prices import PriceFeed
from loadveil.live.drivers.home_assistant.settings import WATCHDOG_AUTOMATION, PriceSensor

SET_VALUE, SELECT = "input_number.set_value", "input_select.select_option"


@pytest.fixture(autouse=True)
def shorten_retry_delay(monkeypatch):
    monkeypatch.setattr(client, "_RETRY_S", 0.05)


class ServerFixture:
    """The loop and the server in step: each second, every message arrives before the next."""

    def __init__(self, config, server, stack, clock=None):
        self.home = Home()
        self.clock = clock or ManualClock()
        self.controller = ConstantController()
        self.integration = Integration(server, self.home, config.device.number.entity)
        self.loop, self.device = build_loop(config, self.controller, clock=self.clock)
        stack.callback(self.device.close)
        self.client = self.device._client

    def connect(self):
        wait_until(lambda: self.client.connection_error is None)
        return self

    def run(self, seconds):
        for _ in range(seconds):
            self.clock.wait()
            self.integration.step()
            wait_until(self._has_arrived)
            status = self.loop.tick()
            wait_until(lambda: not self.client._calls)
        return status

    def _has_arrived(self):
        charge = self.client.entities.get("sensor.charge")
        return charge and charge.attributes["second"] == self.home.seconds


@pytest.fixture
def start(tmp_path, server, stack):
    def start_loop(*settings, control=True, clock=None, change=("", "")):
        device = make_device_table(server, *settings).replace(*change)
        return ServerFixture(
            write_config(tmp_path, device, control=control), server, stack, clock
        ).connect()

    return start_loop


@pytest.mark.parametrize("number", [GRID_SETPOINT, BATTERY_SETPOINT])
def test_holds_meter_through_kettle_and_relinquishes_control_on_closing(start, server, number):
    site = start(number)
    site.run(30)
    assert (server.get_state(MODE), server.get_state(TIMER)) == ("manual", "active")
    site.home.load_w = 2400
    assert site.run(45).is_protecting
    assert site.home.grid_w == pytest.approx(1000, abs=60)
    site.device.close()
    wait_until(lambda: (server.get_state(MODE), server.get_state(TIMER)) == ("auto", "idle"))


@pytest.mark.parametrize(
    ("unit", "step", "requested_w", "expected"),
    [("kW", 100, 1234, (1200, 600)), ("kW", 0.05, 1234, (1250, 50)), ("W", 0.1, 1234, (1200, 100))],
)
def test_step_is_in_native_unit(unit, step, requested_w, expected):
    entities = {"number.a": client.Entity("0", {"step": step, "unit_of_measurement": unit})}
    number = NumberRange.from_entity(entities, "number.a")
    assert (number.round_w(requested_w, 0, 5000), number.tolerance_w) == expected


def test_watching_calls_no_action(start, server):
    site = start(control=False)
    assert site.run(3).reason.startswith("watching only")
    site.device.close()
    assert server.calls == []


def test_each_fault_relinquishes_control_until_it_clears(start, server):
    site = start()
    for entity, displayed, after_s, reason in [
        ("sensor.grid", ("unavailable", {}), 1, "sensor.grid is unavailable"),
        ("sensor.grid", ("unknown", WATTS), 1, "no number"),
        ("sensor.grid", (5, {"unit_of_measurement": "kWh"}), 1, "must be in W or kW"),
        ("sensor.grid", (1000, WATTS), 32, "grid power reading is frozen"),
        ("sensor.charging", (3000, {"unit_of_measurement": "kW"}), 1, "check its unit"),
    ]:
        assert site.run(9).is_protecting
        assert server.get_state(MODE) == "manual"
        site.integration.forced = {entity: displayed}
        assert reason in site.run(after_s + 1).reason
        assert server.get_state(MODE) == "auto"
        site.integration.forced = {}


def test_release_waits_for_its_entity_since_it_would_report_success(start, server):
    site = start()
    site.run(5)
    server.set(MODE, "unavailable", {})
    before = server.calls.count(SELECT)
    assert site.run(3).reason == f"{MODE} is unavailable"
    site.run(12)
    assert (server.calls.count(SELECT), server.get_state(TIMER)) == (before, "active")
    server.set(MODE, "manual", HELPERS[MODE][1])
    site.run(1)
    assert server.get_state(MODE) == "auto"
    assert site.run(8).is_protecting


def test_control_is_never_taken_if_release_action_fails(start, server, monkeypatch):
    monkeypatch.setattr("loadveil.live.drivers.home_assistant.driver._CLOSING_S", 0)
    release = 'release = { action = "input_select.'
    site = start(change=(release, release + "mis"))
    assert "the release action fails" in site.run(15).reason
    assert server.calls == []


def test_set_point_that_does_not_stay_is_noticed(start, server):
    site = start()
    number = "input_number.grid_setpoint"
    site.integration.forced = {number: (0, HELPERS[number][1])}
    site.controller.target_w = 150.0
    assert "does not stay" in site.run(48).reason
    assert server.get_state(MODE) == "auto"


def test_after_home_assistant_restarts_it_relinquishes_control_and_then_resumes(start, server):
    site = start()
    site.run(5)
    server.stop()
    wait_until(lambda: "cannot reach Home Assistant" in site.loop.tick().reason)
    server.start()
    before = server.calls.count(SELECT)
    site.connect().run(1)
    assert (server.get_state(MODE), server.calls.count(SELECT)) == ("auto", before + 1)
    assert site.run(8).is_protecting
    assert server.get_state(MODE) == "manual"


def test_wrong_sign_on_battery_command_ends_in_release(start, server):
    site = start(BATTERY_SETPOINT.replace("true", "false"))
    assert "works against the set-point" in site.run(45).reason
    assert server.get_state(MODE) == "auto"


def test_flash_is_written_only_for_new_level_and_budget_survives_restart(start, server):
    flash = GRID_SETPOINT, "flash", "writes_per_day = 5"
    site = start(*flash, clock=ManualClock())
    site.run(10)
    site.home.load_w = 2400
    assert site.run(15).is_protecting
    assert (server.calls.count(SELECT), server.calls.count(SET_VALUE)) == (1, 1)
    for site.controller.target_w in (500.0, 1500.0, 2000.0):
        site.clock.wall_s += 900
        status = site.run(4)
    assert "flash are spent" in status.reason
    assert server.get_state(MODE) == "auto"
    site.device.close()
    site = start(*flash, clock=site.clock)
    assert "flash are spent" in site.run(3).reason
    assert server.calls.count(SELECT) + server.calls.count(SET_VALUE) == 5
    site.clock.wall_s += 86400
    assert site.run(8).is_protecting


def test_flash_lets_brief_jump_pass_but_not_limit(start, server):
    site = start(GRID_SETPOINT, "flash", clock=ManualClock(NOON_S + 110))
    site.run(8)
    site.controller.target_w = 2500.0
    assert site.run(40).target_w == 2500
    assert (server.calls.count(SET_VALUE), server.get_state(MODE)) == (1, "manual")
    site.home.load_w = 4500
    site.run(2)
    assert site.home.inverter.load_w - float(server.get_state("input_number.grid_setpoint")) <= 3000


def test_flash_is_released_at_start_only_after_crash(start, server):
    crashed = start(GRID_SETPOINT, "flash")
    crashed.run(4)
    crashed.device._handover = None
    crashed.device.close()
    assert server.get_state(MODE) == "manual"
    site = start(GRID_SETPOINT, "flash")
    assert "no other Loadveil" in site.run(21).reason
    site.run(1)
    assert (server.get_state(MODE), server.calls.count(SELECT)) == ("auto", 2)


def test_flash_is_not_written_while_writes_cannot_be_counted(start, server, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    site = start(GRID_SETPOINT, "flash")
    monkeypatch.setattr("pathlib.Path.touch", raise_disk_full)
    assert "cannot count writes" in site.run(3).reason
    assert server.calls == []


def test_prices_come_from_sensor_and_are_guessed_when_they_run_out(start, server):
    def format_quarter(quarter):
        return datetime.fromtimestamp(NOON_S + 900 * quarter, UTC).isoformat()

    values = 0.1, -0.2, None
    rates = [
        {"start": format_quarter(i), "end": format_quarter(i + 1), "value": v}
        for i, v in enumerate(values)
    ]
    server.set("sensor.prices", 0.1, {"raw_today": rates, "raw_tomorrow": None})
    prices = 'prices = { entities = ["sensor.prices"], factor = 2, surcharge = 0.05 }'
    site = start(GRID_SETPOINT, "ram", prices)
    assert site.run(4).warning is None
    assert site.loop.tariff.prices(Grid(NOON_S, 900, 2)).buy == pytest.approx([0.25, -0.35])
    server.remove("sensor.prices")
    site.clock.wall_s += 1800
    status = site.run(2)
    assert (status.is_protecting, "run out" in status.warning) == (True, True)


def test_rejected_token_is_named_and_reaches_no_log(tmp_path, server, stack, caplog):
    caplog.set_level(logging.DEBUG, "loadveil")
    (tmp_path / "token").write_text("not-the-token")
    site = ServerFixture(write_config(tmp_path, make_device_table(server)), server, stack)
    wait_until(lambda: "refused the token" in site.loop.tick().reason)
    assert "not-the-token" not in caplog.text + site.loop.status.reason


@pytest.fixture
def run_check(tmp_path, server, monkeypatch):
    """Run the check mode, whose clock moves on only when all has arrived."""

    def run(device, probe=False, forced=()):
        config, clients, clock = write_config(tmp_path, device), [], ManualClock()
        integration = Integration(server, Home(), config.device.number.entity)
        integration.forced = dict(forced)
        listen = client.HomeAssistantClient._listen
        monkeypatch.setattr(
            client.HomeAssistantClient, "_listen", lambda *a: clients.append(a[0]) or listen(*a)
        )

        def advance_second():
            wait_until(
                lambda: clients and not clients[0].connection_error and not clients[0]._calls
            )
            integration.step()
            entities, second = clients[0].entities, {"second": integration.home.seconds}
            wait_until(
                lambda: "sensor.charge" in entities and entities["sensor.charge"][1] == second
            )

        clock.on_second = advance_second
        return check_setup(config, probe=probe, clock=clock)

    return run


def test_check_passes_without_calling_action(run_check, server):
    diagnostics = run_check(make_device_table(server))
    assert diagnostics.passed, diagnostics
    assert server.calls == []


def test_check_says_what_to_fix(run_check, server):
    server.remove(TIMER)
    report = repr(run_check(make_device_table(server).replace("invert = true", "invert = false")))
    assert "change invert for battery_power" in report
    assert "a crash would leave the battery forced" in report
    device = make_device_table(server).replace("sensor.load", "sensor.lode")
    report = repr(run_check(device, forced={"sensor.grid": (1, {"unit_of_measurement": "A"})}))
    assert "fix   sensor.grid must be in W or kW, and its unit is A." in report
    assert "fix   Home Assistant has no sensor.lode." in report


@pytest.mark.parametrize(
    ("number", "result"),
    [
        (GRID_SETPOINT, "the battery did"),
        (BATTERY_SETPOINT, "the battery did"),
        (BATTERY_SETPOINT.replace("true", "false"), "change invert for the set-point"),
    ],
)
def test_probe_proves_signs_and_relinquishes_control(run_check, server, number, result):
    assert result in repr(run_check(make_device_table(server, number), probe=True))
    assert server.get_state(MODE) == "auto"


def test_control_without_watchdog_needs_opt_out(start, server, stack):
    server.remove(TIMER)
    with pytest.raises(InputError, match=r"loadveil\.yaml.*allow_no_watchdog"):
        start().run(5)
    assert SET_VALUE not in server.calls
    assert start(GRID_SETPOINT, "ram", "allow_no_watchdog = true").run(8).is_protecting


@pytest.mark.parametrize(
    ("entity", "state"), [(TIMER, "unavailable"), (WATCHDOG_AUTOMATION, "off")]
)
def test_control_ends_when_watchdog_stops_working(start, server, stack, entity, state):
    stack.callback(server.set, WATCHDOG_AUTOMATION, "on", {})
    site = start()
    assert site.run(8).is_protecting
    site.integration.forced = {entity: (state, {})}
    assert site.run(3).reason.startswith(f"{entity} is {state}")
    assert server.get_state(MODE) == "auto"


def test_second_service_leaves_first_in_control(start, server):
    first = start()
    first.run(8)
    second = start()
    second.device.read()
    server.set(TIMER, "active", {"finishes_at": "later"})
    wait_until(lambda: second.client.entities[TIMER].attributes["finishes_at"] == "later")
    with pytest.raises(InputError, match="another Loadveil"):
        second.loop.tick()
    second.device.close()
    assert server.get_state(MODE) == "manual"


def test_prices_in_cents_are_converted_without_factor():
    rate = {"start": "2026-06-15T12:00+02:00", "end": "2026-06-15T13:00+02:00", "value": 25}
    entity = client.Entity("25", {"raw_today": [rate], "unit_of_measurement": "öre/kWh"})
    feed = PriceFeed(PriceSensor(entities=["sensor.price"]))
    assert feed.get_series({"sensor.price": entity}).buy.tolist() == [0.25]
