"""Expand a tariff's holidays, which are dates or the codes of regions, to dates."""

import re
import warnings
from collections.abc import Iterable
from datetime import date

lazy import holidays

from loadveil.errors import InputError

_YEARS = range(2000, 2051)


def list_holidays(entries: Iterable[date | str]) -> tuple[date, ...]:
    """Return the sorted dates of ``entries``. A region is an ISO 3166 code: "NO" or "US-AZ"."""
    days: set[date] = set()
    for entry in entries:
        days.update([entry] if isinstance(entry, date) else _expand_entry(entry.strip()))
    return tuple(sorted(days))


def _expand_entry(text: str) -> list[date]:
    try:
        if not (found := re.fullmatch(r"([A-Z]{2,3})(?:-(\w+))?", text.upper())):
            return [date.fromisoformat(text)]
        with warnings.catch_warnings(action="ignore"):  # some countries lack the latest years
            return list(holidays.country_holidays(found[1], found[2], _YEARS))
    except ValueError, NotImplementedError:
        raise InputError(
            f"holidays has {text!r}: give dates such as 2025-07-04, or a country or region such as "
            '"NO", "GB-ENG" or "US-AZ"'
        ) from None
