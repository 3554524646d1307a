"""Logs of a DSMR meter's P1 port: telegrams from ``/`` to ``!`` and a checksum."""

import re

import numpy as np
import polars as pl

from loadveil.formats.normalisation.counters import difference_counter
from loadveil.formats.readers.channels import Block, Channel, Part, ReadContext, Role
from loadveil.formats.tables.vocabulary import UNITS, WATT, WATT_HOUR
from loadveil.formats.timestamps import time_zones
from loadveil.grid import DAY_S, HOUR_S, Floats, Ints, Mask

_TELEGRAM = re.compile(r"(/[^\n!]{4,96}\n[^!/]{20,4000}!)([0-9A-Fa-f]{1,4})?")
"""A telegram and its checksum, whose leading zeros some meters omit."""
_DEFAULT_ZONE = "Europe/Amsterdam"
_MAX_GAP_S = 60
"""A longer interval is a gap in the log, across which no power reading is held."""
_DIRECTIONS: dict[Role, int] = {"mains": 1, "export": 2}


def read_p1_log(text: str, context: ReadContext) -> Part:
    # Loggers drop the carriage returns, which the checksum covers.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n")
    found = _TELEGRAM.findall(lines)
    if not found:
        raise context.make_empty_error("it holds no complete P1 telegram: log for longer")
    is_valid = _compute_checksums([body.encode() for body, _ in found]) == [
        int(checksum or "-1", 16) for _, checksum in found
    ]
    if 2 * is_valid.sum() > len(found):
        context.count_repair("telegrams with a wrong checksum were dropped", (~is_valid).sum())
        found = [telegram for telegram, is_kept in zip(found, is_valid, strict=True) if is_kept]
    else:
        context.add_note(
            "The checksums are missing or do not match, so telegrams were not checked."
        )
    telegrams = pl.Series([body for body, _ in found])
    time_s, rows = _parse_times(telegrams, context)
    telegrams = telegrams.gather(rows)
    blocks = [_build_block(telegrams, time_s, role, context) for role in _DIRECTIONS]
    return Part(context, "DSMR P1 log", blocks, context.options.tz or _DEFAULT_ZONE)


def _compute_checksums(bodies: list[bytes]) -> Ints:
    """CRC-16/ARC of each body. It starts from zero, so zeros in front change nothing."""
    table = np.arange(256, dtype=np.uint16)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint16(0xA001)
    sums = []
    for first in range(0, len(bodies), 8192):
        batch = bodies[first : first + 8192]
        width = max(map(len, batch))
        padded = np.frombuffer(b"".join(body.rjust(width, b"\0") for body in batch), np.uint8)
        crc = np.zeros(len(batch), np.uint16)
        for byte in padded.reshape(-1, width).T.copy():
            crc = (crc >> 8) ^ table[crc.astype(np.uint8) ^ byte]
        sums.append(crc)
    return np.concatenate(sums).astype(np.int64)


def _parse_times(telegrams: pl.Series, context: ReadContext) -> tuple[Ints, Ints]:
    """Each distinct instant in order, and the telegram that has it."""
    timestamp = telegrams.str.extract(r"0-0:1\.0\.0(?:\*255)?\((\d{12}[SW]?)\)")
    wall = timestamp.str.head(12).str.to_datetime("%y%m%d%H%M%S", strict=False).dt.epoch("s")
    rows = wall.is_not_null().arg_true().to_numpy().astype(np.int64)
    if not len(rows):
        raise context.make_error(
            "its telegrams have no clock, as before DSMR 4: log them as a table with times"
        )
    context.count_repair("telegrams without a valid time were dropped", len(wall) - len(rows))
    seasons = timestamp.gather(rows).str.slice(12)
    epoch_s = _convert_to_utc(wall.drop_nulls().to_numpy(), seasons, context)
    time_s, first_rows = np.unique(epoch_s, return_index=True)
    if 2 * len(time_s) <= len(rows) and (len(time_s) == 1 or 3 * len(time_s) < len(rows)):
        raise context.make_error(
            "the meter's clock is stuck, repeating one time: have the meter's clock set"
        )
    if len(time_s) < 2:
        raise context.make_error("it has only one telegram: log for longer")
    context.count_repair("telegrams with the time of another were dropped", len(rows) - len(time_s))
    is_plausible: Mask = np.abs(time_s - np.median(time_s)) < 5 * 366 * 24 * HOUR_S
    context.count_repair(
        "telegrams dated years from the others were dropped", (~is_plausible).sum()
    )
    return time_s[is_plausible], rows[first_rows][is_plausible]


def _convert_to_utc(wall_s: Ints, seasons: pl.Series, context: ReadContext) -> Ints:
    """The letter S in ``seasons`` means summer time, and W standard time. Some meters send none."""
    options = context.options
    # `tz=UTC` asks for results in UTC, and says nothing about the meter's clock.
    clock = options.clock or (options.tz != "UTC" and options.tz) or _DEFAULT_ZONE
    context.add_note(f"Times are on the clock of {clock} (see `tz` and `clock`).")
    if (seasons == "").any():
        return time_zones.convert_series_to_utc(wall_s, clock, context)
    year_s = int(np.median(wall_s)) + np.arange(-6, 7) * 30 * DAY_S
    offsets_s = time_zones.get_offsets_s(clock, year_s)
    return wall_s - np.where((seasons == "S").to_numpy(), offsets_s.max(), offsets_s.min())


def _sample_text(telegrams: pl.Series) -> str:
    return "".join(telegrams.gather_every(len(telegrams) // 20 + 1))


def _extract_field(telegrams: pl.Series, code: str) -> Floats:
    """Return the watts or joules under an OBIS ``code``, each in the unit that it carries."""
    prefix = rf"1-0:{re.escape(code)}(?:\*255)?\("
    values = np.full(len(telegrams), np.nan)
    for name in set(re.findall(rf"{prefix}[\d.]+\*(\w+)\)", _sample_text(telegrams))):
        if unit := UNITS.get(name.lower()):
            numbers = telegrams.str.extract(rf"{prefix}([\d.]+)\*{name}\)")
            values = np.fmax(values, numbers.cast(pl.Float64, strict=False).to_numpy() * unit.scale)
    return values


def _extract_counter(telegrams: pl.Series, direction: int) -> Floats:
    """Return the total register in joules or, if that is absent or idle, the tariffs' sum."""
    tariffs = set(re.findall(rf"1-0:{direction}\.8\.(\d)\b", _sample_text(telegrams)))
    if "0" in tariffs or not tariffs:
        total = _extract_field(telegrams, f"{direction}.8.0")
        if len(tariffs) < 2 or np.fmax.reduce(total) > np.fmin.reduce(total):
            return total
    codes = [f"{direction}.8.{tariff}" for tariff in sorted(tariffs - {"0"})]
    joules: Floats = np.sum([_extract_field(telegrams, code) for code in codes], axis=0)
    return joules


def _build_block(telegrams: pl.Series, time_s: Ints, role: Role, context: ReadContext) -> Block:
    """One direction: its shape from the power, and each hour's energy from the counters.

    At one second, a counter's smallest step of 1 Wh would be a spike of 3.6 kW.
    """
    number = _DIRECTIONS[role]
    power_w = _extract_field(telegrams, f"{number}.7.0")
    counter = _extract_counter(telegrams, number)
    if (~np.isnan(counter)).sum() < 2:
        return Block(time_s, [Channel(role, power_w, WATT)])
    read_s, joules = difference_counter(time_s, counter, context)
    length_s = np.diff(read_s)
    shape = np.nan_to_num(power_w[np.searchsorted(time_s, read_s[:-1])]) * length_s
    is_isolated = (length_s > _MAX_GAP_S) | np.isnan(joules)
    starts_segment = (
        is_isolated | np.roll(is_isolated, 1) | (np.diff(read_s[:-1] // HOUR_S, prepend=-1) != 0)
    )
    segment = np.cumsum(starts_segment) - 1
    shape = np.where(np.bincount(segment, shape)[segment] > 0, shape, length_s)
    share = shape / np.bincount(segment, shape)[segment]
    watt_hours = share * np.bincount(segment, joules)[segment] / WATT_HOUR.scale
    context.add_note(
        "The shape comes from the power fields, and each hour's energy from the counters."
    )
    return Block(read_s[:-1], [Channel(role, watt_hours, WATT_HOUR)], length_s)
