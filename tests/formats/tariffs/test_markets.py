import csv
import json

import pytest
from numpy.testing import assert_allclose

from loadveil import InputError, load_tariff, read
from loadveil.grid import Grid

START_S = 1_717_200_000  # 2024-06-01 00:00 UTC


def get_prices(tariff, count, step_s=3600, start_s=START_S):
    return tariff.prices(Grid(start_s, step_s, count, "UTC")).buy


def format_series(points, resolution="PT60M", make_load_curve="A03", sequence=1):
    position = "classificationSequence_AttributeInstanceComponent.position"
    cells = "".join(
        f"<Point><position>{index}</position><price.amount>{price}</price.amount></Point>"
        for index, price in points.items()
    )
    return (
        f"<TimeSeries><{position}>{sequence}</{position}><curveType>{make_load_curve}</curveType><Period>"
        "<timeInterval><start>2024-06-01T00:00Z</start><end>2024-06-01T04:00Z</end></timeInterval>"
        f"<resolution>{resolution}</resolution>{cells}</Period></TimeSeries>"
    )


def load_xml(save_file, *series):
    text = (
        f'<Publication_MarketDocument xmlns="urn:x">{"".join(series)}</Publication_MarketDocument>'
    )
    return load_tariff(save_file(text, "prices.xml"))


def test_entsoe_xml_repeats_omitted_prices_and_skips_other_auctions(save_file):
    others = format_series({1: 900}, sequence=2), format_series({1: 800}, "PT15M")
    tariff = load_xml(save_file, *others, format_series({1: 50, 3: -10}))
    assert_allclose(get_prices(tariff, 4), [0.05, 0.05, -0.01, -0.01])
    assert (tariff.currency, "wholesale" in tariff.name) == ("€", True)


def test_entsoe_xml_curve_a01_leaves_omitted_prices_missing(save_file):
    with pytest.raises(InputError, match="no prices from 2024-06-01 01:00"):
        get_prices(
            load_xml(save_file, format_series({1: 50, 3: 10, 4: 20}, make_load_curve="A01")), 4
        )


@pytest.mark.parametrize(
    ("series", "reason"),
    [
        ("", "type A44"),
        ("<TimeSeries>", "damaged"),
        (format_series({1: "high"}), "damaged"),
        (format_series({1: 5}, "P1Y"), "damaged"),
    ],
)
def test_bad_entsoe_xml_is_rejected(save_file, series, reason):
    with pytest.raises(InputError, match=reason):
        load_xml(save_file, series)


def test_entsoe_csv_reads_sequence_1_across_clock_change(save_file):
    edges = ["01:00:00", "02:00:00 (CEST)", "02:00:00 (CET)", "03:00:00", "04:00:00"]
    rows = [
        f"27/10/2024 {edges[hour]} - 27/10/2024 {edges[hour + 1]},BZN|AT,Sequence {sequence},"
        f"{sequence * 100 + hour},,"
        for hour in range(4)
        for sequence in (1, 2)
    ]
    header = (
        "MTU (CET/CEST),Area,Sequence,Day-ahead Price (EUR/MWh),Intraday Period (CET/CEST),"
        "Intraday Price (EUR/MWh)"
    )
    tariff = load_tariff(save_file([header, *rows]))
    assert_allclose(get_prices(tariff, 4, start_s=1_729_983_600), [0.1, 0.101, 0.102, 0.103])


def test_energi_data_service_needs_area_and_currency(save_file):
    records = [
        {
            "TimeUTC": f"2024-06-01T00:{minute}:00",
            "TimeDK": f"2024-06-01T02:{minute}:00",
            "PriceArea": area,
            "DayAheadPriceEUR": price + minute,
            "DayAheadPriceDKK": 7.5 * (price + minute),
        }
        for minute in (45, 30, 15)
        for area, price in (("DK1", 50), ("DK2", 85))
    ]
    path = save_file(json.dumps({"records": records}), "spot.json")
    with pytest.raises(InputError, match="areas are DK1, DK2"):
        load_tariff(path)
    text = "prices = 'spot.json'\narea = 'dk2'\n"
    with pytest.raises(InputError, match='currency = "€" or "DKK"'):
        load_tariff(save_file(text, "t.toml"))
    tariff = load_tariff(save_file(text + "currency = 'DKK'", "t.toml"))
    assert_allclose(get_prices(tariff, 2, 900, START_S + 900), [0.75, 0.8625])


def test_aemo_times_are_interval_ends_on_market_time(save_file):
    rows = [
        f"SA1,2024/06/01 10:{minute:02}:00,1500.5,{minute * 10},TRADE" for minute in (5, 10, 15)
    ]
    path = save_file(["REGION,SETTLEMENTDATE,TOTALDEMAND,RRP,PERIODTYPE", *rows])
    assert_allclose(get_prices(load_tariff(path, "Australia/Adelaide"), 3, 300), [0.05, 0.1, 0.15])


def test_awattar_json(save_file):
    data = [
        {
            "start_timestamp": (START_S + hour * 3600) * 1000,
            "end_timestamp": (START_S + (hour + 1) * 3600) * 1000,
            "marketprice": price,
            "unit": "Eur/MWh",
        }
        for hour, price in enumerate([81.125, -3])
    ]
    tariff = load_tariff(save_file(json.dumps({"object": "list", "data": data}), "a.json"))
    assert_allclose(get_prices(tariff, 2), [0.081125, -0.003])


@pytest.mark.parametrize("records", [[], "x", [1], [{}], [{"TimeUTC": [1]}]])
def test_json_without_prices_is_rejected(save_file, records):
    with pytest.raises(InputError):
        load_tariff(save_file(json.dumps({"records": records}), "a.json"))


@pytest.mark.parametrize("directory", ["tariffs", "downloads"])
def test_measured_price_files_give_expected_bills(measured, directory):
    cases = csv.DictReader((measured / directory / "expected.csv").read_text().splitlines())
    bills, expected = {}, {}
    for case in (case for case in cases if case["bill"]):
        path, zone = measured / directory / case["file"], case["options"].split()[1]
        bills[path] = load_tariff(path, zone).bill(read(path.parent / "meter.csv", tz=zone))
        expected[path] = float(case["bill"])
    assert expected
    assert bills == pytest.approx(expected, abs=1e-4)
