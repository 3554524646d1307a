"""Separate what a table holds side by side: tables with their own times, and pairs of columns."""

import re
from dataclasses import replace
from itertools import pairwise

import polars as pl

from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.column_roles import find_direction
from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import normalise_words
from loadveil.formats.timestamps.parsing import parse_datetime_text


def merge_title_labels(table: CellTable) -> CellTable:
    """Where headings repeat, add the direction that a title cell above or to the left gives."""
    header = list(table.header)
    for row in (line.split(" ; ") for line in table.title.split("\n")[-4:]):
        if len({find_direction(cell) for cell in row if cell}) < 2:
            continue
        for column, heading in enumerate(table.header):
            label = next(filter(None, reversed(row[: column + 1])), "")
            is_repeated = table.header.count(heading) > 1 and find_direction(label)
            if is_repeated and table.is_numeric(column) and not _holds_dates(table, column):
                header[column] += f" {label}"
    return table if header == table.header else replace(table, header=header)


def split_tables(table: CellTable) -> list[CellTable]:
    """Split a table wherever a column of other dates starts a new one after the readings."""
    starts, first_dates, has_readings = [0], None, False
    for column, sample in enumerate(table.samples):
        if not _holds_dates(table, column):
            has_readings |= first_dates is not None and bool(sample) and table.is_numeric(column)
        elif first_dates is None:
            first_dates = column
        elif has_readings and _starts_table(table, column, first_dates):
            starts.append(column)
            has_readings = False
    if not has_readings:
        starts.pop()
    if len(starts) < 2:
        return [table]
    return [_slice_columns(table, slice(*bounds)) for bounds in pairwise([*starts, None])]


def _holds_dates(table: CellTable, column: int) -> bool:
    parsed = map(parse_datetime_text, table.samples[column][:1])
    return any(text and text.date for text in parsed)


def _starts_table(table: CellTable, column: int, first_dates: int) -> bool:
    first_name, name = (
        re.sub(r"[\d ]", "", normalise_words(table.header[index]))
        for index in (first_dates, column)
    )
    is_separated = not (table.header[column - 1] or table.samples[column - 1])
    cells, first_cells = table.columns[column], table.columns[first_dates]
    has_other_length = 3 * abs(cells.null_count() - first_cells.null_count()) > len(table)
    is_distinct = name == first_name or is_separated or has_other_length
    return is_distinct and not cells.equals(first_cells)


def _slice_columns(table: CellTable, columns: slice) -> CellTable:
    """A title row applies to every table, unless it has cells above this one."""
    title_rows = [line.split(" ; ") for line in table.title.split("\n")]
    title = "\n".join(" ; ".join(row[columns] if any(row[columns]) else row) for row in title_rows)
    return CellTable(table.header[columns], table.columns[columns], title, table.lines, table)


def merge_unit_columns(table: CellTable) -> CellTable:
    """Where several columns of readings each have a unit column, move the unit to the heading."""
    units = {}
    for column, sample in enumerate(table.samples):
        words = set(map(normalise_words, sample)) - {""} if len(set(sample)) < 4 else set()
        if len(words) == 1 and terms.ANY_UNIT.fullmatch(unit := words.pop()):
            units[column] = unit
    if len(units) < 2:
        return table
    for offset in (-1, 1):
        owners = [column + offset for column in units]
        if all(0 <= owner < len(table.header) and table.is_numeric(owner) for owner in owners):
            header, columns = list(table.header), list(table.columns)
            for column, unit in units.items():
                header[column + offset] += f" {unit}"
                columns[column] = pl.repeat(None, len(table), dtype=pl.String, eager=True)
            return replace(table, header=header, columns=columns)
    return table
