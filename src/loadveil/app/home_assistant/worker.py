"""The live controller's process, in which no audit can delay the control loop.

Each line of its input and output is JSON. The first input line is a ``WorkerTask``, and each later
one sets the away switch. It stops when its input closes, so it cannot outlive the page.
"""

import json
import logging
import os
import signal
import sys
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple
lazy import fcntl

from pydantic import ValidationError

from loadveil.errors import InputError
from loadveil.live import service
from loadveil.live.config import Config
from loadveil.live.control.loop import ControlLoop
from loadveil.live.diagnostics import check_setup
from loadveil.outputs import unwind_on_termination
from loadveil.settings import describe_validation_error


class WorkerTask(NamedTuple):
    """With control, the check includes the probe. A failed check prevents the run."""

    config: dict[str, Any]
    should_check: bool
    should_run: bool


def _send_event(**event: Any) -> None:
    try:
        os.write(sys.stdout.fileno(), json.dumps(event).encode() + b"\n")
    except BrokenPipeError:  # the page has died, and the closed input stops the run
        return


def _watch_input(away_requests: deque[bool]) -> None:
    """Read the input on SIGIO. With a thread, ``prepare_service`` could not fork to save memory."""
    descriptor = sys.stdin.fileno()

    def read_input(*_: object) -> None:
        with suppress(BlockingIOError):
            while chunk := os.read(descriptor, 4096):
                away_requests.append(chunk.split()[-1] == b"true")
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGIO, read_input)
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    read_input()


def _run_task(task: WorkerTask) -> None:
    config, away_requests = Config.model_validate(task.config), deque[bool](maxlen=1)
    _watch_input(away_requests)

    def report_status(loop: ControlLoop) -> None:
        currency = loop.tariff.currency if loop.tariff else ""
        _send_event(status=loop.status._asdict(), currency=currency)
        if away_requests:
            loop.away.set_switch(away_requests.pop())

    if task.should_check:
        diagnostics = check_setup(config, probe=config.control and config.device.follows_load)
        _send_event(checks=diagnostics.results, passed=diagnostics.passed)
        if not diagnostics.passed:
            return
    if task.should_run:
        service.run(config, on_tick=report_status)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("loadveil").setLevel(logging.INFO)
    try:
        with unwind_on_termination():
            _run_task(WorkerTask(*json.loads(sys.stdin.readline())))
    except ValidationError as error:
        _send_event(error=describe_validation_error(error))
    except (InputError, OSError) as error:
        _send_event(error=str(error))


if __name__ == "__main__":
    main()
