"""Each row's length, counters, and the energy that reaches the grid."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats.reading import inspect, read

NAN = np.nan
START_S = 1_700_002_800


def make_frame(seconds, **columns):
    return pl.DataFrame({"unix": START_S + np.array(seconds)} | columns, strict=False)


def sum_kwh(trace):
    return trace.grid.sum_kwh(trace.mains)


def read_counter(readings, step_s=3600, **options):
    times = np.arange(len(readings)) * step_s
    return inspect(make_frame(times, kwh=np.array(readings, float)), values="counter", **options)


def test_energy_is_power_times_intervals_length():
    assert sum_kwh(read(make_frame([0, 1800, 3600, 5400], watts=[1000] * 4))) == 2


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize("steps_s", [(1800, 900), (900, 1800), (1800, 600), (900, 600)])
@pytest.mark.parametrize("unit", ["w", "wh"])
def test_step_changes_mid_file(steps_s, stamps, unit):
    lengths_s = np.repeat(steps_s, 24)
    times = np.cumsum(lengths_s) - (lengths_s if stamps == "start" else 0)
    values = 600.0 * (lengths_s / 3600 if unit == "wh" else np.ones(48))
    trace = read(make_frame(times, **{unit: values}), stamps=stamps)
    assert (trace.grid.start_s, trace.step_s) == (START_S, min(steps_s))
    assert_allclose(trace.mains, np.full(lengths_s.sum() // min(steps_s), 600))


def test_missing_rows_are_gaps_and_not_longer_intervals():
    rows = np.array([0, 1, 2, 3, 4, 6, 8, 9, 10, 11, 30, 31])
    trace = read(make_frame(rows * 900, watts=[400] * 12))
    assert np.flatnonzero(trace.present).tolist() == rows.tolist()


def test_spot_readings_hold_until_next_but_not_through_outage():
    times = [0, 6, 13, 19, 26, 32, 38, 45, 51, 57, 3657, 3663]
    trace = read(make_frame(times, watts=[600, 0] + [300] * 10))
    assert trace.step_s == 6
    assert_allclose(trace.mains[:3], [600, 0, 250])
    assert not trace.present[11:609].any()


@given(st.lists(st.tuples(st.integers(50, 70), st.integers(0, 90)), min_size=30, max_size=60))
def test_jittered_energy_keeps_its_total(rows):
    spacing_s, watt_hours = np.array(rows).T
    trace = read(make_frame(np.cumsum(spacing_s), wh=watt_hours), values="interval")
    assert sum_kwh(trace) == pytest.approx(watt_hours.sum() / 1000)


def test_readings_within_second_are_averaged():
    trace = read(make_frame(np.arange(-0.4, 3.5, 0.25), watts=[100, 300] * 8))
    assert_allclose(trace.mains, [200] * 4)


def test_chosen_step_keeps_energy_and_gaps():
    rows = np.r_[0:60, 100:180]
    trace = read(make_frame(rows * 60, wh=[10, 20] * 70), step=3600)
    assert_allclose(trace.mains, [900, NAN, 900])


def test_export_that_begins_later_is_joined_by_time():
    rows = make_frame(
        [0, 60, 120, 180, 120, 180], flow=["import"] * 4 + ["export"] * 2, w=[9, 2, 7, 4, 5, 6]
    )
    assert_allclose(read(rows).export, [NAN, NAN, 5, 6])


@pytest.mark.parametrize(
    ("readings", "used"),
    [
        ([500, 501, 0, 0, 0, 505, 506], [1, 1, 1, 1, 1, 1]),  # zero for a night
        ([500, 501, 350, 503, 504], [1, 1, 1, 1]),  # one false dip
        ([500, 501, 9000, 503, 504], [1, 1, 1, 1]),  # one false spike
        ([500, 502, 501.5, 501.8, 505], [2, 1, 1, 1]),  # a small step back
        ([500, 501, 2, 3, 4], [1, 2, 1, 1]),  # a reset
        ([8, 9, 10, 1, 4, 8, 12, 13], [1, 1, 1, 3, 4, 4, 1]),  # a reset, later passed
        ([500, 501, 300, 301, 302], [1, NAN, 1, 1]),  # another meter
        ([0, 5000, 5001, 5002], [1, 1]),  # not yet read
        ([5000, 5001, 5002, 0, 0], [1, 1]),  # no longer read
        ([0, 0, 1, 2, 4], [0, 1, 1, 2]),  # a new meter
        ([500, NAN, NAN, 506, 507], [2, 2, 2, 1]),  # unavailable
    ],
)
def test_temporary_drop_is_glitch_and_lasting_drop_is_reset(readings, used):
    trace = read_counter(readings).trace
    assert_allclose(trace.fill_unresolved(~trace.present).mains / 1000, used)


def test_daily_counter_is_recognised():
    hourly = np.random.default_rng(1).uniform(0.1, 2, (6, 24))
    trace = read(make_frame(np.arange(1, 145) * 3600, kwh=hourly.cumsum(axis=1).ravel()))
    assert_allclose(trace.mains / 1000, hourly.ravel()[1:])


def test_stuck_counter_that_catches_up_keeps_its_energy():
    trace = read_counter([7.0] * 360 + [12.0], step_s=10).trace
    assert_allclose(trace.mains, 5000)


def test_energy_used_while_unavailable_is_kept_and_marked():
    found = read_counter([500, 501, NAN, NAN, 507, 508])
    assert found.summary()["import_kwh"] == pytest.approx(8)
    assert "6.000 kWh imported then is kept in the totals" in repr(found)
    assert found.trace.present.tolist() == [True, False, False, False, True]


def test_stray_timestamp_in_1970_is_dropped():
    found = inspect(make_frame([-START_S, *range(20)], watts=[5] * 21))
    assert (found.trace.grid.start_s, len(found.trace)) == (START_S, 20)
    assert found.repairs == {"rows dated over a year from all others were dropped": 1}


@pytest.mark.parametrize(
    ("years", "reason"),
    [(1, "spread over 365 days"), (3, "over the limit"), (40, "within 25 years")],
)
def test_span_past_limits_is_rejected_before_it_is_allocated(years, reason):
    times = np.r_[0:20, years * 365 * 86400 + np.arange(20)]
    with pytest.raises(InputError, match=reason):
        read(make_frame(times, watts=[5] * 40))
