from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadveil import Grid, InputError
from loadveil.grid import regrid

steps = st.sampled_from([1, 6, 7, 30, 60, 90])


@pytest.mark.parametrize(
    "zone", ["Europe/London", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago"]
)
def test_wall_clock_agrees_with_standard_library_all_year(zone):
    grid = Grid(1_735_689_611, 1700, 19_000, zone)
    instants = [
        datetime.fromtimestamp(position, ZoneInfo(zone)) for position in grid.epoch_s.tolist()
    ]
    expected = [
        (m.month - 1, m.weekday(), m.hour * 3600 + m.minute * 60 + m.second) for m in instants
    ]
    found = np.column_stack([grid.month % 12, grid.weekday, grid.second_of_day])
    np.testing.assert_array_equal(found, expected)


def test_coarser_grid_starts_on_local_hour():
    hours = Grid(1_735_689_600, 60, 120, "Asia/Kolkata").with_step(3600)
    assert hours.second_of_day.tolist() == [5 * 3600, 6 * 3600, 7 * 3600]


def test_unknown_zone_is_requested():
    with pytest.raises(InputError, match="`tz`"):
        Grid(0, 60, 1).require_zone("this")


@given(steps, steps, st.integers(-700, 700), st.integers(0, 1000))
def test_regridding_matches_second_by_second_mean(old_s, new_s, shift_s, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(20) < 0.3, np.nan, rng.random(20))
    by_second = dict(enumerate(np.repeat(values, old_s)))
    expected = []
    for start_s in range(shift_s, shift_s + 15 * new_s, new_s):
        seen = [by_second.get(position, np.nan) for position in range(start_s, start_s + new_s)]
        expected.append(np.nanmean(seen) if 2 * np.isfinite(seen).sum() >= new_s else np.nan)
    found = regrid(values, Grid(0, old_s, 20), Grid(shift_s, new_s, 15))
    np.testing.assert_allclose(found, expected)
