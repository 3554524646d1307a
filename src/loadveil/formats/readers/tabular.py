"""The table reader: convert a table's cells to timestamped channels."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from loadveil.formats.layouts import PLAIN, Layout, find_layout
from loadveil.formats.readers.channels import Part, ReadContext
from loadveil.formats.readers.table_blocks import build_blocks, resolve_units
from loadveil.formats.sources import Source
from loadveil.formats.tables import cross_checks
from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.column_roles import (
    assign_roles,
    find_direction,
    is_gross_consumption,
    is_other_quantity,
)
from loadveil.formats.tables.loading import TABLE_SUFFIXES, list_table_loaders
from loadveil.formats.tables.native_columns import mask_appliance_names
from loadveil.formats.tables.overlap import match_counter
from loadveil.formats.tables.row_groups import find_groups, select_timed_rows
from loadveil.formats.tables.series import SeriesValues, TableSeries
from loadveil.formats.tables.side_by_side import (
    merge_title_labels,
    merge_unit_columns,
    split_tables,
)
from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import find_unit, normalise_words
from loadveil.formats.tables.wide import unpivot_table
from loadveil.formats.timestamps.intervals import Timing, find_timing
from loadveil.grid import Mask


class TableReader:
    """Delimited text, a workbook or Parquet, in any layout."""

    suffixes = TABLE_SUFFIXES

    def accepts(self, source: Source) -> bool:
        return not source.members

    def read(self, source: Source, context: ReadContext) -> list[Part]:
        loaders = list_table_loaders(source, context)
        tables = context.collect_readable(
            loaders, lambda load: split_tables(merge_title_labels(load()))
        )
        return context.collect_readable(tables, lambda table: [read_table(table, context)])


def read_table(table: CellTable, context: ReadContext) -> Part:
    table, appliance_names = mask_appliance_names(table)
    table = merge_unit_columns(unpivot_table(table))
    layout = find_layout(table.header)
    _check_commodity(table, context)
    table = _translate_codes(table, layout)
    timing = find_timing(table, layout, context)
    captions = _list_captions(table, timing)
    found, cells = _find_series(table, layout, timing)
    chosen = assign_roles(found, layout, cells)
    if not any(series.role != "appliance" for series in chosen):
        raise context.make_empty_error(
            "found no column of electricity readings with numbers: name it with `column`"
        )
    if _has_export_title(table, layout, chosen, context):
        chosen = [replace(series, role="export") for series in chosen]
    indices = {series.index for series in chosen}
    unread = [series for series in found if series.index not in indices]
    if unread_count := sum(series.unit is not None for series in unread):
        context.add_note(
            f"Other series of power or energy were not read (see `column`): {unread_count}."
        )
    is_inferred = not (layout.has_circuits or context.options.column)
    if is_inferred and not context.is_export:
        cross_checks.check_import(chosen, unread, cells)
    mains = [series for series in chosen if series.role == "mains"] or chosen[:1]
    match = match_counter(mains[0], [item for item in unread if not is_other_quantity(item)], cells)
    if match and match.at_end is not None and timing.is_side_unstated:
        context.add_note(f"The counter in {match.counter.position} shows what the times mark.")
        timing = replace(timing, at_end=match.at_end)
    implied = cross_checks.find_implied_units(mains, match, captions, cells)
    chosen = [replace(item, name=appliance_names.get(item.heading, item.name)) for item in chosen]
    blocks = build_blocks(resolve_units(chosen, implied, layout, cells), cells, timing, layout)
    if is_inferred:
        cross_checks.check_appliances(blocks[0], context)
    is_gross = is_gross_consumption(chosen) and not context.options.column
    return Part(context, layout.name, blocks, timing.zone, layout.step_s, layout is PLAIN, is_gross)


def _normalise_title(table: CellTable) -> str:
    return " ".join(map(normalise_words, table.title.split("\n")))


def _check_commodity(table: CellTable, context: ReadContext) -> None:
    title = _normalise_title(table)
    is_gas = re.search(r"(?<!british )\b(gas|gaz|therms?)\b", title) and not context.options.column
    if is_gas and not re.search(
        r"ele[ck]|stro+m", f"{title} {normalise_words(' '.join(table.header))}"
    ):
        raise context.make_empty_error(
            "its title says gas: give the electricity download, or add `column`"
        )


def _has_export_title(
    table: CellTable, layout: Layout, chosen: list[TableSeries], context: ReadContext
) -> bool:
    """Whether the title says that the readings are export, where their labels do not say."""
    title = _normalise_title(table)
    if layout.export_title:
        return bool(re.search(rf"\b({layout.export_title})\b", title))
    is_labelled = context.options.column or any(find_direction(item.label) for item in chosen)
    has_import_term = terms.IMPORT.search(title) or terms.USE.search(title)
    return bool(terms.FEED_IN.search(title)) and not (is_labelled or has_import_term)


def _translate_codes(table: CellTable, layout: Layout) -> CellTable:
    columns = list(table.columns)
    for index, heading in enumerate(table.header):
        if meanings := layout.codes.get(normalise_words(heading)):
            codes = columns[index].cast(pl.String).fill_null("")
            spellings = {text: meanings.get(normalise_words(text), text) for text in codes.unique()}
            columns[index] = codes.replace_strict(spellings)
    return replace(table, columns=columns) if layout.codes else table


def _list_captions(table: CellTable, timing: Timing) -> list[str]:
    """Return the lines of the title, and the last rows without a time."""
    lines = table.title.split("\n")
    if (has_time := timing.row_times.has_time) is not None:
        footer = table.take(np.flatnonzero(~has_time)[-5:]).columns
        lines += [" ; ".join(map(str, filter(None, row))) for row in zip(*footer, strict=True)]
    return lines


def _find_series(
    table: CellTable, layout: Layout, timing: Timing
) -> tuple[list[TableSeries], SeriesValues]:
    """Return one series for each column of numbers in each group of rows."""
    row_times, context = timing.row_times, timing.context
    labels = layout.translate_header(table.header)
    non_time_columns = [
        column
        for column, label in enumerate(labels)
        if label is not None and column not in row_times.columns
    ]
    numeric = [
        column
        for column in non_time_columns
        if table.is_numeric(column) or (layout is PLAIN and not table.samples[column])
    ]
    table, sections = select_timed_rows(table, row_times, numeric, context)
    groups = find_groups(table, non_time_columns, row_times, sections, context)
    numeric = [column for column in numeric if column not in groups.columns]
    found = [
        TableSeries(column, group, heading, key, find_unit(f"{key} {heading}"))
        for column in numeric
        for group, key in groups.keys.items()
        for heading in [
            "" if sections is not None and find_direction(key) else labels[column] or ""
        ]
    ]
    table = _apply_quality_flags(table, numeric, layout, context)
    return found, SeriesValues(table, groups, timing)


def _apply_quality_flags(
    table: CellTable, numeric: list[int], layout: Layout, context: ReadContext
) -> CellTable:
    """Count estimates, empty the zeros that are flagged as missing, and fill unused intervals."""

    def find_flagged(flags: pl.Series, texts: pl.Series, pattern: re.Pattern[str]) -> Mask:
        if matching := [text for text in texts if pattern.search(normalise_words(text))]:
            return flags.is_in(matching).fill_null(False).to_numpy()
        return np.zeros(len(flags), bool)

    columns = list(table.columns)
    for name, flags in zip(table.header, table.columns, strict=True):
        if flags.dtype != pl.String or not terms.QUALITY.search(normalise_words(name)):
            continue
        texts = flags.unique().drop_nulls().head(100)
        is_missing = find_flagged(flags, texts, terms.MISSING)
        context.report_quality(find_flagged(flags, texts, terms.ESTIMATED), is_missing)
        if is_missing.any():
            for column in numeric:
                cells = columns[column].cast(pl.String)
                is_zero = ~cells.str.contains("[1-9]").fill_null(False)
                columns[column] = cells.set(is_zero & pl.Series(is_missing), None)
        if layout.idle_status:
            is_unused = pl.Series(find_flagged(flags, texts, re.compile(layout.idle_status)))
            for column in numeric:
                cells = columns[column].cast(pl.String)
                columns[column] = cells.set(cells.is_null() & is_unused, "0")
    is_unchanged = all(new is old for new, old in zip(columns, table.columns, strict=True))
    return table if is_unchanged else replace(table, columns=columns)
