"""Every path to a bill gives the same, correct figure."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadveil import (
    Band,
    Battery,
    Grid,
    PriceSeries,
    Schedule,
    Trace,
    audit,
    hide,
    inspect,
    load_tariff,
    read,
    release,
    write,
)
from loadveil.battery.foresight import foresight
from loadveil.battery.methods import CONTROLLERS
from loadveil.billing import compare_bills
from loadveil.fleet.hiding import hide_fleet
from loadveil.live.persistence.ledger import Ledger
from loadveil.tariff import Tier

START_S = 1_706_486_400  # 29 January 2024, so that a few days span two months
SOLAR_TARIFF = "0.30,export=0.05"
SEEDS = st.integers(0, 2**32)


def make_home(seed, days=5):
    """Random half-hours with gaps. Most homes export, and some of those within importing hours."""
    rng = np.random.default_rng(seed)
    grid = Grid(START_S, 1800, 48 * days, "Europe/London")
    net_w = rng.lognormal(6, 1, grid.count) - rng.choice([0, 900, 2000]) * (abs(grid.hour - 12) < 4)
    net_w[rng.random(grid.count) < rng.choice([0, 0.2])] = np.nan
    both_w = rng.choice([0, 200]) * rng.random(grid.count)
    return Trace(grid, *(np.round(np.maximum(side * net_w, 0) + both_w, 1) for side in (1, -1)))


def make_tariff(seed, monthly_terms=True):
    rng = np.random.default_rng([seed, 1])
    price, terms = rng.uniform(0.1, 0.3), {"daily_charge": rng.choice([0, 0.6])}
    if monthly_terms and rng.random() < 0.6:
        terms |= {"tiers": (Tier(rng.uniform(2, 12), 0.2, daily=True),), "monthly_minimum": 20}
    if rng.random() < 0.3:
        buy = rng.uniform(0.1, 0.4, 24 * 40)
        return PriceSeries(START_S + 3600 * np.arange(len(buy) + 1), buy, buy / 4, **terms)
    band = Band(price * rng.uniform(1, 3), 60 * rng.integers(20), 60 * 22)
    return Schedule(price, (band,), rng.uniform(0, 0.05), **terms)


@pytest.mark.parametrize("method", ["veil", "best-effort", "nill", "cost-only"])
@given(SEEDS)
def test_battery_of_no_size_saves_nothing(method, seed):
    home, tariff = make_home(seed), make_tariff(seed)
    run = hide(home, Battery(capacity_kwh=1e-6), tariff, method=method, seed=1)
    assert run.bill_without == tariff.bill(home)
    assert run.saved == pytest.approx(0, abs=1e-3)


@given(SEEDS)
def test_idle_battery_leaves_both_registers_unchanged(seed):
    class Idle:
        def advance(self, state, chunk):
            return chunk.net_w

    run = hide(home := make_home(seed), tariff=make_tariff(seed), method=Idle())
    np.testing.assert_allclose([run.meter.mains, run.meter.export], [home.mains, home.export])
    assert run.cycles == 0


def test_buffered_counterflow_costs_losses_and_wear():
    class Constant:
        def advance(self, state, chunk):
            return np.full(len(chunk.net_w), 1000.0)

    home = Trace(Grid(START_S, 3600, 2, "UTC"), np.full(2, 500.0), np.full(2, 500.0))
    run = hide(home, Battery(efficiency=0.81), SOLAR_TARIFF, method=Constant())
    assert (run.meter.mains.tolist(), run.meter.export.tolist()) == ([1000, 1000], [0, 0])
    assert run.discharged_kwh == pytest.approx(2 * 0.5 * 0.81)
    assert run.stored_kwh[-1] == pytest.approx(2 * (1 - 0.5 * 0.19) * 0.9)


@given(SEEDS, st.sampled_from([600, 1800, 3600]))
def test_trace_compared_with_itself_saves_nothing(seed, step_s):
    home = make_home(seed)
    bills = compare_bills(home, home.resample(step_s), make_tariff(seed))
    assert bills.saved == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("method", CONTROLLERS)
@given(SEEDS)
def test_no_controller_beats_perfect_foresight(method, seed):
    home, tariff = make_home(seed), make_tariff(seed, monthly_terms=False)
    battery = Battery(capacity_kwh=6 + seed % 5, power_kw=1 + seed % 3)
    run = hide(home, battery, tariff, method=method, seed=seed)
    assert run.saved_after_wear <= foresight(home, battery, tariff).saved_after_wear + 1e-9


def replay_ledger(directory, run, restart_index=None):
    """Feed a run's two meters to the live ledger, and return its total saving."""
    grid, saving = run.home.grid, 0.0
    ledger = Ledger(directory, grid.zone, grid.step_s, (0, 0.0))
    for index, start_s in enumerate(grid.epoch_s.tolist()):
        ledger.advance_interval(start_s, run.tariff)
        if index == restart_index:
            ledger.flush()
            saving, ledger = ledger.saving, Ledger(directory, grid.zone, grid.step_s, ledger.today)
            ledger.advance_interval(start_s, run.tariff)
        if run.home.present[index]:
            half_s = grid.step_s // 2
            for sign, name in ((2, "mains"), (-2, "export")):
                flows_w = (getattr(trace, name).item(index) for trace in (run.home, run.meter))
                ledger.record_power(*(sign * watts for watts in flows_w), half_s)
    ledger.advance_interval(grid.end_s, run.tariff)
    return saving + ledger.saving


@pytest.mark.parametrize("seed", range(8))
def test_ledger_matches_bill_across_restart(tmp_path, seed):
    run = hide(make_home(seed), tariff=make_tariff(seed), method="cost-only")
    assert replay_ledger(tmp_path, run, 60 + 20 * seed) == pytest.approx(run.saved, abs=1e-3)


def test_ledger_prices_tiers(tmp_path):
    grid = Grid(START_S, 3600, 24, "UTC")
    home, meter = (Trace(grid, np.full(24, watts), np.zeros(24)) for watts in (1000.0, 500.0))
    tariff = Schedule(0.1, tiers=(Tier(5, 0.2, daily=True),))
    run = replace(hide(home, tariff=tariff, method="nill"), meter=meter)
    assert replay_ledger(tmp_path, run) == pytest.approx(3.60)


def test_command_line_api_and_fleet_give_one_bill(cli, tmp_path):
    (tariff := tmp_path / "tariff.toml").write_text(
        "price = 0.1\nexport_price = 0.04\ndaily_charge = 0.5\n"
        '[[band]]\nhours = "17-21"\nprice = 0.3\n[[tier]]\nabove_kwh_a_day = 4\nextra = 0.1'
    )
    for seed in range(4):
        write(make_home(seed), tmp_path / "homes" / f"{seed}.parquet")
    options = {"tariff": tariff, "method": "cost-only"}
    rows = hide_fleet(tmp_path / "homes", tmp_path / "fleet", workers=1, **options).rows
    for seed in range(4):
        source, output = tmp_path / "homes" / f"{seed}.parquet", tmp_path / "out.csv"
        shared = "--tariff", tariff, "--json"
        summaries = [
            rows[str(seed)],
            json.loads(cli("hide", source, "-o", output, "--method", "cost-only", *shared).out),
            json.loads(cli("audit", source, "--protected", output, *shared).out)["saving"],
        ]
        run = hide(make_home(seed), **options)
        for summary in summaries:
            assert summary["bill_without"] == pytest.approx(load_tariff(tariff).bill(run.home))
            assert summary["bill_with"] == pytest.approx(run.bill_with)


def test_one_watt_hour_saves_nothing_on_measured_solar_home(measured):
    home = read(measured / "exports/pge_csv/hourly_solar.csv", tz="America/Los_Angeles")
    assert abs(hide(home, Battery(capacity_kwh=0.001), SOLAR_TARIFF, seed=1).saving) < 0.001
    cells = release(home, tariff=SOLAR_TARIFF, seed=1).facts["disclosure"]["cells"]
    bands = {(cell["channel"], cell["band"]) for cell in cells}
    assert bands == {("mains", "at 0.3"), ("export", "at 0.05")}


@pytest.mark.parametrize(
    ("header", "export_kwh", "expected"),
    [
        ("Consumption (kWh),Solar (kWh)", "", 0.40),
        ("House load (kW),PV generation (kW)", "", 0.40),
        ("Consumption (kWh),Solar (kWh),Export (kWh)", ",2", 0.40),
        ("Grid import (kWh),Solar (kWh)", "", 1.20),
    ],
)
def test_consumption_beside_solar_is_gross(cli, tmp_path, header, export_kwh, expected):
    dark = export_kwh and ",0"
    rows = [f"1,0{dark}", f"1,3{export_kwh}", f"1,3{export_kwh}", f"1,0{dark}"]
    lines = [f"2025-06-01T{10 + hour}:00:00+02:00,{row}" for hour, row in enumerate(rows)]
    (path := tmp_path / "meter.csv").write_text("\n".join([f"Time,{header}", *lines]))
    assert load_tariff(SOLAR_TARIFF).bill(read(path)) == pytest.approx(expected)
    output = cli("audit", path, "--tariff", SOLAR_TARIFF).out
    assert ("consumption minus solar" in output) == (expected == 0.40)
    assert load_tariff(SOLAR_TARIFF).bill(read(path, column="2")) > 0.9


@pytest.fixture
def home_with_gap():
    mains_w = make_home(3, days=20).mains.copy()
    mains_w[300:500] = np.nan
    return Trace(Grid(START_S, 1800, len(mains_w), "Europe/London"), mains_w)


def test_decoy_that_fills_gaps_saves_nothing(home_with_gap):
    decoy = release(home_with_gap, tariff=0.25, seed=1)
    assert decoy.meter.present.sum() > home_with_gap.present.sum()
    for protected in (decoy, decoy.meter):
        assert audit(home_with_gap, protected, 0.25).defence.saving.share == pytest.approx(
            0, abs=1e-6
        )


def test_battery_is_compared_on_shared_intervals(home_with_gap):
    meter = Trace(home_with_gap.grid, 1.1 * np.nan_to_num(home_with_gap.mains, nan=500))
    assert compare_bills(home_with_gap, meter, Schedule(0.25)).share == pytest.approx(-0.1)


def test_release_reports_bill_error_that_recipient_computes(home_with_gap):
    tariff = load_tariff("0.25,daily=0.60")
    decoy = release(home_with_gap, tariff=tariff, seed=1)
    expected = tariff.bill(decoy.meter) / tariff.bill(home_with_gap) - 1
    assert decoy.fidelity.bill_error == pytest.approx(expected)
    assert expected > 0.02
    assert "days of gaps" in repr(decoy)


def test_measured_decoy_with_long_gap_saves_nothing(measured):
    path = measured / "homes/ukdale_house2.parquet"
    decoy = release(read(path, step=1800), tariff=0.25, seed=1).meter
    assert compare_bills(read(path), decoy, Schedule(0.25)).share == pytest.approx(0, abs=1e-6)


@pytest.fixture
def unread_counter():
    """28 days of 1 kWh an evening hour and 0.25 kWh otherwise, unread from day 5 to day 23."""
    hours = np.arange(28 * 24 + 1)
    counter_kwh = 1000 + np.append(0, np.cumsum(np.where(hours % 24 >= 18, 1, 0.25))[:-1])
    times = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=int(hour)) for hour in hours]
    frame = pl.DataFrame({"Time": times, "Meter reading (kWh)": counter_kwh})
    return inspect(frame.filter((hours <= 5 * 24) | (hours >= 23 * 24)), tz="UTC")


def test_unread_counter_keeps_its_energy_but_has_no_shape(unread_counter, tmp_path):
    home, time_of_use = unread_counter.trace, load_tariff("0.10,18-24=0.40")
    assert unread_counter.summary()["import_kwh"] == pytest.approx(28 * 10.5)
    assert "189.000 kWh" in unread_counter.assumptions[0]
    assert (home.measured_days, home.unresolved_kwh) == (10, pytest.approx(18 * 10.5))
    assert Schedule(0.2).bill(home) == pytest.approx(0.2 * 28 * 10.5)
    result = audit(home, tariff=time_of_use)
    assert (result.bill, result.unpriced_kwh) == pytest.approx((10 * 2.85, 18 * 10.5))
    assert result.timing.needs == "14 days of readings; there are 10"
    assert hide(home, tariff=time_of_use, method="cost-only").days == 10
    assert release(home, tariff=0.2, seed=1).meter.import_kwh == pytest.approx(28 * 10.5)
    write(home, tmp_path / "copy.csv")
    np.testing.assert_equal(read(tmp_path / "copy.csv").columns, home.columns)


@pytest.mark.parametrize(
    ("home", "tariff", "price", "expected_kwh"),
    [
        ("london/MAC000156", "0.28", 400, None),
        ("homes/ausgrid_customer12", "0.10,17-21=0.35,export=0.05", 700, 5),
    ],
)
def test_recommendation_on_measured_homes(cli, measured, home, tariff, price, expected_kwh):
    options = "--tariff", tariff, "--price-per-kwh", price, "--sizes", 5, 10, "--seed", 1, "--json"
    outcome = cli("compare", measured / f"{home}.parquet", "--methods", "veil", *options)
    summary = json.loads(outcome.out)
    assert (summary["recommendation"] or {}).get("capacity_kwh") == expected_kwh
    assert summary["more_privacy"] is None or summary["more_privacy"]["yearly_cost"] > 0
