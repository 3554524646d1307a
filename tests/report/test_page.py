import stat

import pytest

from loadveil import write_report
from loadveil.report import formatting
from loadveil.report.blocks import Page
from loadveil.report.page import render_page


def test_top_says_whether_readings_are_real():
    assert "real readings" in render_page(Page("Title", [], []))
    simulated = render_page(Page("Title", [], [], simulated=True))
    assert "Simulated readings" in simulated
    assert "real readings" not in simulated


def test_report_is_for_its_owner_only(tmp_path):
    path = write_report(Page("Café", [], []), tmp_path / "new" / "report.html")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "Café" in path.read_text("utf-8")


def test_result_without_report_is_rejected(tmp_path):
    with pytest.raises(TypeError, match="no report for a dict"):
        write_report({}, tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def test_figures_read_as_householder_would_say_them():
    assert [formatting.format_clock(hour) for hour in (6.6, 23.95, 25.2)] == [
        "6:30",
        "0:00",
        "1:15",
    ]
    assert [formatting.format_percent(share) for share in (-0.2, 0.426)] == ["0%", "43%"]
    spans = [
        formatting.format_duration(seconds) for seconds in (1, 1800, 3600, 30 * 3600, 35 * 86400)
    ]
    assert spans == ["1 second", "30 minutes", "1 hour", "30 hours", "35 days"]
