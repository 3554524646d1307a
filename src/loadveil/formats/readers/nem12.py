"""Australia's NEM12: a 200 record opens a channel, and each 300 record holds one day of it."""

import csv
import re
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl

from loadveil.errors import InputError
from loadveil.formats.readers.channels import Block, Channel, Part, ReadContext, Role
from loadveil.formats.tables.numbers import parse_numbers
from loadveil.formats.tables.vocabulary import UNITS, Unit
from loadveil.formats.timestamps import time_zones
from loadveil.grid import DAY_S, HOUR_S, convert_to_day, get_utc_offset_s

_QUALITY_FLAG = re.compile(r"[AEFNSVaefnsv]\d{0,2}")
_ROLES: dict[str, Role] = {"E": "mains", "B": "export"}


@dataclass
class _DayRecord:
    line: int
    unit: Unit
    cells: list[str]
    flags: list[str]
    """The first letter of each interval's quality flag."""


@dataclass
class _Nem12Channel:
    role: Role
    days: dict[int, _DayRecord] = field(default_factory=dict)


def get_market_zone(home_zone: str | None) -> str:
    """Return the fixed-offset zone of NEM12's times, which differs in Western Australia."""
    return "Etc/GMT-8" if home_zone == "Australia/Perth" else "Etc/GMT-10"


def read_nem12(text: str, separator: str, context: ReadContext) -> Part:
    streams = _parse_streams(text, separator, context)
    if not (streams := {key: stream for key, stream in streams.items() if stream.days}):
        raise context.make_empty_error(
            "it has no E or B channel in Wh, kWh or MWh: give the meter's own file"
        )
    meter = context.choose_meter(list(dict.fromkeys(meter for meter, _ in streams)))
    clock = context.options.clock or get_market_zone(context.options.tz)
    if not context.options.clock:
        hours = get_utc_offset_s(0, clock) // HOUR_S
        context.add_note(f"Times are market time, UTC+{hours} all year (see `clock`).")
    suffixes = sorted(suffix for nmi, suffix in streams if nmi == meter)
    context.add_note(f"Channels {', '.join(suffixes)} were read: E is import and B is export.")
    blocks = [_build_block(streams[meter, suffix], clock, context) for suffix in suffixes]
    return Part(context, "NEM12", blocks, context.options.tz)


def _parse_streams(
    text: str, separator: str, context: ReadContext
) -> dict[tuple[str, str], _Nem12Channel]:
    streams: dict[tuple[str, str], _Nem12Channel] = {}
    stream, unit, count, day = None, None, 0, None
    for line, record in enumerate(text.splitlines(), start=1):
        cells = next(
            csv.reader(
                [record[:100_000].replace("\0", "")], delimiter=separator, skipinitialspace=True
            ),
            [],
        )
        kind, *cells = [cell.strip() for cell in cells] or [""]
        try:
            if kind == "200":
                suffix, unit, day = cells[3].upper()[:2], UNITS.get(cells[6].lower()), None
                count, rest = divmod(1440, int(cells[7]))
                if rest or count < 1:
                    raise ValueError
                role = _ROLES.get(suffix[:1]) if unit and unit.is_energy else None
                stream = (
                    streams.setdefault((cells[0], suffix), _Nem12Channel(role)) if role else None
                )
            elif kind == "300" and stream and unit:
                number = convert_to_day(date.fromisoformat(cells[0][:8]))
                context.count_repair(
                    "days were sent twice, of which the later was kept", number in stream.days
                )
                values, flag = _parse_values(cells[1:], count, line, context)
                day = stream.days[number] = _DayRecord(line, unit, values, [flag] * count)
            elif kind == "400" and day:
                for index in range(int(cells[0]) - 1, int(cells[1])):
                    day.flags[index] = cells[2].upper()[:1]
            elif kind != "300" and sum(map(bool, cells)) >= 24:
                raise context.make_error(
                    "a day's readings must be in a record that starts 300", line
                )
        except InputError:
            raise
        except IndexError, ValueError, ZeroDivisionError:
            raise context.make_error(
                f"this {kind} record is malformed: get the file again", line
            ) from None
    return streams


def _parse_values(
    cells: list[str], count: int, line: int, context: ReadContext
) -> tuple[list[str], str]:
    """Return a day's values, and the first letter of the quality flag that ends them."""
    flags = (index for index, cell in enumerate(cells) if _QUALITY_FLAG.fullmatch(cell))
    filled_count = max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
    value_count = next(flags, max(filled_count, min(count, len(cells))))
    if value_count != count:
        raise context.make_error(
            f"the channel declares {1440 // count} minutes, or {count} values a day, but this day "
            f"has {value_count}: ask for the file again",
            line,
        )
    return cells[:count], "".join(cells[count : count + 1]).upper()[:1]


def _build_block(stream: _Nem12Channel, clock: str, context: ReadContext) -> Block:
    numbers = sorted(stream.days)
    days = [stream.days[number] for number in numbers]
    counts = [len(day.cells) for day in days]
    cells = pl.Series([cell or None for day in days for cell in day.cells], dtype=pl.String)
    lines = pl.Series(np.repeat([day.line for day in days], counts))
    scales = np.repeat([day.unit.scale / days[0].unit.scale for day in days], counts)
    values = parse_numbers(cells, lines, context)[0] * scales
    flags = np.array([flag for day in days for flag in day.flags], "U1")
    values[flags == "N"] = np.nan
    context.report_quality(np.isin(flags, ["E", "F", "S"]), flags == "N")
    offset_s = np.concatenate([np.arange(0, DAY_S, DAY_S // count) for count in counts])
    time_s = time_zones.convert_to_utc(np.repeat(numbers, counts) * DAY_S + offset_s, clock)
    length_s = DAY_S // np.repeat(counts, counts)
    return Block(time_s, [Channel(stream.role, values, days[0].unit)], length_s)
