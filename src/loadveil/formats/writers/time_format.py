"""A file's date and time format."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from loadveil.formats.timestamps.parsing import ParsedText, compute_epoch_day, parse_datetime_text
from loadveil.grid import DAY_S, Ints

_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})")
_TIME = re.compile(r"(?<![\d:+-])(\d\d?):(\d\d)(:\d\d(?:\.0+)?)?(\s?[AP]M)?(Z|[+-]\d\d:?\d\d)?")
_PATTERN = re.compile(r"(%[-:]?[a-zA-Z]|\.0+|[-/.:TZ\s]|to|for|24 hours|\{\}|[dD]ays?)*")
_RANGE = re.compile(r"(?<=\sto\s)")


@dataclass(frozen=True)
class TimeFormat:
    """A strftime pattern for each side of a range, or just one. ``{}`` stands for a day count."""

    patterns: tuple[str, ...]

    @classmethod
    def detect(cls, cells: Collection[str], order: str) -> Self | None:
        """Return the format of ``cells``, or None if they hold any other text than a time."""
        sample = max(cells, key=len, default="")  # a spreadsheet leaves out the time at midnight
        text = "\n".join(set(cells))
        dates, times = _DATE.findall(text), _TIME.findall(text)

        def translate_date(found: re.Match[str]) -> str:
            keys = "ymd" if len(found[1]) == 4 else order
            flag = "-" * any(len(parts[index]) == 1 for parts in dates for index in (0, 2, 3))
            year = "%Y" if len(found[1] if keys == "ymd" else found[4]) == 4 else "%y"
            return found[2].join(year if key == "y" else f"%{flag}{key}" for key in keys)

        def translate_time(found: re.Match[str]) -> str:
            _, _, second, meridiem, offset = found.groups("")
            hour = (
                "%" + "-" * any(len(parts[0]) == 1 for parts in times) + ("I" if meridiem else "H")
            )
            offset = offset if offset in ("", "Z") else "%:z" if ":" in offset else "%z"
            suffix = meridiem and meridiem[:-2] + "%p"
            return f"{hour}:%M{second and ':%S' + second[3:]}{suffix}{offset}"

        pattern = _TIME.sub(translate_time, _DATE.sub(translate_date, sample))
        pattern = re.sub(r"\d+(?=\s[dD]ay)", "{}", pattern)
        is_known = (
            not re.search("[%{]", sample)
            and pattern.count("{}") < 2
            and _PATTERN.fullmatch(pattern)
        )
        return cls(tuple(_RANGE.split(pattern, 1))) if is_known else None

    @property
    def is_absolute(self) -> bool:
        return "z" in self.patterns[0].lower()

    def format_times(self, zone: str | None, *sides_s: Ints, day_count: int = 0) -> list[str]:
        """Format wall-clock seconds, or UTC seconds in ``zone`` if the format has an offset."""
        texts = []
        for pattern, time_s in zip(self.patterns, sides_s, strict=False):
            times = pl.Series(time_s * 1000).cast(pl.Datetime("ms"))
            if "z" in pattern:
                times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone or "UTC")
            texts.append(
                times.dt.strftime(pattern.format(day_count)).to_list()
                if pattern
                else [""] * len(times)
            )
        return list(map("".join, zip(*texts, strict=True)))


def detect_date_order(text: str, default: str) -> str:
    """Return "dmy" or "mdy" if a day above 12 in ``text`` settles it, or else ``default``."""
    for first, _, second, _ in _DATE.findall(text):
        if len(first) <= 2 and max(int(first), int(second)) > 12:
            return "dmy" if int(first) > 12 else "mdy"
    return default


def parse_wall_times_s(texts: list[str], order: str) -> Ints:
    """Return the first date and time in each text, as wall-clock seconds. Invalid ones give 0."""

    def parse_match(pattern: re.Pattern[str], text: str) -> ParsedText:
        found = pattern.search(text)
        return (found and parse_datetime_text(found[0])) or ParsedText()

    days = [compute_epoch_day(parse_match(_DATE, text).date, order) for text in texts]
    seconds = np.nan_to_num([parse_match(_TIME, text).second for text in texts])
    wall_s: Ints = np.nan_to_num(np.array(days) * DAY_S + seconds // 60 * 60).astype(np.int64)
    return wall_s
