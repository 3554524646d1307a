"""The work before the loop starts: reading files, compiling the controller, and learning.

File readers and the compiler take more memory than all the rest of the service, and never free
it. So where it is safe to fork, this work is done in a process that ends with it.
"""

import logging
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loadveil.battery.controller import Chunk, Controller, State
from loadveil.errors import InputError
from loadveil.grid import DAY_S, HOUR_S, Grid
from loadveil.live.config import Config
from loadveil.live.control.planner import AWAY_MODE, STEP_S, Checkpoint
from loadveil.tariff import PRESETS, Tariff
from loadveil.trace import Trace
lazy from loadveil.formats.reading import read
lazy from loadveil.formats.tariffs.loading import load_tariff

log = logging.getLogger(__name__)
LEARNING_DAYS = 120


class Prepared(NamedTuple):
    tariff: Tariff | None
    learned: Checkpoint  # from past readings
    home: Trace | None  # behind a simulated battery


def prepare_service(
    config: Config, controller: Controller, should_learn: bool, resume_s: int, seed: int | None
) -> Prepared:
    job = partial(_prepare_in_process, config, controller, should_learn, resume_s, seed)
    if sys.platform != "linux" or threading.active_count() > 1 or "polars" in sys.modules:
        return job()
    prepared = _run_in_child(job)
    with _defer_scipy_imports():
        _warm_up_controller(config, controller, prepared.tariff)
    return prepared


@contextmanager
def _defer_scipy_imports() -> Iterator[None]:
    """Make SciPy's own imports lazy.

    Numba imports ``scipy.linalg`` only to see that it exists, and that would load 6 MB of NumPy's
    build and test tools.
    """
    mode, is_lazy = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).startswith("scipy."))
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(is_lazy)


def _run_in_child(job: Callable[[], Prepared]) -> Prepared:
    """Unlike a pool's worker, this child cannot be left waiting if the service is killed."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def send_outcome() -> None:
        receiver.close()
        with suppress(BrokenPipeError, KeyboardInterrupt):
            try:
                sender.send(job())
            except (InputError, OSError) as error:
                sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=send_outcome, daemon=True)
    with receiver:
        child.start()
        sender.close()
        outcome: Prepared | Exception = receiver.recv()
    child.join()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _prepare_in_process(
    config: Config, controller: Controller, should_learn: bool, resume_s: int, seed: int | None
) -> Prepared:
    tariff = load_tariff(config.tariff, config.timezone) if config.tariff else None
    _warm_up_controller(config, controller, tariff)
    states: tuple[State, State] = {}, {}
    read_file = partial(_read_home, config.timezone, config.unit)
    for trace in _load_training_traces(config) if should_learn else ():
        recent = trace[-(LEARNING_DAYS * DAY_S // trace.step_s) :].resample(STEP_S)
        _run_controller(states, config, controller, tariff, recent, seed)
    home = config.device.prepare_home(config.timezone, read_file, resume_s or time.time(), seed)
    return Prepared(tariff, Checkpoint(states[0], away_state=states[1]), home)


def _load_training_traces(config: Config) -> list[Trace]:
    """The user's file and the service's history, which outlives a state, or else the device's."""
    traces = (
        [_read_home(config.timezone, config.unit, config.learn_from)] if config.learn_from else []
    )
    history_file = config.history / "load.csv"
    if not config.is_simulated and history_file.exists() and history_file != config.learn_from:
        with suppress(InputError):  # it may be only one row long
            traces.append(_read_home(config.timezone, "W", history_file))
    if not traces:
        try:
            traces += filter(None, [config.device.read_history(LEARNING_DAYS)])
        except InputError as error:
            log.info("no past readings to learn from: %s", error)
    return traces


def _warm_up_controller(config: Config, controller: Controller, tariff: Tariff | None) -> None:
    """Load the compiled code now, since a pause in the loop would count as a hang."""
    grid = Grid(int(time.time()) // HOUR_S * HOUR_S, STEP_S, 1, config.timezone)
    for is_away in (False, True):
        trace = Trace(grid, np.zeros(1))
        _run_controller(({}, {}), config, controller, tariff, trace, None, is_away)


def _run_controller(
    states: tuple[State, State],
    config: Config,
    controller: Controller,
    tariff: Tariff | None,
    trace: Trace,
    seed: int | None,
    is_away: bool = False,
) -> None:
    net_w = trace.net_w - trace.sum_appliances_w(trace.find_pass_through())
    net_w.flags.writeable = False
    prices, rng = tariff or PRESETS["flat"], np.random.default_rng(seed)
    chunk = Chunk(trace.grid, net_w, 0.0, config.battery, prices, rng, trace.solar)
    AWAY_MODE.advance(controller, states, chunk, is_away)


def _read_home(zone: str, unit: str | None, path: Path) -> Trace:
    trace = read(path, tz=zone, unit=unit)
    if trace.step_s > HOUR_S:
        raise InputError(f"{path} has readings over an hour apart: give hourly or finer ones")
    return replace(
        trace, appliances={name: trace.appliances[name] for name in trace.find_pass_through()}
    )
