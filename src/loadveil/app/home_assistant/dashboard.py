"""The live controller's status and today's readings, as report blocks."""

import time

import numpy as np

from loadveil.app.home_assistant.controller import LiveController
from loadveil.grid import DAY_S, Grid, get_local_day
from loadveil.live.control.loop import LIMITS
from loadveil.live.drivers.device import CheckResult
from loadveil.live.drivers.home_assistant.timer import INSTALL_STEPS, OPT_OUT_STEPS
from loadveil.live.persistence.history import HISTORY_FILES, HistoryFile
from loadveil.report.auditing.time_series import Panel, plot_time_series
from loadveil.report.blocks import BEFORE, Block, Note, Section, Tile
from loadveil.report.formatting import format_money
from loadveil.tariff import Schedule
from loadveil.trace import Trace


def build_status_tiles(controller: LiveController) -> list[Tile]:
    if (status := controller.status) is None:
        if controller.is_checking:
            return [Tile("Status", "Checking", "the controller is not running")]
        if controller.setup.mode == "stopped":
            return [Tile("Status", "Stopped", "the inverter runs the battery by itself")]
        return [Tile("Status", "Starting", "the first start can take some minutes")]
    if status.is_protecting:
        state = Tile("Status", "Protecting", status.reason, "good")
    elif controller.setup.mode == "watching" and status.target_w is not None:
        state = Tile("Status", "Dry run", "watching and learning, and writing nothing")
    else:
        state = Tile(
            "Status", "Load shows", status.reason, "mixed" if status.reason in LIMITS else "bad"
        )
    target = "n/a" if status.target_w is None else f"{status.target_w / 1000:z.2f} kW"
    saving = Tile("Saved today", "n/a", "there are no prices")
    if status.saving_today is not None:
        amount = format_money(status.saving_today, Schedule(0, currency=controller.currency))
        saving = Tile("Saved today", amount, "against no battery")
    away = "On" if status.is_away else "Off"
    return [
        state,
        Tile("Meter target", target, "chosen by the controller"),
        saving,
        Tile("Away mode", away, f"its switch is {'on' if status.is_away_switched_on else 'off'}"),
    ]


def list_check_results(controller: LiveController) -> list[CheckResult]:
    """Return the checks' results, without the advice that applies only to a config file."""
    remedy = f"{INSTALL_STEPS}; or {OPT_OUT_STEPS}", "download the watchdog below, and install it"
    return [
        CheckResult(grade, text.replace(*remedy))
        for grade, text in controller.check_results
        if not text.startswith("control = false")
    ]


def read_today(controller: LiveController) -> tuple[Trace, Trace]:
    """Return the true load and the meter, from local midnight to the current interval."""
    zone, step_s = controller.tables["timezone"], 60 * controller.tables["meter_minutes"]
    now_s = int(time.time())
    grid = Grid(now_s - 2 * DAY_S, 1, 2 * DAY_S + 1, zone).with_step(step_s)
    grid = grid[int(np.searchsorted(grid.day, get_local_day(now_s, zone))) :]
    load, meter = (
        Trace(grid, *HistoryFile(controller.private_directory / name).read_flows(grid))
        for name in HISTORY_FILES
    )
    return load, meter


def build_today_section(load: Trace, meter: Trace) -> Section:
    block: Block = Note("Nothing is recorded yet today. Readings are saved every 15 minutes.")
    if load.present.any():
        panels = [Panel.from_trace("True load", load, BEFORE), Panel.from_trace("The meter", meter)]
        block = plot_time_series(panels, caption="The true load is the home's use, less any solar.")
    return Section("Today", [block])
