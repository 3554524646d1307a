"""Build the control loop from a config: its state, ledger, controller and device."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from loadveil.battery.controller import Controller
from loadveil.battery.methods import get_controller_name
from loadveil.live.config import Config
from loadveil.live.control.loop import ControlLoop
from loadveil.live.control.planner import Checkpoint, Planner
from loadveil.live.drivers.device import Clock, Device
from loadveil.live.drivers.protocol import Site
from loadveil.live.persistence.history import HISTORY_FILES
from loadveil.live.persistence.ledger import Ledger
from loadveil.live.persistence.state_file import StateFile
from loadveil.live.preparation import prepare_service
from loadveil.settings import Settings

log = logging.getLogger(__name__)


def build_loop(
    config: Config,
    controller: Controller | None = None,
    seed: int | None = None,
    clock: Clock | None = None,
) -> tuple[ControlLoop, Device]:
    """The loop, ready for its first tick, with the device that the caller must close."""
    controller = controller or config.create_controller()
    directory = config.history_directory
    settings = controller.model_dump() if isinstance(controller, Settings) else {}
    setup = {
        "method": get_controller_name(controller),
        "settings": settings,
        **config.battery.model_dump(),
        "zone": config.timezone,
        "tariff": Path(config.tariff or "").name,
    }
    state_file = StateFile(config.state, setup, config.is_simulated)
    saved = state_file.load()
    checkpoint = saved.checkpoint
    should_learn = not (checkpoint.state and checkpoint.away_state)
    tariff, learned, home = prepare_service(
        config, controller, should_learn, checkpoint.until_s, seed
    )
    if learned.state and not checkpoint.state:
        log.info("learned first from past readings")
        checkpoint = Checkpoint(learned.state, away_state=checkpoint.away_state)
    checkpoint = checkpoint._replace(away_state=checkpoint.away_state or learned.away_state)
    if config.is_simulated and not saved.checkpoint.until_s:
        for name in HISTORY_FILES:
            (directory / name).unlink(missing_ok=True)
    ledger = Ledger(directory, config.timezone, 60 * config.meter_minutes, saved.today)
    rng = np.random.default_rng(seed)
    planner = Planner(controller, config.battery, config.timezone, checkpoint, rng)
    site = Site(config.battery, config.timezone, config.state, clock or Clock(), config.control)
    device = config.device.connect(
        replace(site, home=home, stored_kwh=saved.stored_kwh, resume_s=saved.checkpoint.until_s)
    )
    storage = state_file, ledger, dict(saved.memory)
    return ControlLoop(config, device, planner, storage, tariff), device
