import csv
import re
from datetime import datetime, timedelta
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nemreader import NEMFile
from numpy.testing import assert_allclose
from pydantic import ValidationError

from loadveil import Grid, InputError, Trace, inspect, load_tariff, read
from loadveil.formats.options import ReadOptions
from loadveil.formats.writers.identifiers import Identifiers
from loadveil.formats.writers.number_format import NumberFormat
from loadveil.formats.writers.output_format import OutputFormat

PACIFIC = "America/Los_Angeles"
SECRETS = re.compile(r"(?i)secret|4711")


def format_opower(start, end, kwh):
    last = end - timedelta(minutes=1)
    return [f"Electric usage,{start:%F,%H:%M},{last:%H:%M},{kwh:.2f},${kwh / 2:.2f},secret note"]


def format_sce(start, end, kwh):
    section = [
        "",
        f"Data for period starting: {start:%F %T}  for 24 hours",
        "Energy consumption time period,Usage(Real energy in kilowatt-hours),Reading quality",
    ]
    row = f'"{start:%F %T} to {start + timedelta(minutes=30):%F %T}","{kwh:.3f}","secret"'
    return [*section * (f"{start:%H%M}" == "0000"), row]


def format_fluvius(start, end, kwh):
    is_day = 6 <= start.hour < 21 and start.weekday() < 5
    return [
        f'{start:%d-%m-%Y;%T};{end:%d-%m-%Y;%T};="5414711";1SAG4711;Digitale meter;{flow} '
        f"{'Dag' if is_day else 'Nacht'};{amount:.3f};kWh;Uitgelezen;secret".replace(".", ",")
        for flow, amount in (("Afname", kwh), ("Injectie", kwh / 2))
    ]


# For each layout: its zone, the lines above its rows, and the rows of one half-hour.
LAYOUTS = {
    "opower": (
        PACIFIC,
        'Name,Secret\nAddress,"4711 Secret St, Town"\nAccount Number,4711-1\nPhone,4711\n\n'
        "TYPE,DATE,START TIME,END TIME,USAGE (kWh),COST,NOTES",
        format_opower,
    ),
    "sce": (PACIFIC, "Energy Usage Information\nFor location: 4711 SECRET ST", format_sce),
    "sdge": (
        PACIFIC,
        "Name,Secret\nDisclaimer,For Secret only\nMeter Number,4711\nTotal Usage,4711.000\n"
        "Meter Number,Date,Start Time,Duration,Consumption,Generation,Net",
        lambda start, end, kwh: [
            f'"4711","{start:%m/%d/%Y}","{start:%I:%M %p}","30","{kwh:.4f}","0.0100",'
            f'"{kwh - 0.01:.4f}"'
        ],
    ),
    "texas": (
        "America/Chicago",
        "ESIID,USAGE_DATE,REVISION_DATE,USAGE_START_TIME,USAGE_END_TIME,USAGE_KWH,"
        "ESTIMATED_ACTUAL,CONSUMPTION_SURPLUSGENERATION",
        lambda start, end, kwh: [
            f"'104711,{start:%m/%d/%Y},12/01/2024 04:47:11,{start:%H:%M},"
            f"{start + timedelta(minutes=30):%H:%M},{kwh:.3f},E,Consumption"
        ],
    ),
    "esb": (
        "Europe/Dublin",
        "MPRN,Meter Serial Number,Read Value,Read Type,Read Date and End Time",
        lambda start, end, kwh: [
            f"104711,4711,{2 * kwh:.3f},Active {flow} Interval (kW),{end:%d-%m-%Y %H:%M}"
            for flow in ("Import", "Export")
        ],
    ),
    "octopus": (
        "Europe/London",
        "Consumption (kwh), Estimated Cost Inc. Tax (p), Standing Charge Inc. Tax (p), Start, End",
        lambda start, end, kwh: [
            f"{kwh:.6f}, 4711.00, 1.25, {start.isoformat()}, {end.isoformat()}"
        ],
    ),
    "enedis": (
        "Europe/Paris",
        "Identifiant PRM;Type de donnees;Unite\n4711;Courbe de charge;W\nHorodate;Valeur",
        lambda start, end, kwh: [f"{end.isoformat()};{2000 * kwh:.0f}"],
    ),
    "fluvius": (
        "Europe/Brussels",
        "Van (datum);Van (tijdstip);Tot (datum);Tot (tijdstip);EAN-code;Meter;Metertype;Register;"
        "Volume;Eenheid;Validatiestatus;Omschrijving",
        format_fluvius,
    ),
}


def make_grid(start, days, zone, step_s=1800):
    start_s = int(datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)).timestamp())
    return Grid(start_s, step_s, days * 86400 // step_s, zone)


def make_meter(grid, has_export=True):
    mains, export = np.random.default_rng(1).uniform(0, 900, (2, grid.count))
    return Trace(grid, mains, export if has_export else None)


def list_lines(layout, start="2024-10-25", days=11):
    zone, heading, format_rows = LAYOUTS[layout]
    grid = make_grid(start, days, zone)
    edges = [grid.to_datetime(time_s) for time_s in (*grid.epoch_s, grid.end_s)]
    kwh = np.random.default_rng(0).integers(1, 40, grid.count) / 50
    rows = [row for rows in map(format_rows, edges, edges[1:], kwh, strict=False) for row in rows]
    return [*heading.split("\n"), *(rows[::-1] if layout == "esb" else rows)]


def write_like(path, meter, tariff=None, **identifiers):
    output = path.with_stem("output")
    output_format = OutputFormat.create("source", path, identifiers=Identifiers(**identifiers))
    output_format.write(meter, output, tariff and load_tariff(tariff))
    return output


@pytest.mark.parametrize("start", ["2024-03-08", "2024-10-25"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_source_reads_back_as_same_layout_without_personal_text(save_file, layout, start):
    path, zone = save_file(list_lines(layout, start)), LAYOUTS[layout][0]
    source = inspect(path, tz=zone)
    meter = make_meter(source.trace.grid, source.trace.export is not None)
    output = write_like(path, meter, "0.2")
    copy = inspect(output, tz=zone)
    assert (copy.layouts, copy.trace.grid) == (source.layouts, meter.grid)
    assert_allclose(copy.trace.net_w, meter.net_w, atol=41)
    assert not SECRETS.search(re.sub(r"\d\.\d{4}", "", output.read_text()))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_output_does_not_depend_on_input_gaps(save_file, layout):
    lines, zone = list_lines(layout), LAYOUTS[layout][0]
    trace = read(save_file(lines), tz=zone)
    meter = make_meter(trace.grid, trace.export is not None)
    expected = write_like(save_file(lines), meter).read_text()
    assert write_like(save_file(lines[:260] + lines[270:]), meter).read_text() == expected


@pytest.mark.parametrize(
    ("layout", "pattern", "replacement"),
    [
        ("esb", r"(?m)^104711,4711", "000000,0000"),
        ("enedis", "4711;C", "0000;C"),
        ("fluvius", r'"5414711";1SAG4711(.*)secret', r'"0000000";0XXX0000\1'),
    ],
)
def test_own_readings_reproduce_input_but_for_identifiers(save_file, layout, pattern, replacement):
    text = "\r\n".join([*list_lines(layout), ""])
    path = save_file(text.encode("utf-8-sig"))
    expected = re.sub(pattern, replacement, text).encode("utf-8-sig")
    assert write_like(path, read(path)).read_bytes() == expected


def test_autumn_hour_listed_once_holds_both_passes(save_file):
    lines = list_lines("opower", "2024-11-03", 1)
    path = save_file(lines[:10] + lines[12:])
    meter = Trace(make_grid("2024-11-03", 1, PACIFIC), np.full(48, 1000.0))
    rows = write_like(path, meter, "0.2").read_text().splitlines()[7:11]
    assert [row.split(",", 2)[2] for row in rows] == [
        "00:30,00:59,0.50,$0.10,",
        "01:00,01:29,1.00,$0.20,",
        "01:30,01:59,1.00,$0.20,",
        "02:00,02:29,0.50,$0.10,",
    ]


def test_export_is_negative_usage_if_input_has_that(save_file):
    lines = list_lines("opower", "2024-06-03", 2)
    path = save_file([line.replace("12:29,", "12:29,-") for line in lines])
    meter = make_meter(read(path, tz=PACIFIC).grid)
    copy = read(write_like(path, meter), tz=PACIFIC)
    assert_allclose(
        [copy.import_kwh, copy.export_kwh], [meter.import_kwh, meter.export_kwh], atol=0.01
    )
    assert (copy.net_w * meter.net_w >= 0).all()


def test_costs_come_from_tariff_or_stay_empty(save_file):
    path = save_file(list_lines("octopus"))
    meter = Trace(read(path).grid, np.full(528, 1000.0))
    for tariff, expected in [
        ("0.3,daily=0.48", "0.500000, 15.00, 1.00, "),
        (None, "0.500000, , , "),
    ]:
        assert write_like(path, meter, tariff).read_text().splitlines()[1].startswith(expected)


def test_given_identifiers_and_recomputed_total_are_written(save_file):
    path, meter = save_file(list_lines("sdge")), make_meter(make_grid("2024-06-03", 2, PACIFIC))
    output = write_like(path, meter, customer_name='A, "B"', meter_number="77")
    rows = list(csv.reader(output.read_text().splitlines()))
    assert (rows[0][1], rows[2][1], rows[-1][0]) == ('A, "B"', "77", "77")
    assert float(rows[3][1]) == pytest.approx(meter.import_kwh - meter.export_kwh, abs=0.01)


@pytest.mark.parametrize("text", ["=1+1", "two\nlines"])
def test_identifier_must_be_plain_text(text):
    with pytest.raises(ValidationError, match="one line"):
        Identifiers(address=text)


def test_unsupported_input_is_refused(save_file):
    lines = list_lines("octopus")
    meter = make_meter(read(save_file(lines)).grid)
    with pytest.raises(InputError, match="no field for export"):
        write_like(save_file(lines), meter)
    with pytest.raises(InputError, match="needs NEM12, Green Button"):
        write_like(save_file([lines[0] + ", Remark", *lines[1:]]), meter)
    with pytest.raises(InputError, match=r"must end in \.xml"):
        OutputFormat.create("green-button").check_suffix("out.csv")


def test_file_that_reads_back_differently_is_not_written(save_file):
    path = save_file(list_lines("opower"))
    with pytest.raises(InputError, match="would not read back"):
        write_like(path, make_meter(make_grid("2024-06-03", 1, PACIFIC, 20), has_export=False))
    assert not path.with_stem("output").exists()


@pytest.mark.parametrize(("step_s", "expected_minutes"), [(60, 5), (900, 15), (3600, 30)])
def test_nemreader_accepts_nem12(tmp_path, step_s, expected_minutes):
    meter = make_meter(make_grid("2024-01-10", 3, "Australia/Sydney", step_s))
    path = tmp_path / "out.csv"
    OutputFormat.create("nem12").write(meter, path)
    channels = (
        NEMFile(path, strict=True).parse_nem_file(path.read_text().splitlines()).readings["0" * 10]
    )
    for suffix, expected_kwh in (("E1", meter.import_kwh), ("B1", meter.export_kwh)):
        actual = [reading for reading in channels[suffix] if reading.quality_method == "A"]
        assert sum(reading.read_value for reading in actual) == pytest.approx(
            expected_kwh, abs=1e-3
        )
        assert actual[0].t_start.isoformat() == "2024-01-09T23:00:00"
        assert len(actual) == 3 * 1440 // expected_minutes


def test_nem12_source_keeps_unit_and_masks_identifiers(save_file):
    day = ",".join(["100"] * 48)
    lines = ["100,NEM12,202401010000,SECRET,SECRET", "200,QB4711,E1,1,E1,N1,S4711,WH,30,20240401"]
    path = save_file(
        [*lines, f"300,20240110,{day},S14,79,secret,20240111,", "500,N,4711,,4711", "900"]
    )
    assert write_like(path, read(path)).read_text().splitlines()[1:] == [
        "200,XX0000,E1,E1,E1,N1,X0000,WH,30,",
        f"300,20240110,{day},A,,,20240111000000,",
        "900",
    ]


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        (PACIFIC, ["B40E2000", "3600", "360E2000", "-28800"]),
        ("Europe/Paris", ["AE0E3000", "3600", "3E0E2000", "3600"]),
        ("America/Phoenix", ["FFFFFFFF", "0", "FFFFFFFF", "-25200"]),
    ],
)
def test_green_button_has_espi_structure(tmp_path, zone, expected):
    meter, path = make_meter(make_grid("2024-11-02", 3, zone)), tmp_path / "out.xml"
    OutputFormat.create("green-button", identifiers=Identifiers(address="A & <B>")).write(
        meter, path
    )
    feed = ElementTree.parse(path).getroot()
    atom, espi = "{http://www.w3.org/2005/Atom}", "{http://naesb.org/espi}"
    assert feed.findtext(f"{atom}entry/{atom}title") == "A & <B>"
    assert (
        len({item.text for item in feed.iter(f"{atom}id")}) == len(feed.findall(f"{atom}entry")) + 1
    )
    links = [(link.get("rel"), link.get("href")) for link in feed.iter(f"{atom}link")]
    targets = {target for relation, target in links if relation != "related"}
    assert {target for _, target in links} == targets
    assert [item.text for item in feed.find(f".//{espi}LocalTimeParameters")] == expected
    for block in feed.iter(f"{espi}IntervalBlock"):
        interval, *readings = block
        assert [item.tag.removeprefix(espi) for item in readings[0].iter()] == [
            *("IntervalReading", "timePeriod", "duration", "start", "value")
        ]
        assert (int(interval[0].text), interval[1].text) == (
            1800 * len(readings),
            readings[0][0][1].text,
        )
    assert_allclose(read(path).export, meter.export, atol=2)


@given(st.integers(0, 99), st.integers(0, 4))
def test_rounding_keeps_every_partial_sum(seed, decimals):
    values = np.random.default_rng(seed).exponential(0.01, 500)
    rounded = NumberFormat(decimals).round_values(values)
    assert rounded.min() >= 0
    assert np.abs(np.cumsum(rounded - values)).max() <= 0.5001 * 10**-decimals


def test_measured_downloads_read_back_unchanged(measured, tmp_path):
    cases = csv.DictReader((measured / "exports" / "expected.csv").read_text().splitlines())
    supported = "green|pge|sce|sdge|smart|nem12|octopus|esb|enedis|fluvius"
    cases = [case for case in cases if re.match(supported, case["file"])]
    assert len(cases) >= 10
    for case in cases:
        path = measured / "exports" / case["file"]
        options, output = ReadOptions(tz=case["timezone_needed"] or None), tmp_path / path.name
        source = inspect(path, options)
        OutputFormat.create("source", path, options).write(source.trace, output)
        copy = inspect(output, options)
        assert (copy.layouts, copy.trace.grid) == (source.layouts, source.trace.grid)
        assert_allclose(copy.trace.net_w, source.trace.net_w, atol=1e-6, err_msg=case["file"])
