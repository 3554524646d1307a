"""``loadveil home-assistant propose``, ``history``, ``watchdog`` and ``serve``."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from loadveil.app.home_assistant.supervisor import SupervisorSettings
from loadveil.cli import format_option
from loadveil.cli.options import flatten_options
from loadveil.cli.output import print_lines
from loadveil.errors import InputError
from loadveil.formats.writing import check_suffix, write
from loadveil.grid import format_days
from loadveil.live.config import load_config
from loadveil.live.drivers.home_assistant.energy.proposal import propose_config
from loadveil.live.drivers.home_assistant.energy.recorder import read_recorder
from loadveil.live.drivers.home_assistant.inverters.package import build_watchdog_package
from loadveil.live.drivers.home_assistant.settings import HomeAssistantServer, HomeAssistantSettings
from loadveil.outputs import check_output
lazy from loadveil.app.home_assistant.ingress import serve_ingress

Connection = Annotated[HomeAssistantServer, flatten_options("Connection")]


def run_propose(*, server: Connection) -> None:
    """Print a config for loadveil run, from the Energy dashboard and the entities present."""
    sys.stdout.write(propose_config(server) + "\n")


def run_history(
    *,
    server: Connection,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    days: int = 365,
    minutes: Literal[5, 60] = 60,
    metered: bool = False,
) -> None:
    """Save the Energy dashboard's history as a meter file.

    Parameters
    ----------
    output
        The .csv or .parquet file to write.
    days
        How far back to read.
    minutes
        The interval. By default Home Assistant keeps 5-minute statistics for only 10 days.
    metered
        Keep a battery's effect, to get what the meter saw.
    """
    check_suffix(output)
    check_output(output, server.token_file, server.ca_file)
    trace = read_recorder(server, days, minutes, metered=metered)
    write(trace, output)
    print_lines(
        f"Saved {format_days(round(trace.measured_days))}, "
        f"with {trace.import_kwh:.0f} kWh of import.",
        f"To see what they reveal: loadveil audit {shlex.quote(str(output))}",
    )


def run_watchdog(
    config: Annotated[Path, Parameter(help="The TOML file that describes the home and battery.")], /
) -> None:
    """Print the Home Assistant package that releases the battery if Loadveil dies."""
    if not isinstance(device := load_config(config).device, HomeAssistantSettings):
        raise InputError(f'{config}: only kind = "home-assistant" needs a watchdog package')
    sys.stdout.write(build_watchdog_package(device))


def run_serve(
    *, settings: Annotated[SupervisorSettings, flatten_options("Supervisor")] = SupervisorSettings()
) -> None:
    """Serve the page behind Home Assistant's ingress, and run the live controller."""
    with suppress(SystemExit):  # the Supervisor stops an app with SIGTERM, which is no failure
        serve_ingress(settings, lambda url: print_lines(f"Listening on {url}"), format_option)
