"""Convert wall-clock times to UTC, including across daylight-saving changes."""

import functools
import re
import zoneinfo
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from loadveil.errors import InputError
from loadveil.formats.options import normalise_zone_name
from loadveil.formats.readers.channels import ReadContext
from loadveil.grid import DAY_S, HOUR_S, Grid, Ints, Mask, get_utc_offset_s

LATEST_S = 4102444800  # the year 2100
_COMMON_ZONES = [
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Phoenix",
    "America/Halifax",
    "America/St_Johns",
    "America/Anchorage",
    "Pacific/Honolulu",
    "America/Sao_Paulo",
    "Australia/Sydney",
    "Australia/Brisbane",
    "Australia/Adelaide",
    "Australia/Darwin",
    "Australia/Perth",
    "Pacific/Auckland",
    "Asia/Tokyo",
    "Asia/Kolkata",
]
_REGIONS = {"CET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}


class OffsetChange(NamedTuple):
    time_s: int
    before_s: int
    after_s: int


@functools.cache
def _list_year_changes(zone: str, year: int) -> list[OffsetChange]:
    start_s, end_s = (
        int(datetime(value, 1, 1, tzinfo=UTC).timestamp()) for value in (year, year + 1)
    )
    grid = Grid(start_s, 900, (end_s - start_s) // 900 + 1, zone)
    offsets_s = grid.local_s - grid.epoch_s
    return [
        OffsetChange(start_s + 900 * (row + 1), int(offsets_s[row]), int(offsets_s[row + 1]))
        for row in np.flatnonzero(np.diff(offsets_s)).tolist()
    ]


def _build_timeline(zone: str, near_s: Ints) -> tuple[list[OffsetChange], Ints]:
    """The zone's changes around these times, and its offset before, between and after them."""
    near_s = near_s if len(near_s) else np.zeros(1, np.int64)
    first_s, last_s = np.clip([near_s.min() - 2 * DAY_S, near_s.max() + 2 * DAY_S], 0, LATEST_S)
    first, last = (datetime.fromtimestamp(time_s, UTC).year for time_s in (first_s, last_s))
    changes = [
        change
        for year in range(first, last + 1)
        for change in _list_year_changes(zone, year)
        if first_s < change.time_s <= last_s
    ]
    initial_s = get_utc_offset_s(int(first_s), zone)
    return changes, np.array([initial_s, *(change.after_s for change in changes)])


def get_offsets_s(zone: str, epoch_s: Ints) -> Ints:
    changes, offsets_s = _build_timeline(zone, epoch_s)
    return offsets_s[np.searchsorted([change.time_s for change in changes], epoch_s, side="right")]


def convert_to_utc(wall_s: Ints, zone: str) -> Ints:
    """A repeated time is taken as its first pass, and a skipped one as if nothing had changed."""
    changes, offsets_s = _build_timeline(zone, wall_s)
    ends_s = [change.time_s + max(change.before_s, change.after_s) for change in changes]
    return wall_s - offsets_s[np.searchsorted(np.array(ends_s, np.int64), wall_s, side="right")]


def find_skipped(wall_s: Ints, zone: str) -> Mask:
    """Which of these times the zone's clocks never showed."""
    is_skipped = np.zeros(len(wall_s), bool)
    for time_s, before_s, after_s in _build_timeline(zone, wall_s)[0]:
        if after_s > before_s:
            is_skipped |= (wall_s >= time_s + before_s) & (wall_s < time_s + after_s)
    return is_skipped


def detect_standard_offset_s(wall_s: Ints, filled: Mask, zone: str) -> int | None:
    """The winter offset, if readings run through a skipped hour and the next: a fixed clock."""
    for time_s, before_s, after_s in _build_timeline(zone, wall_s)[0]:
        if (shift_s := after_s - before_s) > 0:
            elapsed_s = wall_s - (time_s + before_s)
            near_s = elapsed_s[filled & (elapsed_s >= 0) & (elapsed_s < 2 * shift_s)]
            inside_s, next_s = near_s[near_s < shift_s], near_s[near_s >= shift_s] - shift_s
            if len(inside_s) and len(next_s) and inside_s.max() >= next_s.min():
                return before_s
    return None


def require_zone(zone: str | None, context: ReadContext) -> str:
    """Return the zone of a file's wall-clock times, or ask for ``tz`` if it is None."""
    if zone is None:
        raise context.make_question(
            "its times have no zone: add the home's with `tz`, such as `tz=Europe/London`",
            "tz",
            _COMMON_ZONES,
        )
    return zone


def convert_series_to_utc(wall_s: Ints, zone: str | None, context: ReadContext) -> Ints:
    """Convert one series' times, oldest first. Row order resolves a repeated autumn hour."""
    zone = require_zone(zone, context)
    epoch_s = convert_to_utc(wall_s, zone)
    for time_s, before_s, after_s in _build_timeline(zone, wall_s)[0]:
        if (shift_s := before_s - after_s) <= 0:
            continue
        # Some files repeat the hour before or after the right one.
        elapsed_s = wall_s - (time_s + after_s)
        rows = np.flatnonzero((elapsed_s >= -shift_s) & (elapsed_s <= 2 * shift_s))
        is_second_pass = _find_second_pass(elapsed_s[rows], shift_s)
        if is_second_pass is not None:
            epoch_s[rows] = wall_s[rows] - np.where(is_second_pass, after_s, before_s)
            context.add_note(
                "The repeated hour of an autumn clock change was resolved by row order."
            )
        elif len(rows) and elapsed_s[rows].min() < shift_s <= elapsed_s[rows].max():
            context.add_note("The repeated hour of an autumn clock change appears only once.")
    return epoch_s


def _find_second_pass(elapsed_s: Ints, shift_s: int) -> Mask | None:
    steps_s = np.diff(elapsed_s)
    backward_rows = np.flatnonzero(steps_s < 0)
    if len(backward_rows) == 1 and -steps_s[backward_rows[0]] <= shift_s:
        return np.arange(len(elapsed_s)) > int(backward_rows[0])
    order = np.argsort(elapsed_s, kind="stable")
    occurrence = np.empty(len(elapsed_s), np.int64)
    occurrence[order] = np.arange(len(order)) - np.searchsorted(elapsed_s[order], elapsed_s[order])
    if not occurrence.any():
        return None
    first_s, last_s = int(elapsed_s[occurrence > 0].min()), int(elapsed_s[occurrence > 0].max())
    if last_s - first_s >= shift_s:  # every row is there twice
        first_s, last_s = 0, shift_s - 1
    is_second_pass: Mask = (elapsed_s > last_s) | ((elapsed_s >= first_s) & (occurrence % 2 == 1))
    return is_second_pass


def find_matching_zone(epoch_s: Ints, offset_s: Ints, preferred: str | None = None) -> str | None:
    """A zone whose clocks showed these offsets at these instants, a well-known one if possible."""
    changed = np.flatnonzero(np.diff(offset_s))[:200]
    sampled = np.linspace(0, len(epoch_s) - 1, 100).astype(int)
    rows = np.unique(np.concatenate([changed, changed + 1, sampled]))
    checks = list(zip(np.clip(epoch_s[rows], 0, LATEST_S).tolist(), offset_s[rows], strict=True))

    def matches_offsets(zone: str) -> bool:
        # The end of the last interval before a change may be written with either offset.
        return all(
            offset in (get_utc_offset_s(value, zone), get_utc_offset_s(value - 1, zone))
            for value, offset in checks
        )

    fixed = [] if offset_s[0] % HOUR_S else [f"Etc/GMT{-offset_s[0] // HOUR_S:+d}"]
    fixed = fixed if -12 <= offset_s[0] / HOUR_S <= 14 else []
    likely = next(
        filter(matches_offsets, [*filter(None, [preferred]), *_COMMON_ZONES, *fixed]), None
    )
    if likely:
        return likely
    regions = sorted(zone for zone in zoneinfo.available_timezones() if "/" in zone)
    return next(filter(matches_offsets, regions), None)


def parse_zone(text: str) -> str | None:
    """The clock that a heading such as ``Time (UTC)`` or ``MTU (CET/CEST)`` names."""
    for name in re.findall(r"[A-Za-z]+/[A-Za-z_]+(?:/[A-Za-z_]+| [A-Za-z]+(?=\)))?", text):
        if name.lower().startswith(("a", "europe/", "pacific/", "indian/", "us/", "canada/")):
            try:
                return normalise_zone_name(name)
            except InputError:
                continue
    if found := re.search(r"(?<![A-Z])(CET|EET|WET)(?![A-Z])", text.upper()):
        return _REGIONS[found[1]]
    found = re.search(
        r"(?<![A-Z])(?:UTC|GMT)(?![A-Z]|/BST) ?([+-]\d\d?(?!\d|:[1-9]))?", text.upper()
    )
    if not found or abs(hours := int(found[1] or 0)) > 12:
        return None
    return f"Etc/GMT{-hours:+d}" if hours else "UTC"
