import hashlib
import importlib
import json
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from loadveil import Battery, Grid, InputError, Trace, hide, write, write_report
from loadveil.battery.foresight import foresight
from loadveil.evaluation.leaks import timing_leak
from loadveil.fleet.benchmark.comparing import OUTPUTS, compare_fleet
from loadveil.fleet.benchmark.trials import drop_warm_up, find_first_scored_row
from loadveil.gym.policy import PolicyController

PLUGINS = """
import numpy as np
from loadveil.evaluation.findings import Finding
from loadveil.metrics.intervals import Estimate

class Flat:
    def __init__(self, level_w=300):
        self.level_w = level_w

    def advance(self, state, chunk):
        return np.full(len(chunk.net_w), self.level_w)

class Oracle:
    def advance(self, state, chunk):
        return np.full(len(chunk.net_w), chunk.net_w.mean())

class Dice:
    def advance(self, state, chunk):
        return chunk.rng.uniform(0, 500, len(chunk.net_w))

class Fragile:
    def advance(self, state, chunk):
        return np.full(len(chunk.net_w), 1 / int(chunk.net_w[0] != 1))

class Correlation:
    key = "correlation"

    def run(self, raw, protected):
        score = Estimate(np.corrcoef(raw.mains, protected.mains)[0, 1])
        return {self.key: Finding("correlation", "r", Estimate(1, 1, 1), score, Estimate(0))}

class Clashing(Correlation):
    key = "saving"
"""
MONDAY_S = 1_704_067_200
WARM_UP = 2 * 24


def make_hourly_home(number, days=16):
    grid = Grid(MONDAY_S, 3600, 24 * days, "Europe/London")
    watts = np.round(300 * np.random.default_rng(number).lognormal(0, 0.7, grid.count))
    return Trace(grid, np.r_[number, watts[1:]])


@pytest.fixture
def compare(fleet, tmp_path, monkeypatch):
    """Run ``fleet compare`` on three homes, in a directory that has the module ``own``."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own.py").write_text(PLUGINS)

    def run(*options, days=4):
        for number in range(3):
            write(make_hourly_home(number, days), f"homes/home{number}.parquet")
        seeds = () if "--seeds" in options else ("--seeds", 1)
        return fleet("compare", "homes", "-o", "out", "--warm-up-days", 2, *seeds, *options)

    yield run
    sys.modules.pop("own", None)


def test_table_holds_what_the_library_measures(compare, tmp_path):
    methods = "self-consumption", "own:Flat", "own:Flat,level_w=450", "own:Oracle"
    status, output, _ = compare("--methods", *methods, "--attack", "own:Correlation", days=16)
    assert status == 0
    trials = pl.read_csv("out/trials.csv")
    assert trials["method"].to_list() == [*methods] * 3

    home, battery = make_hourly_home(1), Battery()
    run = hide(home, battery, "srp-2016", method=sys.modules["own"].Flat(450))
    limit = foresight(home, battery, "srp-2016")

    def compute_saved(run):
        bills = [run.tariff.bill(trace[WARM_UP:]) for trace in (home, run.meter)]
        discharged_kwh = np.maximum(run.battery_w[WARM_UP:], 0).sum() / 1000
        return bills[0] - bills[1] - battery.get_wear_per_kwh(run.tariff) * discharged_kwh

    row = trials.filter(home="home1", method=methods[2]).row(0, named=True)
    scored = home[WARM_UP:], run.meter[WARM_UP:]
    assert row["scored_days"] == 14
    assert row["share_of_limit"] == pytest.approx(compute_saved(run) / compute_saved(limit))
    assert row["timing_leak"] == pytest.approx(timing_leak(*scored).protected.value)
    assert row["correlation"] == pytest.approx(np.corrcoef([x.mains for x in scored])[0, 1])

    summary = pl.read_csv("out/summary.csv").filter(metric="timing_leak")
    leaks = {name: trials.filter(method=name)["timing_leak"] for name in methods}
    assert dict(summary.select("method", "median").rows()) == pytest.approx(
        {name: values.median() for name, values in leaks.items()}
    )
    assert summary.filter(pl.col("rank").is_null()).select("method", "unranked_reason").rows() == [
        ("own:Oracle", "reads future readings")
    ]
    differences = pl.read_csv("out/differences.csv").filter(metric="timing_leak")
    assert set(differences["method"]) == set(methods[:3])
    assert differences.filter(method=methods[1], reference=methods[0])[
        "difference"
    ].item() == pytest.approx((leaks[methods[1]] - leaks[methods[0]]).mean())

    latex, page = ((tmp_path / "out" / x).read_text("utf-8") for x in ("table.tex", "report.html"))
    assert all("own:Oracle is not ranked: it reads future" in x for x in (output, latex, page))
    assert "\nown:Flat,level\\_w=450 & " in latex
    assert "Correlation\\\\median" in latex
    assert '"name":"own:Flat"' in page
    assert '"name":"own:Oracle"' not in page


def test_every_combination_is_run_and_seeds_differ(compare):
    scenarios = "--tariffs", "srp-2016", "0.3", "--batteries", 0.2, "5,export-limit=1", "--power", 3
    options = "--methods", "own:Dice", "--seeds", 2, "--seed", 7, "--homes", "home[01]", "--json"
    status, output, errors = compare(*scenarios, *options)
    assert status == 0, errors
    summary = json.loads(output)
    trials = pl.read_csv("out/trials.csv")
    assert trials.n_unique(["home", "tariff", "battery", "seed"]) == len(trials) == 16
    assert set(trials["seed"]) == {7, 8}
    assert set(trials["battery"]) == {"0.2 kWh, power 3", "5 kWh, power 3, export limit 1"}
    assert trials["saving"].n_unique() == 16
    assert trials["share_of_limit"].null_count() == 8  # nothing can be saved on a flat price
    assert [scenario["ranks"] for scenario in summary["scenarios"]] == [{}] * 4


def test_rerun_resumes_and_manifest_repeats_the_results(compare, scheduler, tmp_path):
    def count_resumed(*options):
        methods = "--methods", "own:Dice", "best-effort", "--tz", "Europe/Paris", "--json"
        return json.loads(compare(*methods, *options).out)["resumed"]

    assert [count_resumed("--homes", "home0"), count_resumed(), count_resumed()] == [0, 1, 3]
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    checksum = hashlib.sha256((tmp_path / "homes" / "home2.parquet").read_bytes()).hexdigest()
    assert manifest["sha256"]["homes"]["home2"]["files"] == {"home2.parquet": checksum}
    result = compare_fleet("homes", "again", **manifest["settings"], scheduler=scheduler)
    for name in OUTPUTS:
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()
    page = write_report(result, "page.html")
    assert page.read_bytes() == (tmp_path / "out" / "report.html").read_bytes()
    (tmp_path / "own.py").write_text(f"{PLUGINS}\n# edited")
    assert count_resumed() == 0


def test_editing_a_policys_module_starts_again(compare, scheduler, tmp_path):
    write(make_hourly_home(0, days=3), "homes/home.parquet")
    (tmp_path / "own.py").write_text(source := "def choose_action(observation):\n    return 0.1\n")
    controller = PolicyController(importlib.import_module("own").choose_action)

    def count_resumed():
        settings = {"methods": [controller], "seeds": 1, "warm_up_days": 1, "scheduler": scheduler}
        result = compare_fleet("homes", "out", **settings)
        assert not result.has_errors
        return result.resumed

    assert [count_resumed(), count_resumed()] == [0, 1]
    (tmp_path / "own.py").write_text(source.replace("0.1", "0.2"))
    assert count_resumed() == 0


def test_edited_output_is_not_replaced(compare, tmp_path):
    compare("--methods", "best-effort")
    (tmp_path / "out" / "table.tex").write_text("edited")
    assert compare("--methods", "best-effort").status == 2
    assert (tmp_path / "out" / "table.tex").read_text() == "edited"


def test_failures_of_a_home_and_of_a_controller_leave_the_other_rows(compare, tmp_path):
    write(make_hourly_home(5, days=2), tmp_path / "homes" / "=short.parquet")
    status, output, errors = compare("--methods", "own:Fragile", "own:Flat")
    assert status == 1
    assert "own:Fragile is not ranked: it failed on 1 home (home1: ZeroDivisionError" in output
    assert "lower --warm-up-days" in errors
    trials = pl.read_csv("out/trials.csv")
    failed = trials.drop_nulls("error").select("home", "method").rows()
    assert (failed, trials["saving"].count()) == ([("home1", "own:Fragile"), ("'=short", None)], 5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--methods", "veil,privacy=99"], "privacy: input should be less"),
        (["--methods", "veil,3"], "as in veil,privacy=3"),
        (["--methods", "own:Flat,height=3"], "cannot create the controller"),
        (["--batteries", "large"], "capacity"),
        (["--batteries", "5,colour=red"], "colour"),
        (["--homes", "elm"], "matches no home"),
        (["--tariffs", "cheap"], "unknown tariff"),
        (["--attack", "own:Flat"], "must be an object with run"),
        (["--attack", "own:Clashing", "--methods", "own:Flat"], "findings with new keys"),
        (["--batteries", *range(1, 12), "--seeds", 1000], "runs for each home"),
    ],
)
def test_bad_options_get_one_line(compare, tmp_path, options, expected):
    status, _, message = compare(*options)
    assert (status, message.count("\n")) == (2, 1)
    assert expected in message
    assert not (tmp_path / "out").exists()


def test_warm_up_counts_measured_days_and_its_wear_is_left_out():
    home = make_hourly_home(0, days=5)
    gapped = replace(home, mains=np.where(np.arange(len(home)) < 30, np.nan, home.mains))
    assert find_first_scored_row(gapped, 2) == 30 + 48
    with pytest.raises(InputError, match="less than a day"):
        find_first_scored_row(gapped, 3)

    class EarlyCycle:
        def advance(self, state, chunk):
            return chunk.net_w + np.r_[1000, -200, np.zeros(len(chunk.net_w) - 2)]

    run = hide(home, tariff="flat", method=EarlyCycle())
    assert run.discharged_kwh == pytest.approx(0.2)
    assert drop_warm_up(run, 48).discharged_kwh == 0
