"""A tariff as form fields, and its conversion to the inline form or an uploaded file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loadveil.app.forms import (
    FieldError,
    FieldGroup,
    FieldRows,
    FormField,
    FormValues,
    attribute_errors,
    get_value,
)
from loadveil.app.uploads import Upload
from loadveil.errors import InputError
from loadveil.formats.tariffs.loading import list_tariff_inputs, load_tariff
from loadveil.formats.tariffs.price_units import (
    Price,
    PriceUnit,
    check_price,
    find_money_unit,
    parse_price,
)
from loadveil.formats.tariffs.schedules import parse_inline_tariff
from loadveil.tariff import Tariff

_MAX_BANDS = 8
_TIME = re.compile(r"([01][0-9]|2[0-3]):[0-5][0-9]")
_CURRENCIES = ("£", "€", "$", "CHF", "CZK", "DKK", "HUF", "INR", "JPY", "NOK", "PLN", "SEK", "ZAR")
_DAYS = {"": "Every day", "mon-fri": "Weekdays", "sat-sun": "Weekends", "mon-sat": "Mon to Sat"}
_SEASONS = ("nov-feb", "dec-feb", "oct-mar", "nov-mar", "oct-may", "apr-sep", "jun-aug", "jun-sep")
_MONTHS = {"": "All year"} | {key: key.title().replace("-", " to ") for key in _SEASONS}

_CURRENCY = FormField(
    "currency", "Currency", "select", choices={x: x for x in _CURRENCIES} | {"": "Other"}
)
_PRICE = FormField("price", "Price per kWh", "number", "Outside any band.", placeholder="0.28")
_EXPORT = FormField("export_price", "Export price per kWh", "number", "If you are paid for export.")
_DAILY = FormField("daily_charge", "Daily charge", "number", "The standing charge, if any.")
_BANDS = [
    (
        FormField(f"band_start_{number}", "From", "time"),
        FormField(f"band_end_{number}", "To", "time"),
        FormField(f"band_days_{number}", "Days", "select", choices=_DAYS),
        FormField(f"band_months_{number}", "Months", "select", choices=_MONTHS),
        FormField(f"band_price_{number}", "Band price", "number"),
    )
    for number in range(1, _MAX_BANDS + 1)
]
_REGION_CURRENCIES = frozendict(
    {"Europe/London": "£", "Europe/Zurich": "CHF", "Europe/Copenhagen": "DKK", "Europe/Oslo": "NOK"}
    | {"Europe/Stockholm": "SEK", "Europe/Warsaw": "PLN", "Europe/Prague": "CZK", "Europe": "€"}
    | {"Europe/Budapest": "HUF", "America": "$", "Australia": "$", "Pacific": "$"}
)


def build_tariff_group(zone: str | None, upload: Upload | None = None) -> FieldGroup:
    """``zone`` suggests the currency. With ``upload``, a tariff file may replace the prices."""
    zone = zone or ""
    currency = _REGION_CURRENCIES.get(zone) or _REGION_CURRENCIES.get(zone.partition("/")[0], "")
    items: list[FormField | FieldRows] = [
        *(replace(_CURRENCY, default=currency), _PRICE, _EXPORT, _DAILY),
        FieldRows("price band", _BANDS),
    ]
    return FieldGroup(
        "Your tariff",
        [*items, _build_file_field(upload)] if upload else items,
        "Add a band for each time of day with its own price. Where two overlap, the later wins.",
    )


def _build_file_field(upload: Upload) -> FormField:
    choices = {"": "None"} | {name: name for name in upload.names["tariff"]}
    hint = "Dynamic prices such as Octopus Agile's, an OpenEI rate, or a TOML tariff."
    return FormField("tariff_file", "Or a tariff file", "tariff_file", hint, choices)


def parse_tariff(values: FormValues, upload: Upload, zone: str | None) -> tuple[Tariff, str | Path]:
    """Return the tariff, and the value of the option that gives the same."""
    if not (name := get_value(values, _build_file_field(upload))):
        text = format_inline_tariff(values)
        return replace(parse_inline_tariff(text), name="your tariff"), text
    with attribute_errors("tariff_file"):
        uploaded = [upload.directory / item for item in upload.names["tariff"]]
        if not set(list_tariff_inputs(path := upload.directory / name)) <= set(uploaded):
            raise FieldError(
                "tariff_file", "its prices key must be the name of an uploaded file: add that too"
            )
        return load_tariff(path, zone), path


def format_inline_tariff(values: FormValues) -> str:
    """Return text such as ``£0.28,23:30-05:30=0.07``, built only from validated parts."""
    currency = get_value(values, _CURRENCY)
    unit = find_money_unit(currency) or PriceUnit()
    base = Price(_parse_amount(values, _PRICE, Price(0, unit)), unit)
    parts = [f"{currency}{base.number:.10g}"]
    parts += filter(None, (_format_band(values, band, base) for band in _BANDS))
    for key, item in (("export", _EXPORT), ("daily", _DAILY)):
        if get_value(values, item):
            parts.append(f"{key}={_parse_amount(values, item, base):.10g}")
    return ",".join(parts)


def _parse_amount(values: FormValues, item: FormField, base: Price) -> float:
    if (price := parse_price(get_value(values, item).replace(",", "."))) is None:
        raise FieldError(item.name, "enter a price, such as 0.28")
    try:
        return check_price(Price(price.amount, None), base, is_daily=item is _DAILY)
    except InputError:
        number = price.amount
        message = f"if {number:g} is in pence or cents, enter {number / 100:g}"
        raise FieldError(item.name, f"{message}. If not, check the currency") from None


def _format_band(values: FormValues, band: Sequence[FormField], base: Price) -> str:
    start, end, days, months, price = (get_value(values, item) for item in band)
    if not (start or end or days or months or price):
        return ""
    for item, text in zip(band, (start, end), strict=False):
        if (start or end or not (days or months)) and not _TIME.fullmatch(text):
            raise FieldError(item.name, "enter a time, such as 17:00")
    hours = f"{start}-{end}" if start != end else "0-24"
    period = " ".join(filter(None, (days, months, hours)))
    return f"{period}={_parse_amount(values, band[-1], base):.10g}"
