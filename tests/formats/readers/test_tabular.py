"""One known load, written in the many ways that tables write it, must always read the same."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

from loadveil.errors import AmbiguousInputError, InputError
from loadveil.formats.reading import inspect, read

ZONE = "Europe/Berlin"
START = datetime(2024, 1, 8, tzinfo=ZoneInfo(ZONE))
HALF_HOUR = timedelta(minutes=30)
TIMES = [START + row * HALF_HOUR for row in range(144)]
KWH = np.random.default_rng(0).integers(40, 1300, 144) / 1000
SOLD = np.where(np.arange(144) % 48 // 8 == 3, 0.25, 0.0)


def format_decimal_comma(number):
    return f"{number:.3f}".replace(".", ",")


def make_table(header, *rows):
    """Lines from f-string templates, of which each interval has one of every kind."""
    lines = [header] if header else []
    for row, (t, kwh, sold) in enumerate(zip(TIMES, KWH, SOLD, strict=True)):
        names = {"t": t, "end": t + HALF_HOUR, "utc": t.astimezone(ZoneInfo("UTC")), "row": row}
        names |= {"kwh": kwh, "w": round(kwh * 2000), "sold": sold, "comma": format_decimal_comma}
        names |= {"total": 5000 + KWH[:row].sum(), "s": int(t.timestamp())}
        lines += [eval(f'f"""{template} """', names)[:-1] for template in rows]
    return lines


def assert_known(trace, export=False, count=144):
    assert (trace.start, trace.step_s, trace.zone) == (START, 1800, ZONE)
    assert_allclose(trace.mains, KWH[:count] * 2000, rtol=1e-6)
    if export:
        assert_allclose(trace.export, SOLD * 2000)
    else:
        assert trace.export is None


STAMPS = [
    "{t:%Y-%m-%d %H:%M}",
    "{t:%Y-%m-%dT%H:%M:%S}",
    "{t.isoformat()}",
    "{t:%Y-%m-%d %H:%M:%S.000 %z}",
    "{t:%Y-%m-%d %H:%M} CET",
    "{t.isoformat()}[Europe/Berlin]",
    "{utc:%Y-%m-%dT%H:%M:%S}.000Z",
    "{utc:%Y-%m-%d %H:%M:%S} UTC",
    "{t.astimezone(__import__('zoneinfo').ZoneInfo('America/Denver')).isoformat()}",
    "{t:%d/%m/%Y %H:%M}",
    "{t:%m/%d/%Y %I:%M:%S %p}",
    "{t.month}/{t.day}/24 {t.hour}:{t:%M}",
    "{t:%d.%m.%y %H:%M}",
    "{t.day}.{t.month}.{t.year} {t.hour}.{t:%M}",
    "{t:%d-%b-%Y %H:%M}",
    "{t:%d-%b-%y %H:%M}",
    "{t.day} janv. 2024 {t:%Hh%M}",
    "{t.day}. Januar 2024 {t:%H:%M} Uhr",
    "{t:%a, %B %d, %Y %I:%M %p}",
    "{t:%a %b %d %H:%M:%S %Y}",
    "{t:%H:%M %d/%m/%Y}",
    "{t:%Y/%m/%d %H:%M}",
    "{t.year}年{t.month}月{t.day}日 {t:%H:%M}",
    "{t:%Y%m%d%H%M}",
    "{t:%Y%m%d %H:%M}",
    "{utc:%Y%m%dT%H%M%SZ}",
    "{t:%Y-%m-%d}{f' {t:%H:%M}' if row % 48 else ''}",
    "{t:%d.%m.%Y %H:%M} - {end:%d.%m.%Y %H:%M}",
    "{t:%d/%m/%Y %H:%M}-{end:%H:%M}",
    "{t.isoformat()}/{end.isoformat()}",
    "{s}",
    "{s}000",
    "{s}.0",
    "{45299 + row / 48:.8f}",
]


@pytest.mark.parametrize("stamp", STAMPS)
def test_any_spelling_of_time(save_file, stamp):
    assert_known(read(save_file(make_table("Time;Energy (kWh)", stamp + ";{kwh}")), tz=ZONE))


ISO = "{t:%Y-%m-%d %H:%M}"
IMPORT_ONLY = {
    "watts": ("timestamp,power_w", ISO + ",{w}"),
    "kilowatts": ("Date/Time\tDemand [kW]", ISO + "\t{w / 1000}"),
    "watt-hours": ("when|WattHours", ISO + "|{w / 2}"),
    "camel case": ("ReadAt,ConsumptionKwh", ISO + ",{kwh}"),
    "german": (
        "Lastgang\nZählpunkt;DE0001\nZeitraum;08.01.2024;10.01.2024\n\n"
        "Datum;Uhrzeit;Verbrauch in kWh",
        "{t:%d.%m.%Y;%H:%M};{comma(kwh)}",
    ),
    "from and to": (
        "Datum;von;bis;Wert (kWh);Status",
        "{t:%d.%m.%Y;%H:%M};{end:%H:%M};{comma(kwh)};W",
    ),
    "french": ("Début;Fin;Valeur (en kW)", "{t:%d/%m/%Y %T};{end:%d/%m/%Y %T};{comma(2 * kwh)}"),
    "unknown language": ("Aeg;Kogus (kWh)", ISO + ";{comma(kwh)}"),
    "russian": ("Время;Потребление, кВт·ч", ISO + ";{comma(kwh)}"),
    "range of times": ("Date,Period,kWh", "{t:%F,%H:%M} - {end:%H:%M},{kwh}"),
    "last minute": (
        "DATE,START TIME,END TIME,USAGE,UNITS",
        "{t:%F,%H:%M},{t:%H}:{t.minute + 29},{kwh},kWh",
    ),
    "named end": ("Interval Ending,kWh", "{end:%F %H:%M},{kwh}"),
    "end time": ("Date,End time,kWh", "{t:%F},{end:%H:%M},{kwh}"),
    "ends at 24:00": (
        "Date,Time,kWh",
        "{t:%F},{'24:00' if row % 48 == 47 else f'{end:%H:%M}'},{kwh}",
    ),
    "ends at 00:00": ("Date,Time,kWh", "{t:%F},{end:%H:%M},{kwh}"),
    "ends on the next day": ("Time,kWh", "{end:%F %H:%M},{kwh}"),
    "settlement periods": ("Date,Settlement Period,kWh", "{t:%d/%m/%Y},{row % 48 + 1},{kwh}"),
    "calendar columns": ("Year,Month,Day,Hour,Minute,kWh", "{t:%Y,%m,%d,%H,%M},{kwh}"),
    "military time": ("Date,Time,kWh", "{t:%Y%m%d,%H%M},{kwh}"),
    "date only once": ("Date,Time,kWh", "{'' if row % 48 else f'{t:%F}'},{t:%H:%M},{kwh}"),
    "utc in the header": (
        "Date/time UTC,Active energy Wh,Min V,Max V",
        "{utc:%F %R},{w / 2},230,233",
    ),
    "utc in the title": ("Time zone: UTC\ntime,kWh", "{utc:%F %R},{kwh}"),
    "local and utc": ("Local time,Time (UTC),kWh", ISO + ",{utc:%F %R},{kwh}"),
    "unit in the title": ("Unit: kWh\n\nTime,Value", ISO + ",{kwh}"),
    "row of units": ("Time,Value\n,kWh", ISO + ",{kwh}"),
    "unit in the cells": ("Time,Power", ISO + ",{f'{w} W' if w < 1000 else f'{w / 1000} kW'}"),
    "quoted decimal commas": ("Time,kWh", ISO + ',"{comma(kwh)}"'),
    "thousands commas": ("Time,W", ISO + ',"{w:,}"'),
    "thousands points": ("Zeit;Leistung (W)", ISO + ";{f'{w:,}'.replace(',', '.')}"),
    "thousands spaces": ("Heure;W", ISO + ";{f'{w:,.1f}'.replace(',', ' ').replace('.', ',')}"),
    "cost and weather": (
        "id,Time,Cost (£),Price p/kWh,Temperature,Usage (kWh),Reactive (kvarh),Gas (kWh)",
        "{row}," + ISO + ",0.2,24.5,7,{kwh},0.01,{3 * kwh}",
    ),
    "pandas index": (",time,mains", "{row},{t.isoformat()},{w}"),
    "unnamed time": (",mains", "{t.isoformat()},{w}"),
    "energy and power": ("Time,Power (kW),Energy (kWh)", ISO + ",{2 * kwh},{kwh}"),
    "energy and counter": ("Zeit;Zählerstand (kWh);Verbrauch (kWh)", ISO + ";{total};{kwh}"),
    "cumulative beside": ("Time,Total consumption kWh,Consumption kWh", ISO + ",{total},{kwh}"),
    "phases": ("Time,Power L1 (W),Power L2 (W),Power L3 (W)", ISO + ",{w - 30},10,20"),
    "phases and total": ("Time,L1 (W),L2 (W),Total (W)", ISO + ",{w - 30},30,{w}"),
    "registers": (
        "Time,Peak kWh,Off-peak kWh",
        ISO + ",{kwh if row % 9 else ''},{'' if row % 9 else kwh}",
    ),
    "rate names": ("Time,Rate,kWh", ISO + ",{'Peak' if row % 48 > 30 else 'Off peak'},{kwh}"),
    "controlled load": (
        "Time,Type,kWh",
        ISO + ",Consumption day,{kwh - 0.01}",
        ISO + ",Consumption night,0.01",
    ),
    "retailer's rates": (
        "Time,RateType,kWh",
        ISO + ",{'Generalusage' if row % 5 else 'Saver'},{kwh - 0.01}",
        ISO + ",Controlledload,0.01",
    ),
    "peak demand beside": ("Time,kWh,Demand (kW)", ISO + ",{kwh},{3 * kwh}"),
    "unit after a slash": ("Zeit;Verbrauch / kWh", ISO + ";{kwh}"),
    "kwh per hour": ("Tid;Forbruk (kWh/h)", "{t:%d.%m.%Y kl. %H:%M};{2 * kwh}"),
    "zone column": ("timestamp,timezone,kWh", "{utc:%F %R},UTC,{kwh}"),
    "dotted times": ("Data;Ora;Energia (kWh)", "{t:%d/%m/%Y;%H.%M};{comma(kwh)}"),
    "spaced unit": ("Time,Usage (K Wh)", ISO + ",{kwh}"),
    "line break in a name": ('Time,"Usage\n(kWh)",Note', ISO + ',{kwh},"a\nb"'),
    "row of signs": ("Time,Usage kWh,Cost\n-,-,$", ISO + ",{kwh},1"),
    "gas rows": ("Time,Fuel,Usage,Unit", ISO + ",Electricity,{kwh},kWh", ISO + ",Gas,7,kWh"),
    "a new meter": ("Meter,Time,kWh", "{'A1' if row < 70 else 'B2'}," + ISO + ",{kwh}"),
    "every row twice": ("Time,kWh", ISO + ",{kwh}", ISO + ",{kwh}"),
    "spaces": ("time watts", "  {s}   {w}"),
    "controlled column": ("Time,Import (kWh),Controlled Load (kWh)", ISO + ",{kwh - 0.02},0.02"),
    "controlled loads": (
        "Time,General Usage (kWh),Controlled Load 1 (kWh),Controlled Load 2 (kWh)",
        ISO + ",{kwh - 0.03},0.01,0.02",
    ),
    "controlled load within a total": (
        "Time,Total Usage (kWh),Controlled Load (kWh)",
        ISO + ",{kwh},0.02",
    ),
    "rates and a controlled load": (
        "Time,Peak (kWh),Off Peak (kWh),Controlled Load (kWh)",
        ISO + ",{(kwh - 0.02) * (t.hour > 6)},{(kwh - 0.02) * (t.hour <= 6)},0.02",
    ),
    **{
        header: (header, ISO + "".join(f",{{kwh * (t.hour // 8 == {n})}}" for n in range(3)))
        for header in (
            "Time,On-Peak kWh,Mid-Peak kWh,Super Off-Peak kWh",
            "Data,F1 (kWh),F2 (kWh),F3 (kWh)",
            "Time,Active energy kWh (A),Active energy kWh (B),Active energy kWh (C)",
        )
    },
    "powerwall": ("Time,Grid (kW),Powerwall (kW)", ISO + ",{w / 1000},0.01"),
}
TWO_WAY = {
    "columns": ("Time,Import (kWh),Export (kWh)", ISO + ",{kwh},{sold}"),
    "constant type": (
        "Type,Time,Import (kWh),Export (kWh)",
        "Electric usage," + ISO + ",{kwh},{sold}",
    ),
    "negative export": ("Time,From grid kWh,To grid kWh", ISO + ",{kwh},{-sold}"),
    "german": ("Zeit;Netzbezug [kWh];Netzeinspeisung [kWh]", ISO + ";{comma(kwh)};{comma(sold)}"),
    "dutch": ("Datum;Levering (kWh);Teruglevering (kWh)", ISO + ";{kwh};{sold}"),
    "obis": ("Zeit;1-1:1.8.0 kWh;1-1:2.8.0 kWh", ISO + ";{kwh};{sold}"),
    "obis rows": ("Zeit;OBIS;Wert", ISO + ";1-1:1.29.0;{kwh} kWh", ISO + ";1-1:2.29.0;{sold} kWh"),
    "in and out": ("time,kwh_in,kwh_out", ISO + ",{kwh},{sold}"),
    "nem suffixes": ("Time,Register,kWh", ISO + ",07#B1,{sold}", ISO + ",07#E1,{kwh}"),
    "a plus": ("Time;A+ (kWh);A- (kWh)", ISO + ";{kwh};{sold}"),
    "inverter": (
        "Date/Time,Energy Produced (Wh),Energy Consumed (Wh),"
        "Exported to Grid (Wh),Imported from Grid (Wh)",
        ISO + ",{sold * 2000},{w},{sold * 1000},{w / 2}",
    ),
    "inverter in german": (
        "Zeit,Energie ins Netz eingespeist [Wh],Energie vom Netz bezogen [Wh],PV Produktion [Wh]",
        ISO + ",{sold * 1000},{w / 2},{sold * 2000}",
    ),
    "inverter's routes": (
        "Time,Grid to battery (kWh),Grid to consumers (kWh),PV to grid (kWh),"
        "Battery to grid (kWh),PV to consumers (kWh)",
        ISO + ",0.02,{kwh - 0.02},{sold * 0.75},{sold * 0.25},0.3",
    ),
    "two header rows": ("Time,Import,Export\n,kWh,kWh", ISO + ",{kwh},{sold}"),
    "rows": ("Time,Direction,kWh", ISO + ",Delivered,{kwh}", ISO + ",Received,{sold}"),
    "generation rows": ("Time,Flow,kWh", ISO + ",Generation,{sold}", ISO + ",Consumption,{kwh}"),
    "plain": ("time,mains,export,battery,stored_kwh", "{t.isoformat()},{w},{sold * 2000},1,2"),
}


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("name", IMPORT_ONLY)
def test_any_layout(save_file, name, newest_first):
    header, *rows = make_table(*IMPORT_ONLY[name])
    if newest_first and name != "date only once":
        rows.reverse()
    trace = read(save_file([header, *rows]), tz=ZONE)
    assert_known(trace)
    assert not trace.appliances


@pytest.mark.parametrize("name", TWO_WAY)
def test_import_and_export_are_never_netted(save_file, name):
    trace = read(save_file(make_table(*TWO_WAY[name])), tz=ZONE)
    assert_known(trace, export=True)
    assert not trace.appliances


@pytest.mark.parametrize("header", ["Time,kWh", "Time,Meter reading (kWh)"])
def test_counter_is_differenced(save_file, header):
    assert_known(read(save_file(make_table(header, ISO + ",{total}")), tz=ZONE), count=143)


def test_counters_of_two_tariffs_are_added(save_file):
    header = "time,Import T1 kWh,Import T2 kWh,Export T1 kWh,Export T2 kWh,L1 max W"
    trace = read(save_file(make_table(header, ISO + ",{total / 2},{total / 2},3.5,0,900")), tz=ZONE)
    assert_allclose(trace.mains, KWH[:143] * 2000, rtol=1e-6)
    assert not trace.export.any()


@pytest.mark.parametrize(
    "heading",
    [
        lambda n: f"{TIMES[n]:%H:%M}",
        lambda n: f"{TIMES[n + 1].hour}:{TIMES[n + 1]:%M}",
        lambda n: f"{TIMES[n]:%I:%M %p}",
        lambda n: f"{TIMES[n]:%H:%M}-{TIMES[n + 1]:%H:%M}",
        lambda n: f"{n + 1}",
        lambda n: f"hh_{n}",
    ],
)
def test_row_per_day(save_file, heading):
    lines = ["Usage in kWh", ",".join(["Meter", "Date", *map(heading, range(48)), "Total"])]
    for day, kwh in enumerate(KWH.reshape(3, 48)):
        lines.append(
            ",".join(["77", f"{TIMES[48 * day]:%d/%m/%Y}", *map(str, kwh), str(kwh.sum())])
        )
    assert_known(read(save_file(lines), tz=ZONE))


def test_column_per_day(save_file):
    lines = ["Time,2024-01-08,2024-01-09,2024-01-10"]
    lines += [",".join([f"{TIMES[n]:%H:%M}", *map(str, KWH[n::48])]) for n in range(48)]
    assert_known(read(save_file(lines), tz=ZONE, unit="kWh"))


def test_date_line_above_each_days_times(save_file):
    lines = ["Date et heure;Puissance atteinte (W);Nature"]
    for row in reversed(range(144)):
        if row % 48 == 47:
            lines += ["", f"{TIMES[row]:%d/%m/%Y};;"]
        lines.append(f"{TIMES[row] + HALF_HOUR:%T};{KWH[row] * 2000:.0f};Réelle")
    assert_known(read(save_file(lines), tz=ZONE))


@pytest.mark.parametrize("split", [False, True])
def test_workbook(tmp_path, split):
    with xlsxwriter.Workbook(tmp_path / "meter.xlsx") as book:
        book.add_worksheet("About").write_row(0, 0, ["Customer", "A. Person"])
        sheet = book.add_worksheet("Readings")
        sheet.write(1, 2, "Your use")
        sheet.write_row(4, 2, ["Date", "Time" if split else "", "Consumption (kWh)"])
        dated, timed = (book.add_format({"num_format": form}) for form in ("d/m/yy h:mm", "h:mm"))
        for row, (time, kwh) in enumerate(zip(TIMES, KWH, strict=True), start=5):
            sheet.write_datetime(row, 2, time.date() if split else time.replace(tzinfo=None), dated)
            if split:
                sheet.write_datetime(row, 3, time.time(), timed)
            sheet.write(row, 4, kwh)
    assert_known(read(tmp_path / "meter.xlsx", tz=ZONE))


CLEAN = make_table("Time,Usage (kWh)", ISO + ",{kwh}")
RESAVES = {
    "windows": lambda lines: "\ufeff" + "\r\n".join(lines),
    "old mac": lambda lines: "\r".join(lines),
    "empty rows": lambda lines: ["", lines[0], ",", *lines[1:3], "", "  ", *lines[3:], ",", ""],
    "total row": lambda lines: [*lines, f"Total,{KWH.sum()}", "Printed 2024-02-01 10:00"],
    "repeated header": lambda lines: [*lines[:50], lines[0], *lines[50:]],
    "separator line": lambda lines: ["sep=,", *lines],
    "quoted": lambda lines: ['"' + line.replace(",", '", "') + '"' for line in lines],
    "padded": lambda lines: [line.replace(",", " , ") + ",," for line in lines],
    "capitals": lambda lines: [line.upper() for line in lines],
    "title with a quote": lambda lines: ['My 5" meter', "From,2024-01-08", "To,2024-01-10", *lines],
    "shuffled": lambda lines: [lines[0], *np.random.default_rng(0).permutation(lines[1:])],
    "latin-1": lambda lines: "\n".join(["Zählerdaten für Köln", *lines]).encode("latin-1"),
}


@pytest.mark.parametrize("name", RESAVES)
def test_saving_again_changes_nothing(save_file, name):
    assert_known(read(save_file(RESAVES[name](CLEAN)), tz=ZONE))


def test_no_header(save_file):
    assert_known(read(save_file(CLEAN[1:]), tz=ZONE, unit="kwh"))


@pytest.mark.parametrize(
    "cell", ["", "NaN", "n/a", "-", "?", "#DIV/0!", "inf", "unavailable", "-999"]
)
def test_missing_value_is_gap_and_never_zero(save_file, cell):
    lines = [*CLEAN[:5], f"{TIMES[4]:%F %R},{cell}", *CLEAN[6:]]
    trace = read(save_file(lines), tz=ZONE)
    assert np.flatnonzero(~trace.present).tolist() == [4]
    assert trace.export is None


TWO_METERS = make_table("Meter,Time,kWh", "111111," + ISO + ",9", "222222," + ISO + ",{kwh}")
ONE_DAY = make_table("Time,kWh", "{t:%d/%m/%Y %R},{kwh}")[:49]
QUESTIONS = {
    "`unit": (make_table("Time,Value", ISO + ",{kwh}"), {"unit": "kWh"}),
    "`tz": (CLEAN, {"tz": ZONE}),
    "`dates": (ONE_DAY, {"dates": "dmy"}),
    "`meter": (TWO_METERS, {"meter": "2"}),
    "2 meters": (
        make_table("Meter ID,Time,kWh", "1,{t:%F %R}:07,9", "2,{t:%F %R}:00,{kwh}"),
        {"meter": "2"},
    ),
    "`column": (make_table("Time,Flat 1 kWh,Flat 2 kWh", ISO + ",9,{kwh}"), {"column": "flat 2"}),
    "'Other'": (
        make_table("Time,Register,kWh", ISO + ",Other,9", ISO + ",Import,{kwh}"),
        {"column": "import"},
    ),
    "'B kWh'": (
        make_table("Time,Sensor,kWh", ISO + ",A kWh,9", ISO + ",B kWh,{kwh}"),
        {"column": "b"},
    ),
}


@pytest.mark.parametrize("option", QUESTIONS)
def test_ambiguous_file_names_option_that_settles_it(save_file, option):
    lines, answer = QUESTIONS[option]
    with pytest.raises(AmbiguousInputError, match=option) as error:
        read(save_file(lines), tz=None if option == "`tz" else ZONE)
    assert "111111" not in f"{error.value} {error.value.choices}"
    assert [error.value.setting] == list(answer)
    assert len(error.value.choices) > 1
    trace = read(save_file(lines), **{"tz": ZONE} | answer)
    assert_known(trace, count=len(trace))


def test_comma_that_may_be_either_mark(save_file):
    path = save_file(make_table("Time;Wh", ISO + ";1,{200 + row * 7 % 100}"))
    with pytest.raises(InputError, match="`decimal"):
        read(path, tz=ZONE)
    assert read(path, tz=ZONE, decimal="point").mains[0] == pytest.approx(2400)
    assert read(path, tz=ZONE, decimal="comma").mains[0] == pytest.approx(2.4)


def test_short_rising_series_may_be_counter(save_file):
    path = save_file(make_table("Time,kWh", ISO + ",{row / 10}")[:13])
    with pytest.raises(InputError, match="`values"):
        read(path, tz=ZONE)
    assert_allclose(read(path, tz=ZONE, values="counter").mains, 200)
    assert_allclose(read(path, tz=ZONE, values="interval").mains, np.arange(12) * 200)


def test_even_daily_ramp_is_not_counter(save_file):
    trace = read(save_file(make_table("Time,kWh", ISO + ",{row % 48 / 100}")), tz=ZONE)
    assert_allclose(trace.mains, np.arange(144) % 48 * 20)


def test_naming_column_of_both_directions_does_not_add_them(save_file):
    assert_known(read(save_file(make_table(*TWO_WAY["rows"])), tz=ZONE, column="kWh"), export=True)


@pytest.mark.parametrize("stamp", ["2024-01-08;{:02}-{:02}", "2024-01-08 {:02};", "2024-01-08;{1}"])
def test_whole_hours(save_file, stamp):
    lines = [f"{stamp.format(hour, hour + 1)};{KWH[hour]}" for hour in range(24)]
    trace = read(save_file(["Date;Hour;kWh", *lines]), tz=ZONE)
    assert trace.start == START
    assert_allclose(trace.mains, KWH[:24] * 1000)


REFUSALS = {
    "exceeds the import.*`export_column`": make_table(
        "Aeg,Tarbimine kWh,Antud kWh", ISO + ",{kwh},{9 * sold}"
    ),
    "title says gas": ["Gas consumption", *CLEAN],
    "empty": "",
    "no rows with a time": "Time,kWh\n",
    "only one reading": CLEAN[:3:2],
    "line 4: 'about 0.3' is not a number": [*CLEAN[:3], f"{TIMES[2]:%F %R},about 0.3", *CLEAN[4:]],
    "line 4: '2024-02-30 01:00' is not a date": [*CLEAN[:3], "2024-02-30 01:00,1", *CLEAN[4:]],
    "line 2: this row has more fields": make_table("Time,kWh", ISO + ",{comma(kwh)}"),
    "no times of day": ["Date,kWh", "2024-01-01,9", "2024-01-02,11", "2024-01-03,8"],
    "24 hours apart": ["Time,kWh", *(f"2024-01-0{day} 06:00,{day % 3}" for day in range(1, 8))],
    "several different readings": make_table("Time,kWh", ISO + ",{kwh}", ISO + ",9"),
    "clock is stuck": make_table("Time,W", "2024-01-08 10:30,{w}"),
    "no column of electricity": make_table("Time,Usage (therms)", ISO + ",{kwh}"),
    "no import": make_table("Time,Export kWh", ISO + ",{kwh}"),
    "too much for a home": make_table("Time,MWh", ISO + ",{w}"),
    "too few readings": ["Time,kWh", "2024-03-31 02:00,0", "2024-03-31 02:30,0"],  # a skipped hour
    "readings with numbers": make_table("Time,kWh,Cost", ISO + ",,2"),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_error_names_file_and_cause(save_file, reason):
    with pytest.raises(InputError, match=f"meter.csv.*{reason}"):
        read(save_file(REFUSALS[reason]), tz=ZONE)


def test_net_flow_is_split(save_file):
    trace = read(save_file(make_table("Time,Grid (W)", ISO + ",{w - 500}")), tz=ZONE)
    assert_allclose(trace.mains, np.maximum(KWH * 2000 - 500, 0), atol=1e-9)
    assert_allclose(trace.export, np.maximum(500 - KWH * 2000, 0), atol=1e-9)


def test_generation_is_export_only_where_it_stops_import(save_file):
    header = "Time,Consumption kWh,Generation kWh"
    gross = read(save_file(make_table(header, ISO + ",{kwh},{sold}")), tz=ZONE)
    metered = read(save_file(make_table(header, ISO + ",{0 if sold else kwh},{sold}")), tz=ZONE)
    assert metered.solar is None
    assert_allclose(
        gross.net_w + gross.solar,
        read(save_file(make_table(header, ISO + ",{kwh},0")), tz=ZONE).mains,
    )
    assert_allclose([gross.solar, metered.export], [SOLD * 2000] * 2)


def test_other_columns_of_power_are_appliances(save_file):
    lines = make_table("Time,House (W),Fridge (W),Heat pump (kW),Volts", ISO + ",{w},40,0.02,230")
    found = inspect(save_file(lines), tz=ZONE)
    assert_known(found.trace)
    assert found.summary()["appliances_kwh"] == pytest.approx({"fridge": 2.88, "heat_pump": 1.44})


def test_chosen_column_gives_export_too(save_file):
    header = "Time,Register,ProfileReadValue,RegisterReadValue"
    path = save_file(make_table(header, ISO + ",07#E1,{kwh},{row % 7}", ISO + ",07#B1,{sold},0"))
    with pytest.raises(InputError, match="`column"):
        read(path, tz=ZONE, unit="kWh")
    assert_known(read(path, tz=ZONE, unit="kWh", column="ProfileReadValue"), export=True)


@pytest.mark.parametrize(
    "names",
    [
        "Bezug,Rücklieferung",
        "Netzbezug,Überschuss",
        "From utility,To utility",
        "Energy drawn from grid,Energy fed into grid",
        "Usage,Excess",
        "Kjøp,Salg",
        "Köpt el,Såld el",
        "Odběr,Přetok",
        "Acquistata,Venduta",
    ],
)
def test_names_of_two_directions(save_file, names):
    lines = make_table(f"Time,{names}", ISO + ",{kwh},{sold}")
    assert_known(read(save_file(lines), tz=ZONE, unit="kWh"), export=True)


@pytest.mark.parametrize("register", ["Night", "Off-peak usage", "T2"])
@pytest.mark.parametrize("idle", ["0", ""])
def test_bare_usage_is_total_only_if_it_holds_register_beside_it(save_file, register, idle):
    def lines(is_total):
        yield f"Time,Usage (kWh),{register} (kWh)"
        for t, kwh in zip(TIMES, KWH, strict=True):
            cells = (kwh if is_total else idle, kwh) if t.hour < 7 else (kwh, idle)
            yield "{},{},{}".format(t.isoformat(), *cells)

    assert_allclose(read(save_file(lines(True))).mains, KWH * 2000)
    with pytest.raises(InputError, match=r"often exceeds 'Usage \(kWh\)'.*`column"):
        read(apart := save_file(lines(False)))
    assert_allclose(read(apart, column=("Usage", register)).mains, KWH * 2000)


@pytest.mark.parametrize("names", ["Power (kW),Peak power (kW)", "Usage,High", "Usage,Day"])
def test_larger_column_that_is_no_register_is_left_out(save_file, names):
    rows = (f"{t.isoformat()},{kwh},{kwh + 9:.3f}" for t, kwh in zip(TIMES, KWH, strict=True))
    assert_allclose(read(save_file([f"Time,{names}", *rows]), unit="kW").mains, KWH * 1000)


@pytest.mark.parametrize("negative", ["({})", "{}-"])
def test_accounting_format_is_negative(save_file, negative):
    lines = [*CLEAN[:30], f"{TIMES[29]:%F %R},{negative.format(0.5)}", *CLEAN[31:]]
    assert read(save_file(lines), tz=ZONE).export_kwh == 0.5


def test_offsets_that_match_no_zone_leave_it_unknown(save_file):
    lines = ["Time,W", "2024-01-08T00:00-05:00,1", "2024-01-08T02:00-04:00,2"]
    assert read(save_file(lines)).zone is None
