"""Utilities' and devices' files: the measured downloads, and synthetic ones where there is none."""

import csv
import json
from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats.reading import inspect, read


def test_every_measured_download_gives_its_known_totals(measured, subtests):
    with (measured / "exports" / "expected.csv").open(encoding="utf-8") as table:
        expected = list(csv.DictReader(table))
    assert len(expected) >= 18
    for row in expected:
        with subtests.test(row["file"]):
            unit = "kWh" if row["file"].startswith("home_assistant") else None
            found = inspect(
                measured / "exports" / row["file"], tz=row["timezone_needed"] or None, unit=unit
            )
            facts = found.summary()
            # Its total leaves out the last spot reading, which is held for one step here.
            tolerance = 1e-3 if row["file"].endswith(".dat") else 1e-6
            assert facts["import_kwh"] == pytest.approx(float(row["import_kwh"]), rel=tolerance)
            export_kwh = float(row["export_kwh"]) if row["export_kwh"] else None
            assert facts["export_kwh"] == pytest.approx(export_kwh)
            assert facts["step_seconds"] == int(row["step_seconds"])
            assert found.trace.start == datetime.fromisoformat(row["first_interval_start_utc"])
            assert facts["missing_intervals"] == 0
            assert facts["format"] != "table"
            for personal in ("TEST USER", "EXAMPLE ST", "0000000000", "1234567", "Radon", "radon"):
                assert personal not in repr(found) + repr(facts)


def test_every_difficult_download_gives_its_known_totals(measured, cli, subtests):
    with (measured / "downloads" / "expected.csv").open(encoding="utf-8") as table:
        expected = [row for row in csv.DictReader(table) if not row["bill"]]
    assert len(expected) >= 15
    for row in expected:
        with subtests.test(row["file"]):
            path = measured / "downloads" / row["file"]
            facts = json.loads(cli("inspect", path, "--json", *row["options"].split()).out)
            for key in ("import_kwh", "export_kwh", "step_seconds"):
                assert facts[key] == (
                    pytest.approx(float(row[key]), abs=1e-3) if row[key] else None
                )
            assert datetime.fromisoformat(facts["start"]) == datetime.fromisoformat(row["start"])


def test_refit(measured):
    trace = read(measured / "exports" / "refit" / "House_20.csv")
    assert (trace.grid.start_s, trace.zone, len(trace.appliances)) == (
        1395316879,
        "Europe/London",
        9,
    )
    assert trace.mains[0] == 595


def test_headers_match_in_any_case_and_punctuation(save_file):
    header = "mprn;METER_SERIAL_NUMBER;read-value;Read type;READ DATE AND END TIME"
    rows = [
        f"1;2;{kw};Active Import Interval (kW);02-01-2024 {position}"
        for kw, position in ((2, "01:00"), (1, "00:30"))
    ]
    trace = read(save_file([header, *rows]))
    assert (trace.start.isoformat(), trace.mains.tolist()) == (
        "2024-01-02T00:00:00+00:00",
        [1000, 2000],
    )


def test_emporia_circuits_keep_their_category_and_lose_their_owners_words(save_file):
    names = ["Mains_A", "Mains_B", "Mains_C", "Other-Ann's room", "Clothes Dryer-Bob"]
    header = ",".join(
        ["Time Bucket (America/Denver)", *(f"12 Elm-St-{name} (kWhs)" for name in names)]
    )
    found = inspect(
        save_file([header, *(f"03/04/2024 0{h}:00:00,1,{-2 * h},No CT,0.1,0.2" for h in (0, 1))])
    )
    trace = found.trace
    assert (trace.start.isoformat(), list(trace.appliances)) == (
        "2024-03-04T00:00:00-07:00",
        ["circuit_1", "clothes_dryer"],
    )
    assert_allclose([trace.mains, trace.export], [[1000, 0], [0, 1000]])
    assert not any(word in repr(found).lower() for word in ("elm", "ann", "bob"))


def test_spain_with_export(save_file):
    header = "CUPS;Fecha;Hora;AE_kWh;AS_KWh;AE_AUTOCONS_kWh;REAL/ESTIMADO"
    path = save_file([header, "ES1;01/02/2024;1;0,5;0;0,3;R", "ES1;01/02/2024;2;0,1;0,25;0,3;E"])
    found = inspect(path, tz="Atlantic/Canary")
    assert found.trace.start.isoformat() == "2024-02-01T00:00:00+00:00"
    assert_allclose([found.trace.mains, found.trace.export], [[500, 100], [0, 250]])
    assert "Readings that are the utility's estimates: 1." in found.notes


def test_fluvius_no_consumption_is_zero_and_no_data_is_gap(save_file):
    lines = ["Van datum;Van tijdstip;Tot datum;Tot tijdstip;EAN;Register;Volume;Eenheid;Status"]
    for hour, cells in enumerate(
        ["0,5;kWh;Gevalideerd", ";kWh;Geen verbruik", ";kWh;Geen gegevens"]
    ):
        lines.append(f'25-05-2022;0{hour}:00;25-05-2022;0{hour + 1}:00;="54";Afname Nacht;{cells}')
    assert_allclose(read(save_file(lines)).mains, [500, 0, np.nan])


def test_enedis_production_is_export(save_file):
    def make_load_curve(kind, watts):
        lines = ["Identifiant PRM;Grandeur metier;Unite", f"0;{kind};W", "Horodate;Valeur"]
        return save_file(
            lines + [f"2024-01-02T0{h}:00:00+01:00;{watts}" for h in (1, 2)], f"{kind}.csv"
        )

    trace = read([make_load_curve("Consommation", 300), make_load_curve("Production", 20)])
    assert trace.start.isoformat() == "2024-01-02T00:00:00+01:00"
    assert_allclose([trace.mains, trace.export], [[300, 300], [20, 20]])


def test_dred(save_file):
    lines = [",1,2,3,4", ",mains,television,electric heating element,unknown", "time,,,,"]
    lines += [f"2015-07-05 00:00:0{n}+02:00,{'' if n < 1 else 200},50,0,3" for n in range(4)]
    trace = read(save_file(lines, "All_data.csv"))
    assert (trace.zone, list(trace.appliances)) == (
        "Europe/Amsterdam",
        ["television", "electric_heating_element"],
    )
    assert_allclose(trace.mains, [np.nan, 200, 200, 200])


def test_umass_smart_star(save_file):
    minutes = [*range(0, 150, 30), *range(150, 180)]
    lines = ["Date & Time,use [kW],gen [kW],House overall [kW],FurnaceHRV [kW],temperature"]
    lines += [
        f"2016-01-01 0{position // 60}:{position % 60:02}:00,1.5,0.1,1.5,0.2,36"
        for position in minutes
    ]
    trace = read(save_file(lines))
    assert (trace.zone, trace.step_s, list(trace.appliances)) == (
        "America/New_York",
        60,
        ["furnace_hrv"],
    )
    assert_allclose([trace.mains, trace.solar], [[1400] * 180, [100] * 180])  # use is gross


def make_history(**sensors):
    return ["entity_id,state,last_changed"] + [
        f"sensor.{name},{state},2024-01-01T{minute // 60:02}:{minute % 60:02}:00.{minute:03}Z"
        for name, states in sensors.items()
        for minute, state in states.items()
    ]


def test_home_assistant_power_holds_until_it_changes_or_is_unavailable(save_file):
    path = save_file(make_history(power={0: 100, 1: 200, 2: 300, 3: 50, 9: "unavailable", 11: 70}))
    with pytest.raises(InputError, match="`unit"):
        read(path)
    assert_allclose(read(path, unit="W").mains, [100, 200, 300, *[50] * 6, np.nan, np.nan, 70])


def test_home_assistant_counters_are_added_by_direction(save_file):
    hours = range(0, 240, 60)
    lines = make_history(
        energy_import_tariff_1=dict(zip(hours, [900, 901, 902, 902], strict=True)),
        energy_import_tariff_2=dict(zip(hours, [70, 70, "unavailable", 74], strict=True)),
        energy_export_tariff_1=dict(zip(hours, [5, 5, 5.5, 6], strict=True)),
        gas_consumption=dict(zip(hours, [1, 2, 3, 4], strict=True)),
        outside_temperature=dict(zip(hours, [4, 3, 5, 4], strict=True)),
    )
    trace = read(save_file(lines), unit="kWh")
    assert trace.present.tolist() == [True, False, False]
    trace = trace.fill_unresolved(~trace.present)
    assert_allclose([trace.mains, trace.export], [[1000, 3000, 2000], [0, 500, 500]])


def test_home_assistant_asks_which_of_two_sensors(save_file):
    path = save_file(make_history(attic_power={0: 1, 1: 2}, shed_power={0: 7, 1: 8}))
    with pytest.raises(InputError, match=r"sensor\.shed_power.*`column"):
        read(path, unit="W")
    assert read(path, unit="W", column="sensor.shed_power").mains.tolist() == [7, 8]


def test_redd_directory_adds_its_two_mains(save_file):
    labels = save_file(
        ["1 mains", "2 mains", "3 oven", "4 oven", "5 washer dryer"], "house/labels.dat"
    )
    for channel, step_s in enumerate([1, 1, 3, 3, 3], start=1):
        lines = [f"{1303132929 + position} {channel}00.50" for position in range(0, 12, step_s)]
        save_file([lines[1], lines[0], *lines[2:]], f"house/channel_{channel}.dat")
    trace = read(labels.parent)
    assert list(trace.appliances) == ["oven_3", "oven_4", "washer_dryer"]
    assert_allclose([trace.mains, trace.appliances["oven_4"]], [[301] * 12, [400.5] * 12])
    labels.unlink()
    with pytest.raises(InputError, match=r"labels\.dat"):
        read(labels.parent)


def test_uk_dales_one_second_mains_replaces_its_aggregate(save_file):
    save_file(["1 aggregate"], "house/labels.dat")
    save_file(["1363547563 900", "1363547569 900"], "house/channel_1.dat")
    mains = save_file(
        [f"{1363547563.1 + position} 337.88 431.04 240.15" for position in range(5)],
        "house/mains.dat",
    )
    assert_allclose(read(mains.parent).mains, [337.88] * 5)
