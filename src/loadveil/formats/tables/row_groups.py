"""Group the rows of a long table by meter, direction or sensor."""

import functools
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from loadveil.formats.readers.channels import ReadContext
from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.column_roles import find_direction
from loadveil.formats.tables.numbers import is_number
from loadveil.formats.tables.series import RowGroups, has_duplicate_times
from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import find_unit, normalise_words
from loadveil.formats.timestamps.parsing import factorise, parse_datetime_text
from loadveil.formats.timestamps.row_times import RowTimes
from loadveil.grid import HOUR_S, Ints

_MAX_GROUPS = 500


def select_timed_rows(
    table: CellTable, row_times: RowTimes, numeric: list[int], context: ReadContext
) -> tuple[CellTable, pl.Series | None]:
    """The rows that have a time, and each one's header if the table is in sections that differ."""
    if row_times.has_time is None:
        return table, None
    untimed_rows = np.flatnonzero(~row_times.has_time)
    untimed = table.take(untimed_rows)
    texts = [cells.cast(pl.String).fill_null("").str.strip_chars() for cells in untimed.columns]
    times = pl.DataFrame([texts[index].alias(str(index)) for index in sorted(row_times.columns)])
    time_texts = times.select(pl.concat_str(pl.all(), separator=" ").str.strip_chars()).to_series()
    value_columns = [
        index
        for index in numeric
        if not terms.METER.fullmatch(normalise_words(table.header[index]))
    ]
    has_value = np.zeros(len(untimed_rows), bool)
    for index in value_columns:
        has_value |= texts[index].str.contains(r"^[-+]?[\d.,]*[1-9]").to_numpy()
    is_malformed = (
        has_value
        & time_texts.str.contains(r"^\d+[-/. ]+\w+[-/. ]+\d|^\d{8}|\d:\d\d|^\w+ \d+, \d").to_numpy()
    )
    for row in np.flatnonzero(is_malformed).tolist():
        if not _is_day(time_texts[row]):
            message = f"{time_texts[row][:40]!r} is not a date and time: correct it"
            raise context.make_error(message, untimed.get_line_number(row))
    if has_value.sum() > max(len(table) // 10, 3):
        raise context.make_error(
            "many readings have no time: fill them in", untimed.get_line_number(has_value.argmax())
        )
    context.count_repair(
        "rows with a number but no time, such as totals, were dropped", has_value.sum()
    )
    kept = np.flatnonzero(row_times.has_time)
    for column in value_columns[:1]:
        names, indices = factorise(texts[column])
        is_heading = np.array(
            [not is_number(n) and bool(find_direction(n) or find_unit(n)) for n in names]
        )
        headings = [table.header[column], *texts[column].filter(is_heading[indices])]
        section = np.searchsorted(untimed_rows[is_heading[indices]], kept)
        if len({normalise_words(headings[index]) for index in np.unique(section)}) > 1:
            return table.take(kept), pl.Series(headings).gather(section)
    return table.take(kept), None


def _is_day(text: str) -> bool:
    """Whether ``text`` is a date without a time of day, which labels that day's total."""
    parsed = parse_datetime_text(terms.TOTAL.sub("", text.lower()))
    return bool(parsed and parsed.date and np.isnan(parsed.second))


def find_groups(
    table: CellTable,
    candidates: list[int],
    row_times: RowTimes,
    sections: pl.Series | None,
    context: ReadContext,
) -> RowGroups:
    """Group the rows by the labels in the columns ``candidates``, and keep one meter's."""
    has_duplicates = functools.cache(lambda: has_duplicate_times(row_times.time_s))
    texts = [index for index in candidates if not table.is_numeric(index) and table.samples[index]]
    key_columns = [column for column in texts if _is_key(table, column, has_duplicates)]
    key_columns += [
        index for index in candidates if index not in key_columns and _is_coded_key(table, index)
    ]
    meters = [
        column
        for column in candidates
        if terms.METER.fullmatch(normalise_words(table.header[column]))
        if column not in key_columns and _is_label(table, column)
    ]
    parts = [table.columns[column] for column in key_columns] + (
        [] if sections is None else [sections]
    )
    keys, row_group = _group_rows(parts)
    row_group, identities = _select_meter(table, meters, row_times.time_s, row_group, context)
    numbers = [
        index for index in candidates if table.samples[index] and index not in (*texts, *meters)
    ]
    if _has_conflicts(table, numbers, row_times.time_s, row_group):
        codes = [index for index in numbers if len(numbers) > 1 and _is_code(table, index)]
        labels = {
            column: table.columns[column]
            for column in texts + codes
            if column not in (*key_columns, *meters) and _is_label(table, column)
        }
        for column, label in (labels | {-1: _label_blocks(row_times.time_s, row_group)}).items():
            split_keys, split_group = _group_rows([*parts, label])
            if row_group is not None and split_group is not None:
                split_group = np.where(row_group < 0, -1, split_group)
            if not _has_duplicates_in_groups(row_times.time_s, split_group):
                keys, row_group = split_keys, split_group
                key_columns += [column] if column in labels else []
                break
    if len(keys) > _MAX_GROUPS:
        raise context.make_error(
            f"it holds over {_MAX_GROUPS} series: keep those of the home's meter"
        )
    present = [0] if row_group is None else np.unique(row_group[row_group >= 0]).tolist()
    return RowGroups(
        {group: keys[group] for group in present}, row_group, {*identities, *key_columns}
    )


def _select_meter(
    table: CellTable, columns: list[int], time_s: Ints, row_group: Ints | None, context: ReadContext
) -> tuple[Ints | None, set[int]]:
    """Return ``row_group`` with -1 for other meters' rows, and the identifier columns."""
    identities = set()
    for column in columns:
        texts, meter = factorise(table.columns[column].cast(pl.String).str.strip_chars(" '=\""))
        names = [text for text in texts if text]
        # A column of numbers called "meter" or "house" may be the readings themselves.
        is_identifier = not table.is_numeric(column) or " " in normalise_words(table.header[column])
        has_several = len(names) > 1 and (
            _has_duplicates_in_groups(time_s, row_group)
            or (is_identifier and _are_concurrent(time_s, row_group, meter))
        )
        if is_identifier or has_several or len(names) <= 2:
            identities.add(column)
        if has_several:
            is_chosen = meter == texts.index(context.choose_meter(names))
            row_group = np.where(is_chosen, 0 if row_group is None else row_group, -1)
    return row_group, identities


def _is_label(table: CellTable, column: int) -> bool:
    """Whether a column repeats a few values, as one of names does and one of readings does not."""
    cells = table.columns[column]
    has_fractions = any(re.fullmatch(r"\d*[.,]\d*[1-9]\d*", text) for text in table.samples[column])
    return not has_fractions and 2 * cells.n_unique() <= len(cells)


def _is_code(table: CellTable, column: int) -> bool:
    """Whether a column of numbers has too few distinct values and too plain a name for readings."""
    name = table.header[column]
    return not (find_unit(name) or find_direction(name)) and len(set(table.samples[column])) <= 12


def _is_coded_key(table: CellTable, column: int) -> bool:
    """Whether a column holds channel numbers, or OBIS codes, which look like numbers."""
    sample = table.samples[column]
    is_named = terms.SERIES.fullmatch(normalise_words(table.header[column]))
    is_obis = any(re.fullmatch(r"[12]\.\d\d?\.\d", text) for text in sample[:10])
    return bool(is_named or is_obis) and bool(sample) and _is_label(table, column)


def _is_key(table: CellTable, column: int, has_duplicates: Callable[[], bool]) -> bool:
    """Whether a column of text says what each row measures."""
    name = normalise_words(table.header[column])
    if terms.SERIES.fullmatch(name):
        return True
    if re.search("status|note|comment|quality|address", name):
        return False
    texts = [normalise_words(text or "") for text in table.columns[column].unique().head(200)]
    texts = [text for text in texts if text and text != name]
    # A description or an identifier is free text, unless it tells simultaneous rows apart.
    is_free_text = re.search("descri| name$", name) or terms.METER.fullmatch(name)
    if is_free_text and not (len(texts) > 1 and has_duplicates()):
        return False
    if any(terms.TOTAL.search(text) or terms.MAINS.search(text) for text in texts):
        return len(texts) < 200
    directions = list(map(find_direction, texts))
    if terms.METER.fullmatch(name):
        return len(set(directions) - {None}) > 1
    informative_count = sum(
        bool(direction or find_unit(text) or terms.OTHER_QUANTITY.search(text))
        for text, direction in zip(texts, directions, strict=True)
    )
    has_export = "export" in directions or "generation" in directions
    return 0 < len(texts) < 40 and (has_export or 2 * informative_count >= len(texts))


def _has_conflicts(
    table: CellTable, numbers: list[int], time_s: Ints, row_group: Ints | None
) -> bool:
    """Whether rows of one group and time often differ, unlike those of overlapping downloads."""
    if not _has_duplicates_in_groups(time_s, row_group):
        return False
    frame = pl.DataFrame({str(column): table.columns[column] for column in numbers})
    frame = frame.with_columns(time=time_s, group=0 if row_group is None else row_group)
    frame = frame.filter(pl.col("group") >= 0)
    time_count = frame.n_unique(["time", "group"])
    return 10 * (frame.n_unique() - time_count) > time_count


def _label_blocks(time_s: Ints, row_group: Ints | None) -> pl.Series:
    """Label the rows of stacked blocks: the times restart, and block 2 repeats those of block 1."""
    rows = np.arange(len(time_s)) if row_group is None else np.flatnonzero(row_group >= 0)
    steps_s = np.diff(time_s[rows])
    is_restart = steps_s * np.sign(np.sign(steps_s).sum()) < -HOUR_S
    numbers, coverage = np.zeros(len(time_s), np.int64), np.zeros(len(time_s), np.int64)
    time_index = np.unique(time_s, return_inverse=True)[1]
    if 6 * is_restart.sum() < len(rows):  # or else the rows are in no order
        for run in np.split(rows, np.flatnonzero(is_restart) + 1):
            numbers[run] = coverage[time_index[run]]
            coverage[time_index[run]] += 1
    return "block " + pl.Series(numbers + 1).cast(pl.String)


def _group_rows(parts: list[pl.Series]) -> tuple[list[str], Ints | None]:
    if not parts:
        return [""], None
    frame = pl.DataFrame(
        [part.cast(pl.String).alias(str(index)) for index, part in enumerate(parts)]
    )
    texts, indices = factorise(
        frame.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
    )
    groups: dict[str, int] = {}
    keys: list[str] = []
    for text in texts:
        if groups.setdefault(normalise_words(text), len(groups)) == len(keys):
            keys.append(" ".join(text.split()))
    return keys, np.array([groups[normalise_words(text)] for text in texts])[indices]


def _are_concurrent(time_s: Ints, row_group: Ints | None, meter: Ints) -> bool:
    """Whether the meters ran side by side, where a new meter would follow the old one."""
    order = np.lexsort((time_s,) if row_group is None else (time_s, row_group))
    groups = 1 if row_group is None else row_group.max() + 1
    return bool(np.count_nonzero(np.diff(meter[order])) > groups * (meter.max() + 1))


def _has_duplicates_in_groups(time_s: Ints, row_group: Ints | None) -> bool:
    """Whether times still repeat within the groups."""
    if row_group is None:
        return has_duplicate_times(time_s)
    return has_duplicate_times((time_s * 4096 + row_group)[row_group >= 0])
