"""The dump load behind Home Assistant: its limits, and that every fault turns it off."""

import errno

import pytest
from live.makes import InProcessCore, make_number, make_profile_table
from live.rig import BATTERY, Home, ManualClock, write_config

from loadveil.live.drivers.home_assistant import driver
from loadveil.live.drivers.home_assistant.client import Entity
from loadveil.live.drivers.protocol import Site

SWITCH, NUMBER, TIMER = "switch.heater", "number.diverter", "timer.loadveil_dump_load"


class DumpRig:
    def __init__(self, directory, monkeypatch, entity=SWITCH, control=True):
        limits = "power = 2, daily_limit = 1, minimum_on = 120, minimum_off = 60"
        table = make_profile_table("solis", f'dump_load = {{ entity = "{entity}", {limits} }}')
        self.config = write_config(directory, table)
        self.clock = ManualClock()
        self._entity = entity
        self.core = core = InProcessCore("solis", self.config.device.inverter, Home().inverter)
        core.make.entities |= {
            SWITCH: Entity("off", {}),
            NUMBER: make_number(0, 3, 0.1, "kW"),
            TIMER: Entity("idle", {}),
        }
        core.poll_sensors()
        monkeypatch.setattr(driver, "HomeAssistantClient", lambda *_: core)
        self._site = Site(BATTERY, "UTC", self.config.state, self.clock, control)
        self.start_service()

    def start_service(self):
        self.device = self.config.device.connect(self._site)

    def run(self, seconds, watts):
        """Return for how many of the seconds the load was on. None makes no request."""
        on_s = 0
        for _ in range(seconds):
            self.clock.wait()
            self.device.read()
            if watts is not None:
                self.device.apply_dump_load(watts)
            on_s += self.is_on
        return on_s

    @property
    def is_on(self):
        return self.core.make.get_state(self._entity) not in ("off", 0)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = DumpRig(tmp_path, monkeypatch)
    assert rig.run(60, 2000) == 1  # a restart may have just turned it off
    return rig


def test_minimum_times_hold(rig):
    assert rig.run(130, 0) == 119
    assert rig.run(60, 2000) == 11


def test_daily_limit_survives_restart_and_ends_at_midnight(rig):
    on_s = rig.run(1000, 2000)
    rig.start_service()
    on_s += rig.run(1500, 2000)
    assert 1600 < on_s <= 1800
    rig.clock.wall_s += 86400
    assert rig.run(10, 2000) == 10


@pytest.mark.parametrize("action", ["relinquish_control", "close"])
def test_fault_or_stop_overrides_minimum_on_time(rig, action):
    getattr(rig.device, action)()
    assert not rig.is_on


def test_request_that_is_not_renewed_times_out(rig):
    assert rig.run(60, None) == 20


def test_off_is_repeated_until_it_shows(rig):
    rig.core.refusal = "the relay is offline"
    rig.device.relinquish_control()
    assert rig.run(25, 2000) == 25
    assert rig.core.entities[TIMER].state == "active"
    rig.core.refusal = None
    assert rig.run(15, 0) < 10
    assert rig.core.entities[TIMER].state == "idle"


def test_stays_off_without_watchdog_or_disk(rig, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    del rig.core.entities[TIMER], rig.core.make.entities[TIMER]
    assert rig.run(100, 2000) == 0
    rig.core.make.entities[TIMER] = rig.core.entities[TIMER] = Entity("idle", {})
    monkeypatch.setattr("pathlib.Path.touch", fail)
    assert rig.run(100, 2000) == 0


def test_number_is_set_in_its_unit_up_to_power(tmp_path, monkeypatch):
    rig = DumpRig(tmp_path, monkeypatch, NUMBER)
    for requested_w, expected_kw in [(730, 0.7), (9000, 2)]:
        rig.run(70, requested_w)
        assert rig.core.make.get_state(NUMBER) == expected_kw


def test_watching_leaves_load_alone(tmp_path, monkeypatch):
    rig = DumpRig(tmp_path, monkeypatch, control=False)
    assert (rig.run(70, 2000), rig.core.write_count) == (0, 0)
