"""Tables whose series overlap, lack labels, or contradict their labels."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_allclose

from loadveil import AmbiguousInputError, inspect, read

ZONE = "Europe/Berlin"
STEP = timedelta(minutes=15)
TIMES = [datetime(2024, 5, 14, tzinfo=ZoneInfo(ZONE)) + row * STEP for row in range(192)]
RNG = np.random.default_rng(1)
LOAD = RNG.integers(40, 300, 192) / 1000
SOLAR = RNG.integers(100, 900, 192) / 1000 * [8 <= time.hour < 18 for time in TIMES]
IMPORT, EXPORT = np.maximum(LOAD - SOLAR, 0).round(3), np.maximum(SOLAR - LOAD, 0).round(3)


def make_rows(*templates, every=1):
    """Format each template for each interval. ``every`` keeps only some of the intervals."""
    lines = []
    for row, time in list(enumerate(TIMES))[::every]:
        is_peak, load = 7 <= time.hour < 22, LOAD[row]
        fields = {
            **{"t": time, "start": f"{time:%F %R}", "end": f"{time + STEP:%F %R}", "row": row},
            **{"hour_end": f"{time + 4 * STEP:%F %R}", "utc_end": (time + STEP).astimezone(UTC)},
            **{"load": load, "load_kw": 4 * load, "load_wh": round(1000 * load)},
            **{"peak": load * is_peak, "off_peak": load * (not is_peak), "share": load * 0.75},
            **{"imported": IMPORT[row], "exported": EXPORT[row], "solar": SOLAR[row]},
            **{"net": round(load - SOLAR[row], 3), "surplus": round(SOLAR[row] - load, 3)},
            "hourly": round(LOAD[row // 4 * 4 :][:4].sum(), 3),
            "daily": round(LOAD[row // 96 * 96 :][:96].sum(), 3),
            "counter": round(900 + LOAD[:row].sum(), 3),
            "end_counter": round(900 + LOAD[: row + 1].sum(), 3),
            "running": round(LOAD[: row + 1].sum(), 3),
        }
        fields["last_second"] = time + STEP - timedelta(seconds=1)
        fields["serial"] = 45426 + row / 96
        fields["sparse"] = "" if row % 4 else fields["hourly"]
        fields["first_day"] = load if row < 96 else ""
        lines += [template.format(**fields) for template in templates]
    return lines


def make_table(header, *templates):
    return [header, *make_rows(*templates)]


def assert_flows(trace, import_kwh, export_kwh=None):
    assert (trace.start, trace.step_s) == (TIMES[0], 900)
    assert_allclose(trace.mains, import_kwh * 4000, atol=1e-6)
    if export_kwh is None:
        assert trace.export is None
    else:
        assert_allclose(np.nan_to_num(trace.export), export_kwh * 4000, atol=1e-6)
    assert not trace.appliances


PLAIN = make_table("Time,kWh", "{start},{load}")
DAILY_ROWS = make_rows("{t:%F},{daily}", every=96)
IMPORT_ONLY = {
    "hourly column": make_table("Time,Total usage kWh,Usage kWh", "{start},{sparse},{load}"),
    "hourly column with units": make_table(
        "Time,Usage,Units,Usage,Units", "{start},{sparse},kWh,{load_wh},Wh"
    ),
    "repeated daily column": make_table("Time,Usage kWh,Total usage kWh", "{start},{load},{daily}"),
    "hourly rows": PLAIN + make_rows("{start},{hourly}", every=4),
    "hourly rows with ends": make_table("Start,End,kWh", "{start},{end},{load}")
    + make_rows("{start},{hour_end},{hourly}", every=4),
    "hourly rows with a label": make_table("Time,Resolution,kWh", "{start},PT15M,{load}")
    + make_rows("{start},PT1H,{hourly}", every=4),
    "daily rows at midnight": PLAIN + make_rows("{start},{daily}", every=96),
    "daily rows without times": [*PLAIN[:97], DAILY_ROWS[0], *PLAIN[97:], DAILY_ROWS[1]],
    "daily rows called total": make_table("Date,Time,kWh", "{t:%F,%R},{load}")
    + make_rows("{t:%F},Total,{daily}", every=96),
    "daily rows at 23:59": PLAIN + make_rows("{t:%F} 23:59,{daily}", every=96),
    "identifiers with metering words": make_table(
        "Unit: kWh\nTime,Usage ID,Grid area,Import capacity kW,Value",
        "{start},50{row},791,10,{load}",
    ),
    "daily table on the left": [
        f"{left},,{right}"
        for left, right in zip(["Date,kWh", *DAILY_ROWS, *[","] * 190], PLAIN, strict=True)
    ],
    "total among registers": make_table(
        "Time,T1 kWh,T2 kWh,T3 kWh", "{start},{peak},{off_peak},{load}"
    ),
    "total in an unknown language": make_table(
        "Aeg,Paev kWh,Kokku kWh,Oo kWh", "{start},{peak},{load},{off_peak}"
    ),
    "total rows and a controlled load": make_table(
        "Time,Type,kWh", "{start},Total usage,{load}", "{start},Controlled load,{off_peak}"
    ),
    "billed column": make_table("Time,Usage kWh,Billed import kWh", "{start},{load},{share}"),
    "row numbers and identifiers": make_table(
        "Unit: kWh\nNr,Premise,Time,Lastgang", "{row},99881,{start},{load}"
    ),
    "devices": make_table("Time,Device,kWh", "{start},Mains,{load}", "{start},Oven,{share}"),
    "overlapping downloads": PLAIN[:150] + PLAIN[:1] + PLAIN[50:],
    "tariffs in words": make_table(
        "Time,Electricity 1 (low tariff) kWh,Electricity 2 (normal tariff) kWh",
        "{start},{off_peak},{peak}",
    ),
    "counter with the same label": make_table(
        "Time,Stand kWh Verbrauch,Vorschub kWh Verbrauch", "{start},{counter},{load}"
    ),
    "counter that shows ends": [
        "Time,Usage kWh,Meter reading kWh",
        "2024-05-14 00:00,,900",
        *make_rows("{end},{load},{end_counter}"),
    ],
    "running sum": make_table("Time,Usage kWh,Cumulative kWh", "{start},{load},{running}"),
    "unit from a counter": make_table(
        "Time,Usage,Meter reading kWh", "{start},{load_kw},{counter}"
    ),
    "unit from a total above": make_table(
        f"Total: {LOAD.sum():.2f} kWh\n\nTime,Value", "{start},{load_kw}"
    ),
    "unit from a total below": [
        *make_table("Time,Value", "{start},{load_wh}"),
        f"Total (kWh),{LOAD.sum():.2f}",
    ],
    "ends in UTC": make_table("Time,kWh", "{utc_end:%FT%TZ},{load}"),
    "ends with the last row first": ["Time,kWh", *np.roll(make_rows("{end},{load}"), 1)],
    "ends one second early": make_table("End,kWh", "{last_second:%F %T},{load}"),
    "spreadsheet days beside labels": make_table(
        "Time,Device,kWh", "{serial},Total usage,{load}", "{serial},Always on,0.01"
    ),
    "starts one second late": make_table("Start,End,kWh", "{start}:01,{end}:00,{load}"),
}
BLOCKS = [
    make_table("Time,kWh", f"{{start}},{{{name}}}") for name in ("net", "imported", "exported")
]
TWO_WAY = {
    "signed grid beside solar": make_table(
        "Time,Home kWh,Solar kWh,Grid kWh", "{start},{load},{solar},{net}"
    ),
    "grid that is positive for export": make_table(
        "Time,PV kWh,Grid kWh", "{start},{solar},{surplus}"
    ),
    "bare obis codes": make_table(
        "Time,Code,kWh", "{start},1.8.0,{imported}", "{start},2.8.0,{exported}", "{start},3.8.0,1"
    ),
    "described registers": make_table(
        "Time,Code,Rate Description,Profile kWh,Register kWh",
        "{start},71,Generalusage,{imported},0",
        "{start},72,Solar,{exported},0",
    ),
    "meters named by direction": make_table(
        "Time,Meter,kWh", "{start},Import meter,{imported}", "{start},Export meter,{exported}"
    ),
    "directions above the header": make_table(
        "Bezug,,,Einspeisung,\nZeit,Wert kWh,,Zeit,Wert kWh",
        "{start},{imported},,{start},{exported}",
    ),
    "ends with an export that starts later": make_table("Time,Type,kWh", "{end},Import,{imported}")
    + make_rows("{end},Export,{exported}")[20:],
    "unlabelled blocks with their difference": [line for block in BLOCKS for line in block],
    "sense": make_table(
        "DateTime,Device ID,Name,Device Type,Avg Wattage,kWh",
        "{start},mains,Total Usage,,1,{load}",
        "{start},solar,Solar Production,,1,-{solar}",
        "{start},0a0b,Solar pump,Pump,1,{share}",
    ),
}


@pytest.mark.parametrize("name", IMPORT_ONLY)
def test_import_is_counted_once(save_file, name):
    trace = read(save_file(IMPORT_ONLY[name]), tz=ZONE)
    assert_flows(trace[-len(LOAD) :], LOAD)
    assert trace.import_kwh == pytest.approx(LOAD.sum())


@pytest.mark.parametrize("name", TWO_WAY)
def test_directions_are_told_apart(save_file, name):
    assert_flows(read(save_file(TWO_WAY[name]), tz=ZONE), IMPORT, EXPORT)


QUESTIONS = {
    "unlabelled blocks": (BLOCKS[1] + BLOCKS[2], "column", "block 1", IMPORT, EXPORT),
    "numbered channels": (
        make_table("Time,Chan,kWh", "{start},7,{imported}", "{start},8,{exported}"),
        *("column", "7", IMPORT, EXPORT),
    ),
    "equal headings": (
        make_table("Time,kWh,kWh", "{start},{peak},{load}"),
        *("column", "column 3", LOAD, None),
    ),
    "directions from the grid's side": (
        make_table("Time,Delivered kWh,Received kWh", "{start},{exported},{imported}"),
        *("column", "Received kWh", IMPORT, EXPORT),
    ),
    "derived column that ends early": (
        make_table("Time,Usage kWh,From grid kWh", "{start},{load},{first_day}"),
        *("column", "Usage kWh", LOAD, None),
    ),
    "import of one appliance": (
        make_table("Time,Usage kWh,Charger import kWh", "{start},{load},{off_peak}"),
        *("column", "Usage kWh", LOAD, None),
    ),
    "controlled load within usage": (
        make_table("Time,Usage kWh,Controlled load kWh", "{start},{load},{off_peak}"),
        *("column", "Usage kWh", LOAD, None),
    ),
    "power labelled as energy": (
        make_table("Time,Usage kWh,Meter reading kWh", "{start},{load_kw},{counter}"),
        *("unit", "kW", LOAD, None),
    ),
    "negative at night": (
        make_table("Time,Grid kWh", "{start},{surplus}"),
        *("positive", "export", IMPORT, EXPORT),
    ),
    "ends that stop before midnight": (
        make_table("Time,kWh", "{end},{load}")[:-9],
        *("stamps", "end", LOAD[:-9], None),
    ),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_question_lists_choice_that_reads_table(save_file, name):
    lines, setting, choice, import_kwh, export_kwh = QUESTIONS[name]
    with pytest.raises(AmbiguousInputError, match=f"`{setting}") as error:
        read(save_file(lines), tz=ZONE)
    assert (error.value.setting, error.value.is_repeatable) == (setting, setting == "column")
    assert choice in error.value.choices
    trace = read(save_file(lines), tz=ZONE, **{setting: choice})
    assert_flows(trace.unlabelled(), import_kwh, export_kwh)


def test_export_download_is_not_read_as_import(save_file):
    export_path = save_file(make_table("Time,Consumption kWh", "{start},{exported}"), "export.csv")
    with pytest.raises(AmbiguousInputError, match=r"zero every night.*`export_file`"):
        read(export_path, tz=ZONE)
    assert_flows(read(save_file(BLOCKS[1]), tz=ZONE, export_file=export_path), IMPORT, EXPORT)


def test_rows_chosen_by_label_exclude_identifier_columns(save_file):
    lines = make_table(
        "Capacity,Postcode,Category,Time,Value",
        *(
            f"3.5,2000,{code},{{start}},{{{name}}}"
            for code, name in (("A", "peak"), ("B", "off_peak"))
        ),
        "3.5,2000,C,{start},{solar}",
    )
    assert_flows(read(save_file(lines), tz=ZONE, unit="kWh", column=("A", "B")), LOAD)


@pytest.mark.parametrize(
    "lines",
    [
        make_table("Time,Import T1 kWh,Import T2 kWh", "{start},5,{counter}"),
        make_table("Time,Register,kWh", "{start},1.8.1,0", "{start},1.8.2,{counter}"),
    ],
    ids=["columns", "rows"],
)
def test_idle_register_beside_counter_is_counter(save_file, lines):
    assert_flows(read(save_file(lines), tz=ZONE), LOAD[:-1])


def test_constant_import_is_not_identifier(save_file):
    lines = make_table("Time,Import,Fridge", "{start},0.5,{share}")
    assert_flows(read(save_file(lines), tz=ZONE, unit="kWh"), np.full(len(TIMES), 0.5))


def test_zero_flagged_as_missing_is_gap(save_file):
    lines = make_table("Time,kWh,Status", "{start},{load},OK")
    lines[10] = f"{TIMES[9]:%F %R},0.000,Missing"
    assert np.flatnonzero(~read(save_file(lines), tz=ZONE).present).tolist() == [9]


@pytest.mark.parametrize(("adjustment", "hour"), [("", 0), ("NZDT", 0), ("NZST", 1)])
def test_eiep13a_adds_registers_and_follows_its_clock(save_file, adjustment, hour):
    registers = [("555001,X,UN,24", 0.5), ("555002,X,CN,19", 0.25), ("555001,I,EG,24", 0.125)]
    lines = ["HDR,ICPCONS,1.4,AAAA,AAAA,CUST,20/01/2025,,9,02/01/2025,02/01/2025"] + [
        f"DET,,0000012345AB678,000,{adjustment},{register},02/01/2025 {start}:00:01,"
        f"02/01/2025 {start + 1}:00:00,RD,{kwh},0"
        for register, kwh in registers
        for start in range(3)
    ]
    inspection = inspect(save_file(lines))
    assert inspection.layouts == ("EIEP13A",)
    assert inspection.trace.start.isoformat() == f"2025-01-02T0{hour}:00:00+13:00"
    assert_allclose([inspection.trace.mains, inspection.trace.export], [[750] * 3, [125] * 3])
