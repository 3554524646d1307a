"""The series in a table: their labels, their rows and their parsed values."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from loadveil.errors import AmbiguousInputError, InputError
from loadveil.formats.normalisation.counters import is_counter
from loadveil.formats.readers.channels import ReadContext, Role
from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.numbers import parse_numbers
from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import Unit, normalise_words, strip_unit
from loadveil.formats.timestamps.intervals import ALL, Rows, Timing
from loadveil.grid import Floats, Ints, Mask

_SAMPLE_ROWS = 120_000
"""The rows of a series that comparisons use: over a year at 5 minutes."""


@dataclass(frozen=True)
class TableSeries:
    """The cells of one column in one group of rows. ``key`` is what sets those rows apart."""

    column: int
    group: int
    heading: str
    key: str = ""
    unit: Unit | None = None
    role: Role = "appliance"
    name: str | None = None
    """An appliance's exact name, where the table is Loadveil's own."""

    @property
    def index(self) -> tuple[int, int]:
        return self.column, self.group

    @property
    def label(self) -> str:
        return f"{self.key} {self.heading}".strip()

    @property
    def position(self) -> str:
        """A name that is unique even where labels repeat."""
        return f"column {self.column + 1}" + (f" group {self.group + 1}" if self.key else "")

    @property
    def display_name(self) -> str:
        return _mask_numbers(self.key if strip_unit(self.key) else self.heading) or self.position

    def matches_name(self, name: str) -> bool:
        texts = (self.heading, self.key, self.label, self.position)
        names = {normalise_words(form) for text in texts for form in (text, _mask_numbers(text))}
        return normalise_words(name) in (names | set(map(strip_unit, texts))) - {""}


def _mask_numbers(text: str) -> str:
    """Shorten a label for a message, and mask what may be a meter's number."""
    return re.sub(r"\d{5,}", "#", text)[:60]


def list_names(found: list[TableSeries]) -> list[str]:
    """Return a name for each series, by which the ``column`` option tells it from the others."""
    for names in (
        [series.display_name for series in found],
        [_mask_numbers(series.heading) for series in found],
        [_mask_numbers(series.label) for series in found],
    ):
        if len(set(map(normalise_words, names)) - {""}) == len(found):
            return names
    return [series.position for series in found]


def format_names(found: list[TableSeries]) -> str:
    names = list(map(repr, list_names(found)))
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


@dataclass(frozen=True)
class RowGroups:
    """``row_group`` gives each row's group, or -1 for another meter's row."""

    keys: dict[int, str]
    row_group: Ints | None
    columns: set[int]

    def get_rows(self, groups: list[int]) -> Rows:
        if self.row_group is None:
            return ALL
        return np.flatnonzero(
            self.row_group == groups[0] if len(groups) == 1 else np.isin(self.row_group, groups)
        )


def has_duplicate_times(time_s: Ints) -> bool:
    """Whether more times repeat than clock changes explain."""
    duplicate_count = len(time_s) - pl.Series(time_s).n_unique()
    return duplicate_count > min(len(time_s) / 10, 60 + len(time_s) / 1000)


class SeriesValues:
    """A table's numbers, parsed lazily."""

    def __init__(self, table: CellTable, groups: RowGroups, timing: Timing) -> None:
        self.table, self.groups, self.timing, self.context = table, groups, timing, timing.context
        self._columns: dict[int, tuple[Floats, Unit | None]] = {}
        self._unreported: dict[int, ReadContext] = {}
        self._sampled_rows: dict[int, tuple[Ints, Ints]] = {}
        self._counters: dict[tuple[int, int], bool] = {}

    @cached_property
    def has_sensors(self) -> bool:
        """Whether the groups of rows are devices, and not one meter's registers."""
        names = (normalise_words(self.table.header[index]) for index in self.groups.columns)
        return any(map(terms.SENSOR.fullmatch, names))

    def parse_column(self, column: int) -> tuple[Floats, Unit | None]:
        if column not in self._columns:
            context, table = replace(self.context, notes=[], repairs=Counter()), self.table
            self._columns[column] = parse_numbers(
                table.columns[column], table.lines, context, table.uses_decimal_comma
            )
            self._unreported[column] = context
        return self._columns[column]

    def read_column(self, column: int) -> tuple[Floats, Unit | None]:
        """Return a column for the trace, with the unit in its cells, and report its repairs."""
        parsed = self.parse_column(column)
        if context := self._unreported.pop(column, None):
            self.context.repairs.update(context.repairs)
            for note in context.notes:
                self.context.add_note(note)
        return parsed

    def sample_series(self, series: TableSeries) -> tuple[Ints, Floats]:
        """Return the first times and values of a series, sorted. Invalid text gives only NaN."""
        if series.group not in self._sampled_rows:
            rows = self.groups.get_rows([series.group])
            time_s = self.timing.row_times.time_s[rows][:_SAMPLE_ROWS]
            order = np.argsort(time_s, kind="stable")
            rows = order if isinstance(rows, slice) else rows[order]
            self._sampled_rows[series.group] = time_s[order], rows
        time_s, rows = self._sampled_rows[series.group]
        try:
            return time_s, self.parse_column(series.column)[0][rows]
        except AmbiguousInputError:
            raise
        except InputError:
            return time_s, np.full(len(time_s), np.nan)

    def align_series(self, members: list[TableSeries]) -> Floats:
        """Return one row of sampled values per series, on shared times, with 0 for a gap."""
        samples = list(map(self.sample_series, members))
        shared_s = np.unique(np.concatenate([time_s for time_s, _ in samples]))
        return np.array(
            [
                np.bincount(np.searchsorted(shared_s, time_s), np.nan_to_num(values), len(shared_s))
                for time_s, values in samples
            ]
        )

    def is_counter(self, series: TableSeries) -> bool:
        if series.unit and not series.unit.is_energy:
            return False
        if series.index not in self._counters:
            is_labelled = bool(terms.COUNTER.search(normalise_words(series.label)))
            result = is_counter(*self.sample_series(series), series.unit, is_labelled)
            self._counters[series.index] = result is True
        return self._counters[series.index]

    def never_falls(self, series: TableSeries) -> bool:
        return not (np.diff(self.sample_series(series)[1]) < 0).any()

    def is_interleaved(self, members: list[TableSeries]) -> bool:
        """Whether the series share one grid, on which each time belongs to one of them."""
        time_s = self.timing.row_times.time_s[
            self.groups.get_rows([series.group for series in members])
        ]
        return not (self.has_sensors or (time_s % 60).any() or has_duplicate_times(time_s))

    def is_daytime_only(self, series: TableSeries) -> bool:
        """Whether a series is zero at night and positive around noon, as solar export is."""
        time_s, values = self.sample_series(series)
        if np.count_nonzero(values) > 0.9 * len(values) and not np.isnan(values).any():
            return False
        hour = self.timing.get_local_hours(time_s)
        if hour is None:
            return False
        night, noon = values[(hour >= 22) | (hour < 4)], values[(hour >= 10) & (hour < 15)]
        return bool((night == 0).sum() > 0.98 * len(night) and (noon > 0).sum() > len(noon) / 2)

    def find_filled_rows(self, chosen: list[TableSeries]) -> Mask:
        """The rows with a reading other than zero, which is how some files leave a row empty."""
        columns = {series.column for series in chosen}
        filled: Mask = np.any([np.abs(self.read_column(index)[0]) > 0 for index in columns], axis=0)
        return filled
