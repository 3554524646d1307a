import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from loadveil import Battery, Grid, Trace
from loadveil.battery.foresight import foresight
from loadveil.tariff import PriceSeries


def solve_linear_programme(net_kw, buy, sell, battery):
    """The least bill plus wear, over hourly charge, discharge, import and export."""
    count, one_way = len(net_kw), battery.efficiency**0.5
    eye, summed = np.eye(count), np.tri(count)
    stored = np.hstack([summed * one_way, -summed / one_way, 0 * eye, 0 * eye])
    most_in = np.clip(battery.grid_limit_kw - net_kw, 0, battery.power_kw)
    most_out = np.clip(net_kw + battery.export_limit_kw, 0, battery.discharge_power_kw)
    return linprog(
        np.concatenate([np.zeros(count), np.full(count, battery.wear_per_kwh), buy, -sell]),
        A_ub=np.vstack([stored, -stored]),
        b_ub=np.repeat([battery.capacity_kwh, 0], count),
        A_eq=np.hstack([-eye, eye, eye, -eye]),
        b_eq=net_kw,
        bounds=[(0, maximum) for maximum in [*most_in, *most_out, *[None] * (2 * count)]],
    ).fun


@given(
    st.integers(0, 10_000),
    st.sampled_from([1, 0.9, 0.7]),
    st.sampled_from([1, 2, 6]),
    st.sampled_from([0.0, 1.0]),
)
def test_foresight_solves_linear_programme(seed, efficiency, digits, export_limit_kw):
    rng = np.random.default_rng(seed)
    net_kw = rng.normal(0.8, 1.5, 60)
    buy = rng.uniform(-0.02, 0.4, 60).round(digits)  # few digits give many ties
    sell = np.minimum(buy, rng.uniform(0, 0.3, 60))
    battery = Battery(capacity=4, power=2, efficiency=efficiency, wear=0.02, grid_limit=3)
    battery = battery.model_copy(
        update={"export_limit_kw": export_limit_kw, "discharge_power_kw": 1.5}
    )
    grid = Grid(0, 3600, 60)
    home = Trace(grid, 1000 * np.maximum(net_kw, 0), 1000 * np.maximum(-net_kw, 0))
    run = foresight(home, battery, PriceSeries(np.arange(61) * 3600, buy, sell))
    minimum = solve_linear_programme(net_kw, buy, sell, battery)
    assert run.bill_with + run.wear_cost == pytest.approx(minimum, abs=1e-6)


def test_rl_blh_papers_limit_is_seventy_cents_day():
    home = Trace(Grid(0, 900, 960, "UTC"), np.full(960, 1000.0))
    run = foresight(home, Battery(capacity=5, power=20, efficiency=1, wear=0), "srp-2016")
    assert run.saved == pytest.approx(10 * 5 * (0.2109 - 0.0704))
    assert run.cycles == pytest.approx(10)
