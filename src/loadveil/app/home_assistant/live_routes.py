"""The HTTP endpoints that only the Home Assistant app has."""

from functools import partial

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from loadveil.app.forms import locate_errors
from loadveil.app.home_assistant import dashboard
from loadveil.app.home_assistant.controller import LiveController
from loadveil.app.home_assistant.setup_form import Suggestions, build_setup_form
from loadveil.app.routes import StepPages, create_download, read_form, redirect_to
from loadveil.errors import InputError
from loadveil.live.drivers.home_assistant.energy.recorder import read_recorder
from loadveil.live.drivers.home_assistant.inverters.package import build_watchdog_package
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer, HomeAssistantSettings
from loadveil.live.persistence.history import HISTORY_FILES

_HISTORY_NAME = "home-assistant-history.parquet"


class LivePages:
    def __init__(
        self, pages: StepPages, controller: LiveController, core: HomeAssistantServer
    ) -> None:
        self._pages, self._controller, self._core = pages, controller, core
        self._render = partial(pages.renderer.render, is_live=True)
        self._rejected: tuple[QueryParams, InputError | ValidationError] | None = None

    def list_routes(self) -> list[Route]:
        return [
            Route("/history", self._load_history, methods=["POST"]),
            Route("/live", self._show_dashboard),
            Route("/live/setup", self._show_setup),
            Route("/live/setup", self._save_setup, methods=["POST"]),
            Route("/live/files/{name}", self._download_file),
            Route("/live/{action}", self._run_action, methods=["POST"]),
        ]

    async def _load_history(self, request: Request) -> Response:
        read_history = partial(read_recorder, self._core)
        return self._pages.load_generated_home(request, _HISTORY_NAME, read_history)

    def _show_dashboard(self, request: Request) -> Response:
        controller, sections, row_count = self._controller, [], 0
        if controller.tables and controller.setup.has_watched:
            load, meter = dashboard.read_today(controller)
            sections = [dashboard.build_today_section(load, meter)]
            row_count = int(load.present.sum())
        status = controller.status
        # The page reloads when anything outside its tiles has changed.
        revision = (
            controller.setup,
            controller.is_checking,
            controller.check_results,
            controller.error,
        )
        switch = status and (status.is_away_switched_on, status.warning)
        return self._render(
            request,
            "live.html",
            controller=controller,
            status=status,
            tiles=dashboard.build_status_tiles(controller),
            check_results=dashboard.list_check_results(controller),
            sections=sections,
            history_files=[x for x in HISTORY_FILES if (controller.private_directory / x).exists()],
            revision=hash(repr((revision, switch, row_count))),
        )

    def _show_setup(self, request: Request) -> Response:
        try:
            suggestions, errors = Suggestions.fetch(self._core), {}
        except InputError as error:
            suggestions, errors = Suggestions(), {"": f"there are no suggestions: {error}"}
        form = build_setup_form(suggestions)
        values = QueryParams(self._controller.setup.answers or suggestions.values)
        if self._rejected and "rejected" in request.query_params:
            values, errors = self._rejected[0], locate_errors(self._rejected[1], form)
        return self._render(request, "setup.html", form=form, values=values, errors=errors)

    async def _save_setup(self, request: Request) -> Response:
        values = await read_form(request)
        try:
            await run_in_threadpool(self._controller.save_setup, values)
        except (InputError, ValidationError) as error:
            self._rejected = values, error
            return redirect_to(request, "live/setup?rejected")
        self._rejected = None
        return redirect_to(request, "live")

    def _run_action(self, request: Request) -> Response:
        controller = self._controller
        match request.path_params["action"]:
            case "check":
                controller.run_checks()
            case "watch":
                controller.set_mode("watching")
            case "control":
                controller.set_mode("controlling")
            case "stop":
                controller.set_mode("stopped")
            case "away-on" | "away-off" as action:
                controller.set_away(action == "away-on")
            case _:
                raise HTTPException(404)
        return redirect_to(request, "live")

    def _download_file(self, request: Request) -> Response:
        name, controller = request.path_params["name"], self._controller
        if name == "loadveil.yaml" and controller.tables:
            device = {k: v for k, v in controller.tables["device"].items() if k != "kind"}
            package = build_watchdog_package(HomeAssistantSettings(**device))
            return create_download(name, package.encode())
        if name in HISTORY_FILES:
            return create_download(name, (controller.private_directory / name).read_bytes())
        raise HTTPException(404)
