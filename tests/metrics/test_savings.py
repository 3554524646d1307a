import numpy as np
import pytest

from loadveil.billing import compare_bills
from loadveil.grid import Grid
from loadveil.metrics.savings import saving_ratio
from loadveil.tariff import Schedule
from loadveil.trace import Trace

GRID, TARIFF = Grid(0, 3600, 48, "UTC"), Schedule(0.5, export_price=0.1)
LOAD = Trace(GRID, np.repeat([1000.0, 3000.0], 24))


def test_bill_weighs_expensive_days_more_and_papers_ratio_does_not():
    meter = Trace(GRID, np.repeat([500.0, 3000.0], 24))
    assert compare_bills(LOAD, meter, TARIFF).share == pytest.approx(0.125)
    assert saving_ratio(LOAD, meter, TARIFF).value == pytest.approx(0.25)


def test_missing_readings_are_no_saving():
    found = compare_bills(LOAD, LOAD[:24].resample(900), TARIFF)
    assert (found.bill_without, found.share, found.days) == pytest.approx((12, 0, 1))


def test_no_share_is_claimed_of_bill_that_is_credit():
    exporting = Trace(GRID, np.zeros(48), np.full(48, 1000.0))
    found = compare_bills(exporting, exporting, TARIFF)
    assert found.bill_without == pytest.approx(-4.8)
    assert found.share is None
