import json

from loadveil.report import demonstration


def test_demo_hides_attacks_and_reports(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demonstration, "_DAYS", 15)
    monkeypatch.setattr(demonstration, "_METHODS", ("veil",))
    summary = json.loads(cli("demo", "--seed", 0, "--json").out)
    assert summary["simulated"]
    assert summary["saving"]["share"] > 0.2
    assert summary["timing_leak"]["protected"]["value"] < 0.5
    page = (tmp_path / "loadveil-demo" / "report.html").read_text("utf-8")
    for part in ("Simulated readings", "Battery level", "Which battery", "Whether anyone is in"):
        assert part in page
