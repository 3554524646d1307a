from dataclasses import replace

import pytest

from loadveil import Battery, hide, load_tariff, simulate_home
from loadveil.battery.foresight import foresight
from loadveil.tariff.demand import DemandCharge

PLANNERS = ["veil", "cost-only", "scheduled-charge", "daily-constant"]
ENERGY = load_tariff("0.25,1-5=0.15")


@pytest.fixture(scope="module")
def home():
    return simulate_home(92, 900, seed=4)


def add_demand_charge(price_per_kw):
    return replace(ENERGY, demand_charges=(DemandCharge(price_per_kw),))


@pytest.mark.parametrize("method", PLANNERS)
def test_planner_does_not_raise_peak_for_less_than_it_earns(home, method):
    tariff = add_demand_charge(15.0)
    aware, unaware = (hide(home, tariff=item, method=method, seed=0) for item in (tariff, ENERGY))
    assert aware.meter.mains.max() <= home.mains.max() + 1e-6
    assert aware.saved_after_wear > 0
    assert aware.saved_after_wear >= 0.95 * replace(unaware, tariff=tariff).saved_after_wear


def test_peak_rises_where_that_earns_more_than_it_costs(home):
    tariff = replace(load_tariff("0.50,2-3=0.05"), demand_charges=(DemandCharge(0.5),))
    run = hide(home, Battery(power=8), tariff, method="cost-only")
    assert run.meter.mains.max() > 7000 > home.mains.max()


def test_foresight_weighs_demand_charge(home):
    tariff = add_demand_charge(15.0)
    unaware = replace(foresight(home, Battery(), ENERGY), tariff=tariff)
    assert foresight(home, Battery(), tariff).saved_after_wear > max(unaware.saved_after_wear, 0)
