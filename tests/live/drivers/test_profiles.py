"""The contract that every inverter profile keeps, through each fault."""

import errno

import pytest
from live.makes import MAKES, InProcessCore, make_profile_table
from live.rig import BATTERY, ConstantController, Home, ManualClock, write_config

from loadveil import InputError
from loadveil.live.assembly import build_loop
from loadveil.live.diagnostics import check_setup
from loadveil.live.drivers.device import SetpointCommand
from loadveil.live.drivers.home_assistant import driver
from loadveil.live.drivers.home_assistant.client import Entity
from loadveil.live.drivers.home_assistant.inverters.profile import PROFILE_FILES, load_profile
from loadveil.live.drivers.home_assistant.inverters.strategies import FlashGridStrategy

PROFILES = {name: load_profile(name) for name in PROFILE_FILES}
STEERED = [name for name, profile in PROFILES.items() if profile.control != "slots"]
SETUPS = [(name, "ram") for name in STEERED] + [(name, "flash") for name in PROFILES]


class ProfileRig:
    def __init__(self, config, name, monkeypatch):
        self.config, self.profile = config, config.device.inverter
        self.home, self.clock, self.controller = Home(), ManualClock(), ConstantController(2000.0)
        self.core = InProcessCore(name, self.profile, self.home.inverter)
        monkeypatch.setattr(driver, "HomeAssistantClient", lambda *_: self.core)
        self.start_service()

    def start_service(self):
        self.loop, self.device = build_loop(self.config, self.controller, 0, self.clock)

    def advance_home(self):
        self.core.advance_second()
        self.home.step()
        if self.home.seconds % self.profile.poll_s == 0:
            self.core.poll_sensors()

    def run(self, seconds, tick=None):
        for _ in range(seconds):
            self.clock.wait()
            self.advance_home()
            (tick or self.loop.tick)()
        return self.loop.status.reason

    @property
    def is_forced(self):
        return self.core.make.get_demand() is not None


@pytest.fixture
def start(tmp_path, monkeypatch):
    def start_rig(name, memory="ram", extra=""):
        table = make_profile_table(name, f'memory = "{memory}"\n{extra}')
        rig = ProfileRig(write_config(tmp_path, table), name, monkeypatch)
        rig.run(15)
        assert rig.is_forced, rig.loop.status
        return rig

    return start_rig


@pytest.fixture(params=SETUPS, ids="-".join)
def rig(request, start):
    yield (rig := start(*request.param))
    assert rig.profile.memory == "ram" or rig.core.write_count <= rig.profile.writes_per_day


def test_every_profile_has_simulated_make():
    assert MAKES.keys() == PROFILES.keys()


@pytest.mark.parametrize("name", STEERED)
def test_meter_is_held_through_kettle(start, name):
    rig = start(name)
    for rig.home.load_w in (400, 3400, 900):
        assert rig.run(150) == "holding the meter at its target"
        assert rig.home.grid_w == pytest.approx(2000, abs=250)  # the trim repays the lag
    assert [result for result in rig.device.inspect() if result.grade == "fix"] == []
    rig.device.close()
    assert not rig.is_forced


@pytest.mark.parametrize(
    ("name", "memory"), [*((name, "ram") for name in STEERED), ("solis", "flash")]
)
def test_negative_setpoint_exports(start, name, memory):
    rig, command = start(name, memory), SetpointCommand(-1000, -2000, 3000, 400)
    rig.run(200, lambda: (rig.device.read(), rig.device.apply_setpoint(command)))
    assert rig.home.grid_w == pytest.approx(-1000, abs=60)


def test_flash_headroom_does_not_discharge_into_solar_surplus():
    full_battery = SetpointCommand(-1000, -3000, -1000, -1000)
    assert (
        FlashGridStrategy(ManualClock(), PROFILES["solis"])
        .convert_command(full_battery, 0)
        .setpoint_w
        == 0
    )


@pytest.mark.parametrize(("change_w", "expected_count"), [(3, 4), (40, 24)])
def test_small_changes_are_written_only_at_each_refresh(start, change_w, expected_count):
    rig = start("solis")

    def tick():
        setpoint_w = 1000 + change_w * (rig.home.seconds // 5 % 2)
        rig.device.read()
        rig.device.apply_setpoint(SetpointCommand(setpoint_w, 0, 3400, 400))

    rig.run(10, tick)
    rig.core.write_count = 0
    rig.run(120, tick)
    assert rig.core.write_count == expected_count


@pytest.mark.parametrize("poll_s", [5, 30])
def test_feedback_settles_without_oscillating(start, poll_s):
    rig, levels_w = start("sonnen", extra=f"poll = {poll_s}"), []

    def tick():
        reading = rig.device.read()
        net_w = reading.grid_w + reading.battery_w
        rig.device.apply_setpoint(SetpointCommand(1000, 0, net_w + 3000, net_w))
        levels_w.append(rig.home.grid_w)

    rig.run(120, tick)
    rig.home.load_w, levels_w = 2400, []
    rig.run(200, tick)
    assert min(levels_w) > 980
    assert max(levels_w[2 * poll_s + 25 :]) < 1050


@pytest.mark.parametrize("name", STEERED)
def test_probe_passes(tmp_path, monkeypatch, name):
    config = write_config(tmp_path, make_profile_table(name, 'memory = "ram"'))
    rig = ProfileRig(config, name, monkeypatch)
    rig.clock.on_second = rig.advance_home
    diagnostics = check_setup(config, probe=True, clock=rig.clock)
    assert diagnostics.passed, diagnostics
    assert "the battery did" in repr(diagnostics)
    assert not rig.is_forced


def test_falling_load_is_not_opposition_under_slow_polling(start):
    rig = start("huawei")
    rig.controller.target_w, rig.home.load_w = 500.0, 3400
    rig.run(205)
    for rig.home.load_w in (2800, 2200, 1600):
        assert "works against" not in rig.run(30)


def test_watchdog_relinquishes_control_after_kill(rig):
    rig.run(95, lambda: None)
    assert not rig.is_forced


def test_restart_relinquishes_control_and_then_resumes(rig):
    rig.start_service()
    states = []
    rig.run(45, lambda: (rig.loop.tick(), states.append(rig.is_forced)))
    assert False in states
    assert rig.is_forced


@pytest.mark.parametrize(
    ("state", "duration_s", "reason"), [("unavailable", 35, "unavailable"), ("2000", 160, "frozen")]
)
def test_sensor_fault_relinquishes_control(rig, state, duration_s, reason):
    rig.core.forced = {"sensor.grid": Entity(state, {"unit_of_measurement": "W"})}
    assert reason in rig.run(duration_s)
    assert not rig.is_forced
    rig.core.forced = {}
    rig.run(45)
    assert rig.is_forced == (rig.profile.control != "slots")  # a slot is followed by a pause


def test_refused_actions_end_in_release(rig):
    rig.core.refusal, rig.home.load_w = "the inverter is busy", 5000
    assert "busy" in rig.run(45)
    rig.core.refusal = None
    rig.run(15)
    assert not rig.is_forced


def test_late_write_does_not_outlive_release(rig):
    rig.core.is_late, rig.home.load_w = True, 5000
    while not rig.core.pending:
        rig.run(1)
    rig.core.is_late = False
    assert "does not answer" in rig.run(13)
    rig.run(5, rig.device.relinquish_control)
    assert not rig.is_forced
    rig.core.finish_call(*rig.core.pending.pop())
    rig.run(5, rig.device.relinquish_control)
    assert not rig.is_forced


def test_full_disk_stops_only_writes_to_flash(rig, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pathlib.Path.touch", fail)
    rig.controller.target_w, rig.home.load_w = 2100.0, 5400
    rig.run(60)
    assert "No space" in rig.loop.status.warning
    assert rig.is_forced == (rig.profile.memory == "ram")


def test_slot_charges_at_full_power_and_keeps_to_budget(start):
    rig = start("deye", "flash", "writes_per_day = 6")
    assert "time slots" in rig.run(30)
    assert rig.home.grid_w == pytest.approx(400 + 1000 * BATTERY.power_kw, abs=60)
    rig.home.load_w = 4000
    rig.run(30)
    assert 4000 < rig.home.grid_w <= 1000 * BATTERY.grid_limit_kw
    rig.controller.target_w = 0.0
    rig.run(200)
    assert (rig.is_forced, rig.core.write_count) == (False, 4)
    rig.controller.target_w, rig.home.load_w = 2000.0, 400
    rig.clock.elapsed_s += 15 * 3600
    assert "time slots" in rig.run(70)
    rig.clock.elapsed_s += 3600  # a slot may cost 4 of the 6 writes, so they are 16 hours apart
    assert "flash are spent" in rig.run(70)
    assert (rig.is_forced, rig.core.write_count) == (False, 4)


def test_unavailable_entity_does_not_block_rest_of_release(start):
    rig = start("marstek")
    rig.core.forced = {"select.force": Entity("unavailable", {})}
    rig.run(15)
    assert not rig.is_forced


OWN_PROFILE = """
name = "Own"
control = "battery"
memory = "ram"
write = [{ entity = "{power_entity}", value = "{-power}" }]
release = [{ action = "script.normal" }]
parameters = { power_entity = "number.charge" }
"""


def test_own_profile_is_read_beside_config(tmp_path):
    (tmp_path / "own.toml").write_text(OWN_PROFILE)
    table = make_profile_table("solis").replace('"solis"', '"own.toml"')
    action = write_config(tmp_path, table).device.inverter.write[0].build_action(250)
    assert (action.entity, action.data) == ("number.charge", {"value": -250})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("solis", ('"solis"', '"solis2"'), "give a .toml file, or one of deye, fronius"),
        ("sungrow", ("", ""), 'needs, under .device.: memory = "ram" or "flash"'),
        (
            "huawei",
            ("device_id = '0a1b'", ""),
            "profile needs, under .device.parameters.: device_id",
        ),
        ("huawei", ("device_id", "id"), "parameters has id, but Huawei takes device_id"),
        ("deye", ("switch.timer", "sensor.timer"), "sensor.timer is not a kind of entity"),
        ("fronius", ("5000", "'5 kW'"), "reference_power. must be a positive number"),
        ("solis", ("charge =", 'grid_setpoint = "number.a"\ncharge ='), "not both"),
    ],
)
def test_bad_setting_gets_one_line(tmp_path, name, change, message):
    with pytest.raises(InputError, match=message):
        write_config(tmp_path, make_profile_table(name).replace(*change, 1))
