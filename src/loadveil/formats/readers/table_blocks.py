"""Give a table's chosen series their units, and convert them to blocks of channels."""

import re
from dataclasses import replace

import numpy as np

from loadveil.formats.layouts import Layout
from loadveil.formats.normalisation.counters import is_counter
from loadveil.formats.readers.channels import Block, Channel, ReadContext
from loadveil.formats.tables import vocabulary as terms
from loadveil.formats.tables.column_roles import make_appliance_name
from loadveil.formats.tables.series import SeriesValues, TableSeries
from loadveil.formats.tables.vocabulary import UNITS, Unit, normalise_words
from loadveil.formats.timestamps.intervals import Timing

_FLOWS = {"mains": "Import", "export": "Export", "solar": "Solar", "generation": "Generation"}


def resolve_units(
    chosen: list[TableSeries], implied: list[Unit], layout: Layout, cells: SeriesValues
) -> list[TableSeries]:
    """Each series with the unit of its label, cells, title or layout, unless ``unit`` differs.

    ``implied`` are the units that agree with the file's counter or total.
    """
    context = cells.context
    chosen = [replace(item, unit=cells.read_column(item.column)[1] or item.unit) for item in chosen]
    stated = {series.unit for series in chosen if series.role == "mains" and series.unit}
    default = UNITS[layout.unit.lower()] if layout.unit else None
    default = _find_unit_in_title(cells.table.title) or default
    if context.options.unit:
        default = UNITS[context.options.unit.lower()]
        if stated and default not in stated:
            context.add_note(f"`unit={default.name}` overrides the unit that the file gives.")
            chosen = [
                replace(item, unit=default)
                if item.unit in stated and item.role != "occupied"
                else item
                for item in chosen
            ]
    elif implied and len(stated) == 1 and (labelled := stated.pop()) not in implied:
        raise context.make_question(
            f"its readings are labelled {labelled.name}, but equal its counter or total only in "
            f"{implied[0].name}: add `unit={implied[0].name}` or `unit={labelled.name}`",
            "unit",
            (implied[0].name, labelled.name),
        )
    elif implied:
        context.add_note("The readings agree with the file's own counter or total.")
        default = default if default in implied else implied[0]
    for series in chosen:
        if not (series.unit or default) and series.role not in ("generation", "solar"):
            raise context.make_question(
                f"it does not give the unit of {series.display_name!r}: add `unit`: W, kW, Wh "
                "or kWh",
                "unit",
                [unit.name for unit in terms.HOUSEHOLD_UNITS],
            )
    return [replace(item, unit=item.unit or default) for item in chosen if item.unit or default]


def _find_unit_in_title(title: str) -> Unit | None:
    """The title's unit, if it is labelled as the unit, or is the only one and not an amount's."""
    lines = [
        normalise_words(line)
        for line in title.split("\n")
        if not re.search(r"(?i)\d ?k?wp?\b", line)
    ]
    labelled = [line for line in lines if re.search(r"\b(unit\w*|uom|einheit|eenheid)\b", line)]
    other_lines = [
        line for line in lines if not terms.TOTAL.search(line) and not re.search(r"\d w\b", line)
    ]
    units = {
        UNITS[word] for line in labelled or other_lines for word in line.split() if word in UNITS
    }
    return units.pop() if len(units) == 1 and (labelled or terms.WATT not in units) else None


def build_blocks(
    chosen: list[TableSeries], cells: SeriesValues, timing: Timing, layout: Layout
) -> list[Block]:
    context = timing.context
    filled = cells.find_filled_rows(chosen) if timing.clock else np.ones(len(cells.table), bool)
    timing = timing.resolve_clock_changes(filled)
    by_rows: dict[tuple[int, ...], list[TableSeries]] = {}
    for joined in _join_registers(chosen, cells):
        by_rows.setdefault(tuple(series.group for series in joined), []).append(joined[0])
    flows = [series for series in chosen if series.role != "appliance"]
    has_counter = len(chosen) > 1 and any(map(cells.is_counter, flows))
    blocks = []
    for groups, members in by_rows.items():
        times = timing.locate_series(cells.groups.get_rows(list(groups)), filled)
        channels: list[Channel] = []
        names: set[str] = set()
        for series in members:
            assert series.unit is not None
            values = cells.read_column(series.column)[0][times.rows]
            name = (
                make_appliance_name(series, layout)
                if series.role == "appliance"
                else series.name or ""
            )
            if series.role == "appliance" and name in names:
                name = f"{name}_{series.column + 1}"
            names.add(name if series.role == "appliance" else "")
            channels.append(Channel(series.role, values, series.unit, name=name))
        block = Block(
            times.time_s,
            channels,
            times.length_s,
            times.at_end,
            layout.hold_s,
            timing.row_times.is_rounded,
        )
        blocks.append(_mark_counters(block, members, has_counter, context))
        if times.may_be_end and not any(channel.counter for channel in blocks[-1].channels):
            raise context.make_question(
                "its first time is one step after midnight, so times may mark the ends of "
                "intervals: add `stamps=end` or `stamps=start`",
                "stamps",
                ("end", "start"),
            )
        _describe_block(blocks[-1], members, context)
    return blocks


def _join_registers(chosen: list[TableSeries], cells: SeriesValues) -> list[list[TableSeries]]:
    """Join interleaved registers, such as day and night, into one series."""
    joined: list[list[TableSeries]] = []
    by_column: dict[TableSeries, list[list[TableSeries]]] = {}
    for series in chosen:
        registers = by_column.setdefault(replace(series, group=0, key=""), [])
        for members in registers:
            if not cells.is_counter(series) and cells.is_interleaved([*members, series]):
                members.append(series)
                break
        else:
            registers.append([series])
            joined.append(registers[-1])
    return joined


def _mark_counters(
    block: Block, members: list[TableSeries], has_counter: bool, context: ReadContext
) -> Block:
    """Mark the energy columns that are running totals. Beside one, so is an idle register."""
    channels: list[Channel] = []
    for channel, series in zip(block.channels, members, strict=True):
        if not channel.unit.is_energy:
            if context.options.values == "counter" and channel.role == "mains":
                raise context.make_question(
                    "a counter counts energy: add `unit=Wh` or `unit=kWh`", "unit", ("kWh", "Wh")
                )
            is_cumulative: bool | None = False
        elif context.options.values or block.hold_s:
            is_cumulative = context.options.values != "interval"
        else:
            named = bool(terms.COUNTER.search(normalise_words(series.label)))
            named |= has_counter and not (np.diff(channel.values) < 0).any()
            is_cumulative = is_counter(block.time_s, channel.values, channel.unit, named)
        if is_cumulative is None and block.length_s is None and channel.role == "mains":
            raise context.make_question(
                f"{series.display_name!r} only rises, so it may be a running total: "
                "add `values=counter` or `values=interval`",
                "values",
                ("counter", "interval"),
            )
        channels.append(replace(channel, counter=bool(is_cumulative)))
    return replace(block, channels=channels)


def _describe_block(block: Block, members: list[TableSeries], context: ReadContext) -> None:
    for channel, series in zip(block.channels, members, strict=True):
        if (
            channel.role in _FLOWS
            and not np.isnan(channel.values[:: 1 + len(block.time_s) // 9999]).all()
        ):
            form = "power" if not channel.unit.is_energy else "energy per interval"
            named = " ".join(dict.fromkeys(terms.find_known_words(series.label)))
            position = f"column {series.column + 1}" + (f" ({named})" if named else "")
            context.add_note(
                f"{_FLOWS[channel.role]}: {position}, "
                f"{'a running counter' if channel.counter else form} in {channel.unit.name}."
            )
    if block.length_s is None and not all(channel.counter for channel in block.channels):
        side = "end" if block.at_end else "start"
        context.add_note(f"Each time is the {side} of its interval (see `stamps`).")
