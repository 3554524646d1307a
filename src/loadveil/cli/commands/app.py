"""``loadveil app``."""

from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter, validators

from loadveil.cli import format_option
from loadveil.cli.output import print_lines
lazy from loadveil.app.server import serve_locally

Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]


def run_app(*, port: Port = 0, no_browser: bool = False) -> None:
    """Open a page on this computer that reads, audits, compares and shares a meter file.

    Parameters
    ----------
    port
        The port on 127.0.0.1. With 0, a free one is chosen.
    no_browser
        Only print the link.
    """
    with suppress(KeyboardInterrupt):
        serve_locally(port, _print_link, format_option, open_browser=not no_browser)


def _print_link(url: str) -> None:
    print_lines(
        f"Loadveil is at {url}",
        "The link holds a secret, so do not share it. Ctrl-C stops, and deletes the uploads.",
    )
