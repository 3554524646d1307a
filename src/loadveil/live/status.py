"""Loadveil's status as a Home Assistant device, by MQTT discovery."""

import json
import math
from collections import deque
from typing import Any

from loadveil import __version__
from loadveil.live.config import StatusSettings
from loadveil.live.control.loop import Status
from loadveil.live.drivers.mqtt import MqttClient

_REPEAT_S = 60.0


class StatusPublisher:
    """Has its own connection, since the battery's uses its only last will to relinquish control."""

    def __init__(self, settings: StatusSettings, currency: str) -> None:
        self._settings, self._currency = settings, currency
        self._topic = f"loadveil/{settings.id}"
        self._availability = f"{self._topic}/availability"
        self._sent: Status | None = None
        self._switch_topic = f"{self._topic}/away/set"
        self.away_requests: deque[bool] = deque(maxlen=1)  # written by the client's thread
        self._sent_s = -math.inf
        self.client = MqttClient(settings, "the status broker", f"loadveil-status-{settings.id}")
        self.client.paho.will_set(self._availability, "offline", qos=1, retain=True)
        self.client.start(self._on_connect, self._on_message)

    def publish(self, status: Status, monotonic_s: float) -> None:
        if self.client.connection_error or (
            status == self._sent and monotonic_s - self._sent_s < _REPEAT_S
        ):
            return
        self._sent, self._sent_s = status, monotonic_s
        fields = {
            "protecting": status.is_protecting,
            "reason": status.reason[:255],
            "target_w": None if status.target_w is None else round(status.target_w),
            "saving_today": None if status.saving_today is None else round(status.saving_today, 3),
            "warning": status.warning,
            "away": status.is_away,
            "away_switch": status.is_away_switched_on,
        }
        self.client.send(f"{self._topic}/state", json.dumps(fields), retain=True)

    def close(self) -> None:
        self.client.close((self._availability, "offline", True))

    def _on_connect(self) -> None:
        self.client.paho.subscribe(f"{self._settings.discovery_prefix}/status")
        self.client.paho.subscribe(self._switch_topic)
        self._announce()

    def _on_message(self, topic: str, payload: bytes) -> None:
        if topic == self._switch_topic and payload in (b"ON", b"OFF"):
            self.away_requests.append(payload == b"ON")
        elif payload == b"online":
            self._announce()

    def _announce(self) -> None:
        topic = f"{self._settings.discovery_prefix}/device/{self._settings.id}/config"
        self.client.send(topic, json.dumps(self._build_discovery_payload()), retain=True)
        self.client.send(self._availability, "online", retain=True)
        self._sent = None

    def _build_discovery_payload(self) -> dict[str, Any]:
        name = self._settings.id
        money = {"unit_of_measurement": self._currency} if self._currency else {}
        components: dict[str, dict[str, Any]] = {
            "protecting": {
                "platform": "binary_sensor",
                "value_template": "{{ 'ON' if value_json.protecting else 'OFF' }}",
            },
            "reason": {},
            "target_w": {"name": "Target", "device_class": "power", "unit_of_measurement": "W"},
            "saving_today": {"suggested_display_precision": 2, **money},
            "warning": {"value_template": "{{ value_json.warning or 'none' }}"},
            "away": {
                "platform": "binary_sensor",
                "name": "Hiding an absence",
                "value_template": "{{ 'ON' if value_json.away else 'OFF' }}",
            },
        }
        for key, fields in components.items():
            components[key] = {
                "platform": "sensor",
                "name": key.replace("_", " ").capitalize(),
                "unique_id": f"{name}_{key}",
                "value_template": f"{{{{ value_json.{key} }}}}",
                "expire_after": round(3 * _REPEAT_S),  # a hung loop leaves its connection up
                **fields,
            }
        components["away_switch"] = {
            "platform": "switch",
            "name": "Away",
            "unique_id": f"{name}_away_switch",
            "command_topic": self._switch_topic,
            "value_template": "{{ 'ON' if value_json.away_switch else 'OFF' }}",
        }
        return {
            "device": {"identifiers": [name], "name": name.capitalize(), "sw_version": __version__},
            "origin": {"name": "Loadveil", "sw_version": __version__},
            "availability_topic": self._availability,
            "state_topic": f"{self._topic}/state",
            "components": components,
        }
