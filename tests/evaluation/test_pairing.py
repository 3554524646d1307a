import numpy as np
import pytest

from loadveil import hide, release, simulate_home
from loadveil.evaluation.pairing import find_mismatch

NO_COLUMNS = None, None


@pytest.fixture(scope="module")
def run():
    return hide(simulate_home(365, 3600, seed=1), tariff="srp-2016", method="cost-only")


def test_battery_losses_show_which_file_is_which(run):
    assert find_mismatch(run.home, run.meter, NO_COLUMNS) is None
    assert find_mismatch(run.meter, run.home, NO_COLUMNS) == "energy missing"


def test_larger_home_adds_too_much_energy(run):
    assert (
        find_mismatch(run.home, run.home.metered(2 * run.home.mains), NO_COLUMNS) == "energy added"
    )


def test_battery_column_settles_short_traces(run):
    home, meter, battery_w = run.home[:72], run.meter[:72], run.battery_w[:72]
    assert find_mismatch(home, meter, (None, battery_w)) is None
    assert find_mismatch(meter, home, (battery_w, None)) == "swapped"
    other = home.metered(np.roll(home.mains, 5))
    assert find_mismatch(other, meter, (None, battery_w)) == "battery column"


@pytest.mark.parametrize("method", ["decoy", "noise"])
def test_release_of_home_with_gaps_is_accepted(run, method):
    home = run.home.metered(np.where(np.arange(len(run.home)) % 700 < 90, np.nan, run.home.mains))
    assert (
        find_mismatch(home, release(home, method=method, tariff="flat", seed=0).meter, NO_COLUMNS)
        is None
    )
