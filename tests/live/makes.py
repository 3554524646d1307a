"""Simulated inverters behind an in-process Home Assistant.

Each make restates its integration's entities and actions without reading its profile, so a wrong
sign, unit, option or order in a profile shows as a battery that does not follow.
"""

import math
from collections import deque

from live.servers import TIMER, WATTS

from loadveil.live.drivers.home_assistant.client import Call, Entity


def make_number(minimum, maximum, step=1, unit="W", state=0):
    attributes = {"min": minimum, "max": maximum, "step": step, "unit_of_measurement": unit}
    return Entity(str(state), attributes)


def make_select(*options):
    return Entity(options[0], {"options": options})


class Make:
    """``get_demand`` returns None in normal operation, or whose power is held and its level."""

    parameters, initial = frozendict(), frozendict()

    def __init__(self):
        self.entities, self.now_s = dict(self.initial), 0
        self._demand, self._expiry_s = None, math.inf

    def get_demand(self):
        return self._demand if self.now_s < self._expiry_s else None

    def get_state(self, name):
        state = self.entities[name].state
        return float(state) if name.startswith("number.") else state

    def run_action(self, action, entity, data):
        if entity is None:
            return getattr(self, action.replace(".", "_"))(**data)
        attributes, service = self.entities[entity].attributes, action.split(".")[1]
        state = {"turn_on": "on", "turn_off": "off", "start": "active", "cancel": "idle"}.get(
            service, "unknown"
        )
        if service == "set_value":
            if not attributes["min"] <= (state := data["value"]) <= attributes["max"]:
                raise ValueError("out of range")
        elif service == "select_option" and (state := data["option"]) not in attributes["options"]:
            raise ValueError("invalid option")
        self.entities[entity] = Entity(str(state), attributes)
        return self.handle_change(entity)

    def handle_change(self, entity):
        pass

    def _hold(self, kind, watts, duration_s=math.inf):
        self._demand, self._expiry_s = (kind, watts), self.now_s + duration_s


class Solis(Make):
    def solis_modbus_solis_dispatch(self, mode, power_watts, failsafe_minutes, **_):
        assert power_watts >= 0
        sign = {"grid_import": 1, "grid_export": -1}[mode]
        self._hold("grid", sign * round(power_watts, -1), 60 * failsafe_minutes)

    def solis_modbus_solis_dispatch_stop(self):
        self._demand = None


class Solax(Make):
    parameters = frozendict(
        mode="select.mode",
        grid_power="number.power",
        repeat_duration="number.repeat",
        trigger="button.trigger",
    )
    initial = frozendict(
        {
            "select.mode": make_select("Disabled", "Enabled Grid Control"),
            "number.power": make_number(-30000, 30000, 100),
            "number.repeat": make_number(0, 28800, unit="s"),
            "button.trigger": Entity("unknown", {}),
        }
    )

    def handle_change(self, entity):
        if entity == "button.trigger":
            self._expiry_s = self.now_s + self.get_state("number.repeat")

    def get_demand(self):
        is_on = (
            self.get_state("select.mode") != "Disabled" and self.now_s < self._expiry_s < math.inf
        )
        return ("polled grid", self.get_state("number.power")) if is_on else None


class Sma(Make):
    parameters, _power_w = frozendict(hub="sma"), 0

    def modbus_write_register(self, hub, slave, address, value):
        assert (hub, slave) == ("sma", 3)
        number = int.from_bytes(b"".join(word.to_bytes(2) for word in value), signed=True)
        if address == 40149:
            self._power_w = number
        else:
            self._demand = {(40151, 802): True, (40151, 803): None}[address, number]

    def get_demand(self):
        return self._demand and ("battery", self._power_w)


class Fronius(Make):
    parameters = frozendict(
        reference_power=5000,
        charge_limit="number.charge",
        discharge_limit="number.discharge",
        charge_limiting="switch.charge",
        discharge_limiting="switch.discharge",
    )
    initial = frozendict(
        dict.fromkeys(("number.charge", "number.discharge"), make_number(-100, 100, 1, "%", 100))
        | dict.fromkeys(("switch.charge", "switch.discharge"), Entity("off", {}))
    )

    def handle_change(self, entity):
        if self.get_demand() and self.get_state("number.charge") < -self.get_state(
            "number.discharge"
        ):
            raise ValueError("the limits conflict")

    def get_demand(self):
        if "off" in (self.get_state("switch.charge"), self.get_state("switch.discharge")):
            return None
        return "battery", 25 * (
            self.get_state("number.discharge") - self.get_state("number.charge")
        )


class Huawei(Make):
    parameters = frozendict(device_id="0a1b")

    def huawei_solar_forcible_discharge(self, device_id, power, duration, sign=1):
        assert device_id == "0a1b"
        assert power >= 0
        self._hold("battery", sign * power, 60 * duration)

    def huawei_solar_forcible_charge(self, **data):
        self.huawei_solar_forcible_discharge(**data, sign=-1)

    def huawei_solar_stop_forcible_charge(self, device_id):
        self._demand = None


class Solaredge(Make):
    MODES = (
        "Maximize Self Consumption",
        "Charge from Solar Power and Grid",
        "Discharge to Maximize Export",
    )
    parameters = frozendict(
        rated_power=5000,
        command_mode="select.mode",
        command_timeout="number.timeout",
        charge_limit="number.charge",
        discharge_limit="number.discharge",
    )
    initial = frozendict(
        {"select.mode": make_select(*MODES), "number.timeout": make_number(0, 86400, unit="s")}
        | dict.fromkeys(("number.charge", "number.discharge"), make_number(0, 1e6, state=5000))
    )

    def handle_change(self, entity):
        if entity == "select.mode":
            self._expiry_s = self.now_s + self.get_state("number.timeout")

    def get_demand(self):
        if (
            not (mode := self.MODES.index(self.get_state("select.mode")))
            or self.now_s >= self._expiry_s
        ):
            return None
        return "battery", -self.get_state("number.charge") if mode == 1 else self.get_state(
            "number.discharge"
        )


class Sungrow(Make):
    DIRECTION = "select.battery_forced_charge_discharge"
    POWER = "number.battery_forced_charge_discharge_power"
    SIGNS = frozendict({"Stop (default)": 0, "Forced charge": -1, "Forced discharge": 1})
    initial = frozendict(
        {
            "select.ems_mode": make_select("Self-consumption mode (default)", "Forced mode"),
            DIRECTION: make_select(*SIGNS),
            POWER: make_number(0, 5000, 100),
        }
    )

    def get_demand(self):
        watts = self.SIGNS[self.get_state(self.DIRECTION)] * self.get_state(self.POWER)
        return ("battery", watts) if self.get_state("select.ems_mode") == "Forced mode" else None


class Sonnen(Make):
    parameters = frozendict(device_id="0a1b")

    def sonnenbatterie_set_operating_mode(self, device_id, mode):
        self._demand = {"manual": ("battery", 0), "automatic": None}[mode]

    def sonnenbatterie_discharge_battery(self, device_id, power, sign=1):
        if not self._demand:
            raise ValueError("not in manual mode")
        self._hold("battery", sign * max(power, 0))

    def sonnenbatterie_charge_battery(self, **data):
        self.sonnenbatterie_discharge_battery(**data, sign=-1)


class Marstek(Make):
    parameters = frozendict(
        remote_control="switch.rs485",
        direction="select.force",
        charge_power="number.charge",
        discharge_power="number.discharge",
    )
    initial = frozendict(
        {
            "switch.rs485": Entity("off", {}),
            "select.force": make_select("stop", "charge", "discharge"),
        }
        | dict.fromkeys(("number.charge", "number.discharge"), make_number(0, 5000, 50))
    )

    def get_demand(self):
        watts = {
            "stop": 0,
            "charge": -self.get_state("number.charge"),
            "discharge": self.get_state("number.discharge"),
        }
        is_on = self.get_state("switch.rs485") == "on"
        return ("battery", watts[self.get_state("select.force")]) if is_on else None


class Zendure(Make):
    parameters = frozendict(mode="select.operation", manual_power="number.power")
    initial = frozendict(
        {
            "select.operation": make_select("smart", "manual", "off"),
            "number.power": make_number(-10000, 10000),
        }
    )

    def get_demand(self):
        watts = {"smart": None, "manual": self.get_state("number.power"), "off": 0}
        level_w = watts[self.get_state("select.operation")]
        return None if level_w is None else ("battery", level_w)


class Deye(Make):
    parameters = frozendict(charge_current="number.current", use_timer="switch.timer")
    initial = frozendict(
        {"number.current": make_number(0, 140, unit="A"), "switch.timer": Entity("on", {})}
    )

    def get_demand(self):
        is_charging = self.get_state("switch.timer") == "off"
        return ("battery", -53 * self.get_state("number.current")) if is_charging else None


class Givenergy(Make):
    parameters = frozendict(
        rated_power=5000, charge_rate="number.rate", charge_schedule="switch.schedule"
    )
    initial = frozendict(
        {"number.rate": make_number(0, 5000), "switch.schedule": Entity("off", {})}
    )

    def get_demand(self):
        is_charging = self.get_state("switch.schedule") == "on"
        return ("battery", -self.get_state("number.rate")) if is_charging else None


MAKES = {make.__name__.lower(): make for make in Make.__subclasses__()}


def make_profile_table(name, extra=""):
    parameters = ", ".join(f"{key} = {value!r}" for key, value in MAKES[name].parameters.items())
    return f"""
kind = "home-assistant"
host = "in-process.invalid"
grid_power = "sensor.grid"
battery_power = "sensor.battery"
charge = "sensor.charge"
minimum_charge = 10
learn_from_recorder = false
profile = "{name}"
parameters = {{ {parameters} }}
{extra}
"""


class InProcessCore:
    """Replaces ``HomeAssistantClient``, with a make, its sensors and the watchdog behind it.

    ``forced`` overrides entities. While ``refusal`` is set every action fails, and while
    ``is_late`` is set they wait in ``pending``.
    """

    def __init__(self, name, profile, inverter):
        self.make, self.inverter, self._profile = MAKES[name](), inverter, profile
        self.entities = {TIMER: Entity("idle", {})}
        self.connection_error, self.session = None, 1
        self.forced, self.refusal, self.is_late, self.pending = {}, None, False, []
        self.write_count, self._watchdog_s = 0, math.inf
        self._delayed, self._demand, self._polled_load_w = deque(), None, 0.0
        self._queued = None
        self.poll_sensors()

    def call(self, action):
        call = Call()
        if action.entity == TIMER:
            is_start = action.action == "timer.start"
            self._watchdog_s = self.make.now_s + 60 if is_start else math.inf
            self.entities[TIMER] = Entity(
                "active", {"finishes_at": self._watchdog_s} if is_start else {}
            )
            call.is_done = True
        elif self.is_late:
            self.pending.append((action, call))
        else:
            self.finish_call(action, call)
        return call

    def finish_call(self, action, call):
        self.write_count += 1
        try:
            if self.refusal and not action.action.startswith("timer."):
                raise ValueError(self.refusal)
            if action.entity not in self.forced:
                self.make.run_action(action.action, action.entity, action.data)
        except ValueError as error:
            call.error = str(error)
        call.is_done = True
        self._queue_demand()

    def send(self, message):
        return Call(is_done=True)

    def close(self):
        pass

    @property
    def idle_s(self):
        """The seconds until a command is due."""
        return max(int(self._delayed[0][0] - self.make.now_s), 1) if self._delayed else math.inf

    def advance_second(self):
        """Apply the commands that are due. The caller then runs the inverter."""
        self.make.now_s += 1
        while self._delayed and self._delayed[0][0] <= self.make.now_s:
            self._demand = self._delayed.popleft()[1]
        kind, watts = self._demand or ("grid", None)
        if kind == "polled grid":
            kind, watts = "battery", self._polled_load_w - watts
        self.inverter.setpoint_w = watts if kind == "grid" else self.inverter.load_w - watts

    def poll_sensors(self):
        reading, flicker_w = self.inverter.read_sensors(), self.make.now_s % 7 / 10
        self.reading, self._polled_load_w = reading, self.inverter.load_w
        self.entities["sensor.grid"] = Entity(str(reading.grid_w + flicker_w), WATTS)
        self.entities["sensor.battery"] = Entity(str(reading.battery_w - flicker_w), WATTS)
        self.entities["sensor.charge"] = Entity(str(reading.charge_percent), {})
        if self.make.now_s >= self._watchdog_s:
            self._watchdog_s, self.entities[TIMER] = math.inf, Entity("idle", {})
            for step in self._profile.release:
                self.finish_call(step.build_action(), Call())
        self._queue_demand()

    def _queue_demand(self):
        """The simulated inverter adds the last second of the delay, and the ramp."""
        if (demand := self.make.get_demand()) != self._queued:
            self._queued = demand
            self._delayed.append((self.make.now_s + self._profile.delay_s - 1, demand))
        self.entities |= self.make.entities | self.forced
