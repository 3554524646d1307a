"""A file's number format, and rounding that keeps their sum."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from loadveil.grid import Floats

_MAX_DECIMALS = 6


@dataclass(frozen=True)
class NumberFormat:
    """Values are rounded to ``decimals``, then padded with zeros to ``min_decimals``."""

    decimals: int = 3
    min_decimals: int = 3
    mark: str = "."
    has_leading_zero: bool = True
    symbol: str = ""

    @classmethod
    def detect(cls, cells: Iterable[str], min_resolution: int) -> Self:
        """Return the format of ``cells``, with a resolution of at least ``min_resolution``."""
        matches = (re.fullmatch(r"-?(\$?)(\d*)(?:([.,])(\d+))?", cell) for cell in set(cells))
        parts = [found.groups("") for found in matches if found and found[0]]
        if not parts:
            return cls(min_resolution, min_resolution)
        symbols, integers, marks, fractions = zip(*parts, strict=True)
        significant = max(min_resolution, *(len(digits.rstrip("0")) for digits in fractions))
        lengths = [len(digits) for digits in fractions]
        return cls(
            min(significant, _MAX_DECIMALS),
            max(lengths) if min(lengths) > significant else min(lengths),
            max(marks) or ".",
            all(integers),
            max(symbols),
        )

    def round_values(self, values: Floats) -> Floats:
        """Round the running total, so that no span's sum is off by more than one last digit."""
        totals = np.rint(np.nancumsum(values) * 10**self.decimals)
        return np.where(np.isnan(values), np.nan, np.diff(totals, prepend=0) / 10**self.decimals)

    def format_values(self, values: Floats) -> list[str]:
        """Return each value as text, and an empty string for NaN."""
        distinct, index = np.unique(values.round(self.decimals), return_inverse=True)
        texts = [self._format_value(value) for value in distinct.tolist()]
        return [texts[position] for position in index.tolist()]

    def _format_value(self, value: float) -> str:
        if np.isnan(value):
            return ""
        integer, _, fraction = f"{abs(value):.{self.decimals}f}".partition(".")
        if fraction := fraction.rstrip("0").ljust(self.min_decimals, "0"):
            integer = "" if integer == "0" and not self.has_leading_zero else integer
            fraction = self.mark + fraction
        return f"{'-' * (value < 0)}{self.symbol}{integer}{fraction}"
