"""Find a table's header and first data row."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest

from loadveil.formats.layouts import LAYOUTS
from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables.numbers import is_number
from loadveil.formats.tables.table import NO_TABLE
from loadveil.formats.tables.vocabulary import UNITS, normalise_words
from loadveil.formats.timestamps.parsing import is_timestamp

type Rows = list[list[str]]


@functools.lru_cache(maxsize=4096)
def _is_date_cell(cell: str) -> bool:
    if not re.search(r"\d", cell) or re.fullmatch(r"-?\d*[.,]?\d*", cell):
        return False
    return is_timestamp(cell) or bool(
        re.fullmatch(r"\d+[-/.]\d+[-/.]\d+[ T]\d\d?(\.\d\d)*|\d{8}T\d+Z?", cell)
    )


def score_rows(rows: Rows) -> int:
    """Count the rows that look like readings."""
    leading_cells = [row[:12] for row in rows if len(row) > 1]
    dated = sum(any(map(_is_date_cell, row)) for row in leading_cells)
    numeric = sum(all(is_number(cell) or not cell for cell in row) for row in leading_cells)
    # A spreadsheet's dates are numbers, which may stand beside a label.
    labelled = sum(sum(map(is_number, row)) > 1 for row in leading_cells)
    return max(2 * dated, numeric, labelled // 2)


def _find_first_row(rows: Rows, context: ReadContext) -> int:
    """Return the first row of readings. Dates in title rows form no long run in one column."""
    dated = Counter(
        index
        for row in rows
        if (index := next((n for n, cell in enumerate(row[:40]) if _is_date_cell(cell)), -1)) >= 0
    )
    numeric = [row for row in rows if sum(map(is_number, row[:40])) >= 2]
    is_key_cell: Callable[[str], bool]
    if dated and 3 * dated.total() >= len(numeric):
        column, is_key_cell = dated.most_common(1)[0][0], _is_date_cell
    elif numeric:
        column, is_key_cell = [is_number(cell) for cell in numeric[-1]].index(True), is_number
    else:
        raise context.make_empty_error(NO_TABLE)
    runs: list[list[int]] = [[]]
    for index, row in enumerate(rows):
        cell = row[column] if column < len(row) else ""
        if is_key_cell(cell):
            runs[-1].append(index)
        elif any(row) and not cell[:1].isdigit() and (cell or not any(map(is_number, row))):
            runs.append([])
    for run in runs:
        if (
            sum(sum(map(is_number, rows[index][:40])) > (is_key_cell is is_number) for index in run)
            >= 3
        ):
            return run[0]
    return max(reversed(runs), key=len)[0]


def find_header(rows: Rows, context: ReadContext) -> tuple[int, list[str], str]:
    """The first row of readings, the columns' names with any row of units, and the title."""
    for layout in (layout for layout in LAYOUTS if layout.record_type):
        for index, row in enumerate(rows):
            is_record = (
                len(row) >= len(layout.required_columns) - 1
                and normalise_words(row[0]) == layout.record_type
            )
            if is_record and any(map(_is_date_cell, row)):
                return index, list(layout.required_columns), ""
    first = _find_first_row(rows, context)
    filled_count = max(sum(map(bool, row)) for row in rows[first : first + 3])
    units: list[str] = []
    above = [index for index in range(first) if any(rows[index])]
    for index in reversed(above[-3:]):
        row = rows[index]
        named = [normalise_words(cell) for cell in row if cell]
        is_units = any(name in UNITS for name in named) or all(
            re.fullmatch(r"\D{0,3}", cell) for cell in row
        )
        is_units &= not units and index != above[0]
        if is_units and _is_header_row(rows[above[above.index(index) - 1]], row):
            units = row
        elif 2 * len(named) >= filled_count and len(row) > 1:
            header = [" ".join(pair).strip() for pair in zip_longest(row, units, fillvalue="")]
            return first, header, "\n".join(" ; ".join(row) for row in rows[:index])
    return first, units, "\n".join(" ; ".join(row) for row in rows[:first])


def _is_header_row(row: list[str], below: list[str]) -> bool:
    """Whether ``row`` holds the names for the units below it, and is not a title."""
    names = [
        name
        for name, unit in zip_longest(row, below, fillvalue="")
        if normalise_words(unit) in UNITS
    ]
    return (
        all(names)
        and sum(map(bool, row)) >= max(sum(map(bool, below)), 2)
        and not any(re.search(r"\d{3}", cell) for cell in row if len(cell) < 11)
    )
