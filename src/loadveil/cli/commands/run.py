"""``loadveil run``."""

import logging
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from loadveil.cli.options import AsJson, Seed
from loadveil.cli.output import print_json, print_lines, print_table, show_progress
from loadveil.grid import format_days
from loadveil.live import service
from loadveil.live.config import load_config
lazy from loadveil.live import diagnostics


def run_run(
    config: Annotated[Path, Parameter(help="The TOML file that describes the home and battery.")],
    /,
    *,
    check: Annotated[
        bool, Parameter(help="Test the set-up and say what to fix. Writes nothing to the battery.")
    ] = False,
    probe: Annotated[
        bool, Parameter(help="As --check, and charge at under 1 kW for 40 s to prove the signs.")
    ] = False,
    seed: Seed = None,
    json: AsJson = False,
) -> int:
    """Drive a real battery, or a simulated one in fast time, until stopped."""
    logger, handler = logging.getLogger("loadveil"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        if check or probe:
            return _print_diagnostics(diagnostics.check_setup(config, probe=probe), json)
        settings = load_config(config)
        # A progress bar's thread would keep a real service from forking to save memory.
        with show_progress() if settings.device.duration_s else nullcontext():
            session = service.run(settings, seed=seed)
    finally:
        logger.removeHandler(handler)
    if json:
        print_json(session.summary())
    else:
        _print_session(session)
    return 0


def _print_diagnostics(results: diagnostics.Diagnostics, json: bool) -> int:
    if json:
        print_json(results.summary())
    else:
        print_lines(repr(results))
    return 0 if results.passed else 1


def _print_session(session: service.Session) -> None:
    battery = "a simulated battery" if session.is_simulated else "the battery"
    print_lines(f"Ran {battery} for {format_days(session.days)}.")
    total_s = sum(session.seconds_by_reason.values())
    shares = session.seconds_by_reason.items()
    print_table(
        ["Time", "Status"], ([f"{seconds / total_s:.1%}", reason] for reason, seconds in shares)
    )
    if session.saving is not None:
        amount = f"{session.currency}{abs(session.saving):,.2f}"
        print_lines(
            f"The bill is {amount} {'lower' if session.saving >= 0 else 'higher'} than with no "
            "battery."
        )
    if session.meter_file.exists():
        files = (shlex.quote(str(path)) for path in (session.load_file, session.meter_file))
        print_lines("To see what still leaks: loadveil audit {} --protected {}".format(*files))
