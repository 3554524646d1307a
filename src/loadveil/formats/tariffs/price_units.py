"""Units of price: convert cents and the like, and reject prices that only make sense in them."""

import re
from typing import NamedTuple

from loadveil.errors import InputError
from loadveil.formats.tables.vocabulary import fold_text

_NUMBER = r"-?(?:\d{1,9}\.?\d*|\.\d+)(?:e-\d+)?"

# Hundredths of a currency, spelled without accents, and that currency's symbol where it is certain.
_MINOR_UNITS = frozendict(
    {
        r"p|pence|penny|gbx": "£",
        r"ct|(€|eur|euro) ?(c|ct|cents?)|(c|ct|cts|cents?|centimes?) ?(€|eur|euros?)|snt": "€",
        r"gr|grosz[ey]?": "zł",
        r"[oø]re|oere": "kr",
        r"(us|au|nz|ca)? ?(¢|c|cts|cents?)|centimes?|centimos?|centavos?|centesimi|sentti?a?": "",
        r"rp|rappen|paise|paisa|sen|bani|kurus|hal|haler\w*|filler|agorot|stotinki": "",
    }
)
# Currencies in which a kWh costs well under one unit.
_HIGH_VALUE_CURRENCIES = frozendict(
    {
        r"£|gbp|pounds?": "£",
        r"€|eur|euros?": "€",
        r"(us|au?|nz|ca?)?\$|usd|aud|nzd|cad|dollars?": "$",
        r"chf|fr": "CHF ",
    }
)
_OTHER_CURRENCIES = re.compile(
    r"[¥₹₩₽₺₪₱฿₫₴]|kr|zł|zl|kc|ft|lei|r\$?|rs|yen|aed|ars|bgn|brl|clp|cny|cop|czk|dkk|egp|hkd|huf|"
    r"idr|ils|inr|isk|jpy|kes|krw|mxn|myr|ngn|nok|php|pkr|pln|ron|rsd|rub|sar|sek|sgd|thb|try|"
    r"twd|uah|vnd|zar"
)
_NEUTRAL_WORDS = re.compile(
    r"(pri[cjxs]|prei?[scz]|rate|tarif|value|cost|kost|hinta|cena|import|export|buy|sell|unit|vat|"
    r"tax|spot|energy|gross|net|brutto|ttc|retail|wholesale|total)\w*|\w*(price|preis|prijs|pris)"
)
_KWH_PER_UNIT = frozendict(wh=1e-3, kwh=1.0, mwh=1e3)
_MAX_HIGH_VALUE_PRICE, _MAX_UNLABELLED_PRICE = 2.0, 5.0
_MAX_DAILY_KWH = 5  # a daily charge is worth no more than this many kWh at the maximum price


class PriceUnit(NamedTuple):
    """``scale`` converts to whole units of ``currency``. ``max_price`` is the plausible limit."""

    scale: float = 1.0
    currency: str = ""
    max_price: float = _MAX_UNLABELLED_PRICE


def find_money_unit(text: str) -> PriceUnit | None:
    """Return the unit that ``text`` names in full, such as "p", "EURct" or "JPY"."""
    if not (name := fold_text(text.strip())):
        return PriceUnit()
    for pattern, symbol in _MINOR_UNITS.items():
        if re.fullmatch(pattern, name):
            return PriceUnit(0.01, symbol, float("inf"))
    for pattern, symbol in _HIGH_VALUE_CURRENCIES.items():
        if re.fullmatch(pattern, name):
            return PriceUnit(1.0, symbol, _MAX_HIGH_VALUE_PRICE)
    if _OTHER_CURRENCIES.fullmatch(name):
        symbol = name.upper() if len(name) == 3 else text.strip()  # an ISO 4217 code
        return PriceUnit(1.0, symbol + " " * symbol.isalpha(), float("inf"))
    return None


def parse_heading_unit(heading: str) -> PriceUnit:
    """Return the unit of a price column, with a ``scale`` that converts to money per kWh."""
    text = fold_text(re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2})", " ", heading))
    words = re.findall(
        r"[^\W\d_]+\$?|[^\w\s()\[\]{}.,:;%*'\"+-]", re.sub(r"\b([km]) wh", r"\1wh", text)
    )
    unit_index = next(
        (position for position, word in enumerate(words) if word in _KWH_PER_UNIT), None
    )
    if unit_index is None and re.search(r"/ ?(therm|gj|mj|m3|gwh|kw|mw|kva)\b", text):
        raise _make_unit_error(heading)
    before = [word for word in words[:unit_index] if word not in ("/", "per", "pro", "par", "por")]
    candidates = [" ".join(before[-2:]), *before[-1:], *(word for word in words if len(word) > 1)]
    candidates += [word for word in words if not word.isalpha()]
    units = [unit for name in candidates if name and (unit := find_money_unit(name))]
    names_unit = unit_index is not None and before and not _NEUTRAL_WORDS.fullmatch(before[-1])
    if names_unit and not find_money_unit(before[-1]) and (not units or "/" in words):
        raise _make_unit_error(heading)
    bracketed = (
        re.findall(r"[(\[]([^\W\d]+)[)\]]", text) if unit_index is None and not units else []
    )
    if not all(_NEUTRAL_WORDS.fullmatch(word) for word in bracketed):
        raise _make_unit_error(heading)
    unit = min(units, key=lambda unit: unit.scale, default=PriceUnit())
    unit = unit._replace(
        currency=unit.currency or next((u.currency for u in units if u.currency), "")
    )
    return (
        unit
        if unit_index is None
        else unit._replace(scale=unit.scale / _KWH_PER_UNIT[words[unit_index]])
    )


def _make_unit_error(heading: str) -> InputError:
    return InputError(
        f"what is the unit of {heading!r}? Put one such as EUR/kWh, p/kWh, cents/kWh or EUR/MWh "
        "in the header"
    )


class Price(NamedTuple):
    """An amount as a user typed it. ``unit`` is None for a bare number."""

    number: float
    unit: PriceUnit | None

    @property
    def amount(self) -> float:
        """The amount in whole units of its currency."""
        return self.number / 100 if self.unit and self.unit.scale < 1 else self.number


def parse_price(text: str) -> Price | None:
    """Parse a number with a unit before or after it, such as ``0.28``, ``£0.28`` or ``28p``."""
    if not (found := re.fullmatch(rf"(-?)([^\d.-]*)({_NUMBER})([^\d.]*?)(?i:/kwh)?", text.strip())):
        return None
    sign, prefix, number, suffix = found.groups()
    if (unit := find_money_unit(suffix or prefix)) is None or (prefix and suffix):
        return None
    return Price(-float(number) if sign else float(number), unit if prefix or suffix else None)


def check_price(price: Price, base: Price, *, is_daily: bool = False) -> float:
    """Return ``price.amount``, or ask which unit was meant if it is implausible as it stands.

    ``base`` is the tariff's first price, whose currency applies to a bare number.
    """
    unit = price.unit or base.unit or PriceUnit()
    limit = unit.max_price
    if price.unit is None and unit.scale < 1:
        limit = 0.0  # after 28p, a bare 0.15 could be pounds or pence
    elif limit == _MAX_UNLABELLED_PRICE and price != base:
        limit = min(limit, max(_MAX_HIGH_VALUE_PRICE, 10 * abs(base.amount)))
    if abs(price.number) <= limit * (_MAX_DAILY_KWH if is_daily else 1):
        return price.amount
    number = price.number
    raise InputError(
        f"is {number:g} a {'day' if is_daily else 'kWh'} in pence or cents? If so, write "
        f"{f'{number / 100:g} or ' * bool(limit)}{number:g}p or {number:g}c. If not, name its "
        f"currency, as in {f'{number:g}JPY' if limit else f'£{number:g}'}"
    )
