"""Render the page's templates, and serve its styles and scripts from the installed packages."""

import json
import re
import zoneinfo
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader
from jinja2.ext import Extension
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from loadveil import __version__
from loadveil.app.steps.registry import STEPS
from loadveil.app.uploads import MAX_BYTES, create_id
from loadveil.errors import SettingFormatter, use_setting_formatter
from loadveil.report.blocks import PALETTE
from loadveil.report.page import create_environment, read_plotly_bundle

_MEDIA_TYPES = frozendict(css="text/css", js="text/javascript", svg="image/svg+xml")
_SETTING_LABELS = frozendict(
    tz="Time zone",
    tariff="Your tariff",
    price_per_kwh="Price per kWh of capacity",
    pass_through="Car charger",
    keep="Who is the file for?",
)
_KEEP_LABELS = frozendict(profile="A comparison site or an installer")


class _DeferredStyles(Extension):
    """The policy forbids style attributes, so the blocks' become data that app.js applies."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return source.replace(' style="', ' data-style="')


class Renderer:
    """``shared`` holds the template variables that are the same for every request."""

    def __init__(self, format_option: SettingFormatter, **shared: Any) -> None:
        self._templates = templates = create_environment()
        templates.loader = ChoiceLoader(
            [PackageLoader("loadveil.app"), PackageLoader("loadveil.report")]
        )
        templates.add_extension(_DeferredStyles)
        templates.filters |= {
            "command_line": lambda command: _VerbatimText(command.format_line(format_option)),
            "verbatim": _VerbatimText,
            "sentence": _format_sentence,
        }
        templates.globals |= {
            "steps": STEPS,
            "version": __version__,
            "asset_version": create_id(),
            "max_bytes": MAX_BYTES,
            "list_zones": _list_zones,
            **shared,
        }

    def render(
        self, request: Request, name: str, status_code: int = 200, **variables: Any
    ) -> Response:
        form = variables.get("form")
        labels = {key: item.label for key, item in form.fields.items()} if form else {}
        with use_setting_formatter(lambda *setting: _format_label(labels, *setting)):
            text = self._templates.get_template(name).render(base=request.state.base, **variables)
        return HTMLResponse(text.encode(errors="replace"), status_code)


class _VerbatimText(str):
    """Escaped like any text, but its backticks are never taken for the name of a setting."""


def _format_label(labels: Mapping[str, str], setting: str, value: str | None) -> str:
    if value:
        return f"“{_KEEP_LABELS.get(value, value)}”"
    label = _SETTING_LABELS.get(setting) or labels.get(setting)
    return f"“{label or setting.replace('_', ' ').capitalize()}”"


def _format_sentence(message: str) -> str:
    """Capitalise a library message, unless it starts with a file name or an entity ID."""
    is_word = message.partition(" ")[0].rstrip(",:").isalpha()
    text = message[:1].upper() + message[1:] if is_word else message
    return text if text.endswith((".", "?")) else f"{text}."


@cache
def _list_zones() -> list[str]:
    return sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def serve_asset(request: Request) -> Response:
    if (content := _load_assets().get(name := request.path_params["name"])) is None:
        raise HTTPException(404)
    headers = {"Cache-Control": "private, max-age=86400"}
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


def _load_plotly() -> bytes:
    """Skip the inline style sheet for maps, which the policy would block and no chart needs."""
    script = read_plotly_bundle()
    return re.sub(rb'if\(!document\.getElementById\("[0-9a-f]{64}"\)\)', b"if(false)", script)


@cache
def _load_assets() -> dict[str, bytes]:
    report = resources.files("loadveil.report") / "templates"
    scripts = [file for file in report.iterdir() if file.name.endswith(".js")]
    scripts.sort(key=lambda file: (file.name == "page.js", file.name))  # page.js starts the drawing
    palette = f"const PALETTE = {json.dumps(PALETTE)};".encode()
    static = resources.files("loadveil.app") / "static"
    return {
        "plotly.js": _load_plotly(),
        "report.js": b"\n".join([palette, *(file.read_bytes() for file in scripts)]),
        "report.css": (report / "page.css").read_bytes(),
        **{file.name: file.read_bytes() for file in static.iterdir()},
    }
