"""Writes a result as one HTML file that works offline and contacts no one."""

import base64
import html
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json

from loadveil import __version__
from loadveil.errors import format_settings
from loadveil.outputs import PathLike, write_atomically
from loadveil.report.blocks import PALETTE, Figure, Page

REPORT_HEAD_BYTES = 2**16


def write_page(page: Page, path: PathLike) -> Path:
    text = render_page(page)
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")
    return Path(path)


def has_report_notice(content: bytes, notice: str) -> bool:
    """Whether ``content`` is a Loadveil report whose opening notice contains ``notice``."""
    head = html.unescape(content[:REPORT_HEAD_BYTES].decode(errors="replace"))
    return "· Loadveil</title>" in head and notice in head


def create_environment() -> Environment:
    """Return the Jinja environment that the block templates need."""
    templates = Environment(
        loader=PackageLoader("loadveil.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: format_settings(value) if type(value) is str else value,
    )
    templates.filters |= {
        "kind": lambda block: type(block).__name__,
        "figure_json": _serialize_figure,
    }
    return templates


def read_plotly_bundle() -> bytes:
    """Return plotly.js, which ``hatch_build.py`` installs beside this package."""
    return resources.read_binary("loadveil_plotly", "plotly.min.js")


def render_page(page: Page) -> str:
    plotly = Markup(read_plotly_bundle().decode())
    template = create_environment().get_template("page.html")
    return template.render(page=page, version=__version__, palette=PALETTE, plotly=plotly)


def _serialize_figure(figure: Figure) -> Markup:
    plot = _to_json_types({"data": figure.data, "layout": figure.layout, "series": figure.series})
    return Markup(to_json(plot, inf_nan_mode="null").decode().replace("<", "\\u003c"))


def _to_json_types(value: Any) -> Any:
    """JSON's types. Plotly reads tags and links in any label, so text is escaped for it too."""
    if isinstance(value, str):
        return str(value) if isinstance(value, Markup) else html.escape(value, quote=False)
    if isinstance(value, Mapping):
        return {
            key: item if key == "hovertemplate" else _to_json_types(item)
            for key, item in value.items()
        }
    if isinstance(value, np.ndarray) and value.dtype in (np.float32, np.uint16):
        return {  # Plotly's packed form
            "dtype": value.dtype.str[1:],
            "bdata": base64.b64encode(value.tobytes()).decode(),
            "shape": ",".join(map(str, value.shape)),
        }
    if isinstance(value, np.ndarray | np.generic):
        return _to_json_types(value.tolist())
    return (
        [_to_json_types(item) for item in value]
        if isinstance(value, list | tuple | range)
        else value
    )
