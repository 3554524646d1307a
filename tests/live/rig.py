"""Test doubles for the live tests: a manual clock, a broker and a simulated GX."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from loadveil import Battery
from loadveil.live.config import load_config
from loadveil.live.drivers.device import Clock
from loadveil.live.drivers.simulated import Inverter, SimulatedSettings

LOOPBACK = "127.0.0.1"
MOSQUITTO = shutil.which("mosquitto", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
NOON_S = 1_781_517_600  # Monday 15 June 2026, in Amsterdam
BATTERY = Battery(capacity=5, power=3, grid_limit=5.7)
CONFIG = """
timezone = "Europe/Amsterdam"
tariff = "srp-2016"
state = "state.json"
control = {control}
{top}

[battery]
capacity = 5
power = 3
grid_limit = 5.7

[device]
{device}
"""


def write_config(directory, device='kind = "simulated"', top="", control=True):
    if "export_mask" not in top and "simulated" not in device:
        top += "\nexport_mask = false"
    path = directory / "config.toml"
    path.write_text(CONFIG.format(control=str(control).lower(), top=top, device=device))
    return load_config(path)


def wait_until(condition, timeout_s=90):
    """Wait for a condition, however busy the machine is, and return its value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "the condition never held"
        time.sleep(0.002)
    return value


def find_free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_service(directory):
    """``loadveil run`` on the directory's config, in real time."""
    command = [sys.executable, "-m", "loadveil", "run", directory / "config.toml"]
    with (
        (directory / "log").open("a") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as run,
    ):
        try:
            yield run
        finally:
            run.kill()


def find_unused_libraries(pid):
    """Return the libraries that a service has loaded, though its loop needs none of them."""
    if sys.platform != "linux":  # elsewhere, files are read in the service's own process
        return set()
    paths = [region.path for region in psutil.Process(pid).memory_maps()]
    return {
        name
        for name in ("charset_normalizer", "polars", "safetensors")
        if any(name in path for path in paths)
    }


@contextmanager
def run_in_real_time(step):
    """Call ``step`` once a second."""
    stop = threading.Event()

    def repeat_step():
        while not stop.wait(1):
            step()

    (thread := threading.Thread(target=repeat_step)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class ManualClock(Clock):
    def __init__(self, wall_s=NOON_S):
        self.wall_s, self.elapsed_s, self.on_second = wall_s, 0.0, lambda: None

    def get_time_s(self):
        return self.wall_s

    def get_monotonic_s(self):
        return self.elapsed_s

    def wait(self):
        self.wall_s += 1
        self.elapsed_s += 1
        self.on_second()
        return True


class ConstantController:
    """A controller that returns a given target, and counts the readings that it has seen."""

    def __init__(self, target_w=1000.0):
        self.target_w = target_w

    def advance(self, state, chunk):
        state["seen"] = state.get("seen", np.zeros(1)) + len(chunk.net_w)
        return np.full(len(chunk.net_w), self.target_w)


class Home:
    """A lagging battery behind a load that flickers by a watt or two, as real ones do."""

    def __init__(self, load_w=400.0, stored_kwh=2.5):
        self.inverter = Inverter(SimulatedSettings(), BATTERY, stored_kwh)
        self.load_w = self.inverter.load_w = load_w
        self.seconds, self.dc_solar_w = 0, 0.0

    def step(self):
        self.inverter.run()
        self.inverter.stored_kwh += self.dc_solar_w / 3.6e6
        self.seconds += 1
        self.inverter.load_w = self.load_w + self.seconds % 3
        return self.inverter.read_sensors()

    @property
    def grid_w(self):
        return self.inverter.read_sensors().grid_w


class Mosquitto:
    def __init__(self, directory, *settings):
        self.port, self._file = find_free_port(), directory / "mosquitto.conf"
        lines = f"listener {self.port} {LOOPBACK}", "allow_anonymous true", "set_tcp_nodelay true"
        as_root = ["user root"] if os.geteuid() == 0 else []  # or it could not read our files
        self._file.write_text("\n".join([*as_root, *lines, *settings, ""]))
        self.start()

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._file], stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0


class Listener:
    """An MQTT client that keeps every message on some topics."""

    def __init__(self, port, *topics):
        self.messages, self.is_listening = [], False
        self.client = client = Client(CallbackAPIVersion.VERSION2)
        client.reconnect_delay_set(0.02, 0.02)
        client.on_socket_open = lambda _client, _data, connection: disable_nagle(connection)
        client.on_connect = lambda *_: client.subscribe([(topic, 0) for topic in topics])
        client.on_subscribe = lambda *_: setattr(self, "is_listening", True)
        client.on_disconnect = lambda *_: setattr(self, "is_listening", False)
        client.on_message = lambda _client, _data, message: self.record_message(
            message.topic, message.payload.decode()
        )
        client.connect(LOOPBACK, port)
        client.loop_start()
        wait_until(lambda: self.is_listening)

    def record_message(self, topic, payload):
        self.messages.append((topic, payload))

    def list_payloads(self, topic):
        return [payload for message_topic, payload in self.messages if message_topic == topic]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


def disable_nagle(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Gx(Listener):
    """A GX device: it retains nothing, sends only changes, and only while it is kept alive.

    ``forced`` holds values, by path, that override the true ones. Its override never lapses.
    """

    OVERRIDE = "hub4/0/Overrides/Setpoint"
    GONE = object()

    def __init__(self, port):
        self.home, self.forced, self._sent, self._alive_until_s = Home(), {}, {}, -1
        self._lock = threading.Lock()
        super().__init__(port, "W/gx1/#", "R/gx1/#")

    @property
    def setpoint_w(self):
        return self.home.inverter.setpoint_w

    @property
    def written_w(self):
        return [
            json.loads(payload)["value"] for payload in self.list_payloads(f"W/gx1/{self.OVERRIDE}")
        ]

    def record_message(self, topic, payload):
        with self._lock:
            if topic == f"W/gx1/{self.OVERRIDE}":
                self.home.inverter.setpoint_w = json.loads(payload)["value"]
            elif topic == "R/gx1/keepalive":
                self._alive_until_s = self.home.seconds + 60
                if "suppress-republish" not in payload:
                    self._sent = {}
                    self._publish()
        super().record_message(topic, payload)

    def step(self):
        with self._lock:
            self.home.step()
            self._publish()

    def _publish(self):
        if self.home.seconds > self._alive_until_s:
            return
        reading = self.home.inverter.read_sensors()
        loss = BATTERY.efficiency ** (-0.5 if reading.battery_w > 0 else 0.5)
        values = {
            "system/0/Ac/Grid/L1/Power": reading.grid_w,
            "system/0/Ac/Grid/L2/Power": None,
            "system/0/Ac/Grid/L3/Power": None,
            "system/0/Ac/Consumption/L1/Power": self.home.inverter.load_w,
            "system/0/Dc/Battery/Power": self.home.dc_solar_w - reading.battery_w * loss,
            "system/0/Dc/InverterCharger/Power": -reading.battery_w * loss,
            "system/0/Dc/Pv/Power": self.home.dc_solar_w or None,
            "system/0/Dc/Battery/Soc": reading.charge_percent,
            "settings/0/Settings/CGwacs/BatteryLife/MinimumSocLimit": reading.minimum_percent,
            "settings/0/Settings/CGwacs/Hub4Mode": 1,
            "settings/0/Settings/DynamicEss/Mode": 0,
            "settings/0/Settings/CGwacs/BatteryLife/State": 10,
            "system/0/Control/ScheduledCharge": 0,
            self.OVERRIDE: self.setpoint_w,
            "heartbeat": self.home.seconds // 3,
        }
        for path, value in (values | self.forced).items():
            if self._sent.get(path, ...) != value:
                self._sent[path] = value
                payload = "" if value is self.GONE else json.dumps({"value": value})
                self.client.publish(f"N/gx1/{path}", payload)
