"""Serve the page on loopback until interrupted."""

import signal
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing

import uvicorn
from starlette.types import ASGIApp

from loadveil.app.jobs import BackgroundJob
from loadveil.app.rendering import Renderer
from loadveil.app.routes import StepPages, create_application
from loadveil.app.security import LOOPBACK, AccessPolicy, LocalAccess, SecurityMiddleware
from loadveil.app.steps.reading import warm_up_readers
from loadveil.app.workspace import Workspace
from loadveil.errors import InputError, SettingFormatter


def serve_locally(
    port: int, announce: Callable[[str], None], format_option: SettingFormatter, open_browser: bool
) -> None:
    """Call ``announce`` with the page's link, and serve it. ``port`` 0 selects a free one."""
    with open_listener(LOOPBACK, port) as listener, closing(Workspace()) as workspace:
        access = LocalAccess(listener.getsockname()[1])
        pages = StepPages(workspace, Renderer(format_option, is_home_assistant=False))
        BackgroundJob(lambda: warm_up_readers(workspace.directory))
        announce(access.url)
        if open_browser:  # in a thread, since a text browser blocks
            url = access.create_launch_url()
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        run_server(create_application(pages), access, listener)


def open_listener(address: str, port: int) -> socket.socket:
    try:
        return socket.create_server((address, port))
    except OSError as error:
        reason = error.strerror.partition(" (")[0] if error.strerror else error
        raise InputError(
            f"cannot listen on port {port} ({reason}): choose another `port`"
        ) from None


def run_server(application: ASGIApp, policy: AccessPolicy, listener: socket.socket) -> None:
    config = uvicorn.Config(
        SecurityMiddleware(application, policy),
        access_log=False,  # every path holds the secret
        log_config=None,
        log_level="error",
        proxy_headers=False,  # no header may replace the peer's address
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    # The command line's handler raises SystemExit, which a request in progress would swallow.
    if (hangup := getattr(signal, "SIGHUP", None)) and callable(signal.getsignal(hangup)):
        signal.signal(hangup, server.handle_exit)
    server.run([listener])
