from datetime import date

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from loadveil.errors import InputError
from loadveil.formats.reading import read
from loadveil.grid import Grid
from loadveil.household import simulate_home
from loadveil.releases.decoy import Decoy, generate
from loadveil.releases.decoy.packing import CycleEnergy
from loadveil.releases.methods import release
from loadveil.tariff import PRESETS, Band, DemandCharge, PriceSeries, Schedule, Tier
from loadveil.trace import Trace

KEEPS = ["bill", "profile", "daily"]
SRP = PRESETS["srp-2016"]
AWKWARD = Schedule(
    0.1,
    (Band(0.3, 990, 1275, (0, 1, 2, 3, 4), (4, 5)), Band(-0.02, 60, 200, export_price=0.1)),
    0.04,
)


def make_dynamic_tariff(grid, rng):
    edges_s = np.arange(grid.start_s // 1800 * 1800, grid.end_s + 3600, 1800)
    return PriceSeries(edges_s, *rng.normal([[0.15], [0.05]], 0.1, (2, len(edges_s) - 1)))


def compute_totals(trace, *keys):
    """Each channel's energy by the given keys, worked out without the decoy's own cells."""
    _, cell = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
    flows = [trace.mains] if trace.export is None else [trace.mains, trace.export]
    return np.array([np.bincount(cell, np.nan_to_num(watts)) for watts in flows])


def list_kept_keys(grid, keep):
    return {
        "bill": (grid.month, grid.hour >= 17),
        "profile": (grid.month, grid.weekday >= 5, grid.hour),
        "daily": (grid.day, grid.hour >= 17),
    }[keep]


@pytest.fixture(scope="module")
def home():
    return simulate_home(61, 300, seed=1, start=date(2025, 3, 1))[:-12]


@pytest.fixture(scope="module")
def solar():
    return simulate_home(61, 300, seed=2, start=date(2025, 9, 1), solar_kw=4)


@st.composite
def generate_edge_cases(draw):
    """A trace unlike any home's, with a tariff and settings."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    step_s, count = rng.choice([7, 300, 1800, 3600, 86400]), rng.choice([1, 24, 700, 1500])
    count = min(count, 70 * 86400 // step_s)
    zone = rng.choice(["Europe/London", "Australia/Lord_Howe", "Arctic/Longyearbyen"])
    grid = Grid(
        int(rng.integers(1.6e9, 1.7e9) // step_s * step_s), int(step_s), int(count), str(zone)
    )

    def channel():
        watts = rng.lognormal(rng.choice([-5, 5, 12]), rng.choice([0.1, 3]), count)
        watts *= rng.random(count) < rng.choice([0, 0.02, 1, 1])
        watts[slice(*sorted(rng.integers(count, size=2)))] = np.nan
        return watts

    trace = Trace(grid, channel(), channel() if rng.random() < 0.5 else None)
    assume(trace.present.any())
    tariff = [PRESETS["flat"], SRP, AWKWARD, make_dynamic_tariff(grid, rng)][rng.integers(4)]
    return (
        trace,
        tariff,
        Decoy(keep=rng.choice(KEEPS).item(), billing_day=rng.choice([1, 31]).item()),
    )


@given(generate_edge_cases(), st.integers(0, 2**32))
def test_traces_with_same_disclosure_give_same_decoy(case, seed):
    trace, tariff, decoy = case
    first = release(trace, decoy, tariff=tariff, seed=seed)
    layout, rng = first.model.layout, np.random.default_rng(seed)

    def redealt(channel, watts):
        """Other readings, with the same sum wherever the cell and the price are the same."""
        price = layout.get_price(channel)
        keys = first.model.locate_intervals(channel), 0 * layout.day if price is None else price
        _, group = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
        share = np.where(np.isnan(watts), np.nan, rng.lognormal(0, 2, len(watts)))
        had, has = (np.bincount(group, np.nan_to_num(item))[group] for item in (watts, share))
        return share * had / np.where(has > 0, has, 1)

    other = Trace(trace.grid, **{name: redealt(name, w) for name, w in trace.columns.items()})
    second = release(other, decoy, tariff=tariff, seed=seed)
    assert second.notes == first.notes
    for channel, watts in first.meter.columns.items():
        np.testing.assert_array_equal(second.meter.columns[channel], watts)


@given(generate_edge_cases())
@pytest.mark.filterwarnings("error")
def test_any_trace_gets_its_totals_and_costs(case):
    trace, tariff, decoy = case
    disclosure = decoy.disclose(trace, tariff)
    meter = generate(disclosure, np.random.default_rng(1))
    for channel, watts in meter.columns.items():
        cell, true_w = disclosure.locate_intervals(channel), trace.columns[channel]
        assert np.array_equal(watts >= 0, cell < len(disclosure.cells[channel]))
        displayed, true = (np.bincount(cell, np.nan_to_num(item)) for item in (watts, true_w))
        np.testing.assert_allclose(displayed, true, rtol=1e-7)
        if (price := disclosure.layout.get_price(channel)) is not None:
            assert abs(np.nansum(watts * price) - np.nansum(true_w * price)) <= 1e-7 * true.sum()


@pytest.mark.parametrize("keep", KEEPS)
def test_gaps_labels_and_order_of_readings_do_not_show(home, keep):
    # Within one hour: the readings are reversed, and one is lost to its neighbour.
    watts = home.mains.reshape(-1, 12)[:, ::-1].copy()
    watts[::3, 0] += watts[::3, 1]
    watts[::3, 1] = np.nan
    first, second = (
        release(trace, keep=keep, tariff=SRP, seed=4).meter
        for trace in (home, Trace(home.grid, watts.ravel()))
    )
    assert second.present.all()
    np.testing.assert_array_equal(first.mains, second.mains)


@pytest.mark.parametrize("keep", KEEPS)
def test_kept_totals_are_right_through_both_clock_changes(home, solar, keep):
    for trace in (home, solar):
        meter, keys = (
            release(trace, keep=keep, tariff=SRP, seed=1).meter,
            list_kept_keys(trace.grid, keep),
        )
        np.testing.assert_allclose(
            compute_totals(meter, *keys), compute_totals(trace, *keys), rtol=1e-7
        )


@pytest.mark.parametrize("keep", KEEPS)
def test_measured_solar_homes_totals_are_right(measured, keep):
    trace = read(measured / "homes" / "ausgrid_customer12.parquet")
    meter, keys = (
        release(trace, keep=keep, tariff=SRP, seed=1).meter,
        list_kept_keys(trace.grid, keep),
    )
    np.testing.assert_allclose(
        compute_totals(meter, *keys), compute_totals(trace, *keys), rtol=1e-6
    )


def test_dynamic_prices_keep_each_months_energy_and_cost(solar):
    prices = make_dynamic_tariff(solar.grid, np.random.default_rng(0))
    result = release(solar, tariff=prices, seed=1)
    assert len(result.facts["disclosure"]["cells"]) == 4
    for month in (slice(30 * 288), slice(30 * 288, None)):
        assert prices.bill(result.meter[month]) == pytest.approx(prices.bill(solar[month]), 1e-6)


def test_tiered_bill_is_right(solar):
    tiered = Schedule(0.1, SRP.bands, 0.03, tiers=(Tier(100, 0.2),), monthly_charge=8)
    meter = release(solar, tariff=tiered, seed=1).meter
    assert tiered.bill(meter) == pytest.approx(tiered.bill(solar), 1e-7)


def test_times_without_price_stay_empty(home):
    prices = make_dynamic_tariff(home.grid, np.random.default_rng(0))
    prices.buy[100:104] = np.nan
    watts = home.mains.copy()
    watts[500:700] = np.nan
    trace = Trace(home.grid, watts)
    meter = release(trace, tariff=prices, seed=1).meter
    assert np.flatnonzero(~meter.present).tolist() == list(range(600, 624))
    assert prices.bill(meter) == pytest.approx(prices.bill(trace), 1e-6)
    assert abs(release(trace, keep="profile", tariff=prices, seed=1).fidelity.bill_error) < 0.1


@pytest.mark.parametrize("keep", KEEPS)
def test_month_with_no_data_stays_empty(keep):
    trace = simulate_home(92, 3600, seed=1, start=date(2025, 5, 1))
    june = trace.grid.month % 12 == 5
    trace = Trace(trace.grid, np.where(june, np.nan, trace.mains))
    assert np.array_equal(release(trace, keep=keep, tariff=SRP).meter.present, ~june)


@pytest.mark.parametrize("scale", [0.4, 1, 3])
def test_appliances_keep_their_size_and_their_hours(home, scale):
    meter = release(Trace(home.grid, scale * home.mains), tariff="flat", seed=2).meter
    hour = meter.grid.hour
    assert meter.mains.min() > 10
    assert 1500 < meter.mains.max() < 14000
    assert meter.mains[(hour >= 18) & (hour < 21)].mean() > 2 * meter.mains[hour == 3].mean()


@pytest.mark.parametrize("donors", [(), (simulate_home(20, 300, seed=9, variant=3),)])
def test_there_is_no_jump_at_bands_edge_or_months(home, donors):
    grid = home.grid
    peak, april = grid.hour >= 17, grid.month % 12 == 3
    trace = Trace(grid, np.where(peak, 2000.0, 400.0) * np.where(april, 3, 1))
    watts = release(trace, tariff=SRP, seed=3, donors=donors).meter.mains
    usual_w = np.bincount(grid.second_of_day // 300, watts) / 61
    true_jump_w = 1600 * 2
    assert abs(usual_w[204] - usual_w[203]) < 0.2 * true_jump_w
    assert abs(usual_w[0] - usual_w[-1]) < 0.2 * true_jump_w
    midnight = april.argmax()
    assert watts[midnight : midnight + 3].mean() < 2.5 * watts[midnight - 3 : midnight].mean()


@pytest.mark.parametrize("keep", KEEPS)
def test_export_follows_sun_and_displaces_import(solar, keep):
    meter = release(solar, keep=keep, tariff=SRP, seed=1).meter
    by_hour = np.bincount(meter.grid.hour, meter.export)
    assert 11 <= by_hour.argmax() <= 14
    assert by_hour[:5].sum() + by_hour[21:].sum() < 1e-3 * by_hour.sum()
    assert np.mean((meter.mains > 5) & (meter.export > 5)) < 0.01


@pytest.mark.parametrize("keep", KEEPS)
def test_measured_homes_peak_export_is_plausible(measured, keep):
    home = read(measured / "solar" / "fontana_01.parquet")
    export_w = release(home, keep=keep, tariff="flat", seed=1).meter.export
    assert 0.75 < np.nanmax(export_w) / np.nanmax(home.export) < 1.25
    assert np.nanmax(export_w[home.grid.hour < 3]) == 0


def test_profile_prices_charger_that_starts_on_half_hour(home):
    base = home.resample(1800)
    is_charging = (base.grid.second_of_day + 1800) % 86400 < 3 * 3600
    car = Trace(base.grid, base.mains + 3000 * is_charging)
    tariff = Schedule(0.27, (Band(0.07, 1410, 330),))
    assert abs(release(car, keep="profile", tariff=tariff, seed=1).fidelity.bill_error) < 0.03


def test_output_says_what_decoy_is_right_for(home):
    tariff = Schedule(0.2, demand_charges=(DemandCharge(4.0),))
    text = repr(release(home[:600], tariff=tariff, seed=1))
    assert "the energy charges on this tariff" in text
    assert "an installer, use `keep=profile`" in text


def test_donors_days_take_simulated_homes_place(home):
    grid = simulate_home(15, 60, zone="Asia/Tokyo").grid
    donor = Trace(grid, np.where(grid.hour == np.where(grid.weekday >= 5, 14, 9), 3000.0, 100.0))
    result = release(home, tariff="flat", donors=[donor], seed=1)
    meter, weekend = result.meter, home.grid.weekday >= 5
    assert np.array_equal(meter.mains > 1000, home.grid.hour == np.where(weekend, 14, 9))
    assert abs(result.fidelity.bill_error) < 1e-7


def test_too_many_readings_are_rejected(home, monkeypatch):
    monkeypatch.setattr("loadveil.releases.decoy.method.MAX_READINGS", len(home) - 1)
    with pytest.raises(InputError, match="`step`"):
        release(home, tariff="flat")


def test_unfit_donors_are_rejected(home, solar):
    other = simulate_home(5, 300, seed=8)
    for donor, fault in [
        (home[1000:], "own readings"),
        (other.resample(3600), "finer"),
        (other[:200], "no whole day"),
        (Trace(solar.grid, solar.mains, solar.export), "exports"),
    ]:
        with pytest.raises(InputError, match=fault):
            release(home, tariff="flat", donors=[other, donor])


@given(st.lists(st.integers(1, 50), min_size=1, max_size=10), st.integers(0, 200))
def test_packing_one_cell_takes_each_cycle_that_fits_in_turn(sizes, room):
    expected, left = [], room
    for size in sizes:
        expected.append(size <= left)
        left -= size * expected[-1]
    cycles = np.arange(len(sizes))
    claims = CycleEnergy(cycles, 0 * cycles, np.array(sizes, dtype=float))
    assert claims.pack(cycles * 1.0, np.array([room * 1.0])).tolist() == expected


def test_cycle_across_two_cells_must_fit_in_both():
    claims = CycleEnergy(np.array([0, 0, 1]), np.array([0, 1, 0]), np.array([5.0, 5.0, 5.0]))
    assert claims.pack(np.arange(2.0), np.array([6.0, 4.0])).tolist() == [False, True]
