"""Parse a utility's table into its dialect, title lines, headers and sample cells."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from loadveil.formats.writers.dialects import (
    DIALECTS,
    Choice,
    DirectionLabel,
    FieldRole,
    TableDialect,
)
from loadveil.formats.writers.time_format import detect_date_order, parse_wall_times_s
from loadveil.grid import Ints, Mask

_MAX_TITLE_LINES = 40
_MAX_LINE_LENGTH = 2000
_CELL = re.compile(r"""(\s*(?:=?")?'?)(.*?)(\s*+"?\s*+)""", re.DOTALL)


class TextCell(NamedTuple):
    """A cell's text, between its padding and quotation marks."""

    prefix: str
    text: str
    suffix: str

    def replace_text(self, text: str, separator: str) -> str:
        """Return the cell with other ``text``, quoted if that needs it."""
        escaped = text.replace('"', '""')
        if '"' in self.prefix or (separator not in text and '"' not in text):
            return f"{self.prefix}{escaped}{self.suffix}"
        return f'"{self.prefix}{escaped}{self.suffix}"'


def split_cells(line: str, separator: str) -> list[TextCell]:
    cells = re.findall(
        rf'((?:"[^"]*"|[^{separator}])*){separator}', line[:_MAX_LINE_LENGTH] + separator
    )
    parts = [found.groups() for cell in cells if (found := _CELL.fullmatch(cell))]
    return [
        TextCell(*part) if ('"' in part[0]) == ('"' in part[2]) else TextCell("", part[1], "")
        for part in parts
    ]


def select_option(choice: Choice, texts: set[str]) -> str:
    """Return the option that ``texts`` hold, in their letter case."""
    spellings = {text.lower(): text for text in sorted(texts) if text.isascii()}
    used = (spellings[option.lower()] for option in choice.options if option.lower() in spellings)
    return next(used, choice.options[0])


@dataclass(frozen=True)
class TableTemplate:
    """``headers`` has a line for each direction, if the table has a section for each."""

    dialect: TableDialect
    separator: str
    titles: list[list[TextCell]]
    headers: dict[str, str]
    roles: list[FieldRole]
    rows: list[list[TextCell]]
    is_export_section: Mask
    default_dates: str

    @classmethod
    def parse(cls, lines: list[str], dates: str | None) -> Self | None:
        """Return None unless a header near the top is that of a known dialect."""
        found = next(
            (
                (index, separator, dialect, roles)
                for index, line in enumerate(lines[:_MAX_TITLE_LINES])
                for separator in ",;\t"
                for dialect in DIALECTS
                if (
                    roles := dialect.match_header(
                        [cell.text for cell in split_cells(line, separator)]
                    )
                )
            ),
            None,
        )
        if found is None:
            return None
        index, separator, dialect, roles = found
        time_column = roles.index("start" if "start" in roles else "end")
        headers, rows, sections, direction = dict[str, str](), [], [], "mains"
        for line in lines[index:]:
            cells = split_cells(line, separator)
            if len(cells) > time_column and cells[time_column].text[:1].isdigit():
                rows.append(cells)
                sections.append(direction == "export")
            elif section_roles := dialect.match_header([cell.text for cell in cells]):
                direction = "mains" if {"mains", "value"} & {*section_roles} else "export"
                headers.setdefault(direction, separator.join(map("".join, cells)))
        if "export" in headers:
            roles = ["value" if role in ("mains", "export") else role for role in roles]
        titles = [split_cells(line, separator) for line in lines[:index]]
        template = cls(
            dialect,
            separator,
            titles,
            headers,
            roles,
            rows,
            np.array(sections, bool),
            dates or dialect.dates,
        )
        return template if "mains" in headers and not template.is_export.all() else None

    @cached_property
    def columns(self) -> list[list[str]]:
        return [
            [row[index].text if index < len(row) else "" for row in self.rows]
            for index in range(len(self.roles))
        ]

    def list_texts(self, *roles: FieldRole) -> list[str]:
        """Return each row's text in the columns that have one of ``roles``."""
        columns = (
            texts for texts, role in zip(self.columns, self.roles, strict=True) if role in roles
        )
        return list(map(" ".join, zip(*columns, strict=True)))

    @cached_property
    def prototype(self) -> list[TextCell]:
        """The usual number of cells in a row, each with its usual padding."""
        width = Counter(map(len, self.rows)).most_common(1)[0][0]
        rows = [row for row in self.rows if len(row) == width]
        paddings = (
            Counter(cell._replace(text="") for cell in cells) for cells in zip(*rows, strict=True)
        )
        return [counts.most_common(1)[0][0] for counts in paddings][: len(self.roles)]

    @property
    def has_export_field(self) -> bool:
        return bool({"export", "value"} & {*self.roles})

    @cached_property
    def is_signed(self) -> bool:
        """Whether export is written as negative import."""
        return not self.has_export_field and any(
            text.startswith("-") for text in self.list_texts("mains")
        )

    @cached_property
    def stamp_role(self) -> FieldRole:
        return "start" if "start" in self.roles else "end"

    @cached_property
    def date_order(self) -> str:
        return detect_date_order(" ".join(self.list_texts(self.stamp_role)), self.default_dates)

    @cached_property
    def wall_s(self) -> Ints:
        return parse_wall_times_s(self.list_texts(self.stamp_role), self.date_order)

    @cached_property
    def time_direction(self) -> int:
        """-1 if the newest row comes first, or else 1."""
        return -1 if np.sign(np.diff(self.wall_s)).sum() < 0 else 1

    @cached_property
    def label_role(self) -> DirectionLabel | None:
        return next((role for role in self.roles if isinstance(role, DirectionLabel)), None)

    @cached_property
    def is_export(self) -> Mask:
        """Which rows hold export, in a table that has rows for each direction."""
        if self.label_role is None:
            return self.is_export_section
        labels = self.list_texts(self.label_role)
        return np.array(
            [bool(re.search("(?i)export|surplus|inject", label)) for label in labels], bool
        )
