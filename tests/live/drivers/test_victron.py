"""The Victron driver, end to end: a real broker, and a simulated GX behind it."""

import json
import shutil
import signal
import subprocess
import threading

import pytest
from live.rig import (
    LOOPBACK,
    ConstantController,
    Gx,
    Listener,
    ManualClock,
    disable_nagle,
    find_free_port,
    find_unused_libraries,
    run_in_real_time,
    start_service,
    wait_until,
    write_config,
)

from loadveil import InputError
from loadveil.live.assembly import build_loop
from loadveil.live.diagnostics import check_setup
from loadveil.live.drivers.connections import Broker
from loadveil.live.drivers.lease import Lease
from loadveil.live.persistence.state_file import parse_state
from loadveil.live.service import run

GRID, CHARGE = "system/0/Ac/Grid/L1/Power", "system/0/Dc/Battery/Soc"
DYNAMIC_ESS = "settings/0/Settings/DynamicEss/Mode"


def make_device_table(port, extra="", portal="gx1"):
    return f'kind = "victron"\nhost = "{LOOPBACK}"\nport = {port}\nportal = "{portal}"\n{extra}'


class GxFixture:
    """The loop and the GX in step: each second, every message arrives before the next begins."""

    def __init__(self, config, gx, stack):
        self.gx, self.clock, self.controller = gx, ManualClock(), ConstantController()
        self.loop, self.device = build_loop(config, self.controller, clock=self.clock)
        stack.callback(self.device.close)
        self.client = self.device._client

    def connect(self):
        wait_until(lambda: self.client.connection_error is None and self.gx.is_listening)
        disable_nagle(self.client.paho.socket())
        self._deliver_messages()
        return self

    def run(self, seconds):
        for _ in range(seconds):
            self.clock.wait()
            self.gx.step()
            self._deliver_messages()
            status = self.loop.tick()
            self._deliver_messages()
        return status

    def _deliver_messages(self):
        """Wait for a round trip to the GX, which follows every earlier message."""
        if self.client.connection_error:
            return
        echoed = threading.Event()
        self.client.paho.message_callback_add("echo", lambda *_: echoed.set())
        self.client.paho.subscribe("echo")
        self.gx.client.message_callback_add("R/gx1/ping", lambda gx, *_: gx.publish("echo"))
        self.client.send("R/gx1/ping", "")
        assert echoed.wait(60)


@pytest.fixture
def gx(broker, stack):
    stack.callback((gx := Gx(broker.port)).close)
    return gx


@pytest.fixture
def site(tmp_path, broker, gx, stack):
    site = GxFixture(write_config(tmp_path, make_device_table(broker.port)), gx, stack).connect()
    assert site.run(3).is_protecting
    return site


def test_holds_meter_through_kettle_and_writes_only_override(site, gx):
    site.run(60)
    gx.home.load_w = 2400
    assert site.run(40).is_protecting  # past the first keep-alive's 60 seconds
    assert gx.home.grid_w == pytest.approx(1000, abs=30)
    assert {topic for topic, _ in gx.messages} == {f"W/gx1/{gx.OVERRIDE}", "R/gx1/keepalive"}
    assert gx.list_payloads("R/gx1/keepalive")[0] == ""
    assert json.loads(gx.list_payloads("R/gx1/keepalive")[-1]) == {
        "keepalive-options": ["suppress-republish"]
    }


def test_unchanged_set_point_is_written_again_every_ten_seconds(site, gx):
    site.controller.target_w = 0.0
    site.run(70)
    gx.messages.clear()
    site.run(30)
    assert gx.written_w == [0, 0, 0]


def test_watching_writes_nothing_and_leaves_no_will(tmp_path, broker, gx, stack):
    site = GxFixture(
        write_config(tmp_path, make_device_table(broker.port), control=False), gx, stack
    ).connect()
    assert site.run(5).reason.startswith("watching only")
    site.client.paho.socket().shutdown(2)
    wait_until(lambda: gx.list_payloads("R/gx1/keepalive").count("") > 1)
    site.connect().run(1)
    assert gx.written_w == []


def test_phases_are_summed_and_none_may_go_missing(site, gx):
    gx.forced = {GRID: 100, GRID.replace("L1", "L2"): 250.5, GRID.replace("L1", "L3"): -50}
    site.run(1)
    assert site.device.read().grid_w == 300.5
    gx.forced[GRID.replace("L1", "L3")] = None
    assert "L3" in site.run(1).reason
    assert gx.setpoint_w is None


@pytest.mark.parametrize(
    ("forced", "after_s", "reason"),
    [
        ({GRID: 700.0}, 32, "frozen"),
        ({GRID: None}, 1, "no value"),
        ({GRID: "700"}, 1, "no value"),
        ({GRID: float("nan")}, 1, "impossible"),
        ({CHARGE: Gx.GONE}, 1, "no value"),
        ({CHARGE: 6553.5}, 1, "between 0 and 100"),
        ({DYNAMIC_ESS: 1}, 1, "Dynamic ESS"),
        ({DYNAMIC_ESS: 4}, 1, "Dynamic ESS"),
        ({"settings/0/Settings/CGwacs/BatteryLife/State": 9}, 1, "keep batteries charged"),
        ({"system/0/Control/ScheduledCharge": 1}, 1, "scheduled charging"),
        ({CHARGE: 100, GRID: -900, "system/0/Dc/Battery/Power": 2000}, 1, "exports its solar"),
        ({"settings/0/Settings/CGwacs/Hub4Mode": 3}, 1, "external control"),
    ],
)
def test_fault_relinquishes_control_until_it_clears(site, gx, forced, after_s, reason):
    gx.forced = forced
    assert reason in site.run(after_s).reason
    assert gx.setpoint_w is None
    gx.forced = {}
    assert site.run(7).is_protecting
    assert gx.setpoint_w > 900


@pytest.mark.parametrize("mode", [2, 3])
def test_inactive_dynamic_ess_modes_allow_control(site, gx, mode):
    gx.forced = {DYNAMIC_ESS: mode}
    assert site.run(2).is_protecting


@pytest.mark.parametrize("forced", [{}, {"system/0/Dc/InverterCharger/Power": Gx.GONE}])
def test_dc_solar_is_not_counted_as_inverter_power(site, gx, forced):
    gx.forced, gx.home.dc_solar_w, gx.home.load_w = forced, 7000, 2400
    assert site.run(240).is_protecting  # the charge rises by 5% while the inverter discharges
    assert gx.home.grid_w == pytest.approx(1000, abs=30)
    assert None not in gx.written_w[3:]
    reading = site.device.read()
    assert reading.grid_w + reading.battery_w == pytest.approx(2400, abs=5)
    assert (reading.dc_solar_w, reading.solar_w) == (pytest.approx(7000), None)


def test_ac_solar_is_summed(site, gx):
    gx.forced = {"system/0/Ac/PvOnGrid/L2/Power": 300, "system/0/Ac/PvOnOutput/L1/Power": 50}
    site.run(1)
    assert site.device.read().solar_w == 350


def test_yields_to_another_writer(site, gx):
    gx.forced = {gx.OVERRIDE: -2000}
    assert "something else" in site.run(45).reason
    gx.messages.clear()
    site.run(20)
    assert gx.written_w == []


def test_minimum_that_battery_life_has_raised_is_respected(site, gx):
    gx.forced, gx.home.load_w = {"system/0/Control/ActiveSocLimit": 60}, 2000
    assert site.run(20).reason == "the battery is empty"
    assert gx.home.grid_w == pytest.approx(2000, abs=50)


def test_after_broker_restarts_it_relinquishes_control_and_then_resumes(site, gx, broker):
    broker.kill()
    wait_until(lambda: site.client.connection_error and not gx.is_listening)
    assert "cannot reach the GX" in site.run(3).reason
    assert gx.setpoint_w is not None  # the risk that remains
    gx.messages.clear()
    broker.start()
    assert site.connect().run(12).is_protecting
    assert gx.written_w[0] is None
    assert gx.setpoint_w > 900


def test_watchdog_relinquishes_control_when_loop_hangs(tmp_path, broker, gx):
    clock, stop, seen = ManualClock(), threading.Event(), []

    def advance_second():
        gx.step()
        if gx.setpoint_w is None:
            return stop.wait(0.02)
        clock.elapsed_s += 16
        seen.append(wait_until(lambda: gx.setpoint_w is None))
        return stop.set()

    clock.on_second = advance_second
    run(
        write_config(tmp_path, make_device_table(broker.port)),
        controller=ConstantController(),
        stop=stop,
        clock=clock,
    )
    assert seen == [True]


def test_crash_in_controller_relinquishes_control(tmp_path, broker, gx):
    clock, controller = ManualClock(), ConstantController()

    def advance_second():
        gx.step()
        threading.Event().wait(0.002)
        if gx.setpoint_w is not None:
            controller.target_w = float("nan")

    clock.on_second = advance_second
    with pytest.raises(ValueError, match="meter level"):
        run(
            write_config(tmp_path, make_device_table(broker.port)),
            controller=controller,
            clock=clock,
        )
    wait_until(lambda: gx.setpoint_w is None)


def test_service_relinquishes_control_when_killed_or_stopped_and_keeps_its_state(
    tmp_path, broker, gx, cli
):
    config = write_config(tmp_path, make_device_table(broker.port))
    with run_in_real_time(gx.step):
        with start_service(tmp_path) as process:
            wait_until(lambda: gx.setpoint_w is not None and config.state.exists(), 300)
            assert not find_unused_libraries(process.pid)
            assert "another Loadveil is running" in cli("run", tmp_path / "config.toml").err
            process.kill()
            wait_until(lambda: gx.setpoint_w is None)
        before = parse_state(config.state)[1].checkpoint.state["history"].sum()
        with start_service(tmp_path) as process:
            wait_until(lambda: gx.setpoint_w is not None)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
            wait_until(lambda: gx.setpoint_w is None)
    assert parse_state(config.state)[1].checkpoint.state["history"].sum() >= before > 0
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.fixture
def secured(tmp_path, start_broker, stack):
    """A GX whose second port needs TLS and a password, with a certificate for another name."""
    if not shutil.which("openssl"):
        pytest.skip("OpenSSL is not installed")
    key, certificate, passwords = (tmp_path / name for name in ("gx.key", "gx.crt", "passwords"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=venus"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "loadveil", "s3cret"], check=True)
    port = find_free_port()
    tls = f"listener {port} {LOOPBACK}", f"certfile {certificate}", f"keyfile {key}"
    broker = start_broker(*tls, f"password_file {passwords}")
    stack.callback((gx := Gx(broker.port)).close)
    return port, gx


PINNED = 'tls = true\nca_file = "gx.crt"\ncheck_hostname = false\npassword_file = "secret"'


def test_tls_and_password(tmp_path, secured, stack):
    port, gx = secured
    (tmp_path / "secret").write_text("s3cret\n")
    assert (
        GxFixture(write_config(tmp_path, make_device_table(port, PINNED)), gx, stack)
        .connect()
        .run(3)
        .is_protecting
    )


@pytest.mark.parametrize(
    ("settings", "reason"),
    [(PINNED, "password, and set MQTT Access"), ("tls = true", "is not trusted")],
)
def test_wrong_password_or_certificate_is_named(tmp_path, secured, stack, settings, reason):
    port, gx = secured
    (tmp_path / "secret").write_text("wr0ng")
    site = GxFixture(write_config(tmp_path, make_device_table(port, settings)), gx, stack)
    wait_until(lambda: reason in site.loop.tick().reason)
    assert "wr0ng" not in site.loop.status.reason


def run_check(config, gx, probe=False):
    """The check's clock starts once the GX has heard from it."""
    clock = ManualClock()

    def advance_second():
        wait_until(lambda: gx.messages)
        gx.step()
        threading.Event().wait(0.05)

    clock.on_second = advance_second
    return check_setup(config, probe=probe, clock=clock)


def test_check_passes_without_writing(tmp_path, broker, gx):
    diagnostics = run_check(write_config(tmp_path, make_device_table(broker.port)), gx)
    assert diagnostics.passed, diagnostics
    assert "It is at 55%" in repr(diagnostics)
    assert gx.written_w == []
    assert not (tmp_path / "state.json").exists()


def test_check_names_conflicting_mode_and_wrong_portal(tmp_path, broker, gx):
    gx.forced = {DYNAMIC_ESS: 1}
    diagnostics = run_check(write_config(tmp_path, make_device_table(broker.port)), gx)
    assert ("fix", "Dynamic ESS is on: turn it off.") in diagnostics.results
    diagnostics = run_check(
        write_config(tmp_path, make_device_table(broker.port, portal="gx2")), gx
    )
    assert not diagnostics.passed
    assert "check its VRM portal ID" in repr(diagnostics)


def test_status_is_announced_for_discovery(tmp_path, broker, gx, stack):
    status = f'[status]\nhost = "{LOOPBACK}"\nport = {broker.port}'
    stack.callback((listener := Listener(broker.port, "homeassistant/#", "loadveil/#")).close)
    config, stop = write_config(tmp_path, make_device_table(broker.port, status)), threading.Event()
    discovery, state = "homeassistant/device/loadveil/config", "loadveil/loadveil/state"
    with run_in_real_time(gx.step):
        keywords = {"controller": ConstantController(), "stop": stop}
        (service := threading.Thread(target=run, args=[config], kwargs=keywords)).start()
        stack.callback(stop.set)
        wait_until(
            lambda: (
                listener.list_payloads(state)
                and json.loads(listener.list_payloads(state)[-1])["protecting"]
            )
        )
        displayed = json.loads(listener.list_payloads(state)[-1])
        listener.client.publish("homeassistant/status", "online")
        wait_until(lambda: len(listener.list_payloads(discovery)) == 2)
        listener.client.publish("loadveil/loadveil/away/set", "ON")
        wait_until(lambda: json.loads(listener.list_payloads(state)[-1])["away_switch"])
        stop.set()
        service.join()
    assert (displayed["target_w"], displayed["reason"]) == (1000, "holding the meter at its target")
    announced = json.loads(listener.list_payloads(discovery)[0])
    assert (announced["state_topic"], set(announced["components"])) == (state, set(displayed))
    wait_until(lambda: listener.list_payloads(announced["availability_topic"])[-1] == "offline")


def test_second_service_is_rejected_and_first_keeps_control(
    site, gx, broker, tmp_path, monkeypatch
):
    monkeypatch.undo()  # restores the election's timeout
    (other := tmp_path / "other").mkdir()
    written_count = len(gx.written_w)
    with pytest.raises(InputError, match="another Loadveil controls the GX gx1"):
        run(write_config(other, make_device_table(broker.port)))
    assert site.client.connection_error is None
    assert site.run(3).is_protecting
    assert None not in gx.written_w[written_count:]


def test_one_of_two_simultaneous_services_holds_lease(broker, stack, monkeypatch):
    monkeypatch.undo()  # restores the election's timeout
    settings, acquired = Broker(host=LOOPBACK, port=broker.port), []
    leases = [Lease(settings, "the GX", "lease", lambda: acquired.append(1)) for _ in range(2)]
    for lease in leases:
        stack.callback(lease.close)
    wait_until(lambda: leases[0].is_held and leases[1].is_lost)
    assert acquired == [1]
