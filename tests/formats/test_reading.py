"""Frames, several files, directories and zips."""

import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats import limits
from loadveil.formats.options import ReadOptions
from loadveil.formats.reading import inspect, read, read_secondary
from loadveil.formats.writing import write

WATTS = 100.0 + np.arange(48) * 37 % 101


def make_hours(first, last, scale=1, heading="Usage (W)"):
    rows = (f"{1_700_002_800 + 3600 * row},{WATTS[row] * scale}" for row in range(first, last))
    return "\n".join([f"time,{heading}", *rows])


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_every_measured_home_reads_as_it_is_stored(measured):
    for path in sorted((measured / "homes").iterdir()):
        stored, trace = pl.read_parquet(path), read(path)
        rows = (stored["time"].dt.epoch("s").to_numpy() - trace.grid.start_s) // trace.step_s
        assert trace.zone == stored["time"].dtype.time_zone
        assert set(trace.columns) == set(stored.columns) - {"time"}
        assert trace.present.sum() == stored["mains"].count()
        assert np.array_equal(trace.mains[rows], stored["mains"].to_numpy(), equal_nan=True)


def test_pandas_and_polars_frames():
    index = pd.date_range("2023-10-28", periods=48, freq="h", tz="Europe/Oslo")
    indexed = pd.DataFrame({"mains": WATTS, "occupied": WATTS > 150}, index=index)
    polars = read(indexed).to_frame()
    naive = indexed.tz_localize(None)
    nullable = indexed.convert_dtypes().reset_index(names="time")
    for trace in (
        *map(read, (indexed, nullable, indexed["mains"], polars, polars.lazy())),
        read(naive, tz="Europe/Oslo"),
    ):
        assert (trace.start, trace.zone) == (index[0], "Europe/Oslo")
        assert_allclose(trace.mains, WATTS)
    assert_allclose(read(polars).occupied, WATTS > 150)


def test_overlapping_files_count_once_and_later_wins(save_file):
    early = save_file(make_hours(0, 30).replace(f",{WATTS[25]}\n", ",999\n"), "early.csv")
    late = save_file(make_hours(20, 48), "late.csv")
    for found in (inspect([early, late]), inspect(early, also=late), inspect(early.parent)):
        assert_allclose(found.trace.mains, WATTS)
        assert sorted(found.repairs.values()) == [1, 10]


def test_finer_file_wins(save_file):
    halves = pl.DataFrame({"time": 1_700_002_800 + 1800 * np.arange(24), "mains": [50, 150] * 12})
    trace = read([halves, save_file(make_hours(0, 24))])
    assert_allclose(trace.mains, [*halves["mains"], *np.repeat(WATTS[12:24], 2)])


def test_files_that_disagree_are_not_one_meter(save_file):
    bought = save_file(make_hours(0, 48), "a.csv")
    sold = save_file(make_hours(24, 48, scale=3), "b.csv")
    with pytest.raises(InputError, match="`export_file`"):
        read([bought, sold])
    assert_allclose(read(bought, export_file=sold).export, [np.nan] * 24 + [*WATTS[24:] * 3])


def test_zip_skips_gas_and_other_files(tmp_path):
    files = {
        "usage/electric_123456789.csv": make_hours(0, 48),
        "usage/natural_gas_1.csv": make_hours(0, 48, scale=9),
        "usage/other.csv": make_hours(0, 48, heading="Usage (therms)"),
        "__MACOSX/._electric.csv": b"\0\5\0\0",
        "readme.txt": "Thank you for your download.",
        "style.xslt": "<xsl/>",
    }
    found = inspect(write_zip(tmp_path / "download.zip", files))
    assert_allclose(found.trace.mains, WATTS)
    assert sum(found.repairs.values()) == 3
    assert "123456789" not in repr(found)


def test_fault_in_one_member_is_not_skipped(tmp_path):
    files = {"a.csv": make_hours(0, 24), "b.csv": make_hours(24, 48) + "x9"}
    with pytest.raises(InputError, match=r"download.zip/b.csv, line 25"):
        read(write_zip(tmp_path / "download.zip", files))


def test_sizes_are_checked_before_anything_is_read(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "huge.csv")
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    monkeypatch.setattr(limits, "MAX_MARKUP_BYTES", 10_000)
    for name in ("meter.csv", "xl/workbook.xml"):
        with pytest.raises(InputError, match=r"unpacked, over the limit"):
            read(write_zip(tmp_path / "small.zip", {name: "0" * 20_000}))


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"PK\3\4 cut short", "damaged"), (b"PAR1 cut short", "damaged"), (b"%PDF-1.7", "not text")],
)
def test_damaged_files(save_file, content, reason):
    with pytest.raises(InputError, match=reason):
        read(save_file(content))


def test_inputs_lists_every_file_that_is_opened(save_file):
    inside, extra = save_file("", "directory/a.csv"), save_file("", "b.csv")
    options = ReadOptions(also=extra, unit="kwh", tz="UTC")
    assert {inside, extra} <= set(options.list_inputs(inside.parent, None))
    assert options.keep_shared_options() == ReadOptions(tz="UTC")


@pytest.mark.parametrize(
    ("dates", "rows"),
    [
        ({"from_date": "2023-11-16"}, slice(24, 48)),
        ({"to_date": "2023-11-15"}, slice(0, 24)),
        ({"from_date": "2023-11-16", "to_date": "2023-11-16", "tz": "Asia/Tokyo"}, slice(16, 40)),
        ({"from_date": "2001-01-01", "to_date": "2099-01-01"}, slice(0, 48)),
    ],
)
def test_date_range_selects_whole_local_days(save_file, dates, rows):
    trace = read(save_file(make_hours(0, 48)), **{"tz": "Europe/Paris"} | dates)
    assert_allclose(trace.mains, WATTS[rows])


def test_date_range_does_not_apply_to_secondary_file(save_file):
    options = ReadOptions(from_date="2023-11-16", unit="W")
    assert len(read_secondary(save_file(make_hours(0, 48, heading="Usage")), options)) == 48


def test_export_file_with_both_directions_gives_only_its_export(save_file):
    rows = (f"{1_700_002_800 + 3600 * row},{watts},{row % 5}" for row, watts in enumerate(WATTS))
    both = save_file(["time,Import (W),Export (W)", *rows], "both.csv")
    trace = read(save_file(make_hours(0, 48)), export_file=both)
    assert_allclose([trace.mains, trace.export], [WATTS, np.arange(48) % 5])


@pytest.mark.parametrize("channel", ["mains", "export", "solar"])
def test_implausible_reading_in_any_flow_is_gap(channel):
    columns = dict.fromkeys(("mains", "export", "solar"), WATTS)
    columns[channel] = np.where(np.arange(48) == 7, 2.0**32 - 1, WATTS)
    trace = read(pl.DataFrame({"time": 1_700_002_800 + 3600 * np.arange(48), **columns}))
    assert_allclose(trace.columns[channel], np.where(np.arange(48) == 7, np.nan, WATTS))


def test_text_that_starts_like_zip_is_text(save_file):
    rows = (f"row,{line}" for line in make_hours(0, 48).splitlines()[1:])
    assert_allclose(read(save_file(["PK,time,Usage (W)", *rows])).mains, WATTS)


def test_plain_table_imports_no_other_reader(save_file, tmp_path):
    write(read(path := save_file(make_hours(0, 48))), parquet := tmp_path / "meter.parquet")
    script = "import sys, loadveil; [*map(loadveil.read, sys.argv[1:])]; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, path, parquet], text=True)
    unused = "dsmr|green_button|nem12|nilmtk|redd|writers|tariffs?|fastexcel|charset_normalizer"
    assert re.findall(rf"\b(?:{unused}|numba|scipy|pandas|xml)\b", output) == []
