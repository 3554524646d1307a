import json

import polars as pl
import pytest

from loadveil import audit, read, write
from loadveil.evaluation.findings import Finding
from loadveil.evaluation.linking import Linkage, link
from loadveil.fleet import auditing
from loadveil.fleet.page import describe_linkage
from loadveil.fleet.results import FleetResult
from loadveil.metrics.intervals import Estimate


@pytest.fixture
def months(made_home, tmp_path):
    for number in range(4):
        write(made_home(number, days=28), tmp_path / "months" / f"home{number}.parquet")
    return tmp_path / "months"


def test_release_is_audited_through_its_key(fleet, months, tmp_path):
    assert fleet("release", months, "-o", tmp_path / "out", "--method", "noise").status == 0
    command = "audit", months, "--protected", tmp_path / "out", "-o", tmp_path / "audit", "--json"
    first = json.loads(fleet(*command).out)
    assert first["linkage"]["one_week"]["protected"]["value"] > 0.9
    assert first["linkage"]["one_week"]["without_meter"]["value"] == 0.25
    file = pl.read_csv(tmp_path / "out-private" / "summary.csv")["file"][0]
    alone = audit(read(months / "home0.parquet"), read(tmp_path / "out" / file))
    leak = pl.read_csv(tmp_path / "audit" / "summary.csv")["timing_leak"][0]
    assert leak == pytest.approx(alone.timing.protected.value)
    assert "Given monthly bills" in (tmp_path / "audit" / "report.html").read_text("utf-8")
    key = (tmp_path / "out-private" / "key").rename(tmp_path / "moved")
    assert "give its key file with --key" in fleet(*command).err
    assert json.loads(fleet(*command, "--key", key).out) == first | {"resumed": 4}


def test_hidden_homes_are_found_by_name(fleet, homes, tmp_path):
    fleet("hide", homes, "-o", tmp_path / "out", "--method", "best-effort")
    (tmp_path / "out" / "birch.parquet").unlink()
    status, message, complaint = fleet(
        "audit", homes, "--protected", tmp_path / "out", "-o", tmp_path / "audit"
    )
    assert status == 1
    assert "has no copy of birch" in complaint
    assert "Tracing weeks to their home needs 4 homes with 4 whole weeks each" in message
    assert "results of fleet hide" in fleet("audit", homes, "-o", tmp_path / "out").err
    assert fleet("audit", tmp_path / "out", "-o", tmp_path / "plain").status == 0


def test_large_fleet_is_sampled_for_linkage(homes, scheduler, tmp_path, monkeypatch):
    given = []
    monkeypatch.setattr(auditing, "MAX_LINKED_HOMES", 2)
    monkeypatch.setattr(
        auditing, "link", lambda raw, displayed: given.append(raw) or link(raw, displayed)
    )
    result = auditing.audit_fleet(homes, tmp_path / "audit", scheduler=scheduler)
    assert (len(result.rows), len(given[0])) == (3, 2)
    assert "a sample of 2 homes" in result.notes[0]


def test_worst_homes_count_ties_and_omit_homes_that_leak_little():
    def find_worst(leaks):
        rows = {
            f"home{index}": {
                "timing_leak": leak,
                "timing_leak_verdict": "exposed" if leak > 0.7 else "little recovered",
            }
            for index, leak in enumerate(leaks)
        }
        (spread,) = FleetResult("audit", "", rows, {}, 0, auditing.MEASURES).distributions
        return list(spread.worst), spread.tie_count

    assert find_worst([0.0, 0.02, 0.9, 0.01]) == (["home2"], 0)
    assert find_worst([1.0] * 8 + [0.9, 0.0])[1] == 3


def test_summary_leads_with_strongest_linkage_attack():
    findings = (
        Finding(f"attack {share}", "", Estimate(1, 1, 1), Estimate(share), Estimate(0.01))
        for share in (0.05, 0.1, 0.92, 0.3)
    )
    assert "strongest attack traced 92%" in describe_linkage(Linkage(*findings, {})).split(". ")[0]
