import json
from dataclasses import replace

import numpy as np
import pytest

from loadveil import InputError, audit, simulate_home
from loadveil.report.auditing.page import build_audit_page
from loadveil.report.page import render_page
from loadveil.trace import Trace


@pytest.fixture(scope="module")
def home():
    complete = simulate_home(10, 300, seed=1)
    return Trace(complete.grid, complete.mains)


def test_ten_days_show_routine_and_say_what_leaks_need(home):
    summary = audit(home).summary()
    weekdays = summary["observation"]["routine"]["weekdays"]
    assert (weekdays["waking_hour"], weekdays["bed_hour"]) == pytest.approx((6.6, 23), abs=0.6)
    assert summary["timing_leak"]["needs"] == "14 days of readings; there are 10"
    assert summary["appliances"] == summary["occupancy"] == []
    json.dumps(summary)


def test_local_times_are_not_guessed_without_zone(home):
    seen = audit(replace(home, grid=replace(home.grid, zone=None))).observation
    assert "`tz`" in seen.needs
    assert not seen.routines


def test_saving_is_claimed_only_with_tariff(home):
    halved = home.metered(home.mains / 2)
    assert audit(home, halved).defence.saving is None
    assert audit(home, halved, "srp-2016").defence.saving.share == pytest.approx(0.5)


def test_protected_trace_of_another_time_is_rejected(home):
    with pytest.raises(InputError, match=r"\(2025-04-08 00:00 to 2025-04-17 00:00\) share no time"):
        audit(home[:288], home[288:])


def test_one_reading_is_rejected(home):
    with pytest.raises(InputError, match="fewer than two"):
        audit(home[:1])


def drop_alternate_readings(values):
    return np.where(np.arange(len(values)) % 2, values, np.nan)


AWKWARD = {
    "an hour": lambda home: home[:12],
    "two readings": lambda home: home[:2],
    "all zero": lambda home: home.metered(0 * home.mains),
    "only export": lambda home: Trace(home.grid, 0 * home.mains, home.mains),
    "half gaps": lambda home: home.map_columns(home.grid, drop_alternate_readings),
    "no nights": lambda home: home.metered(np.where(home.grid.hour < 4, np.nan, home.mains)),
    "daily": lambda home: home.resample(86400),
    "an odd step": lambda home: home.resample(2700),
    "a half-hour zone": lambda home: replace(home, grid=replace(home.grid, zone="Asia/Kolkata")),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_edge_case_readings_still_give_whole_page(name, home):
    trace = AWKWARD[name](home)
    for protected in (None, trace.metered(0 * trace.mains)):
        page = build_audit_page(audit(trace, protected, "flat"))
        assert "nan" not in " ".join(page.answer)
        assert ">nan" not in render_page(page).partition("<script>")[0]
