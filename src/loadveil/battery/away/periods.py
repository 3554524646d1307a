"""When a home is away: ranges of dates, or long absences in its occupancy."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from loadveil.errors import InputError
from loadveil.grid import DAY_S, Ints, Mask, convert_to_day, find_true_runs
from loadveil.trace import Trace


def parse_date_range(text: str) -> range:
    """Return the local day numbers of FROM..TO, both included, or of one date."""
    try:
        dates = [date.fromisoformat(part.strip()) for part in text.split("..", 1)]
    except ValueError:
        raise ValueError(f"write {text!r} year first, as in 2027-07-01..2027-07-14") from None
    if dates[-1] < dates[0]:
        raise ValueError(f"{text!r} ends before it starts")
    return range(convert_to_day(dates[0]), convert_to_day(dates[-1]) + 1)


def _validate_range(text: str) -> str:
    parse_date_range(text)
    return text


DateRanges = Annotated[
    tuple[Annotated[str, AfterValidator(_validate_range)], ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
]


def mask_date_ranges(day: Ints, ranges: Iterable[str]) -> Mask:
    is_within = np.zeros(len(day), bool)
    for days in map(parse_date_range, ranges):
        is_within |= (day >= days.start) & (day < days.stop)
    return is_within


def find_away_readings(home: Trace, ranges: tuple[str, ...], uses_occupancy: bool) -> Mask:
    """Return the readings within ``ranges``, or else in any absence of at least 24 hours."""
    for text in ranges:
        if not mask_date_ranges(home.grid.day, [text]).any():
            first, last = home.grid.start.date(), home.grid.to_datetime(home.grid.end_s - 1).date()
            raise InputError(f"`away` is {text}, but the readings cover {first}..{last}")
    is_away = mask_date_ranges(home.grid.day, ranges)
    if ranges or not uses_occupancy:
        return is_away
    if home.occupied is None:
        raise InputError("the file has no occupied column: give the days away with `away`")
    for first_row, end_row in find_true_runs(home.occupied == 0):
        is_away[first_row:end_row] = (end_row - first_row) * home.step_s >= DAY_S
    return is_away
