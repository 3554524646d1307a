"""Parse numbers with either decimal mark, thousands separators, units and blanks."""

import functools
import re

import numpy as np
import polars as pl

from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables.vocabulary import Unit, find_unit
from loadveil.grid import Floats

_NUMBER = re.compile(
    r"['=\"]*[-+\u2212]?[$£€]? ?[-+]?(\d[\d.,'\u2019\s]*|[.,]\d+)(e[-+]?\d+)?"
    r"\s*([km]?wh?|[$£€])?\"?",
    re.IGNORECASE,
)
_UNIT = r"(?i)\s*([km]?wh?)$"
_DECORATION = r"[\s'\u2019\"=$£€]"
_COMMA = r"^-?((0|\d{4,}),\d+|\d+,(\d\d?|\d{4,}))$"
_SAMPLE_ROWS = 2000


@functools.lru_cache(maxsize=4096)
def is_number(text: str) -> bool:
    return len(text) < 50 and _NUMBER.fullmatch(text) is not None


def has_decimal_comma(text: str) -> bool:
    return re.match(_COMMA, text) is not None


def parse_numbers(
    cells: pl.Series,
    lines: pl.Series | None,
    context: ReadContext,
    uses_decimal_comma: bool = False,
) -> tuple[Floats, Unit | None]:
    """A column's values, NaN where there is none, and the unit if the cells carry one.

    ``uses_decimal_comma`` says that other columns have a decimal comma, which settles ``1,234``.
    """
    unit = None
    if cells.dtype != pl.String:
        numbers = cells.cast(pl.Float64)
    else:
        numbers = cells.cast(pl.Float64, strict=False)
        is_plain = numbers.null_count() == cells.null_count() and context.options.decimal != "comma"
        head = cells.head(_SAMPLE_ROWS).drop_nulls()
        if not is_plain and context.options.decimal != "point" and head.str.contains(_COMMA).any():
            numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            is_plain = numbers.null_count() == cells.null_count()
            is_plain = is_plain and not cells.str.contains(".", literal=True).any()
        elif is_plain and _is_thousands_separator(head, "."):
            is_plain = not cells.str.contains(".", literal=True).any()
        if not is_plain:
            numbers, unit = _parse_formatted(cells, lines, context, uses_decimal_comma)
    if infinite_count := int(numbers.is_infinite().sum()):
        context.count_repair("cells that hold no number were left as gaps", infinite_count)
        numbers = numbers.set(numbers.is_infinite().fill_null(False), None)
    return numbers.to_numpy(), unit


def _parse_formatted(
    cells: pl.Series, lines: pl.Series | None, context: ReadContext, uses_decimal_comma: bool
) -> tuple[pl.Series, Unit | None]:
    text = cells.str.normalize("NFKC").str.strip_chars().str.replace("\u2212", "-", literal=True)
    text = text.set(~text.str.contains(r"^[^#]*\d").fill_null(True), None)
    is_text = text.is_null() & (cells.str.strip_chars().str.len_bytes() > 0)
    context.count_repair("cells that hold no number were left as gaps", int(is_text.sum()))
    suffixes = text.str.extract(_UNIT)
    text = text.str.replace(_UNIT, "").str.replace_all(_DECORATION, "")
    text = text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")  # accounting formats
    for mark in _find_grouping_marks(text, context, uses_decimal_comma):
        text = text.str.replace_all(mark, "", literal=True)
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if len(invalid_rows := (numbers.is_null() & text.is_not_null()).arg_true()):
        line = None if lines is None else lines[invalid_rows[0]]
        raise context.make_error(
            f"{cells[invalid_rows[0]][:30]!r} is not a number: correct or empty it", line
        )
    units = {name: unit for name in suffixes.drop_nulls().unique() if (unit := find_unit(name))}
    if not units:
        return numbers, None
    if len({unit.is_energy for unit in units.values()}) > 1:
        raise context.make_error("one column mixes power and energy: keep one of them")
    minimum = min(units.values(), key=lambda unit: unit.scale)
    scales = {name: unit.scale / minimum.scale for name, unit in units.items()}
    return numbers * suffixes.replace_strict(scales, default=1.0), minimum


def _is_thousands_separator(text: pl.Series, mark: str) -> bool:
    """Whether ``mark`` could separate thousands wherever it occurs."""
    marked = text.filter(text.str.contains(mark, literal=True))
    return bool(marked.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d*)?$").all())


def _find_grouping_marks(
    text: pl.Series, context: ReadContext, uses_decimal_comma: bool
) -> list[str]:
    """The marks that separate thousands in this column."""
    if chosen := context.options.decimal:
        mark = "," if chosen == "point" else "."
        if not _is_thousands_separator(text, mark):
            raise context.make_error(
                f"the numbers do not have a decimal {chosen}: leave out `decimal`"
            )
        return [mark]
    for mark, other in (",.", ".,"):
        marked = text.filter(text.str.contains(mark, literal=True))
        if marked.is_empty() or not _is_thousands_separator(marked, mark):
            continue
        if marked.str.contains(rf"\{mark}\d+[.,]").any():
            return [mark]
        if marked.str.contains(other, literal=True).any() or (uses_decimal_comma and mark == ","):
            continue
        # Beside 950, the value 1,200 is a little more, not a thousandth as much.
        unmarked = text.filter(~text.str.contains(mark, literal=True)).str.replace(",", ".")
        sizes = np.abs(unmarked.cast(pl.Float64, strict=False).drop_nulls().to_numpy())
        if (sizes >= 100).any() and marked.str.contains(r"^[-+]?\d\d?[.,]").any():
            context.add_note(f"A {mark!r} in a number separates thousands (see `decimal`).")
            return [mark]
        if mark == "," and not ((sizes > 0) & (sizes < 100)).any():
            raise context.make_question(
                f"the comma in {marked[0]!r} may mark decimals or thousands: "
                "add `decimal=comma` or `decimal=point`",
                "decimal",
                ("comma", "point"),
            )
    return []
