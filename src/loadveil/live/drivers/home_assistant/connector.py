"""Open and authenticate connections to Home Assistant's WebSocket API."""

import itertools
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy from websockets.exceptions import WebSocketException
lazy from websockets.sync.client import ClientConnection, connect

from loadveil.errors import InputError
from loadveil.live.drivers.connections import describe_connection_error, require_drivers
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer

type Requester = Callable[..., Any]
"""Takes a command's type and its fields, and returns its result, or None if it fails."""

DEFAULT_PORTS, DEFAULT_TLS_PORTS = (8123, 80), (8123, 443)
"""Tried in turn without a ``port``: new Home Assistant OS installs use the standard one."""
_TIMEOUT_S, _RESULT_TIMEOUT_S = 10.0, 60.0
_MAX_MESSAGE_BYTES = 2**25  # the states of a large installation exceed the library's 1 MiB
# At its debug level the library would log the token.
_SILENT = logging.Logger("websockets", logging.CRITICAL)


class Connector:
    def __init__(self, server: HomeAssistantServer) -> None:
        require_drivers()
        host = f"[{server.host}]" if ":" in server.host else server.host
        scheme, default_ports = ("wss", DEFAULT_TLS_PORTS) if server.tls else ("ws", DEFAULT_PORTS)
        ports = (server.port,) if server.port else default_ports
        self._urls = [f"{scheme}://{host}:{port}{server.path}" for port in ports]
        self._token, self._tls = server.load_token(), server.create_tls_context()
        self.name = f"Home Assistant at {host}:{' or '.join(map(str, ports))}"
        self.login_error = f"{self.name} refused the token: make a new one"

    def open_socket(self) -> ClientConnection:
        """Connect to the first URL that accepts, and keep to it from then on."""
        for url in self._urls[:-1]:
            with suppress(OSError, WebSocketException):
                return self._connect(url)
        return self._connect(self._urls[-1])

    def log_in(self, socket: ClientConnection) -> bool:
        if json.loads(socket.recv(_TIMEOUT_S))["type"] != "auth_required":
            raise ConnectionError  # another service, which must not get the token
        socket.send(json.dumps({"type": "auth", "access_token": self._token}))
        return bool(json.loads(socket.recv(_TIMEOUT_S))["type"] == "auth_ok")

    def _connect(self, url: str) -> ClientConnection:
        socket: ClientConnection = connect(
            url,
            max_size=_MAX_MESSAGE_BYTES,
            ssl=self._tls,
            proxy=None,
            compression=None,
            open_timeout=_TIMEOUT_S,
            ping_interval=_TIMEOUT_S / 2,
            ping_timeout=_TIMEOUT_S,
            close_timeout=1,
            logger=_SILENT,
        )
        self._urls = [url]
        return socket


@contextmanager
def open_session(server: HomeAssistantServer) -> Iterator[Requester]:
    """Yield a blocking function for requests. Any failure in the block raises ``InputError``."""
    connector, ids = Connector(server), itertools.count(1)

    def request(command: str, **fields: Any) -> Any:
        socket.send(json.dumps({"id": next(ids), "type": command, **fields}))
        return json.loads(socket.recv(_RESULT_TIMEOUT_S)).get("result")

    try:
        with connector.open_socket() as socket:
            if not connector.log_in(socket):
                raise InputError(connector.login_error)
            yield request
    except (OSError, WebSocketException) as error:
        raise InputError(describe_connection_error(error, connector.name)) from None
    except InputError:
        raise
    except AttributeError, KeyError, TypeError, ValueError:
        raise InputError(f"{connector.name} sent a reply in an unknown format") from None
