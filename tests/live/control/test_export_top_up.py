from dataclasses import replace

import numpy as np
import pytest
from live.rig import write_config

from loadveil import Grid, Trace, read, write
from loadveil.live.assembly import build_loop
from loadveil.live.persistence.state_file import parse_state
from loadveil.live.service import run

ZONE = "Europe/Amsterdam"
GRID = Grid(1_781_474_400, 60, 12 * 60, ZONE)
HAS_KETTLE = np.arange(48) % 3 == 0


class Flat:
    def __init__(self, level_w):
        self.level_w = level_w

    def advance(self, state, chunk):
        return np.full(len(chunk.net_w), self.level_w)


def run_with_kettles(directory, top, level_w=600.0, change=lambda home: home):
    is_on = np.repeat(HAS_KETTLE, 15) & (np.arange(GRID.count) % 15 == 5)
    write(change(Trace(GRID, 200 + 1500.0 * is_on)), directory / "home.parquet")
    config = write_config(directory, 'kind = "simulated"\nload = "home.parquet"\ndays = 0.5', top)
    return read(run(config, controller=Flat(level_w), seed=1).meter_file, tz=ZONE)


def test_export_register_shows_each_kettle_without_mask(tmp_path):
    export_w = run_with_kettles(tmp_path, "export_mask = false").export
    np.testing.assert_array_equal(export_w[1:] > 0, HAS_KETTLE[1:])  # the battery starts empty


def test_mask_hides_kettles_in_both_registers(tmp_path):
    meter = run_with_kettles(tmp_path, "")
    assert meter.export.min() > 1.5
    assert meter.export.mean() * 24 < 500
    for register_w in (meter.export[1:], meter.mains[1:]):
        assert abs(np.corrcoef(register_w, HAS_KETTLE[1:])[0, 1]) < 0.35
    assert parse_state(tmp_path / "state.json")[1].memory["export_w"].shape == (28, 96)


def test_setpoint_follows_car_which_battery_does_not_serve(tmp_path):
    car_w = np.where(GRID.hour == 6, 3000.0, 0.0)

    def add_car(home):
        return replace(home, mains=home.mains + car_w, appliances={"car": car_w})

    meter = run_with_kettles(tmp_path, "export_mask = false", change=add_car)
    assert meter.mains[1:] == pytest.approx(600 + car_w[15::15], abs=40)


def test_import_floor_follows_recorded_lag_without_export_mask(tmp_path):
    """A battery that is held at 0 W imports only its floor, of which 5 to 10 W is the least."""
    write(Trace(GRID, np.zeros(GRID.count)), tmp_path / "home.parquet")
    device = 'kind = "simulated"\nload = "home.parquet"\ndays = 0.25'
    loop, device = build_loop(write_config(tmp_path, device, "export_mask = false"), Flat(0.0), 1)
    loop._regulator.lag.mask.history_w[:] = np.where(np.arange(96) < 12, 0.0, 80.0)
    while loop.tick() and device.clock.wait():
        pass
    loop.finish()
    import_w = read(loop.ledger.meter.path, tz=ZONE).mains
    assert import_w[2:10] == pytest.approx(7.5, abs=2.6)
    assert import_w[14:] == pytest.approx(80, abs=41)
