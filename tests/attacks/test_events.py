import numpy as np
import pytest

from loadveil.attacks.events import KINDS, find_events
from loadveil.grid import Grid
from loadveil.trace import Trace


def make_day():
    watts = np.full(1440, 150.0)
    watts[420:423] += 2800
    watts[480:490] += 9000
    watts[600:630] += 400
    watts[1080:1120] += np.tile([2000, 2000, 0, 0, 2000], 8)  # an oven's thermostat
    watts[1200:] += 3600
    watts[700:760] = np.nan
    return Trace(Grid(0, 60, 1440, "UTC"), watts)


@pytest.mark.parametrize("step_s", [1, 60])
def test_each_event_is_found_once_and_sized(step_s):
    events = find_events(make_day().resample(step_s))
    assert [list(KINDS)[kind] for kind in events.kind] == ["burst", "surge", "run", "long run"]
    assert events.hour.tolist() == [7, 8, 18, 20]
    assert events.minutes.tolist() == [3, 10, 40, 240]
    assert events.power_w == pytest.approx([2800, 9000, 2000, 3600])


def test_half_hourly_readings_never_claim_kettle():
    events = find_events(make_day().resample(1800))
    assert events.hour.tolist() == [8, 18, 20]
    assert len(events.select_kind("burst")) == 0


def test_quiet_night_has_no_events():
    assert len(find_events(make_day()[:300])) == 0
