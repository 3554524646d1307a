"""The figures in docs/results/rl-blh.md. Name parts to run only those: saving, claims, speed."""

import sys
import time
from dataclasses import replace

import numpy as np
from harness import DATA, get_peak_mb, measure_best_seconds, print_table
from protocol import drop_warm_up, make_ideal_battery, select_complete_days

import loadveil
from loadveil.battery.rl_blh import RlBlh
from loadveil.papers.rl_blh.learning import HEURISTICS
from loadveil.papers.rl_blh.reproduction import reproduce_rl_blh
from loadveil.papers.rl_blh.setting import Effort
from loadveil.papers.seed_statistics import MedianStatistic, SeedStatistic

SEEDS = 20
HOMES = {
    "Simulated": None,
    "REFIT 20": "refit_house20",
    "UK-DALE 2": "ukdale_house2",
    "IDEAL 65": "ideal_home65",
    "ECO 2": "eco_house2_15min",
    "Ausgrid 12": "ausgrid_customer12",
}


def measure_saving():
    """The whole bill's saving on REFIT 20 with the ideal 5 kWh battery."""
    home = select_complete_days("homes/refit_house20", 365)

    def build_row(name, changes):
        learner = RlBlh(**changes)
        runs = (
            loadveil.hide(home, make_ideal_battery(5), "srp-2016", method=learner, seed=s)
            for s in range(SEEDS)
        )
        savings = SeedStatistic.from_values(drop_warm_up(run).saving for run in runs)
        return (
            name,
            f"{savings:.1%}",
            f"{np.min(savings.values):.1%}",
            f"{np.max(savings.values):.1%}",
        )

    headers = "Heuristics", f"Saving, mean of {SEEDS} seeds", "Worst seed", "Best seed"
    learners = HEURISTICS | {"both, as published": {"skip_validation": True}}
    print_table(headers, (build_row(*item) for item in learners.items()))


def pool_claims(claims):
    """One claim over homes: the median of their estimates, with its interval."""
    values = MedianStatistic.from_values(claim.estimate for claim in claims)
    return replace(claims[0], estimate=values.estimate)


def list_figures(result):
    """Yield each figure's label, the paper's value and ours."""
    own, low_pass = result.sweeps.compared[5], result.sweeps.low_pass[5]
    curves, changes = result.learning, result.routine_changes
    yield "Days", "", len(result.days)
    yield "Step, minutes", 1, result.days.step_s // 60
    yield "Bill a day, $", 1.65, f"{result.days.daily_bill:.2f}"
    yield "SR at 5 kWh", "15%", f"{own.saving_ratio.mean:z.0%}"
    yield "Saved a day, $", 0.25, f"{own.dollars.mean:z.2f}"
    yield "CC", "", f"{own.correlation.mean:z.2f}"
    yield "Low-pass's CC", "10 times CC", f"{low_pass.correlation.mean:z.2f}"
    yield "MI, eq. 20", 0.015, f"{own.raw_information.mean:z.3f}"
    yield "MI less its bias", "", f"{own.information.mean:z.3f}"
    for name, stated in (("both", 10), ("reuse", 10), ("neither", "1,500")):
        yield (
            f"Day converged, {name}",
            stated,
            f"{float(curves[name].converged_day):,.0f}".replace("inf", "never"),
        )
    yield (
        "Day the error settles, neither",
        "1,500",
        f"{float(curves['neither'].settled_day):,.0f}".replace("inf", "never"),
    )
    for name in ("both", "published"):
        yield f"SR in the first year, {name}", "", f"{curves[name].early_saving.mean:z.0%}"
    for name, curve in curves.items():
        yield f"SR in the last year, {name}", "", f"{curve.late_saving.mean:z.0%}"
    yield "The best pulse policy, $ a day", "", f"{result.optimal_dollars.mean:.2f}"
    yield "SR in a new routine, learning", "", f"{changes.learning.mean:z.0%}"
    yield "SR in a new routine, frozen", "", f"{changes.frozen.mean:z.0%}"


def measure_claims():
    """``loadveil reproduce rl-blh FILE --seed 1`` on each home, with validation and without."""
    traces = [name and loadveil.read(DATA / f"homes/{name}.parquet") for name in HOMES.values()]
    for effort in (Effort(), Effort(skip_validation=True)):
        print(f"skip_validation={effort.skip_validation}\n")
        results = [reproduce_rl_blh(trace, effort, seed=1) for trace in traces]
        rows = []
        for claims in zip(*(result.claims for result in results), strict=True):
            pooled = pool_claims(claims[1:])  # the first home is simulated
            stated = f"{pooled.source}: {pooled.statement}", pooled.paper_value, pooled.test
            rows.append((*stated, pooled.measured, *(item.verdict for item in (pooled, *claims))))
        print_table(("Claim", "Paper", "Rule", "Measured homes", "Verdict", *HOMES), rows)
        figures = zip(*map(list_figures, results), strict=True)
        print_table(
            ("Figure", "Paper", *HOMES),
            ((*row[0][:2], *(cell[2] for cell in row)) for row in figures),
        )


def measure_speed():
    year = loadveil.simulate_home(365, seed=0)
    year_s = measure_best_seconds(
        lambda: loadveil.hide(year, make_ideal_battery(5), "srp-2016", method="rl-blh")
    )
    began, began_cpu = time.perf_counter(), time.process_time()
    reproduce_rl_blh(seed=1)
    wall_s, cpu_s = time.perf_counter() - began, time.process_time() - began_cpu
    rows = [
        ("RL-BLH on a year of minutes", f"{year_s:.2f} s"),
        ("The reproduction", f"{wall_s:.0f} s ({cpu_s:.0f} s of CPU), {get_peak_mb():.0f} MB"),
    ]
    print_table(("Job", "Time"), rows)


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("measure_"): part
        for part in (measure_speed, measure_saving, measure_claims)
    }
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
