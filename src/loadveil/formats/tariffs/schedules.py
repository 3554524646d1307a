"""Parse hours, days and months, and the inline form of a tariff."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from loadveil.errors import InputError
from loadveil.formats.tariffs.price_units import Price, PriceUnit, check_price, parse_price
from loadveil.settings import Settings, describe_validation_error
from loadveil.tariff import Band, Schedule, TariffPeriod

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_SETS = {"weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_DASH = r"\s*(?:[-\u2013]|\bto\b)\s*"
_HOURS = rf"(\d\d?)(?::([0-5]\d))?{_DASH}(\d\d?)(?::([0-5]\d))?"


def _parse_hours(hours: object) -> tuple[int, int]:
    """``17:30-21`` as minutes into the day."""
    if found := re.fullmatch(_HOURS, str(hours).strip()):
        start, end = (int(found[group]) * 60 + int(found[group + 1] or 0) for group in (1, 3))
        if start != end and start <= 1440 >= end:
            return start % 1440, end
    raise ValueError("must be two different times of day, such as 17-21 or 23:30-05:30")


def _parse_members(given: object, names: tuple[str, ...], first: int) -> tuple[int, ...]:
    """Days or months from ``mon-fri``, ``nov-feb`` or a list. Months may be numbers."""

    def parse_index(name: str) -> int:
        if first and name.isdecimal() and 1 <= int(name) <= len(names):
            return int(name) - 1
        if name[:3] in names:
            return names.index(name[:3])
        raise ValueError(
            f"must be names such as {names[0]}, or a range such as {names[0]}-{names[4]}"
        )

    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    members: set[int] = set()
    for item in (item.strip() for item in text.lower().split(",")):
        start, _, end = re.sub(_DASH, "-", _DAY_SETS.get(item, item)).partition("-")
        count = (parse_index(end or start) - parse_index(start)) % len(names) + 1
        members.update(
            (parse_index(start) + offset) % len(names) + first for offset in range(count)
        )
    return tuple(sorted(members))


Days = Annotated[tuple[int, ...], BeforeValidator(lambda given: _parse_members(given, _DAYS, 0))]
Months = Annotated[
    tuple[int, ...], BeforeValidator(lambda given: _parse_members(given, _MONTHS, 1))
]


class PeriodForm(Settings):
    """A recurring period as a user writes it."""

    name: str = ""
    hours: Annotated[tuple[int, int], BeforeValidator(_parse_hours)] = (0, 1440)
    days: Days = tuple(range(7))
    months: Months = tuple(range(1, 13))

    def build_band(self, price: float, export_price: float | None = None) -> Band:
        return Band(price, *self.hours, self.days, self.months, export_price)

    def build_period(self) -> TariffPeriod:
        return TariffPeriod(*self.hours, self.days, self.months)


def parse_inline_tariff(text: str) -> Schedule:
    """A price, then bands and settings: ``0.10,mon-fri 17-21=0.35,export=0.05,daily=0.50``."""
    first, *parts = (part.strip() for part in text.split(","))
    base = _parse_inline_price(first, first, text)
    currency = (base.unit or PriceUnit()).currency
    tariff = Schedule(check_price(base, base), name=text, currency=currency)
    for part in parts:
        period, _, amount = part.partition("=")
        period = period.strip().lower()
        price = check_price(
            _parse_inline_price(amount, part, text), base, is_daily=period == "daily"
        )
        if period == "export":
            tariff = replace(tariff, export_price=price)
        elif period == "daily":
            tariff = replace(tariff, daily_charge=price)
        else:
            tariff = replace(tariff, bands=(*tariff.bands, _parse_inline_band(period, price, text)))
    return tariff


def _parse_inline_price(amount: str, part: str, text: str) -> Price:
    if (price := parse_price(amount)) is None:
        raise InputError(
            f"cannot read {part!r} in the tariff {text!r}: write it like 0.10,17-21=0.35, "
            "with decimal points"
        )
    return price


def _parse_inline_band(period: str, price: float, text: str) -> Band:
    fields: dict[str, Any] = {}
    for item in re.sub(_DASH, "-", period).split() or [""]:
        kind = "hours" if item[:1].isdigit() else "months" if item[:3] in _MONTHS else "days"
        if kind in fields:
            raise InputError(
                f"in the tariff {text!r}, {period!r} gives {kind} twice: make it two bands"
            )
        fields[kind] = item
    try:
        return PeriodForm(**fields).build_band(price)
    except ValidationError as error:
        raise InputError(f"in the tariff {text!r}, {describe_validation_error(error)}") from None
