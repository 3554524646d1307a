"""Green Button (NAESB ESPI) XML: an Atom feed whose entries are tied together by links."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from xml.etree import ElementTree

import numpy as np

from loadveil.errors import InputError
from loadveil.formats.documents import parse_xml
from loadveil.formats.normalisation.counters import difference_counter, is_counter
from loadveil.formats.readers.channels import Block, Channel, Part, ReadContext, Role
from loadveil.formats.tables.vocabulary import WATT, WATT_HOUR, Unit
from loadveil.formats.timestamps import time_zones
from loadveil.grid import DAY_S, Floats, Ints

_UNITS = {72: WATT_HOUR, 38: WATT}
_FORWARD, _NET, _REVERSE = 1, 4, 19
_PER_INTERVAL = 4
_CUMULATIVE = (1, 2, 3, 9, 13, 14)
_MEAN_QUALIFIERS = (0, 2, 12, 26)
"""The values of ``dataQualifier`` that mean neither a maximum, a minimum nor a threshold."""
_SINGLE_PHASES = (32, 33, 64, 65, 128, 129, 256, 257, 272, 512, 513, 528)
_ESTIMATED, _QUESTIONABLE, _FORECAST = (7, 8, 9), 10, 12
_ELECTRICITY = (0, 1, 2)
_NORTH_AMERICAN_SUMMER = "360E2000"


@dataclass(frozen=True)
class _Entry:
    content: ElementTree.Element
    href: str
    up: str
    related: list[str]


@dataclass(frozen=True)
class _MeterReading:
    """The interval blocks of one MeterReading."""

    meter: str
    kind: ElementTree.Element
    blocks: list[ElementTree.Element]


@dataclass(frozen=True)
class _IntervalSeries:
    """A MeterReading's values per interval, with the ``ReadingType`` codes that set it apart.

    ``subdivision`` holds its time-of-use period, peak event, tier and phase. Each is 0 in a total.
    """

    direction: int
    subdivision: tuple[int, ...]
    is_differenced: bool
    unit: Unit
    time_s: Ints
    length_s: Ints
    values: Floats


def _parse_integer(element: ElementTree.Element, name: str, default: int = 0) -> int:
    return int((element.findtext(f"{{*}}{name}") or "").strip() or default)


def read_feed(text: str, context: ReadContext) -> list[Part]:
    feed = parse_xml(text, context.name)
    try:
        streams = _select_streams(_parse_streams(feed), context)
        parts = _build_parts([_parse_series(stream, context) for stream in streams], context)
        return [_apply_time_zone(part, streams[0], feed) for part in parts]
    except InputError:
        raise
    except ValueError, OverflowError:
        raise context.make_error(
            "a time, code or value is not a number: download it again"
        ) from None


def _find_entries(feed: ElementTree.Element, kind: str) -> list[_Entry]:
    found = []
    for entry in feed.iterfind("{*}entry"):
        for content in entry.iterfind(f"{{*}}content/{{*}}{kind}"):
            links = [(link.get("rel"), link.get("href", "")) for link in entry.iterfind("{*}link")]
            related = [target for relation, target in links if relation == "related"]
            by_relation = dict(links)
            href = by_relation.get("self", "")
            found.append(
                _Entry(content, href, by_relation.get("up", href.rpartition("/")[0]), related)
            )
    return found


def _parse_streams(feed: ElementTree.Element) -> list[_MeterReading]:
    kinds, readings = _find_entries(feed, "ReadingType"), _find_entries(feed, "MeterReading")
    parents = {
        link: item for item in readings for link in (*item.related, f"{item.href}/IntervalBlock")
    }
    streams: dict[str, _MeterReading] = {}
    for block in _find_entries(feed, "IntervalBlock"):
        parent = parents.get(block.up) or parents.get(block.href.rpartition("/")[0])
        linked = [kind for kind in kinds if parent and kind.href in parent.related]
        if linked or len(kinds) == 1:
            href = parent.href if parent else ""
            meter = href.partition("/MeterReading")[0].rpartition("/")[2]
            stream = streams.setdefault(
                href, _MeterReading(meter, (linked or kinds)[0].content, [])
            )
            stream.blocks.append(block.content)
    return list(streams.values())


def _select_streams(streams: list[_MeterReading], context: ReadContext) -> list[_MeterReading]:
    """One meter's electricity: energy rather than demand."""
    streams = [
        stream
        for stream in streams
        if _parse_integer(stream.kind, "uom") in _UNITS
        and _parse_integer(stream.kind, "commodity") in _ELECTRICITY
        and _parse_integer(stream.kind, "flowDirection") in (0, _FORWARD, _NET, _REVERSE)
        and _parse_integer(stream.kind, "dataQualifier") in _MEAN_QUALIFIERS
        and any(block.find("{*}IntervalReading") is not None for block in stream.blocks)
    ]
    if not streams:
        raise context.make_empty_error(
            "it holds no Green Button readings of electricity: give that download"
        )
    meter = context.choose_meter(list(dict.fromkeys(stream.meter for stream in streams)))
    streams = [stream for stream in streams if stream.meter == meter]
    return [stream for stream in streams if _parse_integer(stream.kind, "uom") == 72] or streams


def _parse_rows(stream: _MeterReading) -> Iterator[tuple[float, ...]]:
    """Yield each IntervalReading's start, duration, value and quality code."""
    step_s = _parse_integer(stream.kind, "intervalLength")
    default_quality = _parse_integer(stream.kind, "defaultQuality")
    for block in stream.blocks:
        next_s = _parse_integer(block, "interval/{*}start")
        for reading in block.iterfind("{*}IntervalReading"):
            fields = {
                item.tag.rpartition("}")[2]: (item.text or "").strip() for item in reading.iter()
            }
            start_s = int(fields.get("start") or next_s)
            length_s = int(fields.get("duration") or step_s)
            quality = int(fields.get("quality") or default_quality)
            yield start_s, length_s, float(fields.get("value") or "nan"), quality
            next_s = start_s + length_s


def _parse_series(stream: _MeterReading, context: ReadContext) -> _IntervalSeries:
    get_code = partial(_parse_integer, stream.kind)
    starts, lengths, numbers, quality = zip(*_parse_rows(stream), strict=True)
    time_s, length_s = np.array(starts, np.int64), np.array(lengths, np.int64)
    values = np.array(numbers) * 10.0 ** get_code("powerOfTenMultiplier")
    is_missing = np.equal(quality, _FORECAST) | (np.equal(quality, _QUESTIONABLE) & (values == 0))
    context.report_quality(np.isin(quality, _ESTIMATED), is_missing)
    values[is_missing | np.isinf(values)] = np.nan
    unit, direction = _UNITS[get_code("uom")], get_code("flowDirection") or _FORWARD
    accumulation = get_code("accumulationBehaviour")
    # Some feeds declare a counter and hold intervals, so the values must agree.
    is_declared = accumulation in _CUMULATIVE
    is_differenced = (
        unit.is_energy
        and accumulation != _PER_INTERVAL
        and (
            is_counter(time_s, values, unit, is_declared) is True
            or (is_declared and direction == _NET)
        )
    )
    if is_differenced:
        time_s, rows = np.unique(time_s, return_index=True)
        if direction == _NET:
            values = np.diff(values[rows])
        else:
            time_s, joules = difference_counter(time_s, values[rows] * unit.scale, context)
            values = joules / unit.scale
        time_s, length_s = time_s[:-1], np.diff(time_s)
    phase = get_code("phase") if get_code("phase") in _SINGLE_PHASES else 0
    subdivision = (*map(get_code, ("tou", "cpp", "consumptionTier")), phase)
    return _IntervalSeries(direction, subdivision, is_differenced, unit, time_s, length_s, values)


def _build_parts(found: list[_IntervalSeries], context: ReadContext) -> list[Part]:
    """Return one part for each step and direction, since steps repeat each other's energy."""
    by_step: dict[float, dict[int, list[_IntervalSeries]]] = defaultdict(lambda: defaultdict(list))
    for series in found:
        if len(series.time_s):
            by_step[float(np.median(series.length_s))][series.direction].append(series)
    parts = []
    for by_direction in by_step.values():
        flows = {code: _select_disjoint(members) for code, members in by_direction.items()}
        for direction, members in _resolve_net_flow(flows).items():
            role: Role = "export" if direction == _REVERSE else "mains"
            blocks = [
                Block(
                    series.time_s,
                    [Channel(role, series.values, series.unit)],
                    series.length_s if series.length_s.min() > 0 else None,
                )
                for series in members
            ]
            parts.append(Part(context, "Green Button XML", blocks, context.options.tz))
    return parts


def _select_disjoint(members: list[_IntervalSeries]) -> list[_IntervalSeries]:
    """Return the total, or else one set of its parts. Intervals are preferred to counters."""

    def rank_series(series: _IntervalSeries) -> tuple[object, ...]:
        is_subdivided = tuple(map(bool, series.subdivision))
        return sum(is_subdivided), is_subdivided, series.is_differenced

    best = min(map(rank_series, members))
    by_subdivision = defaultdict(list)
    for series in members:
        if rank_series(series) == best:
            by_subdivision[series.subdivision].append(series)
    return list(map(_concatenate_series, by_subdivision.values()))


def _concatenate_series(members: list[_IntervalSeries]) -> _IntervalSeries:
    return replace(
        members[0],
        time_s=np.concatenate([series.time_s for series in members]),
        length_s=np.concatenate([series.length_s for series in members]),
        values=np.concatenate([series.values for series in members]),
    )


def _resolve_net_flow(flows: dict[int, list[_IntervalSeries]]) -> dict[int, list[_IntervalSeries]]:
    """Derive the missing direction from the other one and the net flow, which is then dropped."""
    if _NET not in flows or len(flows) == 1:
        return flows
    net, directed = flows[_NET], {code: flows[code] for code in flows.keys() - {_NET}}
    if len(directed) == 1:
        ((code, members),) = directed.items()
        missing, sign = (_REVERSE, -1) if code == _FORWARD else (_FORWARD, 1)
        time_s, rows = np.unique(_concatenate_series(net).time_s, return_index=True)
        values = sign * _sum_series(net, time_s) + _sum_series(members, time_s)
        length_s = _concatenate_series(net).length_s[rows]
        directed[missing] = [
            replace(net[0], time_s=time_s, length_s=length_s, values=np.maximum(values, 0))
        ]
    return directed


def _sum_series(members: list[_IntervalSeries], time_s: Ints) -> Floats:
    """Return the sum of ``members`` at each of ``time_s``, or NaN where none has a value."""
    table = np.full((len(members), len(time_s)), np.nan)
    for row, series in zip(table, members, strict=True):
        _, targets, sources = np.intersect1d(time_s, series.time_s, return_indices=True)
        row[targets] = series.values[sources]
    return np.where(np.isnan(table).all(axis=0), np.nan, np.nansum(table, axis=0))


def _apply_time_zone(part: Part, stream: _MeterReading, feed: ElementTree.Element) -> Part:
    """The part with the zone that the feed's LocalTimeParameters describe."""
    context = part.context
    rules = feed.find(".//{*}LocalTimeParameters")
    if rules is None:
        return part
    winter_s, shift_s = _parse_integer(rules, "tzOffset"), _parse_integer(rules, "dstOffset")
    summer_rule = (rules.findtext("{*}dstStartRule") or "").strip().upper()
    starts_at_midnight = all(
        _parse_integer(item, "interval/{*}start", 1) % DAY_S == 0 for item in stream.blocks
    )
    if winter_s == 0 and summer_rule == _NORTH_AMERICAN_SUMMER and starts_at_midnight:
        clock = context.options.clock or part.zone
        context.add_note("The feed writes local time where the standard has UTC (see `clock`).")
        blocks = [
            replace(block, time_s=time_zones.convert_series_to_utc(block.time_s, clock, context))
            for block in part.blocks
        ]
        return replace(part, blocks=blocks)
    if part.zone or not winter_s:
        return part
    seasons_s = np.array([datetime(2020, month, 1, tzinfo=UTC).timestamp() for month in (1, 7)])
    shift_s = 0 if summer_rule == "FFFFFFFF" else shift_s
    zone = time_zones.find_matching_zone(
        seasons_s.astype(np.int64), np.array([winter_s, winter_s + shift_s])
    )
    if zone:
        context.add_note(
            f"The zone was taken as {zone}, which matches the feed's offsets (see `tz`)."
        )
    return replace(part, zone=zone)
