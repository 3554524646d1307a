import json

import pytest

from loadveil import InputError, load_tariff, read


def load_price_table(save_file, heading, price):
    rows = [f"2025-03-04T0{hour}:00:00Z;{price}" for hour in range(4)]
    return load_tariff(save_file([f"Time;{heading}", *rows], "prices.csv"))


@pytest.mark.parametrize(
    "unit",
    [
        *("¢/kWh", "cents", "centimes/kWh", "Eurocent/kWh", "EURct/kWh", "gr/kWh", "öre/kWh"),
        *("øre/kWh", "ct/kWh", "c€/kWh", "€ct/kWh", "p/kWh", "pence per kWh", "snt/kWh", "p"),
        *("Rp./kWh", "US cents/kWh", "Euro cent / kWh", "céntimos/kWh", "c/kWh inc. GST"),
    ],
)
def test_minor_units_are_converted(save_file, unit):
    assert load_price_table(save_file, f"Price ({unit})", 4).mean_price == pytest.approx(0.04)


@pytest.mark.parametrize(
    ("heading", "price", "expected"),
    [
        ("Price (EUR/MWh)", 80, 0.08),
        ("SpotPriceDKK/MWh", 800, 0.8),
        ("Price (ct/MWh)", 8000, 0.08),
        ("Price (JPY/kWh)", 28, 28),
        ("Pris (kr/kWh)", 6, 6),
        ("Price per kWh", 0.28, 0.28),
        ("price_eur_per_kwh", 0.28, 0.28),
        ("Price", 0.28, 0.28),
    ],
)
def test_major_units_are_scaled_by_their_energy_unit(save_file, heading, price, expected):
    assert load_price_table(save_file, heading, price).mean_price == pytest.approx(expected)


@pytest.mark.parametrize(
    ("heading", "price"),
    [
        *[(f"Price ({unit})", 2) for unit in ("mills/kWh", "xyz/kWh", "EUR/GJ", "mills")],
        *[(heading, 28) for heading in ("Price", "Price per kWh", "Price (£/kWh)")],
    ],
)
def test_unknown_or_implausible_unit_is_question(save_file, heading, price):
    with pytest.raises(InputError, match="in the header"):
        load_price_table(save_file, heading, price)


@pytest.mark.parametrize(
    ("spec", "suggestion"),
    [
        ("28", "0.28 or 28p.*28JPY"),
        ("£24.5,23:30-05:30=7", "0.245 or 24.5p"),
        ("0.245,23:30-05:30=4", "0.04 or 4p"),
        ("0.25,export=15", "0.15 or 15p"),
        ("0.25,daily=60", "0.6 or 60p"),
        ("28p,export=0.15", "0.15p.*£0.15"),
    ],
)
def test_implausible_inline_price_is_question(spec, suggestion):
    with pytest.raises(InputError, match=suggestion):
        load_tariff(spec)


@pytest.mark.parametrize(
    ("spec", "price", "currency"),
    [("28p", 0.28, "£"), ("28 c/kWh", 0.28, ""), ("¥28,0-6=14", 28, "¥"), ("28JPY", 28, "JPY ")],
)
def test_inline_price_may_name_its_unit(spec, price, currency):
    assert (load_tariff(spec).price, load_tariff(spec).currency) == (price, currency)


def test_toml_prices_are_checked_in_same_way(save_file):
    with pytest.raises(InputError, match=r"mine\.toml: is 28 a kWh"):
        load_tariff(save_file("price = 28", "mine.toml"))
    assert load_tariff(save_file('price = "28p"', "mine.toml")).price == 0.28
    assert load_tariff(save_file('price = 28\ncurrency = "¥"', "mine.toml")).price == 28


def test_payment_method_defaults_to_direct_debit_and_can_be_chosen(save_file):
    span = {"valid_from": "2025-01-01T00:00:00Z", "valid_to": "2025-04-01T00:00:00Z"}
    rates = {"DIRECT_DEBIT": 20, "NON_DIRECT_DEBIT": 30}
    results = [span | {"payment_method": name, "value_inc_vat": rates[name]} for name in rates]
    tariff = load_tariff(save_file(json.dumps({"results": results}), "rates.json"))
    assert tariff.mean_price == pytest.approx(0.20)
    assert "direct debit prices" in tariff.name
    form = 'prices = "rates.json"\npayment_method = "{}"'
    assert load_tariff(save_file(form.format("non-direct-debit"), "a.toml")).mean_price == 0.30
    with pytest.raises(InputError, match="'direct debit' or 'non direct debit'"):
        load_tariff(save_file(form.format("cash"), "a.toml"))


def test_two_prices_for_one_time_are_rejected(save_file):
    rows = [f"2025-03-04T0{hour}:00:00Z,0.{row + 1}" for row, hour in enumerate((0, 1, 1, 2, 3, 4))]
    with pytest.raises(InputError, match="different prices for the same time"):
        load_tariff(save_file(["Time,Price", *rows], "prices.csv"))


@pytest.mark.parametrize(
    ("prices", "expected"),
    [
        ("cents/prices.csv", 5.2111),
        ("octopus_payment_method/prices.json", 13.0073),
        ("octopus_two_periods/prices.json", 13.2743),
        ("octopus_open_ended/prices.json", 11.5331),
    ],
)
def test_reference_bills(measured, prices, expected):
    path = measured / "tariffs" / prices
    assert load_tariff(path).bill(read(path.parent / "meter.csv")) == pytest.approx(
        expected, abs=1e-4
    )
