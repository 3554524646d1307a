"""Home Assistant for the tests: a small fake, or a real core, behind one interface."""

import json
import subprocess
import threading
import urllib.request
from contextlib import suppress
from pathlib import Path

from live.rig import LOOPBACK, find_free_port
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

WATTS = {"unit_of_measurement": "W"}
HELPERS = {
    "input_number.grid_setpoint": ("0.0", {"min": -6000, "max": 6000, "step": 1, **WATTS}),
    "input_number.charge_power": (
        "0.0",
        {"min": -3, "max": 3, "step": 0.01, "unit_of_measurement": "kW"},
    ),
    "input_select.battery_mode": ("auto", {"options": ["auto", "manual"]}),
    "timer.loadveil_watchdog": ("idle", {}),
}


class FakeServer:
    """Speaks as much of the WebSocket API as the driver uses. The same tests run on a real core."""

    token = "a-long-lived-token"

    def __init__(self):
        self.port, self.calls = find_free_port(), []
        self.results, self.paths = {}, []  # a function for each other command; the paths requested
        self._states, self._subscribers, self._lock = dict(HELPERS), {}, threading.RLock()
        self.start()

    def start(self):
        self._server = serve(self._serve_client, LOOPBACK, self.port)
        threading.Thread(target=self._server.serve_forever).start()

    def stop(self):
        for connection in list(self._subscribers):
            connection.close()
        self._server.shutdown()

    def get_state(self, entity):
        return self._states[entity][0]

    def set(self, entity, state, attributes):
        with self._lock:
            old, self._states[entity] = self._states.get(entity), (str(state), attributes)
            event = {"a": {entity: {"s": str(state), "a": attributes}}}
            if old:
                added = {key: new for key, new in attributes.items() if old[1].get(key) != new}
                change = {"s": str(state)} if old[0] != str(state) else {}
                gone = {"-": {"a": list(old[1].keys() - attributes)}}
                event = {"c": {entity: {"+": change | ({"a": added} if added else {}), **gone}}}
            self._broadcast(event)

    def remove(self, entity):
        with self._lock:
            del self._states[entity]
            self._broadcast({"r": [entity]})

    def _broadcast(self, event):
        for connection, number in list(self._subscribers.items()):
            with suppress(ConnectionClosed):
                connection.send(json.dumps({"id": number, "type": "event", "event": event}))

    def _serve_client(self, connection):
        self.paths.append(connection.request.path)
        with suppress(ConnectionClosed):
            connection.send(json.dumps({"type": "auth_required"}))
            is_known = json.loads(connection.recv())["access_token"] == self.token
            connection.send(json.dumps({"type": "auth_ok" if is_known else "auth_invalid"}))
            while is_known:
                message = json.loads(connection.recv())
                with self._lock:
                    self._handle_message(connection, message)
        self._subscribers.pop(connection, None)

    def _handle_message(self, connection, message):
        is_action = message["type"] == "call_service" and not message.get("return_response")
        error = self._call(message) if is_action else None
        result = self.results.get(message["type"], lambda _: None)(message)
        outcome = {"success": not error, "error": {"message": error}, "result": result}
        connection.send(json.dumps({"id": message["id"], "type": "result", **outcome}))
        if message["type"] == "subscribe_entities":
            self._subscribers[connection] = message["id"]
            self._broadcast(
                {"a": {name: {"s": s, "a": a} for name, (s, a) in self._states.items()}}
            )

    def _call(self, message):
        action, data = f"{message['domain']}.{message['service']}", message["service_data"]
        states = {
            "input_number.set_value": data.get("value"),
            "input_select.select_option": data.get("option"),
            "timer.start": "active",
            "timer.cancel": "idle",
        }
        if action not in states:
            return f"Service {action} not found."
        self.calls.append(action)
        if (entity := message["target"]["entity_id"]) in self._states:
            attributes = self._states[entity][1]
            if "value" in data and not attributes["min"] <= data["value"] <= attributes["max"]:
                return "out of range"
            if entity == TIMER:
                attributes = {"finishes_at": len(self.calls)} if action == "timer.start" else {}
            self.set(entity, states[action], attributes)
        return None


class RealCore:
    """Sensors are set, and states read, through its REST API."""

    def __init__(self, python, directory, mqtt_port, overrides=None):
        self.port, self.mqtt_port, self._directory = find_free_port(), mqtt_port, directory
        script = Path(__file__).with_name("real_core.py")
        self._command = [python, "-I", script, directory, str(self.port), str(mqtt_port)]
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        directory.mkdir()
        if overrides:
            (directory / "overrides.yaml").write_text(overrides)
        self.start()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(self._command, **pipes)
        assert self._process.stdout.readline() == b"ready\n"
        self.token = (self._directory / "token").read_text()

    def stop(self):
        if self._process.poll() is None:
            self._process.communicate(timeout=120)

    def reset(self):
        self.call_action("input_select/select_option", MODE, option="auto")
        self.call_action("input_number/set_value", "all", value=0)
        self.call_action("timer/start", TIMER)
        self.call_action("timer/cancel", TIMER)
        for entity in self.request_api("GET", "states"):
            if entity["entity_id"].startswith("sensor."):
                self.remove(entity["entity_id"])
        (self._directory / "calls").write_text("")

    def call_action(self, action, entity, **data):
        self.request_api("POST", f"services/{action}", {"entity_id": entity, **data})

    @property
    def calls(self):
        """The actions that clients have called, which leaves out the automation's."""
        calls = map(json.loads, (self._directory / "calls").read_text().splitlines())
        return [f"{call['domain']}.{call['service']}" for call in calls]

    def get_state(self, entity):
        return self.request_api("GET", f"states/{entity}")["state"]

    def set(self, entity, state, attributes):
        self.request_api(
            "POST", f"states/{entity}", {"state": str(state), "attributes": attributes}
        )

    def remove(self, entity):
        self.request_api("DELETE", f"states/{entity}")

    def request_api(self, method, path, body=None):
        url, data = f"http://{LOOPBACK}:{self.port}/api/{path}", body and json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"}
        with self._opener.open(urllib.request.Request(url, data, headers, method=method)) as reply:
            return json.load(reply)


MODE, TIMER = "input_select.battery_mode", "timer.loadveil_watchdog"
GRID_SETPOINT = 'grid_setpoint = "input_number.grid_setpoint"'
BATTERY_SETPOINT = 'battery_setpoint = { entity = "input_number.charge_power", invert = true }'
SELECT = 'action = "input_select.select_option", entity = "input_select.battery_mode"'


def make_device_table(server, number=GRID_SETPOINT, memory="ram", extra=""):
    """The [device] table for the entities that ``Integration`` shows."""
    return f"""
kind = "home-assistant"
host = "{LOOPBACK}"
port = {server.port}
token_file = "token"
grid_power = "sensor.grid"
battery_power = {{ entity = "sensor.charging", invert = true }}
load_power = "sensor.load"
charge = "sensor.charge"
minimum_charge = 10
{number}
memory = "{memory}"
engage = {{ {SELECT}, data = {{ option = "manual" }} }}
release = {{ {SELECT}, data = {{ option = "auto" }} }}
{extra}
"""


class Integration:
    """Ties a simulated home to a server's entities. ``forced`` overrides the true states."""

    def __init__(self, server, home, setpoint_entity="input_number.grid_setpoint"):
        self.server = server
        self.home = home
        self.setpoint_entity = setpoint_entity
        self.forced = {}

    def step(self):
        inverter = self.home.inverter
        if self.server.get_state(MODE) == "auto":
            inverter.setpoint_w = None
        elif (state := self.server.get_state(self.setpoint_entity)) != "unavailable":
            is_power = self.setpoint_entity == "input_number.charge_power"
            inverter.setpoint_w = (
                inverter.load_w + 1000 * float(state) if is_power else float(state)
            )
        reading = self.home.step()
        states = {
            "sensor.grid": (reading.grid_w, WATTS),
            "sensor.charging": (-reading.battery_w / 1000, {"unit_of_measurement": "kW"}),
            "sensor.load": (inverter.load_w, WATTS),
            "sensor.charge": (reading.charge_percent, {"second": self.home.seconds}),
        }
        states |= self.forced
        for entity in sorted(states, key="sensor.charge".__eq__):  # its arrival ends the second
            self.server.set(entity, *states[entity])
