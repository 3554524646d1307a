"""Each way in which files write the two clock changes."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from loadveil.errors import AmbiguousInputError, InputError
from loadveil.formats.options import ReadOptions
from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.reading import inspect, read
from loadveil.formats.timestamps import time_zones

ZONE = "Europe/Berlin"
AUTUMN, SPRING = (datetime(2023, *day, tzinfo=ZoneInfo(ZONE)) for day in ((10, 29), (3, 26)))


def make_day(start, minutes):
    """The local times of a day's interval edges, and distinct watts for the intervals."""
    first, last = start.astimezone(UTC), (start + timedelta(days=1)).astimezone(UTC)
    step = timedelta(minutes=minutes)
    edges = [(first + n * step).astimezone(start.tzinfo) for n in range((last - first) // step + 1)]
    return edges, 100.0 + np.arange(len(edges) - 1) * 37 % 101


def make_rows(times, watts):
    return [f"{time:%Y-%m-%d %H:%M},{value}" for time, value in zip(times, watts, strict=False)]


def assert_day(trace, start, watts):
    assert trace.start == start
    assert_allclose(trace.mains, watts)


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("start", [AUTUMN, SPRING])
@pytest.mark.parametrize("form", ["starts", "ends", "both", "newest first", "numbered"])
def test_days_of_23_and_25_hours_keep_every_reading(save_file, start, minutes, form):
    edges, watts = make_day(start, minutes)
    lines = {
        "starts": ["Time,W", *make_rows(edges, watts)],
        "ends": ["End,W", *make_rows(edges[1:], watts)],
        "both": ["Start,End,W", *make_rows(edges, make_rows(edges[1:], watts))],
        "newest first": ["End,W", *reversed(make_rows(edges[1:], watts))],
        "numbered": ["Date,Period,W", *(f"{start:%F},{n + 1},{w}" for n, w in enumerate(watts))],
    }[form]
    assert_day(read(save_file(lines), tz=ZONE), start, watts)


def test_interleaved_passes(save_file):
    edges, watts = make_day(AUTUMN, 15)
    lines = sorted(make_rows(edges, watts), key=lambda line: line[:16])
    assert_day(read(save_file(["Time,W", *lines]), tz=ZONE), AUTUMN, watts)


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("repeated", [1, 3])
def test_wrong_hour_is_repeated(save_file, minutes, repeated):
    _, watts = make_day(AUTUMN, minutes)
    hours = sorted([*range(24), repeated])
    times = [AUTUMN.replace(hour=h, minute=m) for h in hours for m in range(0, 60, minutes)]
    assert_day(read(save_file(["Time,W", *make_rows(times, watts)]), tz=ZONE), AUTUMN, watts)


def test_hour_that_is_left_out_is_gap(save_file):
    times = [AUTUMN.replace(hour=hour) for hour in range(24)]
    trace = read(save_file(["Time,W", *make_rows(times, [5] * 24)]), tz=ZONE)
    assert (len(trace), np.flatnonzero(~trace.present).tolist()) == (25, [3])


@pytest.mark.parametrize("placeholder", ["", "0"])
@pytest.mark.parametrize("numbered", [False, True])
def test_placeholders_in_skipped_hour_are_not_gaps(save_file, placeholder, numbered):
    _, watts = make_day(SPRING, 60)
    cells = [*watts[:2], placeholder, *watts[2:]]
    lines = [f"2023-03-26,{h + 1 if numbered else f'{h}:00'},{w}" for h, w in enumerate(cells)]
    assert_day(read(save_file(["Date,Hour,W", *lines]), tz=ZONE), SPRING, watts)


def test_real_data_under_skipped_label(save_file):
    _, watts = make_day(SPRING, 60)
    times = [SPRING.replace(hour=hour) for hour in range(24) if hour != 3]
    assert_day(read(save_file(["Time,W", *make_rows(times, watts)]), tz=ZONE), SPRING, watts)


def test_clock_that_never_changes_loses_nothing(save_file):
    watts = 100.0 + np.arange(48) % 7
    path = save_file(
        ["Time,W", *make_rows([SPRING + timedelta(hours=n) for n in range(48)], watts)]
    )
    found = inspect(path, tz=ZONE)
    assert_day(found.trace, SPRING, watts)
    assert "`clock=UTC`" in repr(found)
    assert_day(read(path, tz=ZONE, clock="utc"), SPRING.replace(tzinfo=UTC), watts)


@pytest.mark.parametrize(
    "zone",
    ["Europe/London", "America/Chicago", "Australia/Lord_Howe", "Asia/Kathmandu", "Asia/Dubai"],
)
def test_offsets_give_zone_with_same_clock(save_file, zone):
    first = datetime(2023, 1, 1, tzinfo=UTC)
    times = [(first + timedelta(hours=n)).astimezone(ZoneInfo(zone)) for n in range(0, 6000)]
    trace = read(save_file(["time,watts", *(f"{time.isoformat()},1" for time in times)]))
    assert (trace.grid.local_s - trace.grid.epoch_s).tolist() == [
        time.utcoffset().total_seconds() for time in times
    ]


@pytest.mark.parametrize(
    "stamp", ["2024-01-01T0{}:00:00Z", "2024-01-01 0{}:00:00+00:00", "170000000{}"]
)
def test_utc_alone_settles_no_zone(save_file, stamp):
    path = save_file(["time,mains", *(f"{stamp.format(hour)},1" for hour in range(4))])
    assert read(path).zone is None
    assert read(path, tz="america/NEW york").zone == "America/New_York"
    with pytest.raises(InputError, match="unknown time zone"):
        read(path, tz="Europe/Londres")


@given(
    st.sampled_from(["Europe/Dublin", "America/Santiago", "Australia/Lord_Howe"]),
    st.integers(1_500_000_000, 1_800_000_000),
)
def test_wall_times_convert_as_standard_library_converts_them(zone, first_s):
    wall_s = first_s + np.arange(0, 200 * 86400, 3 * 3600 + 900)
    naive = [datetime(1970, 1, 1) + timedelta(seconds=int(time_s)) for time_s in wall_s]
    expected = [time.replace(tzinfo=ZoneInfo(zone)).timestamp() for time in naive]
    assert time_zones.convert_to_utc(wall_s, zone).tolist() == expected


def test_wall_times_without_zone_ask_for_tz():
    with pytest.raises(AmbiguousInputError) as raised:
        time_zones.convert_series_to_utc(np.arange(2), None, ReadContext("log", ReadOptions()))
    assert raised.value.setting == "tz"
