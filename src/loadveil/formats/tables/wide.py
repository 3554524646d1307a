"""Unpivot tables that have one column per interval or per day."""

import re

import numpy as np
import polars as pl

from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import find_unit, normalise_words
from loadveil.formats.timestamps.parsing import is_timestamp, parse_datetime_text

_NUMBERED = re.compile(
    r"(?:(?:h|hh|he|hr|hour|hour ending|hora|ora|p|period|interval|int|value|kwh|wh|kw) ?)?"
    r"(\d{1,4})(?: k?wh?)?"
)
_MIN_COLUMNS = 20


def unpivot_table(table: CellTable) -> CellTable:
    """The table with one row per reading, if it has one column per interval or per day."""
    names = [re.sub(r"(?i)[(\[]?\bk?wh?\b[)\]]?", "", name).strip() for name in table.header]
    timestamps = {column: name for column, name in enumerate(names) if name and is_timestamp(name)}
    dates = {
        column: name
        for column, name in timestamps.items()
        if (parsed := parse_datetime_text(name)) and parsed.date
    }
    numbers = {
        column: found[1]
        for column, name in enumerate(table.header)
        if (found := _NUMBERED.fullmatch(normalise_words(name)))
    }
    if dates:
        return _unpivot_columns(table, dates, "date", by_row=False)
    if len(timestamps) >= _MIN_COLUMNS:
        return _unpivot_columns(table, timestamps, "time of day", by_row=True)
    counts = sorted(map(int, numbers.values()))
    if len(counts) >= 23 and counts[0] <= 1 and counts[-1] - counts[0] == len(counts) - 1:
        return _unpivot_columns(table, numbers, "period", by_row=True)
    return table


def _unpivot_columns(
    table: CellTable, value_columns: dict[int, str], name: str, by_row: bool
) -> CellTable:
    count = len(table) * len(value_columns)
    if by_row:
        rows, indices = np.divmod(np.arange(count), len(value_columns))
    else:
        indices, rows = np.divmod(np.arange(count), len(table))
    # A day's total beside its intervals is not a reading.
    kept = [
        column
        for column, heading in enumerate(table.header)
        if column not in value_columns
        and not (
            table.is_numeric(column) and re.search(r"total|sum|\bk?wh?\b", normalise_words(heading))
        )
    ]
    stacked = pl.concat([table.columns[column].cast(pl.String) for column in value_columns])
    units = (find_unit(table.header[column]) for column in value_columns)
    unit = next((found.name for found in units if found), "")
    return CellTable(
        [*(table.header[column] for column in kept), name, f"consumption {unit}"],
        [
            *(table.columns[column].gather(rows) for column in kept),
            pl.Series(list(value_columns.values())).gather(indices),
            stacked.gather(indices * len(table) + rows),
        ],
        table.title,
        None if table.lines is None else table.lines.gather(rows),
    )
