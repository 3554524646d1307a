"""A reconnecting MQTT client that reports why it is disconnected."""

import sys
from collections.abc import Callable
from contextlib import suppress

lazy from paho.mqtt.client import Client, MQTTMessageInfo
lazy from paho.mqtt.enums import CallbackAPIVersion
lazy from paho.mqtt.reasoncodes import ReasonCode

from loadveil.live.drivers.connections import Broker, describe_connection_error, require_drivers

KEEPALIVE_S = 10  # a broker sends the last will after one and a half times this of silence


class MqttClient:
    """Callbacks run on the client's thread. ``connection_error`` is None while connected."""

    def __init__(self, broker: Broker, name: str, client_id: str = "") -> None:
        require_drivers()
        self._login_hint = broker.login_hint
        self._address = broker.host, broker.port or (8883 if broker.tls else 1883)
        self._name = f"{name} at {broker.host}:{self._address[1]}"
        self.connection_error: str | None = f"connecting to {self._name}"
        self.paho = Client(CallbackAPIVersion.VERSION2, client_id)
        self.paho.reconnect_delay_set(1, 4)
        self.paho.suppress_exceptions = True  # or one odd message would end the thread
        if (password := broker.load_password()) or broker.username:
            self.paho.username_pw_set(broker.username or "loadveil", password)
        if context := broker.create_tls_context():
            self.paho.tls_set_context(context)

    def start(
        self, on_connect: Callable[[], None], on_message: Callable[[str, bytes], None]
    ) -> None:
        def on_connected(
            _client: Client, _data: None, _flags: object, code: ReasonCode, _: object
        ) -> None:
            if code.is_failure:
                self.connection_error = (
                    f"{self._name} refused the connection ({code}): {self._login_hint}"
                )
            else:
                on_connect()
                self.connection_error = None

        def on_failed(*_: object) -> None:
            self.connection_error = describe_connection_error(sys.exception(), self._name)

        def on_lost(*_: object) -> None:
            if (
                self.connection_error is None
                or "refused the connection" not in self.connection_error
            ):
                self.connection_error = describe_connection_error(None, self._name)

        client = self.paho
        client.on_connect, client.on_connect_fail = on_connected, on_failed
        client.on_disconnect = on_lost
        client.on_message = lambda _client, _data, message: on_message(
            message.topic, bytes(message.payload)
        )
        client.connect_async(*self._address, keepalive=KEEPALIVE_S)
        client.loop_start()

    def send(self, topic: str, payload: str, retain: bool = False) -> MQTTMessageInfo:
        """Publish now or never: a message that waited out a lost connection would be stale."""
        return self.paho.publish(topic, payload, retain=retain)

    def close(self, last: tuple[str, str, bool] | None) -> bool:
        """Send a last topic, payload and retain flag, and say whether the broker took them.

        If it did not, the socket is closed without DISCONNECT, so the broker sends the last will.
        """
        is_delivered = last is None
        if last and self.connection_error is None:
            with suppress(RuntimeError, ValueError):
                receipt = self.paho.publish(last[0], last[1], qos=1, retain=last[2])
                receipt.wait_for_publish(3.0)
                is_delivered = receipt.is_published()
        if not is_delivered and (connection := self.paho.socket()):
            connection.close()
        self.paho.disconnect()
        self.paho.loop_stop()
        return is_delivered
