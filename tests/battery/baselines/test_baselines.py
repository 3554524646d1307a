"""Known answers for the classic controllers, on hourly steps where a kW is a kWh."""

import numpy as np
import pytest

from loadveil import Battery, Grid, InputError, Trace, hide, simulate_home
from loadveil.battery.baselines.stepping import Stepping
from loadveil.battery.foresight import foresight


def simulate_meter_kw(method, loads_kw, capacity, power=2):
    home = Trace(Grid(0, 3600, len(loads_kw)), 1000 * np.array(loads_kw, dtype=float))
    battery = Battery(capacity=capacity, power=power, efficiency=1)
    return pytest.approx(hide(home, battery, method=method, seed=0).meter.mains / 1000)


def test_best_effort_moves_only_when_battery_is_empty_or_full():
    assert simulate_meter_kw("best-effort", [1, 0, 0, 0, 1, 2], capacity=2) == [1, 1, 1, 0, 0, 1]


def test_nill_recovers_from_empty_and_from_full():
    # Empty: charge at 2 kW to 80%, and move the target from 0 half way to the mean load of 1.
    # Full: undercut the load by 115 W. A surge ends that, with the target at (0.5 + 0.2) / 2.
    loads_kw = [1, 1, 1, 1, 1, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 1.5]
    expected = [2, 2, 2, 2, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.085, 0.35]
    assert simulate_meter_kw("nill", loads_kw, capacity=5) == expected


def test_stepping_keeps_to_multiples_and_turns_at_batterys_ends():
    rule = Stepping(step_kw=2, rule="ls1")
    assert simulate_meter_kw(rule, [1, 1, 1, 1, 1, 3, 3], capacity=4) == [2, 2, 2, 2, 0, 2, 2]


def test_step_that_battery_cannot_make_names_one_that_it_can():
    with pytest.raises(InputError, match="step_kw=2` or less"):
        simulate_meter_kw(Stepping(step_kw=3), [1, 1], capacity=8)


def test_cost_only_comes_close_to_foresight():
    home = simulate_home(40, 900, seed=0)
    limit = foresight(home, Battery(), "srp-2016").saved_after_wear
    assert hide(home, tariff="srp-2016", method="cost-only").saved_after_wear > 0.93 * limit
