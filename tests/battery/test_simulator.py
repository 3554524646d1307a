import numpy as np
import pytest

from loadveil import Battery, Grid, InputError, Trace, hide
from loadveil.tariff import PriceSeries, Schedule

HOME = Trace(Grid(0, 3600, 4, "UTC"), np.array([0, np.nan, 1000, 4000]))


class Constant:
    def __init__(self, targets_w):
        self.wishes_w = targets_w

    def advance(self, state, chunk):
        return self.wishes_w


def test_users_controller_runs_and_its_failures_count_as_exposed():
    battery = Battery(efficiency=1, wear=0.5)
    run = hide(HOME, battery, Schedule(0.1), method=Constant([1000] * 4))
    np.testing.assert_array_equal(run.meter.mains, [1000, np.nan, 1000, 3000])
    np.testing.assert_array_equal(run.get_detail_columns()["battery"], [-1000, np.nan, 0, 1000])
    assert (run.method, run.exposed_minutes, run.days) == ("Constant", 60, 3 / 24)
    assert (run.saving, run.wear_cost, run.cycles) == pytest.approx((0, 0.5, 0.1))
    assert run.saving_after_wear == pytest.approx(-1)


@pytest.mark.parametrize("wishes_w", [[0, 0], [0, 0, np.nan, 0]])
def test_controller_must_answer_every_reading(wishes_w):
    with pytest.raises(InputError, match="one meter level for each reading"):
        hide(HOME, method=Constant(wishes_w))


def test_no_share_is_claimed_of_bill_that_is_credit():
    home = Trace(HOME.grid, np.zeros(4), np.full(4, 500.0))
    run = hide(home, tariff=Schedule(0.1, export_price=0.05), method="cost-only")
    assert run.bill_without == pytest.approx(-0.1)
    assert run.saving is None


@pytest.mark.parametrize(
    ("home", "tariff", "message"),
    [
        (HOME[:2], None, "fewer than two readings"),
        (Trace(Grid(0, 86400, 4), np.ones(4)), None, "24 hours apart"),
        (Trace(HOME.grid, -np.ones(4)), None, "cannot be negative"),
        (HOME, PriceSeries(np.array([0, 7200]), np.ones(1), np.ones(1)), "1970-01-01 02:00"),
    ],
)
def test_what_cannot_be_simulated_is_rejected(home, tariff, message):
    with pytest.raises(InputError, match=message):
        hide(home, tariff=tariff)


def test_without_seed_no_two_runs_agree():
    home = Trace(Grid(0, 1800, 96), np.full(96, 400.0))
    assert not np.array_equal(hide(home).meter.mains, hide(home).meter.mains)
    np.testing.assert_array_equal(hide(home, seed=1).meter.mains, hide(home, seed=1).meter.mains)
