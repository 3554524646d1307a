"""Parse dates and times in the common formats.

A column holds few distinct dates and times of day, so each is parsed once, in Python, and the
results are spread over the rows.
"""

import functools
import math
import re
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables import vocabulary
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints, convert_to_day

_OFFSET_HOURS = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    **{"bst": 1, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "eest": 3},
    **{"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
    **{"awst": 8, "acst": 9.5, "aest": 10, "acdt": 10.5, "aedt": 11, "nzst": 12, "nzdt": 13},
}
_TIME = re.compile(
    r"(?<![\d:])t?(?P<h>\d\d?)(?:[:h](?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m\b))"
    r" ?(?:(?P<half>[ap])\.? ?m\b\.?|uhr\b|h\b)?"
    rf" ?\(?(?P<named>(?:{'|'.join(_OFFSET_HOURS)})\b)?\)?"
    r" ?(?:(?P<sign>[+-])(?P<oh>\d\d?):?(?P<om>\d\d)?(?![\d/.-]))?(?:\[[\w/+-]+\])?"
)
_NUMERIC_DATE = re.compile(
    r"(?:(?:[^\W\d]{2,3}|\w+(?:day|tag|dag|di)|dimanche|mittwoch)\.?,? )?"  # a weekday
    r"(\d{1,4}) ?([-/.年]) ?(\d\d?) ?[-/.月] ?(\d{1,4})[.日]?"
)
_RANGE = r"^(.*?\d:\d\d.*?)(?:\s+(?:to|bis|tot|à|a)\s+|\s*[-\u2013\u2014/]\s*)(.*\d:\d\d.*)$"
_FIELD_INDICES = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}


class DateFields(NamedTuple):
    """A date's three numbers as written, and the orders that its spelling allows."""

    numbers: tuple[int, int, int]
    orders: tuple[str, ...]


class ParsedText(NamedTuple):
    date: DateFields | None = None
    second: float = math.nan
    offset_s: float = math.nan


class Timestamps(NamedTuple):
    """Days since 1970, seconds into the day and offsets from UTC, each NaN where not written."""

    day: Floats
    second: Floats
    offset_s: Floats


@functools.lru_cache(maxsize=4096)
def parse_datetime_text(text: str) -> ParsedText | None:
    """A date, a time of day or both; None if ``text`` is anything else."""
    if len(text) > 64:
        return None
    text = " ".join(text.lower().split()).strip("'\"=")
    second = offset_s = math.nan
    if found := _TIME.search(text):
        hour, minute = int(found["h"]), int(found["m"] or 0)
        if found["half"] and hour <= 12:
            hour = hour % 12 + 12 * (found["half"] == "p")
        second = hour * HOUR_S + minute * 60 + float((found["s"] or "0").replace(",", "."))
        if minute > 59 or second > DAY_S:
            return None
        if found["sign"]:
            offset_s = (
                int(found["sign"] + "1") * (int(found["oh"]) * 60 + int(found["om"] or 0)) * 60
            )
        elif found["named"]:
            offset_s = _OFFSET_HOURS[found["named"]] * HOUR_S
        text = f"{text[: found.start()]} {text[found.end() :]}"
    text = re.sub(r"(?<=\d)t$| (at|kl\.?|klo|um)$", "", text.strip(" ,;_-@"))
    if not text:
        return ParsedText(None, second, offset_s) if found else None
    fields = _parse_date(text, has_time_of_day=bool(found))
    return ParsedText(fields, second, offset_s) if fields else None


def _parse_date(text: str, has_time_of_day: bool) -> DateFields | None:
    if found := _NUMERIC_DATE.fullmatch(text):
        first, mark, middle, last = found.groups()
        numbers = int(first), int(middle), int(last)
        if len(first) == 4 or len(last) not in (2, 4):
            return DateFields(numbers, ("ymd",)) if len(first) == 4 and len(last) <= 2 else None
        orders = ("dmy", "mdy", "ymd")[: 2 if len(last) == 4 else 3]
        return DateFields(numbers, ("dotted", *orders) if mark == "." else orders)
    if has_time_of_day and re.fullmatch(r"\d{8}", text):
        return DateFields((int(text[:4]), int(text[4:6]), int(text[6:])), ("ymd",))
    digits = re.findall(r"\d+", text)
    if len(digits) != 2 or not re.search(r"[^\W\d]{3}", text):
        return None
    names = re.findall(r"[^\W\d]{3,}", vocabulary.normalise_words(text))
    if not 1 <= len(names) <= 2:
        return None
    months = [n + 1 for name in names for n, m in enumerate(vocabulary.MONTHS) if m.fullmatch(name)]
    day, year = reversed(digits) if len(digits[0]) == 4 else digits
    return DateFields((int(year), months[-1], int(day)), ("ymd",)) if months else None


def compute_epoch_day(fields: DateFields | None, order: str) -> float:
    if fields is None:
        return math.nan
    indices = _FIELD_INDICES[order if order in fields.orders else fields.orders[-1]]
    year, month, day = (fields.numbers[index] for index in indices)
    if year < 100:
        year += 2000 if year < 69 else 1900
    try:
        return convert_to_day(date(year, month, day))
    except ValueError, OverflowError:
        return math.nan


def _parse_dates(
    dates: list[DateFields | None], default_order: str | None, context: ReadContext
) -> Floats:
    """Parse in the field order that gives the most valid dates, then the most consecutive ones."""
    ambiguous_dates = {fields for fields in dates if fields and len(fields.orders) > 1}
    order: str | None = context.options.dates
    if ambiguous_dates and order is None:
        days_by_order, scores = {}, {}
        for name in _FIELD_INDICES:
            if all(name in fields.orders for fields in ambiguous_dates):
                days = np.sort([compute_epoch_day(fields, name) for fields in set(dates) if fields])
                days_by_order[name] = days.tobytes()
                scores[name] = -np.isnan(days).sum(), (np.diff(days) == 1).sum(), name != "ymd"
        best = [name for name in scores if scores[name] == max(scores.values())]
        if any("dotted" in fields.orders for fields in ambiguous_dates):
            default_order = "dmy"
        if default_order not in best and len({days_by_order[name] for name in best}) > 1:
            first, middle, _ = min(ambiguous_dates).numbers
            raise context.make_question(
                f"a date that starts {first:02}/{middle:02} may have the day or the month first: "
                "add `dates=dmy` or `dates=mdy`",
                "dates",
                best,
            )
        order = default_order if default_order in best else best[0]
    if ambiguous_dates:
        context.add_note(f"Dates are in the order {order}.")
    by_date = {fields: compute_epoch_day(fields, order or "ymd") for fields in set(dates)}
    return np.array([by_date[fields] for fields in dates], float)


def factorise(cells: pl.Series) -> tuple[list[str], Ints]:
    """Return a column's distinct texts in order of appearance, and each row's index into them."""
    cells = cells.fill_null("")
    texts = cells.unique(maintain_order=True)
    return texts.to_list(), cells.cast(pl.Enum(texts)).to_physical().to_numpy().astype(np.int64)


def split_range(cells: pl.Series, sample: list[str]) -> tuple[pl.Series, pl.Series] | None:
    """The two sides of ``00:00 - 00:30``, if the sample is written so."""
    sides = [found.groups() for text in sample if (found := re.match(_RANGE, text[:160]))]
    sides = [pair for pair in sides if all(map(parse_datetime_text, pair))]
    if 2 * len(sides) <= len(sample):
        return None
    complete = parse_datetime_text(sample[0])
    if complete and complete.date and len({end for _, end in sides}) <= 2:
        return None  # an offset west of Greenwich
    start, end = cells.str.extract_groups(_RANGE).struct.unnest()
    return start.fill_null(cells), end


def is_timestamp(text: str) -> bool:
    found = re.match(_RANGE, text[:160])
    return bool(
        parse_datetime_text(text) or (found and all(map(parse_datetime_text, found.groups())))
    )


def normalise_time_format(cells: pl.Series, sample: list[str]) -> pl.Series:
    """Times such as ``1.3.2024 14.30``, ``20240301T1430`` and ``14-15`` in the usual spelling."""
    for pattern, replacement in (
        (r"^(\S+\d\.? \d\d?)\.(\d\d)\.(\d\d)$", "${1}:${2}:${3}"),
        (r"^(\S+\d\.? \d\d?)\.(\d\d)$", "${1}:${2}"),
        (r"^(\d{4})(\d\d)(\d\d)[T _]?(\d\d)(\d\d)(\d\d)(Z?)$", "${1}-${2}-${3} ${4}:${5}:${6}${7}"),
        (r"^(\d{4})(\d\d)(\d\d)[T _]?(\d\d)(\d\d)(Z?)$", "${1}-${2}-${3} ${4}:${5}${6}"),
        (r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}"),
        (r"^(\d+[-/.]\d+[-/.]\d+)[ T](\d\d?)$", "${1} ${2}:00"),
        (r"^(.*?)(\d\d?:[\d:]+(?: [AP]M)?),? (\d{4}|\d+[-/.]\d+[-/.]\d+)$", "${1}${3} ${2}"),
        (r"^(\d\d?)\.(00|15|30|45)$", "${1}:${2}"),
        (r"^(\d\d?)h? ?- ?(\d\d?)h?$", "${1}:00-${2}:00"),
    ):
        matching = list(filter(re.compile(pattern).match, sample))
        if 2 * len(matching) > len(sample) and re.match(r"(19|20)\d\d[01]|\S*\D", matching[0]):
            return cells.str.replace(pattern, replacement)
    return cells


def parse_timestamps(
    cells: pl.Series, default_order: str | None, context: ReadContext
) -> Timestamps:
    """Every cell's date, time and offset. A cell that is not a timestamp is NaN throughout."""
    first = next((text for text in cells.head(200) if text and parse_datetime_text(text)), "")
    split_index = first.find(":") - 2
    before = parse_datetime_text(first[: max(split_index, 0)])
    after = parse_datetime_text(first[max(split_index, 0) :])
    parts = [cells]
    exact_s: Floats | float = 0.0
    if before and after and before.date and not after.date:
        offset = pl.lit(split_index)
        if cells.str.len_bytes().n_unique() > 1:
            colon = pl.col("cell").str.find(":", literal=True).cast(pl.Int64).fill_null(1000)
            offset = (colon - 2).clip(lower_bound=0)
        head = pl.col("cell").str.slice(0, offset)
        tail = pl.col("cell").str.slice(offset).alias("time")
        parts = cells.to_frame("cell").select(head, tail).get_columns()
        if re.search(r":\d\d\.\d", first):  # with fractions, only the minutes repeat
            seconds = r":\d\d:([0-5][0-9](?:\.[0-9]+)?)"
            exact_s = parts[1].str.extract(seconds).cast(pl.Float64).fill_null(0).to_numpy()
            parts[1] = parts[1].str.replace(r"(:\d\d):[0-5][0-9](?:\.[0-9]+)?", "${1}")
    parsed = []
    for part in parts:
        texts, indices = factorise(part)
        results = [parse_datetime_text(text) if text.strip() else ParsedText() for text in texts]
        is_unparsed = np.array([result is None for result in results])
        parsed.append(([result or ParsedText() for result in results], indices, is_unparsed))
    (dates, date_indices, _), (times, time_indices, _) = parsed[0], parsed[-1]
    days = _parse_dates([result.date for result in dates], default_order, context)
    day = days[date_indices]
    second = np.array([result.second for result in times], float)[time_indices] + exact_s
    offset_s = np.array([result.offset_s for result in times], float)[time_indices]
    is_invalid_date = np.isnan(days) & [result.date is not None for result in dates]
    for indices, is_invalid in [
        (date_indices, is_invalid_date),
        *((indices, is_invalid) for _, indices, is_invalid in parsed),
    ]:
        if is_invalid.any():
            rows = is_invalid[indices]
            day[rows] = second[rows] = np.nan
    return Timestamps(day, second, offset_s)
