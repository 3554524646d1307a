"""Frames built in the layout of NILMTK's ``load()``: NILMTK itself is not installed."""

import numpy as np
import pandas as pd
import pytest

from loadveil import AmbiguousInputError, InputError, inspect, read

ACTIVE, APPARENT, REACTIVE = (("power", kind) for kind in ("active", "apparent", "reactive"))
TIMES = pd.date_range("2013-10-26 22:00", periods=360, freq="min", tz="Europe/London")
WATTS = 200.0 + np.arange(360) % 7 * 100


def make_frame(columns, index=TIMES):
    frame = pd.DataFrame({key: np.broadcast_to(x, len(index)) for key, x in columns.items()}, index)
    return frame.rename_axis(columns=["physical_quantity", "type"]).astype("float32")


def test_active_power_is_read_across_a_clock_change():
    frame = make_frame({("voltage", ""): 240, APPARENT: 999, REACTIVE: -50, ACTIVE: WATTS})
    chunks = (frame.iloc[rows] for rows in (slice(100), slice(0), slice(100, None)))
    for source in (frame, chunks, frame[ACTIVE], [frame.iloc[:100], frame.iloc[100:]]):
        home = read(source)
        assert (home.start, home.zone, home.step_s) == (TIMES[0], "Europe/London", 60)
        assert list(home.columns) == ["mains"]
        np.testing.assert_array_equal(home.mains, WATTS)


def test_apparent_power_stands_in_for_an_empty_active_column():
    inspection = inspect(make_frame({ACTIVE: np.nan, APPARENT: WATTS}))
    np.testing.assert_array_equal(inspection.trace.mains, WATTS)
    assert "only apparent power" in inspection.assumptions[0]


@pytest.mark.parametrize(
    ("quantity", "values"), [("energy", 0.25), ("cumulative energy", 90 + np.arange(360) / 4)]
)
def test_energy_is_in_kilowatt_hours(quantity, values):
    times = pd.date_range("2013-06-01", periods=360, freq="30min", tz="Europe/London")
    assert set(read(make_frame({(quantity, "active"): values}, times)).mains) == {500}


def test_meters_with_their_own_jittered_clocks_share_one_grid():
    rng, start = np.random.default_rng(0), TIMES[0]
    mains_times = start + pd.to_timedelta(6 * np.arange(600) + rng.uniform(0, 0.9, 600), "s")
    kettle_s = np.delete(3 + 6 * np.arange(600), slice(400, 500))
    kettle_w = 2000 * (abs(kettle_s - 690) < 90)
    meters = {
        "kettle": iter([make_frame({ACTIVE: kettle_w}, start + pd.to_timedelta(kettle_s, "s"))]),
        "mains": iter([make_frame({ACTIVE: 2500}, mains_times)]),
    }
    home = read(meters, step=60)
    assert home.import_kwh == pytest.approx(2.5, rel=0.02)
    assert home.grid.sum_kwh(home.appliances["kettle"]) == pytest.approx(0.1)
    assert np.isnan(home.appliances["kettle"][42:49]).all()


def test_index_without_a_zone_needs_tz():
    frame = make_frame({ACTIVE: WATTS}, TIMES.tz_localize(None))
    with pytest.raises(AmbiguousInputError, match="`tz`"):
        read(frame)
    np.testing.assert_array_equal(read(frame, tz="Europe/London").mains, WATTS)
    assert read(make_frame({ACTIVE: WATTS}, TIMES.tz_convert("UTC"))).zone is None


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (make_frame({REACTIVE: 5, ("voltage", ""): 240}), "no readings of active or apparent"),
        (make_frame({ACTIVE: 5}, np.arange(9)), "an index of times"),
        (make_frame({ACTIVE: 5}).astype(str), "numbers in its columns"),
        (pd.concat([make_frame({ACTIVE: 5})] * 2, axis=1), "several meters"),
        ({"fridge": make_frame({ACTIVE: 5})}, "no key 'mains'"),
        ({"mains": make_frame({ACTIVE: 5}), "time": make_frame({ACTIVE: 5})}, "cannot be called"),
        ({"mains": [1, 2]}, "not a pandas frame"),
        (iter([]), "call load"),
    ],
)
def test_unreadable_source_names_the_remedy(source, expected):
    with pytest.raises(InputError, match=expected):
        read(source)
