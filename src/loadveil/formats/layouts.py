"""The layouts of known exports: what each table does not state about itself."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from loadveil.formats.tables.vocabulary import find_unit, normalise_words, strip_unit
from loadveil.grid import DAY_S


@dataclass(frozen=True)
class Layout:
    """Patterns match whole column names, as ``normalise_words`` spells them."""

    name: str
    required_columns: tuple[str, ...] = ()
    zone: str | None = None
    """The home's zone, where the utility serves only one."""
    clock: str | None = None
    """The zone of the timestamps, where it is not the home's."""
    dates: str | None = None
    at_end: bool = False
    unit: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    """New names for columns. An empty one drops the column."""
    relabel: Callable[[list[str]], list[str]] | None = None
    has_circuits: bool = False
    """Whether every column without a role of its own is an appliance."""
    mains_label: str = "mains"
    """Among circuits, the label of the whole home's column."""
    hold_s: int | None = None
    """For a log of changes, the longest that a value is taken to last."""
    step_s: int | None = None
    idle_status: str | None = None
    """A status that makes an empty value a zero."""
    export_title: str | None = None
    """Words above the table that mark the whole file as export."""
    codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each column that holds codes, the meaning of each code in plain terms."""
    record_type: str | None = None
    """For a file without a header, each row's first cell. The header is ``required_columns``."""
    has_disjoint_rows: bool = False
    """Whether the format defines all the groups of rows in one direction as separate registers."""

    def matches_header(self, header: list[str]) -> bool:
        names = list(map(normalise_words, header))
        return all(
            any(re.fullmatch(pattern, name) for name in names) for pattern in self.required_columns
        )

    def translate_header(self, header: list[str]) -> list[str | None]:
        """Each column's name in plain terms, or None for one that is not to be read."""
        labels: list[str | None] = []
        for name in self.relabel(header) if self.relabel else header:
            renamed = [
                new for old, new in self.renames.items() if re.fullmatch(old, normalise_words(name))
            ]
            labels.append(renamed[0] or None if renamed else name)
        return labels


def _relabel_emporia(header: list[str]) -> list[str]:
    """``Device-Category-Owner's label (unit)`` becomes its category: the rest may name people."""
    device = next(found.start() for name in header if (found := re.search("(?i)mains", name)))
    labels, circuit = [], 0
    for name in header:
        if (unit := find_unit(name[-12:])) is None:
            labels.append(name)
            continue
        kind = re.match(rf"({_EMPORIA_KINDS})\b", normalise_words(name[device:]))
        circuit += not (kind and kind[0].startswith("mains"))
        labels.append(f"{kind[0] if kind else f'circuit {circuit}'} {unit.name}")
    return labels


_EMPORIA_KINDS = (
    r"mains [abc]|air conditioner|battery|boiler|clothes (dryer|washer)|computer|"
    r"cooktop|dishwasher|electric vehicle|fridge|furnace|garage|heat pump|hot tub|kitchen|lights|"
    r"microwave|oven|pump|room|solar|sub panel|water heater"
)
_PACIFIC = "America/Los_Angeles"

GENERIC = Layout("table")
PLAIN = Layout("Loadveil table", ("mains",), unit="W", has_circuits=True)
LAYOUTS = (
    Layout("PG&E or other Opower CSV", ("type", "date", "start time", "end time"), dates="mdy"),
    Layout("Green Button CSV", ("energy consumption time period", "events occurred")),
    Layout("SCE CSV", ("energy (delivered|received|consumption) time period",), _PACIFIC),
    Layout(
        "SDG&E CSV",
        ("meter number", "start time", "duration", "consumption", "generation"),
        _PACIFIC,
        dates="mdy",
        unit="kWh",
        renames={"generation": "export", "net": ""},
    ),
    Layout("Smart Meter Texas CSV", ("esiid", "usage date"), "America/Chicago", dates="mdy"),
    Layout("Octopus CSV", ("consumption kwh", "start", "end")),
    Layout(
        "ESB Networks HDF",
        ("read value", "read type", "read date and end time"),
        "Europe/Dublin",
        dates="dmy",
        at_end=True,
    ),
    Layout(
        "Enedis load curve",
        ("horodate", "valeur"),
        "Europe/Paris",
        dates="dmy",
        at_end=True,
        unit="W",
        export_title="production",
    ),
    Layout(
        "Enedis workbook",
        ("debut", "fin", "valeur en kw"),
        "Europe/Paris",
        dates="dmy",
        export_title="production|injectee",
    ),
    Layout(
        "Fluvius CSV",
        ("(from|van) (date|datum)", "ean( code)?", "register", "volume"),
        "Europe/Brussels",
        dates="dmy",
        idle_status="geen verbruik|no consumption",
    ),
    Layout(
        "CNMC CSV",
        ("cups", "fecha", "hora"),
        dates="dmy",
        renames={"ae kwh": "import kWh", "as kwh": "export kWh"},
    ),
    Layout(
        "EIEP13A",
        (
            *("record type", "authorisation", "icp", "response", "time zone", "channel"),
            *("direction", "register", "channel", "start", "end", "status", "kwh", "kvarh"),
        ),
        "Pacific/Auckland",
        dates="dmy",
        renames={"authorisation|response": ""},
        codes={
            "direction": {"x": "import", "i": "export"},
            "time zone": {"nzst": "UTC+12", "": "local"},
        },
        record_type="det",
        has_disjoint_rows=True,
    ),
    Layout(
        "Sense CSV",
        ("date time", "device id", "device type", "avg wattage", "kwh"),
        renames={"name|device (type|make|model|location)|avg wattage": ""},
        codes={"device id": {"mains": "total consumption"}},
    ),
    Layout("Home Assistant history", ("entity id", "state", "last changed"), hold_s=DAY_S),
    Layout(
        "Emporia Vue CSV",
        ("time bucket.*", ".*mains a .*"),
        dates="mdy",
        relabel=_relabel_emporia,
        has_circuits=True,
    ),
    Layout(
        "UCI household power",
        ("global active power", "sub metering 1"),
        "Europe/Paris",
        clock="Etc/GMT-1",
        dates="dmy",
        renames={
            "global active power": "mains kW",
            "sub metering 1": "kitchen Wh",
            "sub metering 2": "laundry Wh",
            "sub metering 3": "water heater and air conditioner Wh",
        },
        has_circuits=True,
    ),
    Layout(
        "REFIT CSV",
        ("unix", "aggregate", "appliance ?1"),
        "Europe/London",
        unit="W",
        clock="UTC",
        renames={"aggregate": "mains", "unix": ""},
        has_circuits=True,
        step_s=8,
    ),
    Layout(
        "DRED CSV",
        ("mains", "television", "electric heating element"),
        "Europe/Amsterdam",
        unit="W",
        renames={"unknown": ""},
        has_circuits=True,
    ),
    Layout(
        "UMass Smart* CSV",
        ("date time", "(use|usage) kw", "(gen|generation) kw"),
        "America/New_York",
        dates="mdy",
        renames={
            "(use|usage) kw": "consumption kW",
            "(gen|generation) kw": "solar kW",
            "(grid|solar|house overall) kw": "",
        },
        has_circuits=True,
        mains_label="consumption",
    ),
    PLAIN,
)


def find_layout(header: list[str]) -> Layout:
    for layout in LAYOUTS:
        if layout.matches_header(header):
            return layout
    if "mains" in map(strip_unit, header):
        return Layout("table", has_circuits=True)
    return GENERIC
