import numpy as np
import pytest
from live.rig import write_config

from loadveil import Trace, read, simulate_home, write
from loadveil.live.control.away import AwayDetector, AwaySettings
from loadveil.live.persistence.state_file import parse_state
from loadveil.live.service import run

ZONE, START_S, HOUR_S = "Europe/Amsterdam", 1_800_000_000, 3600


def observe(detector, is_empty, hour, day=0):
    detector.update_presence(is_empty, START_S + hour * HOUR_S, day)
    return detector.is_away


def test_working_day_is_not_away_but_longer_absence_is():
    detector = AwayDetector(AwaySettings())
    assert not any(observe(detector, hour < 11, hour) for hour in range(24))
    assert [observe(detector, True, hour) for hour in (24, 37, 38)] == [False, False, True]
    assert observe(AwayDetector(AwaySettings(), detector.memory), True, 39)
    assert not observe(detector, None, 40)


def test_someone_at_home_overrides_dates_and_return_turns_switch_off():
    detector = AwayDetector(AwaySettings(dates="1970-01-02..1970-01-03"))
    assert [observe(detector, None, 0, day) for day in range(4)] == [False, True, True, False]
    assert not observe(detector, False, 0, day=1)
    detector.set_switch(True)
    assert [observe(detector, *item) for item in ((False, 1), (True, 2), (False, 3))] == [0, 1, 0]
    assert [observe(detector, *item) for item in ((True, 4), (False, 50), (True, 51))] == [1, 0, 0]


def test_live_meter_keeps_its_daily_energy_while_away(tmp_path):
    home = simulate_home(4, 900, seed=3, zone=ZONE)
    is_away = home.grid.day - home.grid.day[0] >= 2
    write(Trace(home.grid, np.where(is_away, 60.0, home.mains)), tmp_path / "home.parquet")
    dates = f"{home.grid[192:].start.date()}..{home.grid.end.date()}"
    device = (
        'kind = "simulated"\nload = "home.parquet"\ndays = 4\ndump_load = 2\ndelay = 0\nramp = 0'
    )
    config = write_config(tmp_path, device, f'away.dates = ["{dates}"]')
    session = run(config, seed=1)
    meter, load = (read(file, tz=ZONE).mains for file in (session.meter_file, session.load_file))
    assert meter[192:].mean() == pytest.approx(home.mains[:192].mean(), rel=0.35)
    assert load[194:] == pytest.approx(60, abs=1)
    dates = parse_state(config.state)[1].checkpoint.away_state["home_dates"]
    assert dates.max() == home.grid.day[191]
