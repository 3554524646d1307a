"""Relinquish control if the loop hangs, and notify systemd while it runs."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from loadveil.live.drivers.device import Clock

log = logging.getLogger(__name__)
HANG_TIMEOUT_S = 15.0


class Watchdog:
    """A hung loop keeps its connection, so no last will is sent: this thread acts instead."""

    def __init__(self, relinquish_control: Callable[[], None], clock: Clock) -> None:
        self._relinquish_control, self._clock = relinquish_control, clock
        self._fed_s, self._has_fired = clock.get_monotonic_s(), False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._monitor_loop, name="watchdog", daemon=True)

    def __enter__(self) -> Watchdog:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def feed(self) -> None:
        self._fed_s, self._has_fired = self._clock.get_monotonic_s(), False

    def _monitor_loop(self) -> None:
        while not self._stop.wait(1.0):
            if self._clock.get_monotonic_s() - self._fed_s <= HANG_TIMEOUT_S:
                _notify_systemd(b"WATCHDOG=1")
                continue
            self._relinquish_control()  # before the log, which may be what hangs
            if not self._has_fired:
                self._has_fired = True
                log.error("the loop has hung: the battery is released")


def _notify_systemd(message: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(message, "\0" + address[1:] if address[0] == "@" else address)
