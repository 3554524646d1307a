import json

import pytest

LINES = """Name,Ada Example
Account Number,31415926535

Date,Start Time,Import (kWh),Export (kWh)
2024-06-01,12:00,0.5,0
2024-06-01,12:30,0.25,1
2024-06-01,12:30,0.25,1
2024-06-01,13:00,1,0
2024-06-01,14:30,0.125,0
"""


@pytest.fixture
def download(tmp_path):
    path = tmp_path / "usage_31415926535.csv"
    path.write_text(LINES)
    return path


def test_json_gives_totals_gaps_and_repairs(cli, download):
    status, out, _ = cli("inspect", download, "--tz", "europe/paris", "--json")
    facts = json.loads(out)
    assert status == 0
    assert (facts["import_kwh"], facts["export_kwh"], facts["step_seconds"]) == (1.875, 1, 1800)
    assert facts["start"] == "2024-06-01T12:00:00+02:00"
    assert facts["longest_gaps"] == [{"start": "2024-06-01T13:30:00+02:00", "hours": 1}]
    assert [repair["count"] for repair in facts["repairs"]] == [1]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_no_name_or_number_is_printed(cli, download, flags):
    out = cli("inspect", download, "--tz", "Europe/Paris", *flags).out
    assert "1.875" in out
    assert "Ada" not in out and "31415" not in out


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "--tz"),
        (["--tz", "UTC", "--from", "2024-06-02"], "choose dates from 2024-06-01 to 2024-06-01"),
        (["--tz", "UTC", "--to", "01/06/2024"], "must be a date with the year first"),
        (["--from", "2024-06-02", "--to", "2024-06-01"], "is after the last"),
        (["--tz", "Paris"], "unknown time zone"),
        (["--tz", "UTC", "--unit", "amps"], "unit: must be W"),
        (["--tz", "UTC", "--column", "heat"], "no column of readings called 'heat'"),
        (["--tz", "UTC", "--also", "absent.csv"], "absent.csv: No such file"),
    ],
)
def test_bad_input_gets_one_line(cli, download, flags, reason):
    status, out, err = cli("inspect", download, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert reason in err
