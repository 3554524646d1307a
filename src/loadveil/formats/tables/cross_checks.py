"""Check the chosen series against the rest of their table: counters, totals and other columns."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from loadveil.errors import InputError
from loadveil.formats.readers.channels import Block, ReadContext
from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.column_roles import (
    find_direction,
    is_identifier,
    is_other_quantity,
    is_register,
)
from loadveil.formats.tables.numbers import parse_numbers
from loadveil.formats.tables.overlap import CounterMatch, drop_coarser_series
from loadveil.formats.tables.series import SeriesValues, TableSeries, list_names
from loadveil.formats.tables.vocabulary import HOUSEHOLD_UNITS, Unit, find_unit, normalise_words


def find_implied_units(
    mains: list[TableSeries], match: CounterMatch | None, captions: list[str], cells: SeriesValues
) -> list[Unit]:
    """Return the units in which the import equals its counter, or else a total in ``captions``."""
    if match and match.counter.unit and len(mains) == 1:  # a phase is only a share of the count
        scales = [match.ratio * match.counter.unit.scale]
    else:
        totals = list(_parse_totals(captions, cells))
        if not totals or any(map(cells.is_counter, mains)):
            return []
        value_sum = np.nansum([np.nansum(cells.sample_series(series)[1]) for series in mains])
        scales = [joules / value_sum for joules in totals if value_sum > 0]
    time_s = np.unique(cells.timing.row_times.time_s[:5000])
    step_s = float(np.median(np.diff(time_s))) if len(time_s) > 1 else 0
    return [
        unit
        for unit in HOUSEHOLD_UNITS
        if np.isclose(scales, unit.scale * (1 if unit.is_energy else step_s), rtol=0.01).any()
    ]


def _parse_totals(captions: list[str], cells: SeriesValues) -> Iterator[float]:
    """Yield the joules of each line such as ``Total: 27.4 kWh``."""
    context, has_commas = ReadContext("", cells.context.options), cells.table.uses_decimal_comma
    for line in captions:
        unit, numbers = find_unit(line), re.findall(r"\d(?:[\d.,]*\d)?", line)
        if (
            unit
            and unit.is_energy
            and len(numbers) == 1
            and terms.TOTAL.search(normalise_words(line))
        ):
            text = numbers[0].replace(".", "") if has_commas else numbers[0]
            with suppress(InputError):
                yield parse_numbers(pl.Series([text]), None, context, has_commas)[0][0] * unit.scale


def check_import(chosen: list[TableSeries], unread: list[TableSeries], cells: SeriesValues) -> None:
    """Ask for ``column`` if the values contradict the label by which the import was chosen."""
    series, *others = [item for item in chosen if item.role == "mains"] or chosen
    for other in others:
        _check_controlled_load(series, other, cells)
    if others or series.role != "mains":
        return
    exports = [item for item in chosen if item.role == "export"]
    alternatives = [
        item
        for item in unread
        if find_direction(item.label) == "mains"
        if not (is_other_quantity(item) or is_identifier(item, cells))
    ]
    _check_direction(series, exports, alternatives, cells)
    for other in unread:
        if (other.group, other.unit) == (series.group, series.unit):
            _check_register(series, other, cells)
    labels = [normalise_words(item.label) for item in chosen + unread]
    has_own_supply = any(
        find_direction(label) in ("export", "generation") or terms.BATTERY.search(label)
        for label in labels
    )
    if not (has_own_supply or cells.has_sensors):
        for other in alternatives:
            _check_partial_import(series, other, cells)


def _check_direction(
    series: TableSeries,
    exports: list[TableSeries],
    alternatives: list[TableSeries],
    cells: SeriesValues,
) -> None:
    """Some files name the directions from the grid's side, or call their export consumption."""
    if cells.is_daytime_only(series) and not any(map(cells.is_daytime_only, exports)):
        raise cells.context.make_question(
            f"{series.display_name!r} is zero every night and positive at noon, as export is: name "
            "the import with `column`, or give this file as `export_file` beside the import's",
            "column",
            list_names([*exports, *alternatives, series]),
        )


def _check_controlled_load(general: TableSeries, other: TableSeries, cells: SeriesValues) -> None:
    """A water heater on its own register exceeds the general use, unless that includes it."""
    if not terms.CONTROLLED.search(normalise_words(other.label)) or cells.is_counter(general):
        return
    values, controlled = cells.align_series([general, other])
    is_running = controlled > 0
    if (controlled <= values).all() and 2 * controlled.sum() > values[is_running].sum():
        reason = "{1} never exceeds {0}, which may include it"
        raise _make_column_question(reason, general, other, cells)


def _check_register(total: TableSeries, part: TableSeries, cells: SeriesValues) -> None:
    """A column such as "Usage" is the total only if it holds the "Night" that stands beside it."""
    # A "Peak" in kW is a maximum.
    if not (total.unit and total.unit.is_energy and is_register(part)):
        return
    values, share = (cells.sample_series(item)[1] for item in (total, part))
    above_count = (share > 1.05 * np.abs(np.nan_to_num(values))).sum()
    if 10 * above_count > (share > 0).sum() and not any(map(cells.is_counter, (total, part))):
        reason = "{1} often exceeds {0}, so that is not the total"
        raise _make_column_question(reason, total, part, cells)


def _check_partial_import(series: TableSeries, other: TableSeries, cells: SeriesValues) -> None:
    """A home without solar or a battery imports all that it uses, so a smaller import is a part."""
    if other.unit != series.unit or terms.BILLED.search(normalise_words(other.label)):
        return
    total, other_total = (np.nansum(cells.sample_series(item)[1]) for item in (series, other))
    if (
        other_total > 1.02 * total
        and not any(map(cells.is_counter, (series, other)))
        and other in drop_coarser_series([series, other], cells)
    ):
        raise _make_column_question("{0} holds more energy than {1}", other, series, cells)


def _make_column_question(
    reason: str, first: TableSeries, second: TableSeries, cells: SeriesValues
) -> InputError:
    """Ask which of two series is the import. ``reason`` has a replacement field for each."""
    names = list_names([first, second])
    return cells.context.make_question(
        f"{reason.format(*map(repr, names))}: name the import with `column`, once for each series "
        "that is to be added",
        "column",
        names,
    )


def check_appliances(block: Block, context: ReadContext) -> None:
    """What often exceeds the import is no appliance, but may be export in an unknown language."""
    if any(item.role not in ("mains", "appliance") or item.counter for item in block.channels):
        return
    mains = [channel for channel in block.channels if channel.role == "mains"]
    total = np.sum([channel.values * channel.unit.scale for channel in mains], axis=0)
    for item in block.channels:
        if mains and item.role == "appliance" and item.unit.is_energy == mains[0].unit.is_energy:
            above = (item.values * item.unit.scale > 1.5 * total).sum()
            if 10 * above > (item.values > 0).sum():
                raise context.make_question(
                    f"{item.name!r} often exceeds the import, so it is no appliance: name it with "
                    "`export_column` if it is the export, or name the import with `column`",
                    "export_column",
                    [item.name],
                )
