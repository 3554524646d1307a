"""The loop on a simulated battery: equal to the simulator, within limits, and through faults."""

import errno

import numpy as np
import pytest
from live.rig import BATTERY, CONFIG, NOON_S, ConstantController, Home, ManualClock, write_config

from loadveil import Grid, Trace, hide, read, simulate_home, write
from loadveil.battery.load_history import SECONDS
from loadveil.battery.rl_blh import RlBlh
from loadveil.live import assembly
from loadveil.live.drivers.device import Device, Fault
from loadveil.live.drivers.registry import DRIVERS
from loadveil.live.persistence.state_file import parse_state

ZONE = "Europe/Amsterdam"
VICTRON = 'kind = "victron"\nhost = "127.0.0.1"\nportal = "gx1"'


class FakeDevice(Device):
    """A fake device, with no network between. ``forced`` changes its readings."""

    has_lag = allows_rewrites = True
    stale_s = 30.0

    def __init__(self):
        self.home, self.forced, self.fault = Home(), {}, None

    def read(self):
        if self.fault:
            raise self.fault
        return self.home.inverter.read_sensors()._replace(**self.forced)

    def apply_setpoint(self, command):
        self.home.inverter.setpoint_w = command.setpoint_w
        return command.setpoint_w

    def relinquish_control(self):
        self.home.inverter.setpoint_w = None

    def inspect(self):
        return []

    close = relinquish_control


class LoopFixture:
    def __init__(self, config, controller, device, clock, seed):
        self.config, self.device, self.clock, self.home = config, device, clock, device.home
        self.loop = assembly.build_loop(config, controller, seed)[0]
        self.grid_w, self.battery_w, self.setpoints_w = [], [], []

    def run(self, seconds):
        for _ in range(seconds):
            status = self.loop.tick()
            reading = self.home.inverter.read_sensors()
            self.grid_w.append(reading.grid_w)
            self.battery_w.append(reading.battery_w)
            self.setpoints_w.append(self.home.inverter.setpoint_w)
            self.home.step()
            self.clock.wait()
        return status

    @property
    def is_held(self):
        return self.home.inverter.setpoint_w is not None

    @property
    def saved(self):
        return parse_state(self.config.state)[1].checkpoint


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start, or start again, a loop on the same battery and clock."""
    device, clock = FakeDevice(), ManualClock()
    device.clock = clock
    monkeypatch.setattr(DRIVERS["victron"], "connect", lambda *_: device)

    def start_loop(controller=None, top="", seed=0, time_s=None):
        clock.wall_s = clock.wall_s if time_s is None else time_s
        return LoopFixture(write_config(tmp_path, VICTRON, top), controller, device, clock, seed)

    return start_loop


@pytest.mark.parametrize(("method", "solar_kw"), [("veil", 0), ("veil", 4), ("rl-blh", 0)])
def test_ideal_device_gets_simulators_set_points(tmp_path, method, solar_kw):
    home = simulate_home(2, seed=3, zone=ZONE, solar_kw=solar_kw)[: 30 * 60]
    write(home, tmp_path / "home.parquet")
    ideal = 'kind = "simulated"\nload = "home.parquet"\ndelay = 0\nramp = 0\nwhole_percent = false'
    config = write_config(tmp_path, ideal, f'method = "{method}"')
    loop, device = assembly.build_loop(config, seed=7)
    clock = device.clock
    expected_w = hide(home, BATTERY, "srp-2016", method=method, seed=7).meter.net_w
    setpoints_w, rows = [], []
    while clock.get_time_s() < home.grid.end_s:
        loop.tick()
        setpoints_w.append(device.inverter.setpoint_w)
        rows.append((clock.get_time_s() - home.grid.start_s) // 60)
        clock.wait()
    assert len(np.unique(expected_w.round())) > 3
    np.testing.assert_allclose(setpoints_w, expected_w[rows], atol=0.01)


def test_step_is_learned_once_from_its_mean_load(start):
    class Recorder(ConstantController):
        def advance(self, state, chunk):
            state["log"] = np.append(state.get("log", []), [*chunk.net_w, chunk.rng.random()])
            return super().advance(state, chunk)

    site = start(Recorder(), seed=5)
    site.run(29)
    site.home.load_w = 1400
    site.run(32)
    loads_w, rng = site.loop._planner.checkpoint.state["log"].reshape(-1, 2).T
    assert loads_w == pytest.approx([901, 1400], abs=1)
    assert list(rng) == list(np.random.default_rng(5).random(2))


def simulate_kettles(site, count):
    for _ in range(count):
        site.home.load_w = 2400
        site.run(100)
        site.home.load_w = 400
        site.run(100)
    site.run(900 - 200 * count)
    return np.maximum(site.grid_w[-900:], 0).mean()


def test_trimming_puts_intervals_energy_on_target(start):
    site = start(ConstantController(600.0), "dither = 0")
    assert simulate_kettles(site, 3) == pytest.approx(600, abs=0.2)
    site.device.allows_rewrites = False
    assert simulate_kettles(start(ConstantController(600.0), "dither = 0"), 3) > 608


def test_at_zero_meter_shows_secret_draw_and_not_kettle(start):
    quiet = start(ConstantController(0.0), "dither = 100", seed=1)
    simulate_kettles(quiet, 0)
    quiet_w = [simulate_kettles(quiet, 0) for _ in range(2)]
    busy = start(ConstantController(0.0), "dither = 100", seed=1)
    simulate_kettles(busy, 0)
    assert [simulate_kettles(busy, 2) for _ in range(2)] == pytest.approx(quiet_w, abs=0.3)
    assert abs(quiet_w[0] - quiet_w[1]) > 1


@pytest.mark.parametrize(
    ("target_w", "load_w", "battery_w", "reason"),
    [
        (9000.0, 400, -1000, "charging is at its limit"),
        (9000.0, 5200, -500, "charging is at its limit"),
        (9000.0, 7000, 0, "charging is at its limit"),
        (0.0, 2500, 1000, "the load exceeds the battery's power"),
        (-900.0, 400, 400, "the load exceeds the battery's power"),
    ],
)
def test_configured_limits_hold_though_inverter_could_do_more(
    start, monkeypatch, target_w, load_w, battery_w, reason
):
    monkeypatch.setattr("live.rig.CONFIG", CONFIG.replace("power = 3", "power = 1"))
    site = start(ConstantController(target_w))
    site.home.load_w = site.home.inverter.load_w = load_w
    assert site.run(120).reason == reason
    assert site.battery_w[20:] == pytest.approx([battery_w] * 100, abs=3)


def test_stops_at_batterys_minimum_and_charges_from_below_it(start):
    site = start(controller := ConstantController(0.0))
    site.home.load_w, site.device.forced = 2900, {"minimum_percent": 50.0}
    assert site.run(600).reason == "the battery is empty"
    assert 50 <= 10 + 90 * site.home.inverter.stored_kwh / 5 < 51
    controller.target_w, site.device.forced = 4000.0, {"minimum_percent": 80.0}
    assert site.run(330).is_protecting
    assert site.battery_w[-1] == pytest.approx(-1100, abs=30)


@pytest.mark.parametrize(
    ("forced", "after_s", "reason"),
    [
        ({"charge_percent": 55.0}, 1100, "the charge reading is frozen"),
        ({"battery_w": 400.0}, 70, "the battery power reading is frozen"),
        ({"grid_w": 0.0}, 32, "the grid power reading is frozen"),
    ],
)
def test_frozen_sensor_relinquishes_control_until_it_recovers(start, forced, after_s, reason):
    site = start(ConstantController(3300.0))
    site.device.forced = forced
    reasons = {site.run(1).reason for _ in range(after_s)}
    assert reason in reasons
    assert not site.is_held
    assert max(watts for watts in site.setpoints_w if watts) < 3500
    site.device.forced = {}
    assert site.run(10).is_protecting


def test_battery_sensor_with_wrong_sign_is_caught(start):
    site = start(ConstantController(2000.0))
    true_read = site.device.read
    site.device.read = lambda: (reading := true_read())._replace(battery_w=-reading.battery_w)
    assert "sign" in site.run(600).reason
    assert not site.is_held


def test_restart_in_mid_pulse_continues_with_that_pulse(start):
    def make_exploring_controller():
        return RlBlh(epsilon=1, levels=200, peak_kw=3)

    first = start(make_exploring_controller(), seed=1).run(2).target_w
    assert (
        start(make_exploring_controller(), seed=2).run(200).target_w == first
    )  # within the same minute
    site = start(make_exploring_controller(), seed=3)
    assert site.run(100).target_w == first
    assert site.run(600).target_w != first


@pytest.mark.parametrize("method", ["veil", "rl-blh"])
@pytest.mark.parametrize("jump_s", [-3, -600, -40 * 86400, 600, 3000 * 86400])
def test_jump_of_clock_loses_neither_control_nor_what_was_learned(start, method, jump_s):
    learned = "history" if method == "veil" else "loads"
    site = start(top=f'method = "{method}"')
    site.run(125)
    before = site.loop._planner.checkpoint.state[learned].sum()
    for offset_s in (jump_s, -jump_s):
        site.clock.wall_s += offset_s
        site.run(65)
        assert site.is_held
        assert abs(site.setpoints_w[-1] - site.loop.status.target_w) < 500
    site.loop.finish()
    assert site.saved.state[learned].sum() > before


def test_clock_that_is_not_set_is_waited_for(start):
    site = start(ConstantController(), time_s=1000)
    assert "clock is not set" in site.run(2).reason
    assert not site.is_held and not site.config.state.exists()
    site.clock.wall_s = NOON_S
    assert site.run(1).is_protecting


@pytest.mark.parametrize("change_s", [1_774_746_000, 1_792_890_000])  # spring and autumn 2026
def test_history_runs_on_through_clock_change(start, change_s):
    site = start(time_s=change_s - 1800)
    site.run(3601)
    site.loop.finish()
    meter = read(site.loop.ledger.meter.path, tz=ZONE)
    assert meter.grid == Grid(change_s - 1800, 900, 4, ZONE)
    assert None not in site.setpoints_w
    displayed = Trace(Grid(change_s - 1800, 1, 3601, ZONE), np.maximum(site.grid_w, 0)).on(
        meter.grid
    )
    np.testing.assert_allclose(meter.mains, displayed.mains, atol=0.06)
    np.testing.assert_allclose(read(site.loop.ledger.load.path, tz=ZONE).mains, 401, atol=1)


def test_interval_with_gap_is_left_out_of_history(start):
    site = start(ConstantController())
    site.run(1000)
    site.device.fault = Fault("unplugged")
    site.run(100)
    site.device.fault = None
    site.run(1601)
    timestamps = [row[11:16] for row in site.loop.ledger.meter.path.read_text().splitlines()[1:]]
    assert timestamps == ["12:00", "12:30"]


def test_todays_saving_survives_restart_and_ends_at_midnight(start):
    site = start(ConstantController(0.0), "dither = 0", time_s=NOON_S + 12 * 3600 - 1800)
    quarter_saving = 0.401 / 4 * 0.2109
    assert site.run(901).saving_today == pytest.approx(quarter_saving, rel=0.01)
    site = start(ConstantController(0.0), "dither = 0")
    assert site.run(1).saving_today == pytest.approx(quarter_saving, rel=0.01)
    assert site.run(900).saving_today == 0


def test_full_disk_stops_neither_control_nor_learning(start, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    site = start(ConstantController())
    site.run(901)
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.touch", raise_disk_full)
        status = site.run(900)
    assert (status.is_protecting, "No space left" in status.warning) == (True, True)
    assert site.saved.state["seen"] == 16
    assert site.run(900).warning is None
    assert site.saved.state["seen"] == 46
    assert len(site.loop.ledger.meter.path.read_text().splitlines()) == 1 + 3


def test_learns_first_from_history_file(start, tmp_path):
    write(simulate_home(9, 900, seed=1, zone=ZONE), tmp_path / "past.csv")
    for _ in range(2):  # but only once
        site = start(top='learn_from = "past.csv"')
        site.run(1)
        assert 9 <= site.saved.state["history"].any(axis=(1, 2)).sum() <= 10


def test_after_damage_to_its_state_it_learns_again_from_its_own_history(start):
    site = start()
    site.run(1801)
    site.config.state.write_text("{")
    site = start()
    site.run(1)
    assert site.saved.state["history"][..., SECONDS].sum() == 1800 + 60


def test_veil_keeps_routine_for_another_battery(start, monkeypatch):
    start().run(901)
    monkeypatch.setattr("live.rig.CONFIG", CONFIG.replace("capacity = 5", "capacity = 8"))
    site = start()
    site.run(1)
    assert site.is_held
    assert site.saved.state["history"][..., SECONDS].sum() > 900


@pytest.mark.parametrize("watts", [np.nan, 3e6])
@pytest.mark.parametrize("sensor", ["solar_w", "dc_solar_w", "pass_through_w"])
def test_impossible_optional_sensor_relinquishes_control_until_it_recovers(start, sensor, watts):
    site = start(ConstantController())
    site.run(2)
    site.device.forced = {sensor: watts}
    assert "impossible" in site.run(1).reason
    assert not site.is_held
    site.device.forced = {}
    assert site.run(7).is_protecting
