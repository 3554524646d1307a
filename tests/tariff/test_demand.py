from collections import defaultdict
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadveil.grid import Grid
from loadveil.tariff import CapacityStep, DemandCharge, Schedule, TariffCalendar, TariffPeriod
from loadveil.trace import Trace

ZONE = "Europe/Oslo"
STEPS = tuple(map(CapacityStep._make, [(0, 125), (2, 200), (5, 325), (10, 450), (100, 5000)]))
WEEKDAY_EVENINGS = TariffPeriod(16 * 60, 20 * 60, (0, 1, 2, 3, 4))


def make_grid(start, days, step_s=900):
    start_s = int(datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(ZONE)).timestamp())
    return Grid(start_s, step_s, days * 86400 // step_s, ZONE)


def bill_demand(charge, grid, import_w):
    return Schedule(0.0, demand_charges=(charge,)).bill(Trace(grid, import_w))


def test_peak_is_averaged_over_window_and_billed_by_month():
    grid = make_grid("2025-04-01", 61, 300)
    import_w = np.full(grid.count, 1000.0)
    import_w[12] = 10_000
    assert bill_demand(DemandCharge(4.0), grid, import_w) == pytest.approx(4 * (4 + 1))
    assert bill_demand(DemandCharge(4.0, 15, 2.5), grid, import_w) == pytest.approx(4 * (4 + 2.5))
    assert bill_demand(DemandCharge(4.0, above_kw=3), grid, import_w) == pytest.approx(4)


def test_partial_month_is_prorated_and_unmeasured_month_is_free():
    grid = make_grid("2025-04-01", 61)
    import_w = np.where(np.arange(grid.count) < 10 * 96, 3000.0, np.nan)
    assert bill_demand(DemandCharge(4.0, minimum_kw=2.5), grid, import_w) == pytest.approx(4)


def test_stepped_charge_uses_peaks_of_three_different_days():
    charge = DemandCharge.from_steps(STEPS)
    assert charge.price_per_kw == pytest.approx((450 - 125) / 10)
    grid = make_grid("2025-04-01", 30, 3600)
    import_w = np.full(grid.count, 1000.0)
    import_w[:3] = 12_000
    assert bill_demand(charge, grid, import_w) == 200
    import_w[30] = 2000
    assert bill_demand(charge, grid, import_w) == 325


def test_mask_follows_periods_and_holidays():
    calendar = TariffCalendar(holidays=(date(2025, 5, 1),))
    grid = make_grid("2025-04-30", 5, 3600)
    mask = DemandCharge(9.0, periods=(WEEKDAY_EVENINGS,), calendar=calendar).get_mask(grid)
    assert np.flatnonzero(mask).tolist() == [16, 17, 18, 19, 64, 65, 66, 67]
    assert DemandCharge(9.0).get_mask(Grid(0, 60, 5)).all()


@given(st.integers(0, 99), st.sampled_from([15, 30, 60]), st.integers(1, 4))
def test_demand_matches_naive_reference(seed, window_minutes, peak_count):
    grid = make_grid("2025-10-22", 8)
    import_w = np.random.default_rng(seed).exponential(1000, grid.count)
    windows, peaks_w = defaultdict(list), defaultdict(float)
    for time_s, watts in zip(grid.epoch_s.tolist(), import_w, strict=True):
        windows[time_s - time_s % (60 * window_minutes)].append(watts)
    for time_s, readings_w in windows.items():
        start = grid.to_datetime(time_s)
        if 16 <= start.hour < 20 and start.weekday() < 5:
            peaks_w[start.date()] = max(peaks_w[start.date()], np.mean(readings_w))
    charge = DemandCharge(1.0, window_minutes, periods=(WEEKDAY_EVENINGS,), peak_count=peak_count)
    expected_kw = np.mean(sorted(peaks_w.values())[-peak_count:]) / 1000
    assert charge.compute_demand_kw(grid, import_w) == pytest.approx(expected_kw)
