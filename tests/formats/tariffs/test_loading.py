import json
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats.reading import read
from loadveil.formats.tariffs.loading import list_tariff_inputs, load_tariff
from loadveil.grid import Grid
from loadveil.trace import Trace

ZONE = "Europe/London"


def make_hours(start, count):
    first = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(ZONE))
    return Grid(int(first.timestamp()), 3600, count, ZONE)


def get_price(tariff, when):
    return tuple(float(side[0]) for side in tariff.prices(make_hours(when, 1)))


def test_presets_and_bare_prices():
    assert "0.15" in load_tariff("Flat").name
    assert get_price(load_tariff("srp-2016"), "2024-01-01 23:00") == (0.2109, 0)
    assert load_tariff(0.25).mean_price == load_tariff("£.25").mean_price == 0.25
    assert load_tariff(tariff := load_tariff("0.2")) is tariff


def test_inline_form():
    tariff = load_tariff("$0.10, Mon-Fri 17:30-21=0.30, jun-aug 23-1=-0.02, export=0.05, daily=0.5")
    assert (tariff.currency, tariff.daily_charge) == ("$", 0.5)
    times = ["2024-01-05 17:00", "2024-01-05 20:00", "2024-01-06 20:00", "2024-07-01 00:00"]
    assert_allclose(
        [get_price(tariff, when) for when in times], [(p, 0.05) for p in (0.2, 0.3, 0.1, -0.02)]
    )


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("0,25", "decimal points"),
        ("17-21=0.3", "write it like"),
        ("0.1,17-25=0.3", "times of day"),
        ("0.1,9-9=0.3", "times of day"),
        ("0.1,holidays=0.3", "days: must be names"),
        ("0.1,=0.3", "days: must be names"),
        ("nan", "unknown tariff"),
        ("agile", "unknown tariff.*srp-2016"),
        ("2024.toml", "no such tariff file"),
    ],
)
def test_bad_spec_is_rejected(spec, reason):
    with pytest.raises(InputError, match=reason):
        load_tariff(spec)


TOML = """
currency = "£"
price = 0.25
export_price = 0.15
daily_charge = 0.6

[[band]]
hours = "23:30-05:30"
price = 0.07

[[band]]
hours = "16-19"
days = "weekdays"
months = "Nov-February"
price = 0.4
export_price = 0.3

[[tier]]
above_kwh_a_day = 10
extra = 0.05
months = [6, "jul"]
"""


def test_toml_form(save_file):
    tariff = load_tariff(save_file("\ufeff" + TOML, "mine.TOML"))
    times = ["2024-01-05 02:00", "2024-01-05 16:00", "2024-01-06 16:00", "2024-03-05 16:00"]
    assert_allclose(
        [get_price(tariff, when) for when in times], [(0.07, 0.15), (0.4, 0.3), *[(0.25, 0.15)] * 2]
    )
    day = Trace(make_hours("2024-07-01", 24), np.full(24, 1000.0))
    assert tariff.bill(day) == pytest.approx(6 * 0.07 + 18 * 0.25 + 0.6 + 14 * 0.05)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("price = 0,25", "not valid TOML.*line 1"),
        ("price = 0.2\ndemand_charge = 9", "demand_charge"),
        ("price = nan", "finite"),
        ("name = 'x'", "give either price"),
        ("price = 0.2\n[[band]]\nprice = 1\nhours = '5pm'", "band.0.hours"),
        ("price = 0.2\n[[tier]]\nextra = 1", "above_kwh_a_month"),
        ("price = 0.2\ntimezone = 'GMT+1 summer'", "unknown time zone"),
        ("price = 0.2\nholidays = 'XX'", "country or region"),
        ("price = 0.2\nholidays = 'US-XX'", "country or region"),
        ("price = 0.2\nholidays = ['4 July']", "dates such as"),
        ("price = 0.2\nholidays = [20250704]", "holidays.0"),
        ("price = 0.2\n[[band]]\nadd = 0.1", "a price, and no add"),
        ("price = 0.2\n[[demand]]\nminimum_kw = 2", "one of price_per_kw"),
        ("price = 0.2\n[[demand]]\nsteps = [[2, 1], [2, 5]]", "rising kW"),
    ],
)
def test_bad_toml_file_is_rejected(save_file, text, reason):
    with pytest.raises(InputError, match=f"mine.toml.*{reason}"):
        load_tariff(save_file(text, "mine.toml"))


PEAK_BAND = "\n[[band]]\nhours = '14-20'\ndays = 'mon-sat'\nprice = 0.24"


def test_bands_follow_tariff_timezone(save_file):
    tariff = load_tariff(save_file("price = 0.09\ntimezone = 'Etc/GMT'" + PEAK_BAND, "t.toml"))
    times = ["2024-01-05 14:00", "2024-07-05 14:00", "2024-07-05 20:00"]
    assert [get_price(tariff, when)[0] for when in times] == [0.24, 0.09, 0.24]
    assert tariff.prices(Grid(14 * 3600, 3600, 1)).buy == [0.24]


@pytest.mark.parametrize("holidays", ["[2025-07-04]", "['2025-07-04']", "'us-az'", "['US', 'NO']"])
def test_holidays_are_priced_and_forecast_as_sundays(save_file, holidays):
    tariff = load_tariff(save_file(f"price = 0.09\nholidays = {holidays}{PEAK_BAND}", "t.toml"))
    for start, expected in [("2025-07-10", 0.24), ("2025-07-03", 0.09)]:
        grid = make_hours(start, 48)
        for prices in (tariff.prices(grid), tariff.forecast(grid, grid.start_s)):
            assert prices.buy[[15, 39]].tolist() == [0.24, expected]


def test_band_add_replaces_tariff_add(save_file):
    save_file(["Time,EUR/MWh", *(f"2024-02-01T0{hour}:00Z,100" for hour in range(3))], "spot.csv")
    text = "prices = 'spot.csv'\nadd = 0.05\nmultiply = 2\n[[band]]\nhours = '1-02:30'\n"
    tariff = load_tariff(save_file(text + "add = 0.15", "t.toml"))
    grid = make_hours("2024-02-01", 3)
    for prices in (tariff.prices(grid), tariff.forecast(grid, grid.start_s)):
        assert_allclose(prices.buy, [0.3, 0.5, 0.4])
    with pytest.raises(InputError, match="and no price"):
        load_tariff(save_file(text + "price = 0.15", "t.toml"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price_per_kw_a_year = 48\nminimum_kw = 2.5", 4 * 7),
        ("price_per_kw_a_month = 10\nhours = '16-19'", 10 * 1),
        ("price_per_kw_a_day = '20c'\nwindow_minutes = 30", 0.2 * 30 * 7),
        ("steps = [[0, 125], [2, 200], [5, 325]]", 200),
    ],
)
def test_toml_demand_charge(save_file, text, expected):
    tariff = load_tariff(save_file(f"price = 0\n[[demand]]\n{text}", "t.toml"))
    trace = Trace(make_hours("2024-04-01", 720), np.r_[7000, np.full(719, 1000.0)])
    assert tariff.bill(trace) == pytest.approx(expected)


def make_urdb(save_file, periods, afternoon=0, **fields):
    weekday, weekend = [[0] * 12 + [afternoon] * 12] * 12, [[0] * 24] * 12
    rate = {"energyweekdayschedule": weekday, "energyweekendschedule": weekend}
    return load_tariff(
        save_file(
            json.dumps({"items": [rate | {"energyratestructure": periods} | fields]}), "r.json"
        )
    )


def test_urdb_price_is_rate_plus_adj(save_file):
    periods = [[{"rate": 0.1, "adj": 0.02}], [{"rate": 0.3, "adj": -0.01, "sell": 0.08}]]
    tariff = make_urdb(
        save_file, periods, afternoon=1, fixedchargefirstmeter=12, fixedchargeunits="$/month"
    )
    times = ["2024-01-05 11:00", "2024-01-05 12:00", "2024-01-06 12:00"]
    assert_allclose(
        [get_price(tariff, when) for when in times], [(0.12, 0), (0.29, 0.08), (0.12, 0)]
    )
    assert tariff.bill(Trace(make_hours("2024-04-01", 360), np.zeros(360))) == pytest.approx(6)


TIERS = [[{"rate": 0.2, "max": 10, "unit": "kWh daily"}, {"rate": 0.3, "unit": "kWh daily"}]]


def test_urdb_daily_limit_is_multiplied_by_days_billed(save_file):
    tariff = make_urdb(save_file, TIERS, mincharge=10, minchargeunits="$/month")
    april = make_hours("2024-04-01", 720)
    one_big_day = np.r_[np.full(24, 10_000.0), np.zeros(696)]
    assert tariff.bill(Trace(april, one_big_day)) == pytest.approx(240 * 0.2)
    assert tariff.bill(Trace(april, np.full(720, 1000.0))) == pytest.approx(300 * 0.2 + 420 * 0.3)
    assert tariff.bill(Trace(april, np.full(720, 1.0))) == pytest.approx(10)


def test_urdb_net_metering_bills_net_use(save_file):
    tariff = make_urdb(save_file, TIERS, dgrules="Net Metering")
    trace = Trace(make_hours("2024-04-01", 24), np.full(24, 1000.0), np.full(24, 500.0))
    assert tariff.bill(trace) == pytest.approx(10 * 0.2 + 2 * 0.3)


@pytest.mark.parametrize(
    ("rules", "sell", "expected"),
    [
        ("Net Metering", 0, 0.2 * (2 - 3)),
        ("Net Billing Instantaneous", 0, 0.2 * 2),
        ("Net Billing Instantaneous", 0.05, 0.2 * 2 - 0.05 * 3),
        ("Net Billing Hourly", 0.05, 0.2 * 0.5 - 0.05 * 1.5),
    ],
)
def test_urdb_dgrules_decide_export_price(save_file, rules, sell, expected):
    tariff = make_urdb(
        save_file, [[{"rate": 0.2, "sell": sell}]], dgrules=rules, usenetmetering=True
    )
    grid = make_hours("2024-04-01", 2).with_step(1800)
    trace = Trace(grid, np.array([3000.0, 0, 1000, 0]), np.array([0.0, 2000, 0, 4000]))
    assert tariff.bill(trace) == pytest.approx(expected)


FLAT_DEMAND = {"flatdemandstructure": [[{"rate": 2, "max": 5}, {"rate": 3}]]}


def test_urdb_flat_and_timed_demand_charges_add_up(save_file):
    tariff = make_urdb(
        save_file,
        [[{"rate": 0}]],
        **FLAT_DEMAND,
        demandratestructure=[[{"rate": 0}], [{"rate": 9, "adj": 1}]],
        demandweekdayschedule=[[0] * 16 + [1] * 3 + [0] * 5] * 12,
        demandweekendschedule=[[0] * 24] * 12,
    )
    import_w = np.full(720, 1000.0)
    import_w[[17, 5 * 24 + 17]] = 4000, 8000  # a Monday and a Saturday
    bill = tariff.bill(Trace(make_hours("2024-04-01", 720), import_w))
    assert bill == pytest.approx(10 * 4 + 2 * 5 + 3 * 3)


@pytest.mark.parametrize(
    ("periods", "fields", "reason"),
    [
        (TIERS, {"coincidentratestructure": [[{"rate": 9}]]}, "coincident demand"),
        (TIERS, {"demandratestructure": [[{"rate": 9}]]}, "without a schedule"),
        (TIERS, FLAT_DEMAND | {"lookbackpercent": 0.8}, "ratchet"),
        (TIERS, FLAT_DEMAND | {"flatdemandunit": "kVA"}, "not in kW"),
        (TIERS, FLAT_DEMAND | {"demandwindow": 7}, "demand window"),
        (TIERS, FLAT_DEMAND | {"flatdemandmonths": [1] * 12}, "period that has no price"),
        (TIERS, {"dgrules": "Buy All Sell All"}, "buy-all, sell-all"),
        (TIERS * 2, {"afternoon": 1}, "tiers within time-of-use periods"),
        ([[{"rate": 1, "max": 9, "unit": "kWh/kW"}, {"rate": 2}]], {}, "depend on demand"),
        ([[{"rate": 1}, {"rate": 2}]], {}, "rising limits"),
        (TIERS, {"mincharge": 99, "minchargeunits": "$/year"}, "annual minimum"),
        (TIERS, {"afternoon": 1}, "period that has no price"),
        (TIERS, {"energyweekdayschedule": None}, "detail=full"),
    ],
)
def test_urdb_refuses_by_name_what_it_cannot_price(save_file, periods, fields, reason):
    with pytest.raises(InputError, match=reason):
        make_urdb(save_file, periods, **fields)


def test_price_table_with_gap_and_markup(save_file):
    rows = [f"01.02.2024 0{hour}:00;{cents};3" for hour, cents in enumerate(["8,5", "-1", "", "9"])]
    path = save_file(["Zeit;Preis (ct/kWh);Export (ct/kWh)", *rows], "spot.csv")
    tariff = load_tariff(path, ZONE)
    assert_allclose(tariff.prices(make_hours("2024-02-01", 2)), [[0.085, -0.01], [0.03, 0.03]])
    with pytest.raises(InputError, match="no prices from 2024-02-01 02:00 GMT to 2024-02-01 03:00"):
        tariff.prices(make_hours("2024-02-01", 4))
    retail = load_tariff(
        save_file("prices = 'spot.csv'\nadd = 0.1\nmultiply = 1.2", "t.toml"), ZONE
    )
    assert get_price(retail, "2024-02-01 01:00") == pytest.approx((0.108, 0.03))


def test_octopus_api_results(save_file):
    results = [
        {
            "value_inc_vat": pence,
            "valid_from": f"2024-02-01T0{h}:00:00Z",
            "valid_to": f"2024-02-01T0{h + 1}:00:00Z",
        }
        for h, pence in ((1, 21), (0, 10.5))
    ]
    tariff = load_tariff(save_file(json.dumps({"results": results}), "agile.json"))
    assert_allclose(tariff.prices(make_hours("2024-02-01", 2)).buy, [0.105, 0.21])


@pytest.mark.parametrize(
    ("heading", "reason"),
    [("price", "put its unit in the header"), ("usage", "one column of prices")],
)
def test_price_table_must_say_what_it_holds(save_file, heading, reason):
    with pytest.raises(InputError, match=reason):
        load_tariff(save_file([f"time,{heading}", "1700000000,24.5", "1700001800,26"]))


def test_measured_tariff_files(measured):
    exports = measured / "exports"
    agile = load_tariff(exports / "tariff_agile" / "halfhourly_dst_end.csv")
    assert (len(agile.buy), agile.currency) == (1346, "£")
    assert_allclose([agile.buy.min(), agile.buy.max()], [-0.013, 0.6939])
    assert agile.bill(read(exports / "octopus_csv" / "halfhourly_dst_end.csv")) > 0
    spot = load_tariff(exports / "tariff_entsoe" / "fr_hourly_both_dst.csv", ZONE)
    assert (len(spot.buy), spot.mean_price) == (5544, pytest.approx(0.2995689))
    assert_allclose(spot.prices(make_hours("2022-10-30 01:00", 2)).buy, [0.10025, 0.10015])
    rates = exports / "tariff_urdb"
    assert get_price(load_tariff(rates / "tou_with_adj.json"), "2024-07-01 12:00")[
        0
    ] == pytest.approx(0.27301917)
    assert get_price(
        load_tariff(rates / "tou_with_sell.json"), "2024-07-01 14:00"
    ) == pytest.approx((0.282, 0.150563))
    day = Trace(make_hours("2024-07-01", 24), np.full(24, 1250.0))
    bill = 6.8 * 0.25902 + 20.4 * 0.32596 + 2.8 * 0.40745
    assert load_tariff(rates / "daily_tiers_min_charge.json").bill(day) == pytest.approx(bill)


def test_tariff_paths_may_start_at_home_directory(save_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_file(["time,price", "2024-01-01T00:00Z,0.25", "2024-01-01T01:00Z,0.25"], "prices.csv")
    save_file('prices = "~/prices.csv"\ntimezone = "europe/london"', "tariffs/mine.toml")
    assert load_tariff("~/tariffs/mine.toml").mean_price == 0.25
    assert list_tariff_inputs("~/tariffs/mine.toml")[1] == tmp_path / "prices.csv"
