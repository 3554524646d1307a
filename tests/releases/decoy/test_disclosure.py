from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from loadveil.errors import InputError
from loadveil.grid import Grid
from loadveil.releases.decoy import Decoy
from loadveil.tariff import PRESETS, Band, Schedule
from loadveil.trace import Trace

SRP, FLAT = PRESETS["srp-2016"], PRESETS["flat"]


def make_constant_home(start, days, *gaps):
    """1 kW by the hour, but for the spans of days in ``gaps``."""
    watts = np.full(round(24 * days), 1000.0)
    for first, last in gaps:
        watts[round(24 * first) : round(24 * last)] = np.nan
    position = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo("Europe/London"))
    return Trace.of(watts, position, 3600)


def list_cells(trace, tariff=None, **settings):
    reported = Decoy(**settings).disclose(trace, tariff).summary()["cells"]
    return [(cell["dates"], cell["band"], cell["kwh"]) for cell in reported]


def test_bill_keeps_each_months_bands_through_clock_change():
    assert list_cells(make_constant_home("2025-02-01", 59 - 1 / 24), SRP) == [
        ("2025-02-01 to 2025-02-28", "at $0.0704", 28 * 17),
        ("2025-02-01 to 2025-02-28", "at $0.2109", 28 * 7),
        ("2025-03-01 to 2025-03-31", "at $0.0704", 31 * 17 - 1),
        ("2025-03-01 to 2025-03-31", "at $0.2109", 31 * 7),
    ]


def test_billing_day_past_months_end_falls_on_its_last_day():
    reported = list_cells(make_constant_home("2025-01-10", 70), FLAT, billing_day=31)
    assert [dates for dates, *_ in reported] == [
        "2025-01-10 to 2025-01-30",
        "2025-01-31 to 2025-02-27",
        "2025-02-28 to 2025-03-20",
    ]


def test_profile_keeps_each_kind_of_days_hours():
    reported = list_cells(make_constant_home("2025-06-01", 30), keep="profile")
    assert [kwh for *_, kwh in reported] == [21] * 24 + [9] * 24


def test_daily_keeps_each_day_and_leaves_unmeasured_band_out():
    assert list_cells(make_constant_home("2025-06-01", 2, (1.5, 2)), SRP, keep="daily") == [
        ("2025-06-01", "at $0.0704", 17),
        ("2025-06-01", "at $0.2109", 7),
        ("2025-06-02", "at $0.0704", 12),
    ]


@pytest.mark.parametrize("keep", ["bill", "profile"])
@pytest.mark.parametrize(
    ("trace", "dates"),
    [
        (
            make_constant_home("2025-05-31", 62),
            ["2025-05-31 to 2025-06-30", "2025-07-01 to 2025-07-31"],
        ),
        (
            make_constant_home("2025-05-01", 62),
            ["2025-05-01 to 2025-05-31", "2025-06-01 to 2025-07-01"],
        ),
        (
            make_constant_home("2025-05-01", 92, (32, 61)),
            ["2025-05-01 to 2025-06-30", "2025-07-01 to 2025-07-31"],
        ),
        (
            make_constant_home("2025-05-01", 62, (31, 61)),
            ["2025-05-01 to 2025-05-31 and 2025-07-01"],
        ),
    ],
)
def test_month_with_one_day_joins_its_neighbour(keep, trace, dates):
    assert sorted({cell[0] for cell in list_cells(trace, SRP, keep=keep)}) == dates


def test_month_with_one_weekend_day_joins_its_neighbour_whole():
    trace = make_constant_home("2025-06-01", 61)
    weekends = (trace.grid.weekday >= 5) & (np.arange(len(trace)) >= 24)
    june = trace.grid.month == trace.grid.month[0]
    trace = Trace(trace.grid, np.where(weekends & june, np.nan, trace.mains))
    assert {dates for dates, *_ in list_cells(trace, keep="profile")} == {
        "2025-06-01 to 2025-07-31"
    }


@pytest.mark.parametrize(("days", "count"), [(1 / 24, 1), (2, 1), (7, 24), (14, 48)])
def test_short_trace_does_not_give_its_readings_away_as_profile(days, count):
    assert len(list_cells(make_constant_home("2025-06-02", days), keep="profile")) == count


def test_one_day_at_new_seasons_prices_is_pooled_and_keeps_its_cost():
    summer = Schedule(0.1, (Band(0.2, 1020), Band(0.15, months=(7,)), Band(0.4, 1020, months=(7,))))
    trace = make_constant_home("2025-05-01", 62)
    *may, rest = Decoy().disclose(trace, summer).cells["mains"]
    assert [cell.cost for cell in may] == [None, None]
    assert (rest.kwh, rest.cost) == (31 * 24, pytest.approx(30 * 3.1 + 17 * 0.15 + 7 * 0.4))


def test_printed_disclosure_holds_every_total():
    trace = make_constant_home("2025-06-01", 30)
    trace = Trace(trace.grid, trace.mains * 0.123456789, trace.mains / 2)
    assert Decoy().disclose(trace, SRP).format_lines() == [
        "Time: 2025-06-01T00:00:00+01:00 to 2025-07-01T00:00:00+01:00, "
        "every 3600 s, in Europe/London",
        "Channels: import, export",
        "Prices: srp-2016",
        "2025-06-01 to 2025-06-30, import: 62.962962 kWh at $0.0704; 25.925926 kWh at $0.2109",
        "2025-06-01 to 2025-06-30, export: "
        "255 kWh at $0 (import 0.0704); 105 kWh at $0 (import 0.2109)",
        "Any other time has no readings, and is left empty.",
    ]


def test_profile_is_printed_by_kind_of_day():
    weekday, weekend = (
        Decoy(keep="profile").disclose(make_constant_home("2025-06-01", 30)).format_lines()[2:4]
    )
    assert weekday.startswith("2025-06-01 to 2025-06-30, import, weekday: 21 kWh 00h; 21 kWh 01h")
    assert weekend.endswith("9 kWh 22h; 9 kWh 23h")


def test_what_cannot_be_disclosed_is_rejected():
    with pytest.raises(InputError, match="`tariff`"):
        Decoy().disclose(make_constant_home("2025-06-01", 3))
    with pytest.raises(InputError, match="`tz`"):
        Decoy(keep="profile").disclose(Trace(Grid(0, 3600, 3), np.ones(3)))
    with pytest.raises(InputError, match="negative"):
        Decoy().disclose(Trace(Grid(0, 3600, 3), -np.ones(3)), FLAT)
