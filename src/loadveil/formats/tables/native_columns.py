"""Column names in Loadveil's own tables, chosen so that reading one back loses no appliance."""

import re
from dataclasses import replace

from loadveil.formats.tables.table import CellTable
from loadveil.formats.tables.vocabulary import WATT, find_unit, strip_unit
from loadveil.trace import RESERVED_NAMES

_PREFIX = "appliance:"
_PLACEHOLDER = "circuit_{}"
# Names that a person who types such a table would give to something other than an appliance.
_OTHER_COLUMN = re.compile(
    r"(grid )?export(ed)?|solar|pv|occupied|occupancy|battery|stored|volt\w*|temperature|humidity|"
    r"frequency|cost|price|index( level.*)?|unnamed.*|"
)


def format_column_name(appliance: str) -> str:
    """Return the header for an appliance, with a prefix if its name alone would be misread."""
    return appliance if _is_plain_name(appliance) else _PREFIX + appliance


def mask_appliance_names(table: CellTable) -> tuple[CellTable, dict[str, str]]:
    """Give a table's appliances neutral headers, if it starts with ``time`` and ``mains``.

    The reader's heuristics then cannot take ``day`` for a date or ``mains_2`` for a phase. The
    second result maps each new header to the appliance's name.
    """
    is_own = [name.lower() for name in table.header[:2]] == ["time", "mains"]
    if not is_own or len(table.header) == 2 or table.columns[0].n_unique() < 0.9 * len(table):
        return table, {}
    header, names = list(table.header), {}
    for index, heading in enumerate(table.header[2:], start=2):
        is_numeric = table.is_numeric(index) or not table.samples[index]
        if is_numeric and (heading.startswith(_PREFIX) or _is_plain_name(heading)):
            header[index] = _PLACEHOLDER.format(index)
            names[header[index]] = replace_unprintable(heading.removeprefix(_PREFIX))
    return replace(table, header=header), names


def replace_unprintable(name: str) -> str:
    """Replace control characters with spaces, so that no escape sequence reaches a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in name)


def _is_plain_name(name: str) -> bool:
    return not (
        name in RESERVED_NAMES
        or name.startswith((_PREFIX, "'", " "))
        or find_unit(name) not in (None, WATT)
        or not re.search(r"[^\W\d]", name)
        or _OTHER_COLUMN.fullmatch(strip_unit(name))
    )
