import zipfile

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats.reading import inspect, read


def make_channel(suffix, unit="kWh", minutes=30, meter="NMI1"):
    return f"200,{meter},E1E2B1,1,{suffix},N1,SERIAL,{unit},{minutes},"


def make_day(value, date=20240101, count=48, flag="A"):
    return f"300,{date},{','.join([str(value)] * count)},{flag},,,20240105120000,"


def test_channels_are_added_by_direction_in_market_time(save_file):
    lines = [
        "100,NEM12,202401051200,A,B",
        make_channel("B1", "WH"),
        make_day(100),
        make_channel("Q1", "kvarh"),
        make_day(9),
    ]
    lines += [make_channel("E1"), make_day(0.5), make_channel("E2"), make_day(0.25), "900"]
    trace = read(save_file(lines), tz="Australia/Sydney")
    assert trace.start.isoformat() == "2024-01-01T01:00:00+11:00"
    assert_allclose([trace.mains, trace.export], [[1500] * 48, [200] * 48])
    assert (
        read(save_file(lines), tz="Australia/Perth").start.isoformat()
        == "2024-01-01T00:00:00+08:00"
    )


@pytest.mark.parametrize("separator", ",;\t")
def test_portals_file_reopens_its_channel_at_another_step(save_file, separator):
    lines = [
        make_channel("E1"),
        make_day(9),
        make_day(1),
        make_channel("E1", minutes=15),
        make_day(0.5, 20240102, 96),
    ]
    trace = read(save_file(["\ufeff" + "\n".join(lines).replace(",", separator)]))
    assert_allclose(trace.mains, [2000] * 192)


def test_file_saved_as_workbook_is_read(tmp_path):
    lines = ["100,NEM12,202401051200,A,B", make_channel("E1", meter=4102030405)]
    lines += [make_day(0.125, flag="V"), "400,1,2,N", "400,3,48,A"]
    lines += [make_channel("B1", "Wh", meter=4102030405), make_day(100), "900"]
    with xlsxwriter.Workbook(path := tmp_path / "meter.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for index, line in enumerate(lines):
            sheet.write_row(index, 0, line.split(","))
    trace = read(path, tz="Australia/Brisbane", meter="4102030405")
    assert trace.start.isoformat() == "2024-01-01T00:00:00+10:00"
    assert_allclose([trace.mains, trace.export], [[np.nan] * 2 + [250] * 46, [200] * 48])


def test_null_quality_is_gap(save_file):
    lines = [
        make_channel("E1"),
        make_day(1, flag="V"),
        "400,1,2,N,,",
        "400,3,48,A,,",
        make_day(0, 20240102, flag="N"),
    ]
    assert np.flatnonzero(read(save_file(lines)).present).tolist() == list(range(2, 48))


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([make_channel("E1", minutes=15), make_day(1, count=288)], "line 2.*15 minutes.*288"),
        ([make_channel("E1"), make_day(1), make_day(1, 20240102, 47)], "line 3.*has 47"),
        ([make_channel("E1"), make_day(1, 20241301)], "line 2.*malformed"),
        ([make_channel("E1", minutes=0), make_day(1)], "line 1.*malformed"),
        (
            [make_channel("E1"), make_day(1), make_channel("E1", meter="NMI2"), make_day(2)],
            "2 meters.*`meter",
        ),
    ],
)
def test_errors(save_file, lines, reason):
    with pytest.raises(InputError, match=reason):
        read(save_file(lines))


def test_estimated_intervals_are_kept_and_counted(save_file):
    lines = [make_channel("E1"), make_day(1, flag="V"), "400,1,5,S14,,", "400,6,48,A,,"]
    inspection = inspect(save_file([*lines, make_day(1, 20240102, flag="E52")]))
    assert inspection.trace.import_kwh == 96
    assert "Readings that are the utility's estimates: 53." in inspection.notes


@pytest.mark.parametrize("suffix", [".V01", ".V05", ".mdff"])
def test_zip_member_has_market_suffix(tmp_path, suffix):
    with zipfile.ZipFile(tmp_path / "meter.zip", "w") as archive:
        archive.writestr(f"NEM12#1#A#B{suffix}", f"{make_channel('E1')}\n{make_day(1)}\n")
    assert read(tmp_path / "meter.zip").import_kwh == 48
