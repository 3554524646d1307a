from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from loadveil import Grid, InputError, Trace

START = datetime(2025, 10, 26, tzinfo=ZoneInfo("Europe/London"))


@pytest.mark.parametrize("step_s", [1, 45, 900, 3600])
def test_resampling_conserves_energy_across_clock_change(step_s):
    home = Trace.of(np.random.default_rng(0).random(25 * 60) * 1000, START, 60)
    other = home.resample(step_s)
    assert other.grid.sum_kwh(other.mains) == pytest.approx(
        home.grid.sum_kwh(home.mains), rel=1e-12
    )
    assert len(np.unique(other.grid.day)) == 1


def test_trace_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        Trace.of(np.ones(3), START, 60).mains[0] = 2


def test_meter_shows_import_and_export_and_nothing_else():
    ones = np.ones(3)
    home = Trace(Grid(0, 60, 3), ones, ones, solar=ones, occupied=ones, appliances={"tv": ones})
    frame = home.metered(np.array([5, np.nan, -7])).to_frame()
    assert frame.drop("time").to_dict(as_series=False) == {
        "mains": [5, None, 0],
        "export": [0, None, 7],
    }


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Trace(Grid(0, 60, 3), np.ones(2)), "2 readings for 3 intervals"),
        (lambda: Trace(Grid(0, 60, 1, "Mars/Olympus"), np.ones(1)), "unknown time zone"),
        (lambda: Trace(Grid(0, 60, 1), [1], appliances={"battery": [1]}), "cannot be called"),
        (lambda: Trace.of(np.ones(1), datetime(2025, 1, 1), 60), "no time zone"),
    ],
)
def test_impossible_trace_is_rejected(build, message):
    with pytest.raises(InputError, match=message):
        build()
