from dataclasses import replace

import numpy as np
import pytest
from numba import njit
from threadpoolctl import threadpool_limits

from loadveil import Battery, Grid, Trace, hide, read, simulate_home
from loadveil.battery.controller import Chunk
from loadveil.battery.foresight import foresight
from loadveil.battery.load_history import PEAK, SECONDS, SUM
from loadveil.battery.veil import Veil, actions, belief, blahut_arimoto, load_model
from loadveil.battery.veil.rows import CELLS
from loadveil.evaluation.leaks import Leaks
from loadveil.tariff import PRESETS, Band, PriceSeries, Schedule


@pytest.fixture(scope="module")
def home():
    return simulate_home(70, 300, seed=3)


@pytest.fixture(scope="module")
def leaks(home):
    return Leaks(home)


def compute_share_of_limit(home, tariff, battery=Battery(), method="veil", since=0):
    runs = hide(home, battery, tariff, method=method, seed=0), foresight(home, battery, tariff)
    veil, limit = (replace(run, home=home[since:], meter=run.meter[since:]) for run in runs)
    return veil.saved_after_wear / limit.saved_after_wear


def call_compiled(subroutine, *arguments):
    """Rows exist only in compiled code."""
    return njit(lambda arguments: subroutine(*arguments))(arguments)


def make_slot_actions(solar_w=0.0):
    """An hour with a load of exactly 1 kW, on a lossless battery with 0.1 kWh cells."""
    plant = Battery(capacity=0.1 * (CELLS - 1), power=3, efficiency=1, export_limit=2).build_plant(
        3600
    )
    bins = np.tile([1000.0, 0, 0, 1000], (len(load_model.BIN_WEIGHTS), 1))
    slot = actions.Slot(0.3, 0.1, 0.02, solar_w, 0.0, 0.0, 500.0, 5.0, 7.0, 0.0)
    work = actions.allocate_actions()
    return work, actions.describe_actions(work, plant, slot, bins), plant, slot


@pytest.mark.parametrize("solar_w", [0.0, 2500.0])
def test_action_costs_match_their_naive_reference(solar_w):
    work, count, plant, slot = make_slot_actions(solar_w)
    values = np.random.default_rng(0).normal(0, 1, CELLS).astype(np.float32)
    call_compiled(actions.evaluate_actions, work, count, plant, slot, values)

    def compute_bill(meter_kwh):
        return meter_kwh * (slot.buy if meter_kwh > 0 else slot.sell)

    for action, cell in np.ndindex(count, CELLS):
        meter_kwh, expected = work.levels_w[action] / 1000, work.slot_costs[action]
        lower, upper_weight = divmod(cell + work.shifts[0, action], 1)
        for end, weight in (int(lower), 1 - upper_weight), (int(lower) + 1, upper_weight):
            missing_kwh, excess_kwh = 0.1 * max(-end, 0), 0.1 * max(end - CELLS + 1, 0)
            cost = compute_bill(meter_kwh + missing_kwh - excess_kwh) - compute_bill(meter_kwh)
            cost += (slot.empty_cost - slot.wear * missing_kwh) * (missing_kwh > 0)
            cost += slot.full_cost * (excess_kwh > 0) + values[np.clip(end, 0, CELLS - 1)]
            expected += weight * cost
        assert work.costs[action, cell] == pytest.approx(expected, abs=1e-4)


def test_holding_meter_at_zero_drains_load_and_costs_its_wear():
    work, *_ = make_slot_actions()
    assert (work.levels_w[0], work.slot_costs[0]) == pytest.approx((0, 0.02))
    assert work.shifts[:, 0] == pytest.approx(-10)


def test_weights_match_their_naive_reference():
    costs = np.random.default_rng(0).normal(0, 1, (6, CELLS)).astype(np.float32)
    expected = np.exp((costs[:5].min(axis=0) - costs[:5]) / 0.4)
    weights = np.empty((5, CELLS), np.float32)
    call_compiled(blahut_arimoto.compute_weights, weights, costs, 0.4)
    np.testing.assert_allclose(weights, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_policy_is_nearly_as_good_as_converged_blahut_arimoto(seed):
    rng = np.random.default_rng(seed)
    costs, belief = rng.normal(0, 1.5, (5, CELLS)), rng.dirichlet(np.ones(CELLS))

    def compute_objective(policy):
        return belief @ (policy * (costs + np.log(policy / (policy @ belief)[:, None]))).sum(axis=0)

    expected = np.full((5, CELLS), 0.2)
    for _ in range(2000):
        expected = (expected @ belief)[:, None] * np.exp(-costs)
        expected /= expected.sum(axis=0)
    policy = np.exp(-costs).astype(np.float32)
    marginal = np.empty(5, np.float32)
    call_compiled(blahut_arimoto.solve_policy, policy, marginal, belief.astype(np.float32))
    np.testing.assert_allclose(policy.sum(axis=0), 1, atol=1e-5)
    assert compute_objective(policy) == pytest.approx(compute_objective(expected), abs=2e-3)


def test_belief_moves_with_action_and_loses_levels_that_would_run_empty():
    work, *_ = make_slot_actions()
    moved, start = np.zeros((2, CELLS), np.float32)
    start[[5, 20, 30]] = 0.6, 0.1, 0.3
    call_compiled(belief.advance_belief, moved, start, work.shifts[:, 0], work.padded + 1)
    assert moved[[10, 20]] == pytest.approx([0.25, 0.75], abs=0.01)


def test_jump_shows_only_which_levels_could_not_hold_action():
    """Holding the meter at 0 W takes 10 cells. At 2 kW, the battery gains 10 instead."""
    _, _, plant, _ = make_slot_actions()
    explained, start = np.zeros((2, CELLS), np.float32)
    start[[2, 5, 30]] = 0.1, 0.3, 0.6
    net_w = np.full(len(load_model.BIN_WEIGHTS), 1000.0)
    call_compiled(belief.explain_jump, explained, start, plant, net_w, (0.0, np.nan))
    assert explained[[2, 5]] == pytest.approx([0.25, 0.75], abs=0.01)
    call_compiled(belief.explain_jump, explained, start, plant, net_w, (0.0, 2000.0))
    assert explained[[12, 15]] == pytest.approx([0.25, 0.75], abs=0.01)


def test_load_model_keeps_mean_variance_and_peak_of_known_slot():
    """An hour of 400 W but for six minutes of 4.4 kW."""
    slot = [3600.0, 3600 * 800, 3240 * 400**2 + 360 * 4400**2, 4400]
    bins = load_model.fit_load_model(np.tile(slot, (2, 24, 1))).bins
    np.testing.assert_allclose(bins[5], np.tile([800, 0, 1200**2, 4400], (8, 1)), atol=1e-3)


@pytest.mark.parametrize(("day_count", "slot_count"), [(1, 24), (9, 48)])
def test_load_bins_match_their_naive_reference(day_count, slot_count):
    load_w = np.random.default_rng(0).integers(-3, 20, (day_count, slot_count)) * 100.0
    history = np.stack([1 + 0 * load_w, load_w, load_w**2, load_w], axis=-1)
    bins = load_model.fit_load_model(history).bins
    edges = np.cumulative_sum(load_model.BIN_WEIGHTS, include_initial=True)
    weights = np.outer(0.5 ** (np.arange(day_count) / 16), [0.7, 1, 0.7]).ravel()
    for slot in (0, 7, slot_count - 1):
        sample_w = load_w.take([slot - 1, slot, slot + 1], axis=1, mode="wrap").ravel()
        ranks = (np.arange(100_000) + 0.5) / 100_000
        quantiles_w = np.quantile(sample_w, ranks, method="inverted_cdf", weights=weights)
        expected = [
            part.mean() for part in np.split(quantiles_w, np.searchsorted(ranks, edges[1:-1]))
        ]
        assert bins[slot, :, load_model.MEAN] == pytest.approx(expected, abs=1)


def test_keeps_most_of_saving_at_small_part_of_leak(home, leaks):
    veil, plain = (hide(home, tariff="srp-2016", method=m, seed=0) for m in ("veil", "cost-only"))
    assert veil.saved_after_wear > 0.85 * plain.saved_after_wear
    assert leaks.timing(veil.meter).protected.value < leaks.timing(plain.meter).protected.value / 5


def test_meets_its_headline_on_measured_home(measured):
    home = read(measured / "homes" / "ukdale_house2.parquet")
    ideal = Battery(capacity=5, power=20, efficiency=1, wear=0)
    assert compute_share_of_limit(home, "srp-2016", ideal) > 0.95


def test_privacy_setting_trades_saving_for_leak(home, leaks):
    low, high = (
        hide(home, Battery(capacity=4), "srp-2016", method=Veil(privacy=knob), seed=0)
        for knob in (0.1, 10)
    )
    assert low.saved_after_wear > high.saved_after_wear
    assert leaks.timing(low.meter).protected.value > leaks.timing(high.meter).protected.value


def test_currency_does_not_matter(home):
    dollars, cents = (Schedule(unit, (Band(4 * unit, 1020),)) for unit in (1 / 16, 8))
    runs = [hide(home[:3000], tariff=tariff, seed=0).meter.mains for tariff in (dollars, cents)]
    np.testing.assert_array_equal(*runs)


def test_follows_change_of_routine():
    grid = Grid(0, 1800, 48 * 70, "UTC")
    evening_w = np.where(grid.day < 35, 100, 1000) * (grid.hour >= 17)
    home = Trace(grid, evening_w + np.random.default_rng(0).gamma(2, 80, grid.count))
    assert compute_share_of_limit(home, "srp-2016", since=48 * 49) > 0.9


def test_uses_battery_again_within_days_after_heating_stops():
    grid = Grid(0, 1800, 48 * 34, "UTC")
    mean_w = np.where(grid.day < 28, 2500, 800)
    home = Trace(grid, mean_w * np.random.default_rng(0).gamma(8, 1 / 8, grid.count))
    run = hide(home, tariff="0.27,23:30-05:30=0.07", seed=0)
    swings_kwh = np.ptp(run.stored_kwh[48 * 30 :].reshape(-1, 48), axis=1)
    assert swings_kwh.mean() > 6


def test_charges_when_dynamic_prices_are_negative(home):
    edges_s = np.arange(home.grid.start_s, home.grid.end_s + 3 * 86400, 3600)
    rng = np.random.default_rng(0)
    buy = np.where(
        rng.random(len(edges_s) - 1) < 0.1, -0.05, rng.uniform(0.2, 0.3, len(edges_s) - 1)
    )
    assert compute_share_of_limit(home[:6000], PriceSeries(edges_s, buy, 0 * buy - 0.05)) > 0.75


def test_stores_solar_surplus_that_would_earn_nothing():
    assert compute_share_of_limit(simulate_home(40, 1800, seed=1, solar_kw=3), "srp-2016") > 0.75


def test_exports_for_money_and_follows_sun():
    home, battery = simulate_home(60, 1800, seed=1, solar_kw=4), Battery(export_limit=5)
    tariff = "0.27,23:30-05:30=0.07,export=0.15"
    assert compute_share_of_limit(home, tariff, battery, since=48 * 20) > 0.85
    run = hide(home, battery, tariff, seed=0)
    assert run.meter.export[home.solar == 0].sum() > 0.3 * run.meter.export.sum()
    assert Leaks(home).timing(run.meter).protected.value < 0.1


def test_car_that_charges_at_planning_time_costs_little_of_saving():
    home, battery = simulate_home(30, 1800, seed=1, solar_kw=4), Battery(export_limit=5)
    car_w, tariff = 3000.0 * (home.grid.hour == 0), "0.27,23:30-05:30=0.07,export=0.15"
    with_car = replace(home, mains=home.mains + car_w, appliances={"car": car_w})
    expected = compute_share_of_limit(home, tariff, battery)
    assert compute_share_of_limit(with_car, tariff, battery) > expected - 0.03


def test_stores_surplus_rather_than_pay_to_export_it():
    home = simulate_home(40, 1800, seed=1, solar_kw=2)
    assert compute_share_of_limit(home, "0.25,export=-0.10", since=48 * 10) > 0.7


def test_meter_stays_on_few_levels_even_when_inverter_is_too_small():
    home = simulate_home(30, 60, seed=2)
    run = hide(home, Battery(power=2), "srp-2016", seed=0)
    last_days_w = run.meter.mains[-5 * 1440 :]
    on_a_level = last_days_w[last_days_w == last_days_w.round()]
    assert len(on_a_level) > 0.98 * len(last_days_w)
    assert len(np.unique(on_a_level)) <= 60
    assert run.facts["cover_pulses"] > 30


def test_what_it_learned_survives_another_slot_and_clock_set_back():
    state, rng, load_w = {}, np.random.default_rng(0), np.tile([100.0, 300], 96)
    load_w.flags.writeable = False

    def advance(veil, start_s, readings):
        grid = Grid(start_s, 900, readings, "UTC")
        return veil.advance(
            state, Chunk(grid, load_w[:readings], 5, Battery(), PRESETS["flat"], rng)
        )

    advance(Veil(), 10**9 // 86400 * 86400, 192)
    assert np.isfinite(advance(Veil(slot_minutes=60), 0, 1)).all()
    np.testing.assert_array_equal(
        state["history"][1, 7, [SECONDS, SUM, PEAK]], [3600, 720_000, 300]
    )


def test_jump_for_shower_ends_once_battery_has_reserve():
    grid = Grid(0, 60, 1440, "UTC")
    load_w = np.where((grid.second_of_day // 60 - 5) // 5 == 0, 8000.0, 200.0)
    tariff, battery = "0.10,0-1=1.00", Battery(capacity=5, power=20, efficiency=1)
    meter_w = hide(Trace(grid, load_w), battery, tariff, seed=0).meter.mains
    assert meter_w[9] > 8000
    assert meter_w[:30].sum() / 60 < load_w[:30].sum() / 60 + 600


def test_seed_gives_same_meter_on_any_number_of_cores():
    home, meters = simulate_home(120, 1800, seed=1, solar_kw=2), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            meters.append(hide(home, tariff="srp-2016", seed=1).meter.net_w)
    assert np.array_equal(*meters)
