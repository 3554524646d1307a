"""Victron ESS, through the MQTT broker on its GX device.

Only the volatile override is ever written. The persistent set-point would wear the GX's flash,
and would outlive a crash.
"""

import json
import logging
import math
import threading
from typing import ClassVar

from pydantic import Field

from loadveil.battery.plant import remove_losses
from loadveil.errors import InputError
from loadveil.live.control.setpoint_log import SetpointLog
from loadveil.live.drivers.connections import Broker, TopicLevel
from loadveil.live.drivers.device import CheckResult, Device, Fault, Reading, SetpointCommand
from loadveil.live.drivers.lease import Lease
from loadveil.live.drivers.mqtt import MqttClient
from loadveil.live.drivers.protocol import Driver, Site

log = logging.getLogger(__name__)
OVERRIDE = "hub4/0/Overrides/Setpoint"
GRID = tuple(f"system/0/Ac/Grid/L{phase}/Power" for phase in (1, 2, 3))
CONSUMPTION = tuple(f"system/0/Ac/Consumption/L{phase}/Power" for phase in (1, 2, 3))
BATTERY = "system/0/Dc/Battery/Power"
INVERTER = "system/0/Dc/InverterCharger/Power"  # like BATTERY, DC power that is positive to charge
DC_SOLAR = "system/0/Dc/Pv/Power"
AC_SOLAR = tuple(
    f"system/0/Ac/PvOn{bus}/L{phase}/Power" for bus in ("Grid", "Output") for phase in (1, 2, 3)
)
CHARGE = "system/0/Dc/Battery/Soc"
MINIMUM = "settings/0/Settings/CGwacs/BatteryLife/MinimumSocLimit"
ACTIVE_MINIMUM = "system/0/Control/ActiveSocLimit"  # BatteryLife raises it in dull weather
ESS_MODE = "settings/0/Settings/CGwacs/Hub4Mode"
DYNAMIC_ESS = "settings/0/Settings/DynamicEss/Mode"
BATTERY_LIFE = "settings/0/Settings/CGwacs/BatteryLife/State"
SCHEDULED_CHARGE = "system/0/Control/ScheduledCharge"
_POWERS = *GRID, *CONSUMPTION, BATTERY, INVERTER, DC_SOLAR, *AC_SOLAR
_SETTINGS = MINIMUM, ACTIVE_MINIMUM, ESS_MODE, DYNAMIC_ESS, BATTERY_LIFE, SCHEDULED_CHARGE
_PATHS = *_POWERS, CHARGE, *_SETTINGS, OVERRIDE, "heartbeat"
_DYNAMIC_ESS_OFF_MODES = None, 0, 2, 3  # the GX does nothing in the retired buy and sell modes
_KEEP_CHARGED_STATE = 9

KEEPALIVE_S, RECEIVE_TIMEOUT_S = 30.0, 15.0
_NO_OVERRIDE = json.dumps({"value": None})
_QUIET_KEEPALIVE = json.dumps({"keepalive-options": ["suppress-republish"]})


class VictronSettings(Broker, Driver):
    """A Victron GX device that runs ESS."""

    login_hint: ClassVar[str] = (
        'check username and password, and set MQTT Access on the GX to On: "Paired devices only" '
        "accepts tokens only"
    )

    portal: TopicLevel
    """The VRM portal ID, which is the second level of the GX's topics."""
    stale_s: float = Field(30.0, ge=5, le=600, alias="stale")
    """Seconds for which the grid power may stay the same before it counts as frozen."""

    def connect(self, site: Site) -> Victron:
        return Victron(self, site)


class Victron(Device):
    """With ``control`` false it publishes nothing but keep-alives."""

    has_lag = allows_rewrites = True

    def __init__(self, settings: VictronSettings, site: Site) -> None:
        self.stale_s, self._portal = settings.stale_s, settings.portal
        self._plant, self.clock = site.battery.build_plant(1), site.clock
        self._control = control = site.control
        self._override = f"W/{settings.portal}/{OVERRIDE}"
        self._values: dict[str, float | None] = {}
        self._phases: set[str] = set()
        self._connected_s = self._received_s = self._keepalive_sent_s = -math.inf
        self._setpoint_log = SetpointLog()
        self._should_clear_override = False
        self._lock = threading.RLock()
        # A fixed ID makes the broker end a dead session now, not send its will in mid-pulse later.
        self._client = MqttClient(
            settings, "the GX", f"loadveil-{settings.portal}" if control else ""
        )
        self._lease: Lease | None = None
        if control:
            self._client.paho.will_set(self._override, _NO_OVERRIDE, qos=1)
            # Connecting under that ID would disconnect a service that is already in control.
            self._lease = Lease(
                settings, "the GX", f"loadveil/{settings.portal}/lease", self._connect
            )
        else:
            self._connect()

    def _connect(self) -> None:
        self._client.start(self._on_connect, self._on_message)

    def read(self) -> Reading:
        if lease := self._lease:
            if lease.is_lost:
                raise InputError(f"another Loadveil controls the GX {self._portal}: stop it first")
            if not lease.is_held and lease.client.connection_error:
                raise Fault(lease.client.connection_error)
        if self._client.connection_error:
            raise Fault(self._client.connection_error)
        try:
            reading = self._build_reading()
        except Fault:
            self._send_keepalive(5.0, "")  # nothing is retained, so ask for every value again
            raise
        self._send_keepalive(KEEPALIVE_S, _QUIET_KEEPALIVE)
        with self._lock:
            if self._should_clear_override:
                self._should_clear_override = False
                self._clear_override()
        return reading

    def apply_setpoint(self, command: SetpointCommand) -> float:
        now_s = self.clock.get_monotonic_s()
        # Rounding must not cross a limit.
        setpoint_w = min(round(command.setpoint_w), math.floor(command.highest_w))
        with self._lock:
            if OVERRIDE in self._values:
                self._setpoint_log.check_read_back(self._values[OVERRIDE], now_s)
            if setpoint_w != self._setpoint_log.last_w or self._setpoint_log.is_refresh_due(now_s):
                self._setpoint_log.record_write(setpoint_w, now_s)
                self._client.send(self._override, json.dumps({"value": setpoint_w}))
        return setpoint_w

    def relinquish_control(self) -> None:
        with self._lock:
            if self._setpoint_log.last_w is not None:
                self._clear_override()
                # It is sent again once the GX answers, in case this one was not received.
                self._should_clear_override = True

    def inspect(self) -> list[CheckResult]:
        values, results = self._values, []
        if not values:
            return []
        if OVERRIDE not in values:
            text = "The GX has no set-point override: it needs ESS, and Venus OS 3.50 or later."
            results.append(CheckResult("fix", text))
        elif values[OVERRIDE] is not None:
            text = (
                "A set-point override is in force. If Loadveil is not running, stop what sets it."
            )
            results.append(CheckResult("note", text))
        if len(self._phases) > 1 and values.get(ESS_MODE) == 2:
            text = "ESS regulates each phase alone. Loadveil steers only the total of all phases."
            results.append(CheckResult("note", text))
        if (load_w := self._sum_present(CONSUMPTION)) is not None:
            results.append(CheckResult("ok", f"The GX reports {load_w:.0f} W of consumption."))
        return results

    def close(self) -> None:
        if lease := self._lease:
            lease.close()
            if not lease.is_held:
                return
        if not self._client.close((self._override, _NO_OVERRIDE, False) if self._control else None):
            log.warning("the GX could not be reached to release the battery")

    def _build_reading(self) -> Reading:
        values = self._values
        if not values and self.clock.get_monotonic_s() - self._connected_s < 3:
            raise Fault("waiting for the GX's values")
        if self.clock.get_monotonic_s() - self._received_s > RECEIVE_TIMEOUT_S:
            raise Fault(f"the GX sends nothing for portal {self._portal}: check its VRM portal ID")
        # Many homes have only L1, but a phase that has been seen must not go missing.
        grid_w = sum(
            self._get_number(path) for path in GRID if path in self._phases or path == GRID[0]
        )
        cells_w = self._get_number(BATTERY)
        if (inverter_w := values.get(INVERTER)) is None:  # older firmware
            inverter_w = cells_w - (values.get(DC_SOLAR) or 0.0)
        return Reading(
            grid_w,
            -remove_losses(self._plant, inverter_w),
            self._get_number(CHARGE),
            max(self._get_number(MINIMUM), values.get(ACTIVE_MINIMUM) or 0.0),
            self._find_conflict(),
            solar_w=self._sum_present(AC_SOLAR),
            dc_solar_w=cells_w - inverter_w,
        )

    def _find_conflict(self) -> str | None:
        if self._values.get(DYNAMIC_ESS) not in _DYNAMIC_ESS_OFF_MODES:
            return "Dynamic ESS is on: turn it off"
        if self._get_number(ESS_MODE) not in (1, 2):
            return "ESS is under external control: set its mode to Optimized"
        if self._values.get(BATTERY_LIFE) == _KEEP_CHARGED_STATE:
            return 'ESS is set to "keep batteries charged": set its mode to Optimized'
        if self._values.get(SCHEDULED_CHARGE):
            return "scheduled charging is active: disable its schedule"
        return None

    def _sum_present(self, paths: tuple[str, ...]) -> float | None:
        present = [value for path in paths if (value := self._values.get(path)) is not None]
        return sum(present) if present else None

    def _get_number(self, path: str) -> float:
        if (value := self._values.get(path)) is None:
            raise Fault(f"the GX has no value for {path}")
        return value

    def _send_keepalive(self, interval_s: float, payload: str) -> None:
        if (now_s := self.clock.get_monotonic_s()) - self._keepalive_sent_s >= interval_s:
            self._keepalive_sent_s = now_s
            self._client.send(f"R/{self._portal}/keepalive", payload)

    def _clear_override(self) -> None:
        self._setpoint_log = SetpointLog()
        self._client.send(self._override, _NO_OVERRIDE)

    def _on_connect(self) -> None:
        self._values, self._connected_s = {}, self.clock.get_monotonic_s()
        self._client.paho.subscribe([(f"N/{self._portal}/{path}", 0) for path in _PATHS])
        if self._control:
            with self._lock:
                self._clear_override()
                self._should_clear_override = True
        self._send_keepalive(0.0, "")

    def _on_message(self, topic: str, payload: bytes) -> None:
        path = topic.split("/", 2)[2]
        try:
            value = json.loads(payload)["value"]
            number = float(value) if type(value) in (int, float) else None
        except ValueError, TypeError, KeyError, OverflowError:  # empty once a device is gone
            number = None
        if path in GRID and number is not None:
            self._phases.add(path)
        self._values[path] = number
        self._received_s = self.clock.get_monotonic_s()
