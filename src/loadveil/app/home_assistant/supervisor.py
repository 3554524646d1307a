"""What the Supervisor provides: ingress, the app's options, and access to the core and broker."""

import json
import os
import re
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from loadveil.app.security import is_cross_site, refuse_request
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer
from loadveil.settings import Settings

_TOKEN_VARIABLE, _PASSWORD_VARIABLE = "SUPERVISOR_TOKEN", "LOADVEIL_BROKER_PASSWORD"
_PRIVATE_DIRECTORIES = frozendict({False: "true-load", True: "true-load-backed-up"})
"""By the back_up_true_load option. The app's config.yaml excludes the first from backups."""


class SupervisorSettings(Settings):
    """The defaults are those inside an app's container."""

    data_directory: Path = Path("/data")
    """The app's persistent directory."""
    listen_address: str = "0.0.0.0"
    """The address to listen on."""
    port: int = Field(8099, ge=0, le=65535)
    """The ingress port."""
    ingress_address: str = "172.30.32.2"
    """The only peer that is served."""
    supervisor_host: str = "supervisor"
    """The host of the Supervisor's API."""
    supervisor_port: int = Field(80, ge=1, le=65535)
    """Its port."""

    @property
    def core(self) -> HomeAssistantServer:
        return HomeAssistantServer(
            host=self.supervisor_host,
            port=self.supervisor_port,
            path="/core/websocket",
            token_env=_TOKEN_VARIABLE,
        )

    def prepare_private_directory(self) -> Path:
        """Return the directory for the true load, renamed if the backup option has changed."""
        is_backed_up = False
        with suppress(FileNotFoundError):
            options = json.loads((self.data_directory / "options.json").read_text("utf-8"))
            is_backed_up = options.get("back_up_true_load") is True
        directory, other = (
            self.data_directory / _PRIVATE_DIRECTORIES[key]
            for key in (is_backed_up, not is_backed_up)
        )
        if other.exists() and not directory.exists():
            other.rename(directory)
        directory.mkdir(0o700, exist_ok=True)
        return directory

    def fetch_broker(self) -> tuple[dict[str, Any] | None, dict[str, str]]:
        """Return any MQTT broker's ``[status]`` table, and the environment with its password."""
        connection = HTTPConnection(self.supervisor_host, self.supervisor_port, timeout=3)
        headers = {"Authorization": f"Bearer {os.environ[_TOKEN_VARIABLE]}"}
        try:
            with closing(connection):
                connection.request("GET", "/services/mqtt", headers=headers)
                service = json.load(connection.getresponse())["data"]
            table = {
                "host": service["host"],
                "port": service["port"],
                "tls": bool(service.get("ssl")),
            }
        except OSError, HTTPException, ValueError, KeyError, TypeError:
            return None, {}
        if not (password := service.get("password")):
            return table, {}
        login = {"username": service.get("username"), "password_env": _PASSWORD_VARIABLE}
        return table | login, {_PASSWORD_VARIABLE: password}


class IngressAccess:
    """Home Assistant has authenticated the user, so the peer's address replaces the secret."""

    frame_ancestors = "'self'"

    def __init__(self, address: str) -> None:
        self._address = address

    def authorise(self, request: Request) -> Response | tuple[str, str]:
        if request.client is None or request.client.host != self._address:
            return refuse_request("it does not come through Home Assistant's ingress")
        if request.method != "GET" and is_cross_site(request):
            return refuse_request("it comes from another site")
        if not re.fullmatch(r"(/[\w-]+)*", base := request.headers.get("x-ingress-path", "")):
            return refuse_request("its X-Ingress-Path is not a path")
        return base, request.scope["path"]
