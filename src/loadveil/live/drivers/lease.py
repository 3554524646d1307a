"""Elect one controller for a device, among the services that share its MQTT broker."""

import json
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from loadveil.live.drivers.connections import Broker
from loadveil.live.drivers.mqtt import MqttClient

ELECTION_S = 1.0
"""How long a claim must go unanswered before the lease is held."""


class Lease:
    """A claim on ``topic``, made over a connection of its own that has no last will.

    A service answers every claim that ranks below its own. The holder outranks any candidate, and
    otherwise the earlier start wins. Nothing is retained, so a killed holder blocks no successor.
    """

    def __init__(
        self, broker: Broker, name: str, topic: str, on_acquire: Callable[[], None]
    ) -> None:
        self._topic, self._on_acquire = topic, on_acquire
        self._identity = time.time(), secrets.token_hex(8)
        self.is_held = self.is_lost = self._is_closed = False
        self._lock, self._timer = threading.Lock(), threading.Timer(0, lambda: None)
        self.client = MqttClient(broker, name)
        self.client.start(self._start_election, self._handle_claim)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._timer.cancel()
        self.client.close(None)

    @property
    def _rank(self) -> tuple[bool, float, str]:
        return not self.is_held, *self._identity

    def _start_election(self) -> None:
        self.client.paho.subscribe(self._topic)
        self._publish_claim()
        self._timer.cancel()
        self._timer = threading.Timer(ELECTION_S, self._acquire)
        self._timer.daemon = True
        self._timer.start()

    def _acquire(self) -> None:
        with self._lock:
            if (
                self.is_held
                or self.is_lost
                or self._is_closed
                or not self.client.paho.is_connected()
            ):
                return
            self.is_held = True
            self._on_acquire()

    def _handle_claim(self, _topic: str, payload: bytes) -> None:
        with suppress(ValueError, TypeError):
            rank = tuple(json.loads(payload))
            if rank[1:] == self._identity or self.is_lost:
                return
            if rank < self._rank:
                self.is_lost = True
            else:
                self._publish_claim()

    def _publish_claim(self) -> None:
        self.client.send(self._topic, json.dumps(self._rank))
