"""The pandas frames of NILMTK's ``load()``, whose columns are (physical quantity, AC type)."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from loadveil.formats.readers.channels import Block, Channel, Part, ReadContext, Role
from loadveil.formats.tables.table import get_zone_name
from loadveil.formats.tables.vocabulary import KILOWATT_HOUR, UNITS, WATT
from loadveil.formats.timestamps.time_zones import convert_series_to_utc
from loadveil.grid import Floats, Ints
from loadveil.trace import RESERVED_NAMES

_QUANTITIES = ("power", "energy", "cumulative energy")
_MEASUREMENTS = [(quantity, kind) for kind in ("active", "apparent") for quantity in _QUANTITIES]
"""The columns that can be read, in order of preference."""
_LEVEL_NAMES = ["physical_quantity", "type"]
_FLOWS = ("mains", "export", "solar")


def is_nilmtk_source(source: Any) -> bool:
    """Whether ``source`` is such a frame or series, a generator of them, or a mapping of meters."""
    if isinstance(source, Mapping | Iterator):
        return True
    if not hasattr(source, "reset_index"):
        return False
    if not hasattr(source, "columns"):
        return source.name in _MEASUREMENTS
    return list(source.columns.names) == _LEVEL_NAMES or any(
        name in _MEASUREMENTS for name in source.columns
    )


def read_nilmtk(source: Any, context: ReadContext) -> Part:
    """A mapping's keys are ``mains``, ``export``, ``solar`` and appliances' names."""
    meters = source if isinstance(source, Mapping) else {"mains": source}
    if "mains" not in meters:
        raise context.make_error("the meters have no key 'mains': add the site meter's frame")
    blocks, zones = zip(
        *(_read_meter(str(name), frames, context) for name, frames in meters.items()), strict=True
    )
    return Part(context, "NILMTK frames", list(blocks), next(filter(None, zones), None))


def _read_meter(name: str, given: Any, context: ReadContext) -> tuple[Block, str | None]:
    chunks = list(given) if isinstance(given, Iterator | list | tuple) else [given]
    if name in RESERVED_NAMES and name not in _FLOWS:
        raise context.make_error(f"an appliance cannot be called {name!r}: rename it")
    if not all(hasattr(chunk, "reset_index") for chunk in chunks):
        raise context.make_error(f"{name} is not a pandas frame: give the result of load()")
    frames = [x if hasattr(x, "columns") else x.to_frame() for x in chunks if len(x)]
    if not frames:
        raise context.make_empty_error(f"{name} has no readings: call load() again")
    quantity, kind = _select_measurement(name, frames, context)
    times_s, values, zones = zip(
        *(_convert_chunk(name, frame, (quantity, kind), context) for frame in frames), strict=True
    )
    unit = WATT if quantity == "power" else KILOWATT_HOUR
    if name == "mains" and context.options.unit:
        unit = UNITS[context.options.unit.lower()]
    if name in _FLOWS:
        context.add_note(f"{name.capitalize()}: {kind} {quantity}, in {unit.name}.")
    if name in _FLOWS and kind == "apparent":
        context.add_assumption(
            f"The {name} meter gives only apparent {quantity}, which was read as active. "
            "Energy and bills are overstated where the power factor is below 1."
        )
    role, label = (cast(Role, name), "") if name in _FLOWS else ("appliance", name)
    is_counter = quantity == "cumulative energy"
    channel = Channel(role, np.concatenate(values), unit, is_counter, label)
    exact_s = np.concatenate(times_s)
    time_s: Ints = np.floor(exact_s + 0.5).astype(np.int64)
    at_end, is_rounded = context.options.stamps == "end", bool(np.any(time_s != exact_s))
    return Block(time_s, [channel], at_end=at_end, is_rounded=is_rounded), zones[0]


def _select_measurement(name: str, frames: list[Any], context: ReadContext) -> tuple[str, str]:
    """A meter group's frame has the columns of all its meters, and some may be empty."""
    for column in _MEASUREMENTS:
        if any(_get_column(frame, column).notna().any(axis=None) for frame in frames):
            return column
    raise context.make_empty_error(
        f"{name} has no readings of active or apparent power or energy: "
        "load it with physical_quantity='power'"
    )


def _get_column(frame: Any, column: tuple[str, str]) -> Any:
    return frame.loc[:, [label == column for label in frame.columns]]


def _convert_chunk(
    name: str, frame: Any, column: tuple[str, str], context: ReadContext
) -> tuple[Floats, Floats, str | None]:
    """Return the times in seconds since 1970 UTC, the values, and the index's zone."""
    cells = _get_column(frame, column)
    if cells.shape[1] > 1:
        raise context.make_error(f"{name} holds several meters: give a dict with one for each key")
    if frame.index.dtype.kind != "M" or any(kind.kind not in "iuf" for kind in cells.dtypes):
        raise context.make_error(f"{name} needs an index of times, and numbers in its columns")
    index, cells = frame.index.dropna(), cells[frame.index.notna()]
    values = (
        cells.to_numpy("float64", na_value=np.nan).ravel()
        if cells.size
        else np.full(len(index), np.nan)
    )
    wall_us = (index if index.tz is None else index.tz_convert(None)).to_numpy("datetime64[us]")
    time_s = wall_us.astype(np.int64) / 1e6
    if index.tz is not None:
        zone = get_zone_name(index.tz)
        return time_s, values, None if zone == "UTC" else zone
    clock = context.options.clock or context.options.tz
    whole_s = np.floor(time_s).astype(np.int64)
    return convert_series_to_utc(whole_s, clock, context) + (time_s - whole_s), values, None
