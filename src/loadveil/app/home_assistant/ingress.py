"""The app's entry point: serve the page behind ingress, and run the live controller."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from loadveil.app.home_assistant.controller import LiveController
from loadveil.app.home_assistant.live_routes import LivePages
from loadveil.app.home_assistant.supervisor import IngressAccess, SupervisorSettings
from loadveil.app.jobs import BackgroundJob
from loadveil.app.rendering import Renderer
from loadveil.app.routes import StepPages, create_application
from loadveil.app.server import open_listener, run_server
from loadveil.app.steps.reading import warm_up_readers
from loadveil.app.workspace import Workspace
from loadveil.errors import InputError, SettingFormatter
from loadveil.live.drivers.connections import require_drivers


def serve_ingress(
    settings: SupervisorSettings, announce: Callable[[str], None], format_option: SettingFormatter
) -> None:
    """Serve until a signal arrives, and relinquish control of the battery before returning."""
    require_drivers()
    try:
        settings.core.load_token()
    except InputError:
        raise InputError(
            "SUPERVISOR_TOKEN is not set: outside Home Assistant's app, run loadveil app"
        ) from None
    with ExitStack() as stack:
        listener = stack.enter_context(open_listener(settings.listen_address, settings.port))
        workspace = stack.enter_context(closing(Workspace()))
        stack.callback((controller := LiveController(settings)).stop_worker)
        controller.resume()
        pages = StepPages(workspace, Renderer(format_option, is_home_assistant=True))
        routes = LivePages(pages, controller, settings.core).list_routes()
        BackgroundJob(lambda: warm_up_readers(workspace.directory))
        announce("http://{}:{}/".format(*listener.getsockname()))
        access = IngressAccess(settings.ingress_address)
        run_server(create_application(pages, routes), access, listener)
