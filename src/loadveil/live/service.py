"""The live service: run the loop until stopped, and always relinquish control."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loadveil.battery.controller import Controller
from loadveil.grid import DAY_S
from loadveil.live.assembly import build_loop
from loadveil.live.config import Config, load_config
from loadveil.live.control.loop import LIMITS, PROTECTING, ControlLoop
from loadveil.live.control.watchdog import Watchdog
from loadveil.live.drivers.device import Clock, Device
from loadveil.live.persistence.state_file import lock_state
from loadveil.outputs import PathLike
from loadveil.progress import report_progress
lazy from loadveil.live.status import StatusPublisher

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    """One run of the service. ``saving`` is the bill without the battery, less that with it."""

    is_simulated: bool
    seconds_by_reason: dict[str, int]
    saving: float | None
    currency: str
    load_file: Path
    meter_file: Path

    @property
    def days(self) -> float:
        return sum(self.seconds_by_reason.values()) / DAY_S

    @property
    def protected_share(self) -> float:
        return self.seconds_by_reason.get(PROTECTING, 0) / (self.days * DAY_S or 1)

    def summary(self) -> dict[str, Any]:
        return {
            "simulated": self.is_simulated,
            "days": self.days,
            "protected_share": self.protected_share,
            "seconds_by_reason": self.seconds_by_reason,
            "saving": self.saving,
            "currency": self.currency,
            "load_file": str(self.load_file),
            "meter_file": str(self.meter_file),
        }

    def __repr__(self) -> str:
        return f"Session({self.days:.3g} days, protecting {self.protected_share:.1%} of the time)"


def run(
    config: Config | PathLike,
    *,
    controller: Controller | None = None,
    seed: int | None = None,
    stop: threading.Event | None = None,
    clock: Clock | None = None,
    on_tick: Callable[[ControlLoop], None] = lambda _: None,
) -> Session:
    """Run until ``stop`` is set, SIGINT or SIGTERM arrives, or a simulation ends.

    ``controller`` replaces the config's method. However this returns or raises, control
    has been relinquished first, if possible. ``on_tick`` is called after each tick, and
    must not block.
    """
    config = config if isinstance(config, Config) else load_config(config)
    stop = stop or threading.Event()
    config.check_outputs()
    with ExitStack() as stack:
        stack.enter_context(lock_state(config.state))
        loop, device = build_loop(config, controller, seed, clock)
        with closing(device), _stop_on_signals(stop):
            _run_loop(config, loop, device, stop, stack, on_tick)
        loop.finish()
    ledger = loop.ledger
    saving, currency = (ledger.saving, loop.tariff.currency) if loop.tariff else (None, "")
    reasons = dict(loop.seconds_by_reason.most_common())
    return Session(
        config.is_simulated, reasons, saving, currency, ledger.load.path, ledger.meter.path
    )


def _run_loop(
    config: Config,
    loop: ControlLoop,
    device: Device,
    stop: threading.Event,
    stack: ExitStack,
    on_tick: Callable[[ControlLoop], None],
) -> None:
    clock, publisher = device.clock, None
    if config.status:
        currency = loop.tariff.currency if loop.tariff else ""
        publisher = stack.enter_context(closing(StatusPublisher(config.status, currency)))
    real_clock = Clock() if config.is_simulated else clock
    reason, start_s, percent_shown = "", clock.get_time_s(), -1
    duration_s = config.device.duration_s
    with Watchdog(device.relinquish_control, real_clock) as watchdog:
        while not stop.is_set():
            if publisher and publisher.away_requests:
                loop.away.set_switch(publisher.away_requests.pop())
            status = loop.tick()
            watchdog.feed()
            on_tick(loop)
            if publisher:
                publisher.publish(status, real_clock.get_monotonic_s())
            # The battery reaches its limits many times a day, so that is not logged.
            logged_reason = PROTECTING if status.reason in LIMITS else status.reason
            if logged_reason != reason and not duration_s:
                log.info("%s", reason := logged_reason)
            percent = int(100 * (clock.get_time_s() - start_s) / duration_s) if duration_s else -1
            if percent != percent_shown:
                report_progress("Simulating", percent_shown := percent, 100)
            if not clock.wait():
                break


@contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    names = "SIGINT", "SIGTERM", "SIGHUP"
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if is_main and hasattr(signal, name)]
    before = {number: signal.getsignal(number) for number in numbers}
    for number, handler in before.items():
        if handler is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stop.set())
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
