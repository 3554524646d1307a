import json
import math
from dataclasses import replace

import numpy as np
import pytest

from loadveil import write_report
from loadveil.battery.baselines.best_effort import BestEffort
from loadveil.battery.controller import Chunk
from loadveil.battery.rl_blh import RlBlh
from loadveil.errors import InputError
from loadveil.formats.writing import write
from loadveil.grid import Grid
from loadveil.household import simulate_home
from loadveil.papers.rl_blh import routine_changes, sweeps
from loadveil.papers.rl_blh.claims import judge_claims
from loadveil.papers.rl_blh.instrumented import InstrumentedRlBlh
from loadveil.papers.rl_blh.learning import compute_learning_curves, find_settled_day
from loadveil.papers.rl_blh.optimum import compute_optimal_saving
from loadveil.papers.rl_blh.reproduction import reproduce_rl_blh
from loadveil.papers.rl_blh.setting import (
    PAPER,
    TARIFF,
    DayMatrix,
    Effort,
    simulate_ideal_battery,
    simulate_paper_home,
)
from loadveil.papers.seed_statistics import MedianStatistic, SeedStatistic, compute_trend
from loadveil.report.papers.rl_blh import build_rl_blh_page
from loadveil.report.papers.rl_blh_figures import plot_scores
from loadveil.trace import Trace

QUICK = Effort(seeds=2, days=35, learning_days=100)
QUICK_OPTIONS = "--seeds", 2, "--learning-days", 100, "--skip-validation"


@pytest.fixture(scope="module")
def days():
    return DayMatrix.from_trace(simulate_home(40, 900, seed=0, daily_kwh=12, peak_kw=4.8), 40)


@pytest.fixture(scope="module")
def result():
    """Half-hourly, with solar, a week's gap and scattered ones."""
    home = simulate_home(42, 1800, seed=0, solar_kw=1)
    gaps = np.random.default_rng(0).random(len(home)) < 0.03
    gaps[480:816] = True
    gappy = home.map_columns(home.grid, lambda values: np.where(gaps, np.nan, values))
    return reproduce_rl_blh(gappy, QUICK, seed=0)


def test_simulated_home_is_at_papers_scale():
    found = DayMatrix.from_trace(simulate_paper_home(60, seed=0), 60)
    assert found.watts.shape == (60, 1440)
    assert found.daily_bill == pytest.approx(1.65, abs=0.02)
    assert np.max(found.watts) == 4800


def test_days_keep_wall_clock_across_change_and_leave_out_thin_ones():
    grid = Grid(1_743_120_000, 3600, 119, "Europe/London")  # the clocks go forward on day 3
    load_w = np.where(grid.day - grid.day[0] == 1, np.nan, 100.0 * grid.hour)
    found = DayMatrix.from_trace(Trace(grid, load_w), 10)
    expected = np.tile(100.0 * np.arange(24), (4, 1))
    expected[1, 1] = np.nan
    np.testing.assert_array_equal(found.watts, expected)


def test_drawn_days_take_each_reading_from_that_time_of_any_measured_day():
    watts = np.array([np.arange(24.0), np.arange(24.0) + 100])
    watts[0, 5] = np.nan
    extra_w = DayMatrix(watts).sample_readings(250, np.random.default_rng(0)).watts - np.arange(24)
    assert extra_w.shape == (250, 24)
    assert set(extra_w.ravel()) == {0, 100}
    assert set(extra_w[:, 5]) == {100}
    assert np.mean(extra_w[:, 0] == extra_w[:, 1]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("grid", "watts", "cause"),
    [
        (Grid(0, 60, 600, "UTC"), 300, "18 hours"),
        (Grid(0, 86400, 90, "UTC"), 300, "one reading an hour"),
        (Grid(0, 1800, 96), 300, "`tz`"),
        (Grid(0, 1800, 96, "UTC"), 0, "no bill"),
    ],
)
def test_file_that_cannot_serve_is_rejected_with_cause(grid, watts, cause):
    with pytest.raises(InputError, match=cause):
        reproduce_rl_blh(Trace(grid, np.full(len(grid), watts)))


def test_instrumentation_changes_nothing_and_reads_right_days(days, monkeypatch):
    monkeypatch.setattr("loadveil.battery.simulator.CHUNK_READINGS", 96 * 4)
    home, watched = days.trace, InstrumentedRlBlh(PAPER, [1, 3, 6])
    run = simulate_ideal_battery(home, watched, seed=0)
    np.testing.assert_array_equal(
        run.meter.mains, simulate_ideal_battery(home, PAPER, seed=0).meter.mains
    )
    for day, errors in zip([1, 3, 6], watched.errors, strict=True):
        state, part = {}, home[: 96 * day + 1]
        rng = np.random.default_rng(0)
        PAPER.advance(state, Chunk(part.grid, part.mains, 0.0, run.battery, TARIFF, rng))
        assert errors == pytest.approx(RlBlh.get_day_error(state))


def test_frozen_weights_stay_as_they_were(days):
    def weights(count):
        state, part = {}, days.trace[: 96 * count]
        battery, rng = (
            simulate_ideal_battery(part, BestEffort(), 0).battery,
            np.random.default_rng(0),
        )
        chunk = Chunk(part.grid, part.mains, 0.0, battery, TARIFF, rng)
        InstrumentedRlBlh(PAPER, frozen_after=5).advance(state, chunk)
        return state["weights"]

    np.testing.assert_array_equal(weights(5), weights(12))
    assert not np.allclose(weights(4), weights(5))


def test_error_settles_after_nine_tenths_of_its_fall():
    day = np.unique(np.geomspace(1, 2000, 250).round())
    expected = 1 + 100 * math.log(10)
    assert find_settled_day(day, 1 + np.exp(-(day - 1) / 100)) == pytest.approx(expected, rel=0.06)
    assert find_settled_day(day, np.where(day == 1, 2, 1 + 0.3 * (abs(day - 500) < 300))) == 2
    assert find_settled_day(day, np.random.default_rng(0).normal(1, 0.01, len(day))) == math.inf
    assert find_settled_day(day, 2 - np.sqrt(day / 20_000)) == math.inf  # it is still falling


def test_each_heuristic_cuts_error_as_soon_as_it_has_run(days):
    curves = compute_learning_curves(days, PAPER, 750, [0, 1])
    error = {name: curve.absolute_error for name, curve in curves.items()}
    assert error["reuse"][4:10].mean() < 0.7 * error["neither"][4:10].mean()
    np.testing.assert_array_equal(error["synthetic"][:10], error["neither"][:10])
    assert error["synthetic"][10:15].mean() < 0.7 * error["neither"][10:15].mean()
    slow = curves["neither"]
    assert find_settled_day(slow.day, slow.absolute_error) > 4 * float(curves["both"].settled_day)
    assert math.isnan(float(slow.settled_day))  # 750 days are too few to give it
    np.testing.assert_array_equal(error["published"], error["both"])


def test_learner_that_saves_nothing_has_not_converged(days):
    """With one pulse height in each guard band and none between, only the error can fall."""
    curve = compute_learning_curves(
        days, RlBlh(peak_kw=10, reuse_days=3, synthetic_until=0), 750, [0]
    )["both"]
    assert curve.late_dollars.mean < 0.025
    assert math.isfinite(float(curve.settled_day))
    assert f"{curve.converged_day:,.0f}" == "never"


def test_optimum_of_constant_load_cycles_battery_to_edge_of_each_guard_band():
    """From 3.8 kWh the top pulse adds 0.9 kWh; from 1.2 kWh no pulse takes 0.3 kWh."""
    saving = compute_optimal_saving(DayMatrix(np.full((3, 96), 1200.0)))
    assert saving == pytest.approx((4.7 - 0.9) * (0.2109 - 0.0704), rel=0.02)
    assert compute_optimal_saving(DayMatrix(np.zeros((3, 96)))) == pytest.approx(0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([3, 9, math.inf], "9 (3 to never)"), (range(1, 12), "6 (2 to 10)"), ([1500] * 2, "1,500")],
)
def test_day_is_median_with_interval_from_order_statistics(values, expected):
    assert f"{MedianStatistic.from_values(values):,.0f}" == expected


def test_spread_has_students_interval_and_trend_is_lines_rise():
    assert SeedStatistic.from_values([1, 2, 3]).estimate.high == pytest.approx(
        2 + 4.303 / math.sqrt(3), abs=1e-3
    )
    assert f"{SeedStatistic.from_values([0.1] * 3):.1f}" == "0.1"
    points = {
        position: SeedStatistic.from_values([2 * position, 7 - position]) for position in (3, 4, 7)
    }
    assert compute_trend(points).values == pytest.approx((8, -4))


def test_no_battery_at_all_scores_as_bare_meter(days):
    class Idle:
        def advance(self, state, chunk):
            return chunk.net_w

    found = sweeps.score_controller(days, Idle(), 5, [0])
    assert (found.saving_ratio.mean, found.bill_saving.mean) == pytest.approx((0, 0))
    assert (found.correlation.mean, found.raw_information.mean) == pytest.approx((1, 1))


def make_statistic(value):
    return SeedStatistic.from_values([value, 1.001 * value])


def make_scores(saving, correlation, information, bias=0.0):
    values = saving, saving, 1.65 * saving, correlation, information - bias, information
    return sweeps.SweepScores(*map(make_statistic, values))


def make_sweeps(own, low_pass, sign=1, drift=0.0):
    widths = {
        m: make_scores(0.2 - sign * m / 200, drift * m, 0.1 - sign * m / 999) for m in (5, 20)
    }
    sizes = {k: make_scores(0.2 + sign * k / 50, 0.1 - sign * k / 99, drift * k) for k in (3, 7)}
    compared = {3: replace(own, saving_ratio=make_statistic(0.1)), 5: own}
    drawn = {"RL-BLH": own, "Low-pass": low_pass}
    return sweeps.Sweeps(compared, {3: low_pass, 5: low_pass}, widths, sizes, drawn)


def get_verdicts(evidence, *figures):
    claims = [claim for claim in judge_claims(evidence) if claim.source[:6] in figures]
    return {f"{claim.source}: {claim.statement}": claim.verdict for claim in claims}


def test_claims_hold_on_papers_values_and_fail_on_their_opposites(result):
    figures = "Fig. 4", "Fig. 5", "Fig. 8", "Fig. 9"
    stated = make_sweeps(make_scores(0.16, 0.03, 0.012), make_scores(-0.01, 0.4, 0.01))
    opposite = make_sweeps(make_scores(-0.05, -0.3, 0.05), make_scores(0.01, 0.02, 0.06), -1, 0.01)
    assert set(get_verdicts(replace(result, sweeps=stated), *figures).values()) == {"held"}
    assert set(get_verdicts(replace(result, sweeps=opposite), *figures).values()) == {"failed"}


def test_near_misses_fail_and_information_is_judged_in_both_forms(result):
    found = make_sweeps(make_scores(0.14, 0.06, 0.03, bias=0.02), make_scores(0, 0.4, 0.01))
    found.by_capacity[5] = make_scores(0.1, 0, 0)  # a dip in a line that rises overall
    verdicts = get_verdicts(replace(result, sweeps=found), "Fig. 5", "Fig. 9")
    assert verdicts["Fig. 5c: Saves over 15% at 5 kWh"] == "failed"
    assert verdicts["Fig. 5a: CC is an order of magnitude below low-pass's"] == "failed"
    assert verdicts["Fig. 5b: MI is at most 0.015 (eq. 20)"] == "failed"
    assert verdicts["Fig. 5b: MI is at most 0.015 (less its bias)"] == "held"
    assert verdicts["Fig. 9a: A larger battery saves more"] == "failed"


@pytest.mark.parametrize(
    ("day", "expected"), [(1500, "held"), (900, "failed"), (2300, "failed"), (math.inf, "failed")]
)
def test_learning_is_judged_at_both_ends_and_in_both_years(result, day, expected):
    savings = {"both": (0.2, 0.01), "reuse": (0.1, 0.1), "synthetic": (0.1, 0.2), "neither": (0, 0)}
    curves = {
        name: replace(
            result.learning[name],
            day=np.array([4500]),
            converged_day=MedianStatistic.from_values([day, day]),
            early_saving=make_statistic(early),
            late_saving=make_statistic(late),
        )
        for name, (early, late) in savings.items()
    }
    curves["published"] = curves["both"]
    verdicts = get_verdicts(replace(result, learning=curves), "Fig. 6", "Fig. 7")
    assert verdicts["Fig. 6: Converges in about 1,500 days with neither"] == expected
    assert verdicts["Fig. 7: Both together save the most (first year)"] == "held"
    assert verdicts["Fig. 7: Both together save the most (last year)"] == "failed"


def test_short_run_withholds_figures_that_it_cannot_give(result):
    assert set(get_verdicts(result, "Fig. 6", "Fig. 7", "Sec. X").values()) == {"withheld"}
    for name in ("settled_day", "converged_day", "early_saving", "late_saving"):
        assert math.isnan(result.summary()["learning"]["both"][name]["value"])
    page = build_rl_blh_page(result)
    assert [tile.value for tile in page.tiles[-2:]] == ["withheld"] * 2
    table = next(item for item in page.sections if "6 and 7" in item.title).blocks[-1]
    assert {cell for row in table.rows for cell in row[2:]} == {"withheld"}


def test_marks_labelled_paper_are_papers_numbers(result):
    charts = plot_scores({"RL-BLH": result.sweeps.compared}, "kWh", stated=True)
    marks = [plot["y"] for chart in charts for plot in chart.data if plot["name"] == "Paper"]
    assert marks == [[0.15], [0.25], [0.015]]


def test_routine_changes_are_measured_on_days_that_they_name(days, monkeypatch):
    """Against a battery that takes 0.5 kW before 7:00 and gives all it can from 17:00."""

    class Timer:
        def advance(self, state, chunk):
            hour = chunk.grid.hour
            return np.where(hour < 17, chunk.net_w + 500 * (hour < 7), 0)

    monkeypatch.setattr(
        routine_changes,
        "simulate_ideal_battery",
        lambda home, _, seed: simulate_ideal_battery(home, Timer(), seed),
    )
    found = routine_changes.simulate_routine_changes(
        DayMatrix(np.tile(np.where(np.arange(24) >= 17, 1000.0, 0), (3, 1))), PAPER, [0]
    )
    bought, spared = 3.5 * 0.0704, 0.2109
    assert found.usual_day.mean == pytest.approx(3.5 * spared - bought)
    assert found.empty_day.mean == pytest.approx(-bought)
    assert found.day_after.mean == pytest.approx(5 * spared - 1.5 * 0.0704)
    assert found.unchanged.mean == pytest.approx((3.5 * spared - bought) / (7 * spared))
    assert found.learning.mean == pytest.approx((spared - 0.0704) / (spared + 6 * 0.0704), abs=0.01)


def test_coarse_gappy_solar_file_gives_every_figure(result, tmp_path):
    summary = result.summary()
    json.dumps(summary["sweeps"]["by_capacity"], allow_nan=False)
    assert (summary["days"], summary["step_seconds"], len(summary["claims"])) == (35, 1800, 39)
    assert list(summary["sweeps"]["by_pulse"]) == ["5", "10", "15", "20"]
    assert result.sweeps.by_pulse[15] is result.sweeps.by_capacity[5]
    assert any("30 minutes apart" in note for note in result.notes)
    page = write_report(result, tmp_path / "report.html").read_text()
    assert "real readings" in page
    for title in (
        "Figure 4",
        "Figure 5",
        "Figures 6 and 7",
        "Figure 8",
        "Figure 9",
        "Section VIII",
    ):
        assert f"<h2>{title}:" in page


def test_short_file_says_what_missing_figures_need(cli, tmp_path):
    file, report = tmp_path / "meter.parquet", tmp_path / "report.html"
    write(simulate_home(3, 900, seed=0), file)
    status, out, _ = cli("reproduce", "rl-blh", file, *QUICK_OPTIONS, "-o", report)
    assert status == 0
    assert "need 30 days with readings for 18 hours or more, and the file has 3" in out
    assert "as published: " in out
    assert "<h2>Figures 6 and 7" in report.read_text()


def test_seed_repeats_run_and_is_not_written(cli, tmp_path):
    write(simulate_home(2, 3600, seed=0), file := tmp_path / "meter.parquet")
    arguments = "reproduce", "rl-blh", file, *QUICK_OPTIONS, "--seed", 987654321, "--json"
    first, second = cli(*arguments), cli(*arguments)
    assert first == second
    assert json.loads(first.out)["sweeps"] is None
    assert "987654321" not in first.out
