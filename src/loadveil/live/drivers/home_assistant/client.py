"""A reconnecting client of Home Assistant's WebSocket API, which mirrors selected entities."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

lazy from websockets.exceptions import WebSocketException
lazy from websockets.sync.client import ClientConnection

from loadveil.live.drivers.connections import describe_connection_error
from loadveil.live.drivers.device import Clock
from loadveil.live.drivers.home_assistant.actions import Action
from loadveil.live.drivers.home_assistant.connector import Connector
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer

POLL_INTERVAL_S = 900.0
_RETRY_S, _RETRY_LOGIN_S = 2.0, 300.0  # Home Assistant can ban an address for failed logins


class Entity(NamedTuple):
    state: str
    attributes: dict[str, Any]


@dataclass
class Call:
    """A request under way. ``error`` is Home Assistant's reason for refusing it."""

    is_done: bool = False
    error: str | None = None
    result: Any = None


class HomeAssistantClient:
    """``connection_error`` is None while connected. ``session`` counts the connections made."""

    def __init__(self, settings: HomeAssistantServer, entity_ids: Sequence[str]) -> None:
        self._connector, self._entity_ids = Connector(settings), list(entity_ids)
        self.connection_error: str | None = f"connecting to {self._connector.name}"
        self.entities: dict[str, Entity] = {}
        self.session = 0
        self._socket: ClientConnection | None = None
        self._calls: dict[int, Call] = {}
        self._last_id, self._lock, self._closed = 0, threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_connected, name="home-assistant", daemon=True).start()

    def call(self, action: Action) -> Call:
        return self.send(action.build_message())

    def close(self) -> None:
        self._closed.set()
        if socket := self._socket:
            socket.close()

    def send(self, message: dict[str, Any]) -> Call:
        call = Call()
        with self._lock, suppress(OSError, WebSocketException):  # IDs must arrive in order
            if self._socket:
                self._last_id += 1
                self._calls[self._last_id] = call
                self._calls.pop(self._last_id - 100, None)  # never answered
                self._socket.send(json.dumps({"id": self._last_id, **message}))
        return call

    def _keep_connected(self) -> None:
        wait_s = 0.0
        while not self._closed.wait(wait_s):
            wait_s, failure = _RETRY_S, None
            try:
                with self._connector.open_socket() as socket:
                    if not self._connector.log_in(socket):
                        self.connection_error = self._connector.login_error
                        wait_s = _RETRY_LOGIN_S
                        continue
                    self._listen(socket)
            except Exception as error:  # whatever a server sends, this thread must try again
                failure = error
            self.connection_error = describe_connection_error(failure, self._connector.name)
            self._socket = None

    def _listen(self, socket: ClientConnection) -> None:
        with self._lock:
            self._socket, self._calls, self.entities = socket, {}, {}
            self.session += 1
        self.send({"type": "subscribe_entities", "entity_ids": self._entity_ids})
        while not self._closed.is_set():
            message = json.loads(socket.recv())
            if message["type"] == "event":
                self._apply_event(message["event"])
                self.connection_error = None
            elif message["type"] == "result" and (call := self._calls.pop(message["id"], None)):
                call.error = None if message["success"] else str(message["error"]["message"])
                call.result, call.is_done = message.get("result"), True

    def _apply_event(self, event: dict[str, Any]) -> None:
        """Add, change or remove entities. Each is replaced whole, as other threads read it."""
        for name, added in event.get("a", {}).items():
            self.entities[name] = Entity(added["s"], added.get("a", {}))
        for name, change in event.get("c", {}).items():
            old, new = self.entities.get(name, Entity("unknown", {})), change.get("+", {})
            attributes = old.attributes | new["a"] if "a" in new else old.attributes
            if removed := change.get("-", {}).get("a"):
                attributes = {key: value for key, value in attributes.items() if key not in removed}
            self.entities[name] = Entity(new.get("s", old.state), attributes)
        for name in event.get("r", ()):
            self.entities.pop(name, None)


class PolledRequest:
    """A request that is repeated every ``POLL_INTERVAL_S``, and on each new connection."""

    def __init__(self, client: HomeAssistantClient, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._call: Call | None = None
        self._sent: tuple[int, float, object] | None = None  # the session, period and message
        self.error: str | None = None

    def poll(self, message: dict[str, Any]) -> Any:
        """Return each result once, and else None. A changed ``message`` is sent at once."""
        result, client = None, self._client
        if self._call and self._call.is_done:
            result, self.error, self._call = self._call.result, self._call.error, None
        due = client.session, self._clock.get_monotonic_s() // POLL_INTERVAL_S, message
        if due != self._sent and not client.connection_error:
            self._sent, self._call = due, client.send(message)
        return result
